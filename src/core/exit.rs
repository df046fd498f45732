//! Every way in which lead-exec ends.

use super::signal::Signal;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Exit {
    Code(u8),
    Signal(Signal),
}

impl Exit {
    pub const SUCCESS: Self = Self::Code(0);
    /// The answer "no" from `status` and `check`.
    pub const NO: Self = Self::Code(1);
    pub const USAGE: Self = Self::Code(64);
    pub const UNAVAILABLE: Self = Self::Code(69);
    /// A steering command could not get the room into the state that was asked for.
    pub const BUSY: Self = Self::Code(75);
    pub const DENIED: Self = Self::Code(77);
    pub const LOST: Self = Self::Code(122);
    pub const TIMED_OUT: Self = Self::Code(124);
    pub const INTERNAL: Self = Self::Code(125);
    pub const CANNOT_EXECUTE: Self = Self::Code(126);
    pub const NOT_FOUND: Self = Self::Code(127);

    /// The number that a shell shows as `$?`.
    pub fn code(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => 128 + signal.number() as u8,
        }
    }
}

/// An error that ends lead-exec with one line.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Fatal {
    pub exit: Exit,
    pub message: String,
}

impl Fatal {
    pub fn new(exit: Exit, cause: impl fmt::Display) -> Self {
        // The alternate form spells out an anyhow chain.
        let message = format!("{cause:#}");
        Self { exit, message }
    }

    pub fn usage(cause: impl fmt::Display) -> Self {
        Self::new(Exit::USAGE, cause)
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(Exit::INTERNAL, cause)
    }
}
