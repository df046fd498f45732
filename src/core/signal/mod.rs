//! Signals as Linux numbers them, the real-time ones included.

pub mod routing;

use serde::{Deserialize, Serialize};
use std::fmt;

/// The names of signals 1 to 31.
const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT \
    CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

/// A signal's number, from 1 to 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signal(pub(crate) i32);

impl Signal {
    pub const HUP: Self = Self(1);
    pub const INT: Self = Self(2);
    pub const QUIT: Self = Self(3);
    pub const KILL: Self = Self(9);
    pub const PIPE: Self = Self(13);
    pub const TERM: Self = Self(15);
    pub const CHLD: Self = Self(17);
    pub const CONT: Self = Self(18);
    pub const STOP: Self = Self(19);
    pub const TSTP: Self = Self(20);
    pub const TTIN: Self = Self(21);
    pub const TTOU: Self = Self(22);
    pub const WINCH: Self = Self(28);
    pub const JOB_CONTROL: [Self; 3] = [Self::TSTP, Self::TTIN, Self::TTOU];

    pub fn all() -> impl Iterator<Item = Self> {
        (1..=64).map(Self)
    }

    pub fn number(self) -> i32 {
        self.0
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut named = Self::all().zip(NAMES.split(' '));
        match named.find(|(signal, _)| signal == self) {
            Some((_, name)) => write!(out, "SIG{name}"),
            None => write!(out, "signal {}", self.0),
        }
    }
}

/// A set of signals in the kernel's layout: signal 1 is the lowest bit.
#[derive(Clone, Copy, Debug, Default)]
pub struct SignalSet(pub(crate) u64);

impl SignalSet {
    pub fn of(signals: impl IntoIterator<Item = Signal>) -> Self {
        signals.into_iter().fold(Self::default(), Self::with)
    }

    pub fn with(self, signal: Signal) -> Self {
        Self(self.0 | 1 << (signal.0 - 1))
    }

    pub fn contains(self, signal: Signal) -> bool {
        self.0 & Self::of([signal]).0 != 0
    }
}
