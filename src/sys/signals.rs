//! Sending, blocking and receiving signals.
//!
//! Our processes block signals and read them from a descriptor. A blocked signal is never
//! discarded, so this also works as PID 1.

use super::pid::{Group, Pid};
use crate::core::exit::Exit;
use crate::core::signal::{Signal, SignalSet};
use nix::errno::Errno;
use nix::sys::signalfd::{SfdFlags, SigSet, SignalFd};
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr;

// `core::signal` hard-codes the numbers, which differ on a few architectures, such as MIPS.
const _: () = assert!(Signal::CHLD.0 == libc::SIGCHLD && Signal::STOP.0 == libc::SIGSTOP);

/// The system calls on a [`Signal`]. Sending one to a process that has ended is no error.
pub trait Deliver {
    fn send(self, process: Pid);
    fn send_to_group(self, group: Group);
    fn is_pending(&self) -> bool;
    fn set_ignored(self, ignored: bool);
    /// Lets this signal's default action happen to us, and returns if we live on.
    fn raise(self);
}

impl Deliver for Signal {
    fn send(self, process: Pid) {
        kill(process.number(), self);
    }

    fn send_to_group(self, group: Group) {
        match group.leader() {
            _ if group == Group::ours() => kill(0, self),
            // To `kill`, group 1 means every process.
            Some(leader) if !leader.is_init() => kill(-leader.number(), self),
            Some(_) | None => {}
        }
    }

    fn is_pending(&self) -> bool {
        let mut pending = SignalSet::default();
        // SAFETY: the pointer is to a live set of the size that is passed.
        unsafe { libc::syscall(libc::SYS_rt_sigpending, &mut pending.0, size_of::<u64>()) };
        pending.contains(*self)
    }

    fn set_ignored(self, ignored: bool) {
        let action = if ignored {
            libc::SIG_IGN
        } else {
            libc::SIG_DFL
        };
        // SAFETY: neither action runs code of ours.
        unsafe { libc::signal(self.0, action) };
    }

    fn raise(self) {
        self.set_ignored(false);
        self.send(Pid::ours());
        let before = change_mask(libc::SIG_UNBLOCK, SignalSet::of([self]));
        change_mask(libc::SIG_SETMASK, before);
    }
}

fn kill(target: libc::pid_t, signal: Signal) {
    // SAFETY: `kill` takes no pointers. The crates' wrappers cannot name a real-time signal.
    unsafe { libc::kill(target, signal.0) };
}

/// Blocks every signal but `except`.
pub fn block_all_but(except: SignalSet) {
    change_mask(libc::SIG_SETMASK, SignalSet(!except.0));
}

/// Changes the thread's mask and returns the old one. The C library's wrapper would leave out
/// the signals that it reserves, and those can kill too.
pub(super) fn change_mask(how: libc::c_int, signals: SignalSet) -> SignalSet {
    let mut before = 0u64;
    // SAFETY: both pointers are to live sets of the size that is passed.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigprocmask,
            how,
            &signals.0,
            &mut before,
            size_of::<u64>(),
        )
    };
    SignalSet(before)
}

pub(super) fn currently_ignored() -> SignalSet {
    SignalSet::of(Signal::all().filter(|signal| {
        // SAFETY: all zeroes is a valid `sigaction`, and a null new action only queries.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal.0, ptr::null(), &mut action);
            action.sa_sigaction == libc::SIG_IGN
        }
    }))
}

#[derive(Clone, Copy)]
pub struct Received {
    pub signal: Signal,
    /// Sent by the kernel, as a terminal's signals are, and not by `kill`.
    pub from_kernel: bool,
}

/// The signals that this process blocks, as they arrive.
pub struct Inbox(SignalFd);

impl Inbox {
    /// Blocks every signal but `except`. Threads that start later inherit the mask.
    pub fn open(except: SignalSet) -> Result<Self, Errno> {
        block_all_but(except);
        // With SIGCHLD ignored the kernel would discard our children's exit statuses.
        Signal::CHLD.set_ignored(false);
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        SignalFd::with_flags(&SigSet::all(), flags).map(Self)
    }

    /// Skips the signals that we caused ourselves, such as the SIGPIPE of a closed log.
    pub fn next(&self) -> Option<Received> {
        loop {
            let info = self.0.read_signal().ok()??;
            if info.ssi_pid != std::process::id() {
                return Some(Received {
                    signal: Signal(info.ssi_signo as i32),
                    from_kernel: info.ssi_code == libc::SI_KERNEL,
                });
            }
        }
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Ends the process as `exit` says. PID 1 cannot die of its own signal, so it exits 128+N.
pub fn exit(exit: Exit) -> ! {
    if let Exit::Signal(signal) = exit {
        // A core dump of ours would overwrite the job's.
        let _ = nix::sys::prctl::set_dumpable(false);
        signal.raise();
    }
    super::process::exit_now(exit.code())
}
