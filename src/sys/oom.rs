//! Makes the out-of-memory killer take a process of the job before it takes one of ours.
//!
//! The killer takes the process with the most resident memory, and counts each point of
//! `oom_score_adj` as a thousandth of the limit that was hit. With equal scores, we would be its
//! first choice beside a job of many small processes.

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use std::io::Write;
use std::sync::OnceLock;

const FILE: &str = "/proc/self/oom_score_adj";
/// How far the job's score lies above our caller's.
const JOB_RAISE: i16 = 300;

/// Our caller's score, once `exempt_us` has replaced it.
static REPLACED: OnceLock<OomScore> = OnceLock::new();

/// A value of `oom_score_adj`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OomScore(i16);

impl OomScore {
    const EXEMPT: Self = Self(-1000);
    const HIGHEST: Self = Self(1000);

    /// `None` without `/proc`.
    pub fn for_job() -> Option<Self> {
        Self::of_caller().map(Self::raised)
    }

    fn of_caller() -> Option<Self> {
        let current = || std::fs::read_to_string(FILE).ok()?.trim().parse().ok();
        REPLACED.get().copied().or_else(|| current().map(Self))
    }

    fn raised(self) -> Self {
        match self {
            // Our caller has asked that the job never be taken.
            Self::EXEMPT => self,
            Self(score) => Self((score + JOB_RAISE).min(Self::HIGHEST.0)),
        }
    }

    /// Gives this process the score, without allocating.
    fn set(self) -> Result<(), Errno> {
        // The kernel ignores the spaces that pad the number.
        let mut text = [b' '; 8];
        let _ = write!(&mut text[..], "{}", self.0);
        let file = open(FILE, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?;
        nix::unistd::write(file, &text).map(drop)
    }
}

/// Exempts this process and its later forks from the killer, if we have the right to
/// (`CAP_SYS_RESOURCE`). Programs that we start do not inherit the exemption.
pub fn exempt_us() {
    if let Some(callers) = OomScore::of_caller()
        && OomScore::EXEMPT.set().is_ok()
    {
        REPLACED.get_or_init(|| callers);
    }
}

/// Gives a child that is about to exec `score`, or else our caller's.
///
/// A failure counts only if the program would keep our exemption, and so could hang the host.
pub(super) fn set_for_program(score: Option<OomScore>) -> Result<(), Errno> {
    match (score, REPLACED.get()) {
        (score, Some(callers)) => score.unwrap_or(*callers).set(),
        (Some(score), None) => score.set().or(Ok(())),
        (None, None) => Ok(()),
    }
}
