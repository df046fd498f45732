//! How long a standby tries a store that does not answer, and how often.

use super::turn::Turn;
use crate::core::calls::TRIGGER_OUTAGE;
use crate::core::exit::Fatal;
use crate::core::failure::{Failure, FailureKind};
use crate::core::report::{PASSWORD_WITHHELD, Report};
use crate::core::rounds::Rounds;
use crate::core::time::{Moment, brief, earliest};
use crate::core::timing::backoff;
use std::time::Duration;

/// A wrong address must not wait for ever in silence.
const FIRST_CONTACT: Duration = Duration::from_secs(30);
const NO_WAIT_TIMEOUT: Duration = Duration::from_secs(5);
/// A server that is starting can refuse good credentials for a moment.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_REQUEST: Duration = Duration::from_secs(10);
/// The last look before giving up gets at least this long.
const SHORTEST_REQUEST: Duration = Duration::from_secs(1);
/// An outage this long is no hiccup, and a candidate that will give up only later says so.
const OUTAGE_WORTH_A_LINE: Duration = Duration::from_secs(10);

struct Outage {
    since: Moment,
    failures: u32,
    is_reported: bool,
}

/// How the store has been answering. In each method, `began` is when `--wait` began.
#[derive(Default)]
pub struct StoreHealth {
    /// The store has answered, so its address and our credentials were right once.
    pub was_reached: bool,
    outage: Option<Outage>,
    refused_since: Option<Moment>,
    watch_failures: u32,
}

impl StoreHealth {
    pub fn reached() -> Self {
        Self {
            was_reached: true,
            ..Self::default()
        }
    }

    /// When to stop waiting for the store to answer.
    fn limit(&self, turn: &Turn, began: Moment) -> Option<Moment> {
        if turn.settings.is_triggered() {
            return Some(self.outage.as_ref()?.since + TRIGGER_OUTAGE);
        }
        let for_round = turn
            .settings
            .rounds
            .as_ref()
            .and_then(Rounds::outage_timeout);
        let timeout = match turn.settings.wait {
            Some(Duration::ZERO) => Some(NO_WAIT_TIMEOUT),
            Some(wait) => Some(wait),
            None if self.was_reached => None,
            None => for_round.or(Some(FIRST_CONTACT)),
        };
        earliest([timeout.map(|timeout| began + timeout), turn.round_ends_at()])
    }

    /// When to give up on a request that is sent now.
    pub fn request_limit(&self, turn: &Turn, began: Moment) -> Moment {
        let useful = turn.now + turn.settings.timing.useful_for().min(LONGEST_REQUEST);
        match self.limit(turn, began) {
            Some(limit) => useful.min(limit.max(turn.now + SHORTEST_REQUEST)),
            None => useful,
        }
    }

    pub fn on_answer(&mut self, turn: &mut Turn) {
        if self.outage.take().is_some() {
            turn.report(Report::Reachable);
        }
        self.was_reached = true;
        self.refused_since = None;
    }

    /// Gives the time of the next try, or the error to give up with.
    pub fn on_failure(
        &mut self,
        turn: &mut Turn,
        began: Moment,
        mut failure: Failure,
    ) -> Result<Moment, Fatal> {
        let now = turn.now;
        // A store that says when to come back has answered.
        self.was_reached |= failure.kind == FailureKind::Transient && failure.retry_after.is_some();
        let is_refusal = failure.kind == FailureKind::Denied;
        if is_refusal && turn.settings.is_password_withheld {
            failure.message += PASSWORD_WITHHELD;
        }
        self.refused_since = is_refusal.then(|| self.refused_since.unwrap_or(now));
        let is_refused_for_good =
            turn.has_come(self.refused_since.map(|since| since + REFUSAL_TIMEOUT));
        if is_refused_for_good || (!self.was_reached && !may_pass_at_first(turn, failure.kind)) {
            return Err(failure.into());
        }
        let limit = self.limit(turn, began);
        if turn.has_come(limit) {
            let message = format!("gave up after {}: {}", brief(now - began), failure.message);
            return Err(Fatal::new(failure.exit(), message));
        }
        let outage = self.outage.get_or_insert(Outage {
            since: now,
            failures: 0,
            is_reported: false,
        });
        outage.failures = outage.failures.saturating_add(1);
        if outage.failures == 1 {
            turn.report(Report::Unreachable(failure.message.clone()));
        }
        // A candidate that waits for ever has said so at the first failure.
        if let Some(stay) = turn.settings.stay()
            && !outage.is_reported
            && now - outage.since >= OUTAGE_WORTH_A_LINE
        {
            outage.is_reported = true;
            let left = limit.unwrap_or(began + stay) - now;
            turn.report(Report::Warning(format!(
                "room {} has no answer from its store; trying for {} more: {}",
                turn.settings.room,
                brief(left),
                failure.message
            )));
        }
        let longest = (turn.settings.timing.ttl / 6).min(Duration::from_secs(10));
        let pause = backoff(outage.failures, longest).max(failure.retry_after.unwrap_or_default());
        let look_at = now + pause + turn.jitter(pause / 4);
        Ok(limit.map_or(look_at, |limit| limit.min(look_at)))
    }

    pub fn on_watch_working(&mut self) {
        self.watch_failures = 0;
    }

    /// Gives the time of the next poll. Whether the store is down is for that poll to say.
    pub fn on_watch_failure(&mut self, turn: &mut Turn, failure: Failure) -> Moment {
        self.watch_failures = self.watch_failures.saturating_add(1);
        let pause = backoff(self.watch_failures, Duration::from_millis(700));
        if self.watch_failures == 1 {
            turn.report(Report::WatchFailing(failure));
        }
        turn.now + pause + turn.jitter(pause / 4)
    }
}

/// Whether a store that has never answered is tried again after such a failure.
fn may_pass_at_first(turn: &Turn, kind: FailureKind) -> bool {
    match kind {
        FailureKind::Transient => true,
        FailureKind::NotFound => turn.settings.wait.is_some_and(|wait| !wait.is_zero()),
        FailureKind::Unusable | FailureKind::Denied => false,
    }
}
