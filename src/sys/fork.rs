//! Processes that run our own code, without an `exec`.

use super::channel::Channel;
use super::pid::Pid;
use super::process::{exit_now, wait_for, wait_for_input};
use super::signals::{Deliver, block_all_but};
use super::{arguments, descriptors};
use crate::core::exit::Exit;
use crate::core::signal::{Signal, SignalSet};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::prctl;
use nix::unistd::ForkResult;
use rustix::process::{PidfdFlags, pidfd_open};
use serde::Serialize;
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Starts a process called `name`, which runs `main` and exits with what that returns. It has
/// the other end of the returned channel, and no other descriptor that we opened.
///
/// `main` captures nothing, and the `Serialize` bound makes sure that `data` is plain data. So the
/// child gets neither a closed descriptor nor a lock that one of our threads held. `main` must take
/// no global lock, as printing does, or it may hang.
pub fn helper<Data: Serialize, Out, In>(
    name: &CStr,
    data: &Data,
    main: fn(&Data, Channel<In, Out>) -> Exit,
) -> io::Result<(Pid, Channel<Out, In>)> {
    let (ours, theirs) = Channel::pair()?;
    let child = move || {
        // SAFETY: of all that owns a descriptor, only `theirs` is used or dropped from here on.
        unsafe { descriptors::close_our_own_but(theirs.as_fd().as_raw_fd()) };
        // No `killall` or `pkill -f` that is meant for us or for the job should hit the helper.
        let _ = prctl::set_name(name);
        // SAFETY: a new process has one thread.
        unsafe { arguments::retitle(name) };
        main(data, theirs)
    };
    // SAFETY: the child has only plain data and its channel, as said above.
    let pid = unsafe { fork(child) }?;
    Ok((pid, ours))
}

/// Keeps the lock on `file` until this process has ended, even after an `exec`, and no longer.
///
/// The program that we exec inherits the lock, but may close it, as `ssh` and `sudo` do, or pass it
/// to children that outlive it. So a second process holds the lock too, and unlocks it when we end.
pub fn keep_locked_until_we_end(file: &File) -> io::Result<()> {
    let us = pidfd_open(Pid::ours().to_rustix(), PidfdFlags::empty())?;
    let hold = || {
        block_all_but(SignalSet::default());
        while !wait_for_input(&[us.as_fd()], None) {}
        let _ = file.unlock();
        Exit::SUCCESS
    };
    // Forked twice, so that the program that we exec inherits no child.
    // SAFETY: the child only allocates and makes system calls.
    let go_between = || match unsafe { fork(hold) } {
        Ok(_) => Exit::SUCCESS,
        Err(_) => Exit::INTERNAL,
    };
    Signal::CHLD.set_ignored(false);
    // SAFETY: the child only forks.
    if wait_for(unsafe { fork(go_between) }?) != Some(Exit::SUCCESS) {
        return Err(Errno::EAGAIN.into());
    }
    fcntl(file, FcntlArg::F_SETFD(FdFlag::empty()))?;
    Ok(())
}

/// Runs `child` in a new process, which exits with what it returns.
///
/// # Safety
/// Other threads vanish in the child, so `child` must use nothing that they may have been changing.
/// It may allocate: glibc and musl keep that working across a fork.
unsafe fn fork(child: impl FnOnce() -> Exit) -> Result<Pid, Errno> {
    // SAFETY: the caller vouches for `child`, which never returns into the parent's code.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(Pid::of_child(child)),
        ForkResult::Child => {
            let exit = catch_unwind(AssertUnwindSafe(child)).unwrap_or(Exit::INTERNAL);
            exit_now(exit.code())
        }
    }
}
