//! Forking, waiting and reaping.

use super::signals::{Deliver, block_all_but};
use crate::core::exit::Exit;
use crate::core::signal::{Signal, SignalSet};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

/// Runs `child` in a new process, which exits with what it returns.
///
/// If we have threads, as we may when a warden that died is replaced, `child` must not print, log or
/// use the async runtime: another thread may have held those locks.
pub fn fork(child: impl FnOnce() -> Exit) -> Result<Pid, Errno> {
    // SAFETY: beyond system calls, the children only allocate, which glibc and musl keep working
    // across a fork, and read the environment, which no thread writes. They never return into the
    // parent's code.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            let exit = catch_unwind(AssertUnwindSafe(child)).unwrap_or(Exit::INTERNAL);
            exit_now(exit.code())
        }
    }
}

pub(super) fn exit_now(code: u8) -> ! {
    // SAFETY: `_exit` takes no pointers and runs none of our code.
    unsafe { libc::_exit(code.into()) }
}

/// For a forked child that will not exec: closes what its parent opened, except `keep`.
/// What the parent inherited stays open, since it cannot be marked close-on-exec.
pub fn close_parents_descriptors(keep: RawFd) {
    let open: Vec<RawFd> = match std::fs::read_dir("/proc/self/fd") {
        Ok(entries) => entries
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .collect(),
        Err(_) => (0..1024).collect(),
    };
    for fd in open.into_iter().filter(|fd| *fd != keep) {
        // SAFETY: the owners of these descriptors are in the parent's frames, which a child of
        // `fork` never returns to.
        unsafe {
            if libc::fcntl(fd, libc::F_GETFD) == libc::FD_CLOEXEC {
                libc::close(fd);
            }
        }
    }
}

/// Says whether any source has input, or has been closed. A signal's handler ends the wait early.
pub fn wait_for_input(sources: &[BorrowedFd], longest: Option<Duration>) -> bool {
    let mut sources: Vec<_> = sources
        .iter()
        .map(|source| PollFd::new(*source, PollFlags::POLLIN))
        .collect();
    ppoll(&mut sources, longest.map(Into::into), None).is_ok_and(|ready| ready > 0)
}

/// `/dev/null`, or a closed pipe in a root that has no `/dev`.
pub fn empty_input() -> std::io::Result<OwnedFd> {
    match std::fs::File::open("/dev/null") {
        Ok(null) => Ok(null.into()),
        Err(_) => Ok(std::io::pipe()?.0.into()),
    }
}

/// An error's words, without its number.
pub fn describe(error: &std::io::Error) -> String {
    match error.raw_os_error() {
        Some(number) => Errno::from_raw(number).desc().to_owned(),
        None => error.to_string(),
    }
}

/// Reaps a child that is known to be ending.
pub fn wait_for(child: Pid) {
    while waitpid(child, None) == Err(Errno::EINTR) {}
}

/// Leaves a process behind that runs `at_end` when this one has ended, even after an `exec`.
pub fn outlive_us(at_end: impl FnOnce()) -> Result<(), Errno> {
    // SAFETY: the call takes no pointers, and what it returns is a new descriptor that nobody owns.
    let us = unsafe {
        OwnedFd::from_raw_fd(Errno::result(libc::syscall(
            libc::SYS_pidfd_open,
            std::process::id(),
            0,
        ))? as RawFd)
    };
    let watch = || {
        block_all_but(SignalSet::default());
        while ppoll(
            &mut [PollFd::new(us.as_fd(), PollFlags::POLLIN)],
            None,
            None,
        )
        .is_err()
        {}
        at_end();
        Exit::SUCCESS
    };
    Signal::CHLD.set_ignored(false);
    // Forked twice, so that what we become has no child that it does not know of.
    let go_between = fork(|| fork(watch).map_or(Exit::INTERNAL, |_| Exit::SUCCESS))?;
    match waitpid(go_between, None)? {
        WaitStatus::Exited(_, 0) => Ok(()),
        _ => Err(Errno::EAGAIN),
    }
}

pub enum Reaped {
    Ended(Pid, Exit),
    Stopped(Pid, Signal),
    NothingYet,
    NoChildren,
}

/// Collects one child's change of state, without waiting. A process has one caller of this.
pub fn reap() -> Reaped {
    reap_with(libc::WUNTRACED)
}

/// The same, for a caller that has no use for `Stopped`.
pub fn reap_ended() -> Reaped {
    reap_with(0)
}

fn reap_with(flags: libc::c_int) -> Reaped {
    let mut status = 0;
    let flags = flags | libc::WNOHANG | libc::__WALL;
    // SAFETY: `status` outlives the call. nix's wrapper fails on death by a real-time signal.
    let pid = Pid::from_raw(unsafe { libc::waitpid(-1, &mut status, flags) });
    match pid.as_raw() {
        -1 if Errno::last() == Errno::ECHILD => Reaped::NoChildren,
        ..=0 => Reaped::NothingYet,
        _ if libc::WIFSTOPPED(status) => Reaped::Stopped(pid, Signal(libc::WSTOPSIG(status))),
        _ if libc::WIFSIGNALED(status) => {
            Reaped::Ended(pid, Exit::Signal(Signal(libc::WTERMSIG(status))))
        }
        _ => Reaped::Ended(pid, Exit::Code(libc::WEXITSTATUS(status) as u8)),
    }
}
