//! Signals as numbers, since nix has no names for the real-time ones.
//!
//! Our processes block signals and read them from a descriptor. A blocked signal is never
//! discarded, so this also works as PID 1.

use super::inherited;
use crate::exit::Exit;
use nix::errno::Errno;
use nix::sys::signalfd::{SfdFlags, SigSet, SignalFd};
use nix::unistd::{Pid, getpid};
use std::os::fd::{AsFd, BorrowedFd};
use std::{fmt, ptr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Signal(i32);

impl Signal {
    pub const CHLD: Self = Self(libc::SIGCHLD);
    pub const CONT: Self = Self(libc::SIGCONT);
    pub const HUP: Self = Self(libc::SIGHUP);
    pub const INT: Self = Self(libc::SIGINT);
    pub const KILL: Self = Self(libc::SIGKILL);
    pub const PIPE: Self = Self(libc::SIGPIPE);
    pub const QUIT: Self = Self(libc::SIGQUIT);
    pub const STOP: Self = Self(libc::SIGSTOP);
    pub const TERM: Self = Self(libc::SIGTERM);
    pub const TSTP: Self = Self(libc::SIGTSTP);
    pub const TTIN: Self = Self(libc::SIGTTIN);
    pub const TTOU: Self = Self(libc::SIGTTOU);
    pub const WINCH: Self = Self(libc::SIGWINCH);
    pub const JOB_CONTROL: [Self; 3] = [Self::TSTP, Self::TTIN, Self::TTOU];

    pub fn all() -> impl Iterator<Item = Self> {
        (1..=64).map(Self)
    }

    pub(super) fn from_kernel(number: i32) -> Self {
        Self(number)
    }

    pub fn number(self) -> i32 {
        self.0
    }

    /// A process that has ended meanwhile is no error, so there is nothing to return.
    pub fn send(self, process: Pid) {
        // SAFETY: `kill` takes no pointers.
        unsafe { libc::kill(process.as_raw(), self.0) };
    }

    pub fn send_to_group(self, group: Pid) {
        self.send(Pid::from_raw(-group.as_raw()));
    }

    pub fn is_pending(self) -> bool {
        let mut pending = SignalSet::default();
        // SAFETY: the pointer is to a live set of the size that is passed.
        unsafe { libc::syscall(libc::SYS_rt_sigpending, &mut pending.0, size_of::<u64>()) };
        pending.contains(self)
    }

    pub(super) fn set_ignored(self, ignored: bool) {
        let action = if ignored {
            libc::SIG_IGN
        } else {
            libc::SIG_DFL
        };
        // SAFETY: neither action runs code of ours.
        unsafe { libc::signal(self.0, action) };
    }

    /// Lets this signal's default action happen to us, and returns if we live on.
    pub fn suffer(self) {
        self.set_ignored(false);
        self.send(getpid());
        let before = SignalSet::of([self]).mask(libc::SIG_UNBLOCK);
        before.mask(libc::SIG_SETMASK);
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match nix::sys::signal::Signal::try_from(self.0) {
            Ok(named) => named.fmt(out),
            Err(_) => write!(out, "signal {}", self.0),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SignalSet(u64);

impl SignalSet {
    pub fn of(signals: impl IntoIterator<Item = Signal>) -> Self {
        Self(
            signals
                .into_iter()
                .fold(0, |bits, signal| bits | 1 << (signal.0 - 1)),
        )
    }

    pub fn with(self, signal: Signal) -> Self {
        Self(self.0 | Self::of([signal]).0)
    }

    pub fn contains(self, signal: Signal) -> bool {
        self.0 & Self::of([signal]).0 != 0
    }

    /// Blocks every signal but these.
    pub fn block_the_rest(self) {
        Self(!self.0).mask(libc::SIG_SETMASK);
    }

    /// Changes the thread's mask and returns the old one. The C library's wrapper would leave out
    /// the signals that it reserves, and those can kill too.
    pub(super) fn mask(self, how: libc::c_int) -> Self {
        let mut before = 0u64;
        // SAFETY: both pointers are to live sets of the size that is passed.
        unsafe {
            libc::syscall(
                libc::SYS_rt_sigprocmask,
                how,
                &self.0,
                &mut before,
                size_of::<u64>(),
            )
        };
        Self(before)
    }

    pub(super) fn currently_ignored() -> Self {
        Self::of(Signal::all().filter(|signal| {
            // SAFETY: all zeroes is a valid `sigaction`, and a null new action only queries.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal.0, ptr::null(), &mut action);
                action.sa_sigaction == libc::SIG_IGN
            }
        }))
    }
}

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
        except.block_the_rest();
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

/// Whether whoever started us asked, as `nohup` does, that this signal have no effect.
pub fn is_ignored_by_caller(signal: Signal) -> bool {
    inherited::state().ignored.contains(signal)
}

/// Ends the process as `exit` says. PID 1 cannot die of its own signal, so it exits 128+N.
pub fn exit(exit: Exit) -> ! {
    if let Exit::Signal(signal) = exit {
        // A core dump of ours would overwrite the job's.
        let _ = nix::sys::prctl::set_dumpable(false);
        signal.suffer();
    }
    super::process::exit_now(exit.code())
}
