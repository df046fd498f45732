//! When the user's checks run, and what their answers add up to.

use super::protocol::Action;
use crate::core::job::Hook;
use crate::core::lease::Term;
use crate::core::settings::Checks;
use crate::core::time::Moment;

#[derive(Clone, Copy)]
enum CheckState {
    Off,
    Waiting {
        until: Moment,
    },
    /// A check is running. The next is due at `next_at`, or when this one answers if that is later.
    Running {
        next_at: Moment,
    },
}

impl CheckState {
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
    state: CheckState,
    pub result: CheckResult,
}

impl OnlyIf {
    pub fn new(checks: &Checks, now: Moment) -> Self {
        match checks.only_if {
            Some(_) => Self {
                state: CheckState::Waiting { until: now },
                result: CheckResult::Unknown,
            },
            None => Self {
                state: CheckState::Off,
                result: CheckResult::Passed,
            },
        }
    }

    pub fn wake_at(&self) -> Option<Moment> {
        self.state.wake_at()
    }

    pub fn run(&mut self, checks: &Checks, now: Moment, held: Option<(Term, u8)>) -> Action {
        self.state = CheckState::Running {
            next_at: now + checks.interval,
        };
        Action::Check(Hook::OnlyIf, held)
    }

    pub fn on_answer(&mut self, answer: &Result<(), String>) {
        self.state.on_answer();
        self.result = match answer {
            Ok(()) => CheckResult::Passed,
            Err(cause) => CheckResult::Failed(cause.clone()),
        };
    }
}

/// `--health-cmd`, for one run of the job.
pub struct Health {
    state: CheckState,
    failures: u8,
    /// Failures before this time do not count, unless a check has passed already.
    starting_until: Option<Moment>,
}

impl Health {
    pub fn new(checks: &Checks, now: Moment) -> Self {
        let state = match checks.health {
            Some(_) => CheckState::Waiting {
                until: now + checks.interval,
            },
            None => CheckState::Off,
        };
        Self {
            state,
            failures: 0,
            starting_until: Some(now + checks.start_period),
        }
    }

    pub fn wake_at(&self) -> Option<Moment> {
        self.state.wake_at()
    }

    pub fn run(&mut self, checks: &Checks, now: Moment, held: (Term, u8)) -> Action {
        self.state = CheckState::Running {
            next_at: now + checks.interval,
        };
        Action::Check(Hook::Health, Some(held))
    }

    /// Counts a check's result, and says whether the job is now to be given up.
    pub fn on_answer(&mut self, checks: &Checks, now: Moment, has_passed: bool) -> bool {
        self.state.on_answer();
        if has_passed {
            self.failures = 0;
            self.starting_until = None;
        } else if self.starting_until.is_none_or(|until| now >= until) {
            self.failures = self.failures.saturating_add(1);
        }
        self.failures >= checks.retries
    }

    pub fn stop(&mut self) -> Option<Action> {
        let was = std::mem::replace(&mut self.state, CheckState::Off);
        matches!(was, CheckState::Running { .. }).then_some(Action::CancelCheck(Hook::Health))
    }
}
