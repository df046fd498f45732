//! Our own process, and waiting for its children.

use super::pid::Pid;
use crate::core::exit::Exit;
use crate::core::signal::Signal;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{self, WaitId, WaitIdOptions, WaitOptions, WaitStatus};
use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

/// Makes us the parent of every descendant whose own parent dies.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(nix::sys::prctl::set_child_subreaper(true)?)
}

/// Leaves our parent's process group, so that a signal to that group does not hit us too.
pub fn start_own_group() -> io::Result<()> {
    Ok(process::setpgid(None, None)?)
}

/// Sets the name that `ps` and `top` show.
pub fn set_name(name: &std::ffi::CStr) {
    let _ = nix::sys::prctl::set_name(name);
}

pub(super) fn exit_now(code: u8) -> ! {
    // SAFETY: `_exit` takes no pointers and runs none of our code.
    unsafe { libc::_exit(code.into()) }
}

/// Waits until a source has input or is closed, and says whether one did. A signal's handler ends
/// the wait early.
pub fn wait_for_input(sources: &[BorrowedFd], longest: Option<Duration>) -> bool {
    let mut sources: Vec<_> = sources
        .iter()
        .map(|source| PollFd::new(source, PollFlags::IN))
        .collect();
    let longest = longest.and_then(|longest| Timespec::try_from(longest).ok());
    poll(&mut sources, longest.as_ref()).is_ok_and(|ready| ready > 0)
}

/// An error's text, without its number.
pub fn describe(error: &io::Error) -> String {
    match error.raw_os_error() {
        Some(number) => nix::errno::Errno::from_raw(number).desc().to_owned(),
        None => error.to_string(),
    }
}

/// Whether `pid` is our child, alive or not yet reaped. If so, its id cannot be reused meanwhile.
pub fn is_child(pid: Pid) -> bool {
    let only_look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    process::waitid(WaitId::Pid(pid.to_rustix()), only_look).is_ok()
}

/// Reaps a child that is known to be ending. `None` if there is no such child.
pub fn wait_for(child: Pid) -> Option<Exit> {
    let wait = || process::waitpid(Some(child.to_rustix()), WaitOptions::empty());
    let (_, status) = rustix::io::retry_on_intr(wait).ok()??;
    Some(exit_of(status))
}

/// Reaps `child` if it has ended, and nobody else has reaped it.
pub fn reap_if_ended(child: Pid) {
    let _ = process::waitpid(Some(child.to_rustix()), WaitOptions::NOHANG);
}

pub enum Reaped {
    Ended(Pid, Exit),
    Stopped(Pid, Signal),
    NothingYet,
    NoChildren,
}

/// Collects one child's change of state, without waiting. This takes any child's
/// status, so only one place in a process may call it.
pub fn reap() -> Reaped {
    // `__WALL` includes children that end without SIGCHLD.
    let all = WaitOptions::from_bits_retain(libc::__WALL as u32);
    match process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED | all) {
        Ok(Some((pid, status))) => {
            let pid = Pid::new(pid.as_raw_pid()).expect("a child's pid is positive");
            match status.stopping_signal() {
                Some(signal) => Reaped::Stopped(pid, Signal(signal)),
                None => Reaped::Ended(pid, exit_of(status)),
            }
        }
        Err(Errno::CHILD) => Reaped::NoChildren,
        Ok(None) | Err(_) => Reaped::NothingYet,
    }
}

fn exit_of(status: WaitStatus) -> Exit {
    match status.terminating_signal() {
        Some(signal) => Exit::Signal(Signal(signal)),
        None => Exit::Code(libc::WEXITSTATUS(status.as_raw()) as u8),
    }
}
