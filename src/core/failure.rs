//! The ways in which a store fails to answer.

use super::exit::{Exit, Fatal};
use std::fmt::Display;
use std::time::Duration;

pub type Answer<T> = Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// Trying again may help.
    Transient,
    /// Something answers, but not as a working store of this kind.
    Unusable,
    /// As `Unusable`, but it is a bare 404, which a sidecar proxy also gives while it starts.
    NotFound,
    /// Our credentials are refused, or lack a right.
    Denied,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Display) -> Self {
        Self {
            kind,
            message: format!("{message:#}"),
            retry_after: None,
        }
    }

    pub fn transient(message: impl Display) -> Self {
        Self::new(FailureKind::Transient, message)
    }

    pub fn unusable(message: impl Display) -> Self {
        Self::new(FailureKind::Unusable, message)
    }

    pub fn denied(message: impl Display) -> Self {
        Self::new(FailureKind::Denied, message)
    }

    pub fn exit(&self) -> Exit {
        match self.kind {
            FailureKind::Transient | FailureKind::Unusable | FailureKind::NotFound => {
                Exit::UNAVAILABLE
            }
            FailureKind::Denied => Exit::DENIED,
        }
    }
}

impl From<Failure> for Fatal {
    fn from(failure: Failure) -> Self {
        Self::new(failure.exit(), failure.message)
    }
}
