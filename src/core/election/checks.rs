//! When the user's checks run, and what their answers add up to.

use super::protocol::Action;
use crate::core::job::Hook;
use crate::core::lease::Term;
use crate::core::settings::Checks;
use crate::core::time::Moment;

#[derive(Clone, Copy)]
enum Pace {
    Off,
    Waiting {
        until: Moment,
    },
    /// The next is due then, or when this one has answered.
    Running {
        next_at: Moment,
    },
}

impl Pace {
    fn wake_at(self) -> Option<Moment> {
        match self {
            Self::Waiting { until } => Some(until),
            Self::Off | Self::Running { .. } => None,
        }
    }

    fn on_answer(&mut self) {
        if let Self::Running { next_at } = *self {
            *self = Self::Waiting { until: next_at };
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum CheckResult {
    Unknown,
    Passed,
    Failed(String),
}

/// `--only-if`, which runs in every state.
pub struct OnlyIf {
    pace: Pace,
    pub result: CheckResult,
}

impl OnlyIf {
    pub fn new(checks: &Checks, now: Moment) -> Self {
        match checks.only_if {
            Some(_) => Self {
                pace: Pace::Waiting { until: now },
                result: CheckResult::Unknown,
            },
            None => Self {
                pace: Pace::Off,
                result: CheckResult::Passed,
            },
        }
    }

    pub fn wake_at(&self) -> Option<Moment> {
        self.pace.wake_at()
    }

    pub fn run(&mut self, checks: &Checks, now: Moment, held: Option<(Term, u8)>) -> Action {
        self.pace = Pace::Running {
            next_at: now + checks.interval,
        };
        Action::Check(Hook::OnlyIf, held)
    }

    pub fn on_answer(&mut self, answer: &Result<(), String>) {
        self.pace.on_answer();
        self.result = match answer {
            Ok(()) => CheckResult::Passed,
            Err(cause) => CheckResult::Failed(cause.clone()),
        };
    }
}

/// `--health-cmd`, for one run of the job.
pub struct Health {
    pace: Pace,
    failures: u8,
    /// Failures before this time do not count. The first success ends it.
    starting_until: Option<Moment>,
}

impl Health {
    pub fn new(checks: &Checks, now: Moment) -> Self {
        let pace = match checks.health {
            Some(_) => Pace::Waiting {
                until: now + checks.interval,
            },
            None => Pace::Off,
        };
        Self {
            pace,
            failures: 0,
            starting_until: Some(now + checks.start_period),
        }
    }

    pub fn wake_at(&self) -> Option<Moment> {
        self.pace.wake_at()
    }

    pub fn run(&mut self, checks: &Checks, now: Moment, held: (Term, u8)) -> Action {
        self.pace = Pace::Running {
            next_at: now + checks.interval,
        };
        Action::Check(Hook::Health, Some(held))
    }

    /// Says whether the job is now to be given up.
    pub fn on_answer(&mut self, checks: &Checks, now: Moment, has_passed: bool) -> bool {
        self.pace.on_answer();
        if has_passed {
            self.failures = 0;
            self.starting_until = None;
        } else if self.starting_until.is_none_or(|until| now >= until) {
            self.failures = self.failures.saturating_add(1);
        }
        self.failures >= checks.retries
    }

    pub fn stop(&mut self) -> Option<Action> {
        let was = std::mem::replace(&mut self.pace, Pace::Off);
        matches!(was, Pace::Running { .. }).then_some(Action::CancelCheck(Hook::Health))
    }
}
