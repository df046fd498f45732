//! A socket pair that makes the kernel kill the job's process group when its holder dies.
//!
//! Each end asks for SIGKILL, sent to the group, as its "input is ready" signal. Closing either
//! end makes the other ready, and the kernel closes both however the holder ends. The right to
//! signal is that of whoever armed it, so it also reaches a job that has dropped privileges.

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, send, socketpair};
use nix::unistd::getpgrp;
use std::os::fd::{AsRawFd, OwnedFd};

/// From `<asm-generic/fcntl.h>`; the libc crate lacks it.
const F_SETSIG: libc::c_int = 10;

pub struct Tripwire([OwnedFd; 2]);

impl Tripwire {
    pub fn new() -> Result<Self, Errno> {
        let ends = socketpair(AddressFamily::Unix, SockType::Stream, None, SockFlag::SOCK_CLOEXEC)?;
        Ok(Self(ends.into()))
    }

    /// Aims at the caller's group. The job calls this between `setpgid` and `exec`, so none of its
    /// code ever runs unguarded.
    pub fn arm(&self) -> Result<(), Errno> {
        let settings = [
            (libc::F_SETOWN, -getpgrp().as_raw()),
            (F_SETSIG, libc::SIGKILL),
            (libc::F_SETFL, libc::O_ASYNC),
        ];
        for end in &self.0 {
            for (command, value) in settings {
                // SAFETY: these commands take an integer, and the descriptor is open.
                Errno::result(unsafe { libc::fcntl(end.as_raw_fd(), command, value) })?;
            }
        }
        Ok(())
    }

    /// Kills the group now. The kernel holds the group itself, so a reused id is never hit.
    pub fn trip(&self) {
        let _ = send(self.0[0].as_raw_fd(), &[0], MsgFlags::MSG_DONTWAIT);
    }
}
