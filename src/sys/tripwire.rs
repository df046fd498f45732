//! A socket pair that makes the kernel send a signal when its holder dies.
//!
//! Each end asks for that signal as its "input is ready" notice. Closing either end makes the
//! other ready, and the kernel closes both however the holder ends. The right to signal is that of
//! whoever armed it, so it also reaches a job that has dropped privileges.

use super::pid::{Group, Pid};
use crate::core::signal::Signal;
use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, send, socketpair};
use std::os::fd::{AsRawFd, OwnedFd};

/// From `<asm-generic/fcntl.h>`; the libc crate lacks it.
const F_SETSIG: libc::c_int = 10;

pub struct Tripwire([OwnedFd; 2]);

/// Whether `has_target` ever turns false on this kernel.
pub fn notices_ended_targets() -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease");
    release.is_ok_and(|release| is_at_least(&release, (5, 15)))
}

fn is_at_least(release: &str, version: (u32, u32)) -> bool {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit());
    let mut next = || numbers.next()?.parse().ok();
    next().zip(next()).is_some_and(|ours| ours >= version)
}

impl Tripwire {
    pub fn new() -> Result<Self, Errno> {
        let ends = socketpair(
            AddressFamily::Unix,
            SockType::Stream,
            None,
            SockFlag::SOCK_CLOEXEC,
        )?;
        Ok(Self(ends.into()))
    }

    pub fn arm_to_kill(&self, group: Group) -> Result<(), Errno> {
        self.arm(-group.0, Signal::KILL)
    }

    pub fn arm_to_continue(&self, process: Pid) -> Result<(), Errno> {
        self.arm(process.number(), Signal::CONT)
    }

    fn arm(&self, owner: libc::pid_t, signal: Signal) -> Result<(), Errno> {
        self.set(libc::F_SETOWN, owner)?;
        self.set(F_SETSIG, signal.number())?;
        self.set(libc::F_SETFL, libc::O_ASYNC)
    }

    pub fn disarm(&self) -> Result<(), Errno> {
        self.set(libc::F_SETFL, 0)
    }

    /// Whether the target still exists, even if its id has been reused. On old kernels this
    /// stays true: see `notices_ended_targets`.
    pub fn has_target(&self) -> bool {
        // SAFETY: this command takes no argument, and the descriptor is open.
        unsafe { libc::fcntl(self.0[0].as_raw_fd(), libc::F_GETOWN) != 0 }
    }

    pub fn highest_descriptor(&self) -> u64 {
        self.0[0].as_raw_fd().max(self.0[1].as_raw_fd()) as u64
    }

    /// Sends the signal now. The kernel holds the target itself, so a reused id is never hit.
    pub fn trip(&self) {
        let _ = send(self.0[0].as_raw_fd(), &[0], MsgFlags::MSG_DONTWAIT);
    }

    fn set(&self, command: libc::c_int, value: libc::c_int) -> Result<(), Errno> {
        // SAFETY: our commands take an integer, and the descriptors are open.
        self.0.iter().try_for_each(|end| {
            Errno::result(unsafe { libc::fcntl(end.as_raw_fd(), command, value) }).map(drop)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_are_compared_as_numbers() {
        for release in ["5.15.0-91-generic\n", "6.1-rc1", "10.0.0"] {
            assert!(is_at_least(release, (5, 15)), "{release}");
        }
        for release in ["4.18.0-553.el8_10.x86_64", "5.4.0", "6", ""] {
            assert!(!is_at_least(release, (5, 15)), "{release}");
        }
    }
}
