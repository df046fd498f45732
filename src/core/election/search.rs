//! A standby's memory and patience: when to look again, and when to give up.

use super::Turn;
use super::protocol::{Config, Role};
use super::timing::backoff;
use crate::core::exit::Exit;
use crate::core::failure::{Failure, FailureKind};
use crate::core::lease::Leader;
use crate::core::report::{Report, Skip};
use crate::core::time::{Moment, brief};
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

/// A wrong address must not wait for ever in silence.
const FIRST_CONTACT: Duration = Duration::from_secs(30);
const NO_WAIT_PATIENCE: Duration = Duration::from_secs(5);
/// A server that is starting can refuse good credentials for a moment.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_REQUEST: Duration = Duration::from_secs(10);
/// The last look before giving up gets at least this long.
const SHORTEST_REQUEST: Duration = Duration::from_secs(1);
/// Stores round a lease's remaining time, and notice its end late.
const EXPIRY_SLACK: Duration = Duration::from_secs(2);

/// Give up with this exit, or look again at this time.
pub type Verdict = ControlFlow<Exit, Moment>;

struct Sighting {
    leader: Leader,
    /// When the lease was to expire at our first sight of it.
    first_expiry: Moment,
}

pub struct Search {
    began: Moment,
    /// The store has answered a campaign, so its address and our credentials were right once.
    reached: bool,
    rejoining: bool,
    sighting: Option<Sighting>,
    failures: u32,
    watch_failures: u32,
    refused_since: Option<Moment>,
    /// As of this time, we know that our round had no receipt.
    pub unfinished_at: Moment,
}

impl Search {
    pub fn first(now: Moment) -> Self {
        Self {
            began: now,
            reached: false,
            rejoining: false,
            sighting: None,
            failures: 0,
            watch_failures: 0,
            refused_since: None,
            unfinished_at: now,
        }
    }

    /// Having held the lease says nothing of receipts: an earlier leader's may have arrived late.
    pub fn after_loss(&self, now: Moment) -> Self {
        Self {
            reached: true,
            rejoining: true,
            unfinished_at: self.unfinished_at,
            ..Self::first(now)
        }
    }

    pub fn role(&self) -> Role {
        let leader = self
            .sighting
            .as_ref()
            .map(|Sighting { leader, .. }| (leader.id.clone(), leader.term));
        if self.reached {
            Role::Standby { leader }
        } else {
            Role::Starting
        }
    }

    /// Nothing starts after this: the next firing's candidates have the job by then.
    pub fn round_ends_at(turn: &Turn) -> Option<Moment> {
        turn.config.round.map(|round| turn.born + round.period)
    }

    /// When to stop waiting for a leader to go.
    fn busy_limit(&self, turn: &Turn) -> Option<Moment> {
        let wait_ends_at = turn.config.wait.map(|wait| self.began + wait);
        wait_ends_at
            .into_iter()
            .chain(Self::round_ends_at(turn))
            .min()
    }

    /// When to stop waiting for the store to answer.
    fn outage_limit(&self, turn: &Turn) -> Option<Moment> {
        let Config { wait, round, .. } = turn.config;
        let patience = match (*wait, round) {
            (Some(Duration::ZERO), _) => Some(NO_WAIT_PATIENCE),
            (Some(wait), _) => Some(wait),
            (None, _) if self.reached => None,
            (None, Some(round)) => Some(round.period / 2),
            (None, None) => Some(FIRST_CONTACT),
        };
        let limit = patience.map(|patience| self.began + patience);
        limit.into_iter().chain(Self::round_ends_at(turn)).min()
    }

    pub fn request_limit(&self, turn: &Turn) -> Moment {
        let useful = turn.now + turn.config.timing.useful_for().min(LONGEST_REQUEST);
        self.outage_limit(turn).map_or(useful, |limit| {
            useful.min(limit.max(turn.now + SHORTEST_REQUEST))
        })
    }

    /// The codes that say "the job did not run" would be false after a rejoin.
    pub fn exit_without_running(&self, exit: Exit) -> Exit {
        if self.rejoining { Exit::LOST } else { exit }
    }

    pub fn fail(&self, turn: &mut Turn, exit: Exit, message: String) -> Exit {
        turn.report(Report::Failed(message));
        self.exit_without_running(exit)
    }

    pub fn on_answer(&mut self, turn: &mut Turn) {
        if std::mem::take(&mut self.failures) > 0 {
            turn.report(Report::Reachable);
        }
        self.reached = true;
        self.refused_since = None;
    }

    pub fn on_leader(&mut self, turn: &mut Turn, leader: Leader) -> Verdict {
        self.on_answer(turn);
        let expiry = turn.now + leader.remaining;
        let known = self
            .sighting
            .take()
            .filter(|seen| (seen.leader.term, &seen.leader.id) == (leader.term, &leader.id));
        let first_expiry = known.as_ref().map_or(expiry, |seen| seen.first_expiry);
        let of_another_round = turn
            .config
            .round
            .is_some_and(|round| !leader.tick.is_some_and(|tick| round.includes(tick)));
        let busy_limit = self.busy_limit(turn);

        let skip = if of_another_round && expiry > first_expiry + EXPIRY_SLACK {
            Some(Skip::Overrun(leader.clone()))
        } else if !of_another_round && Self::round_ends_at(turn).is_some_and(|end| turn.now >= end)
        {
            Some(Skip::Running(leader.clone()))
        } else {
            busy_limit
                .filter(|limit| turn.now >= *limit)
                .map(|_| Skip::Busy(leader.clone()))
        };
        if let Some(skip) = skip {
            if leader.is_our_ghost {
                let message = "the reply to our winning campaign was lost, so the room stays taken until that lease expires; try again then";
                return Break(self.fail(turn, Exit::UNAVAILABLE, message.to_owned()));
            }
            turn.report(Report::Skipped(skip));
            return Break(self.exit_without_running(Exit::Code(turn.config.busy_code)));
        }

        // A receipt that expires must be looked for often enough not to be missed.
        let receipt_due = turn
            .config
            .round
            .and(turn.config.receipt_lifetime)
            .map(|lifetime| self.unfinished_at + lifetime / 3);
        let retry_after = leader.retry_after.max(Duration::from_millis(10));
        let retry_at = turn.now
            + retry_after
            + turn.jitter((retry_after / 50).min(Duration::from_millis(500)));
        let look_at = [busy_limit, receipt_due]
            .into_iter()
            .flatten()
            .fold(retry_at, Moment::min);
        if known.is_none() {
            turn.report(Report::Waiting {
                leader: leader.clone(),
                retry_in: look_at - turn.now,
            });
        }
        self.sighting = Some(Sighting {
            leader,
            first_expiry,
        });
        Continue(look_at)
    }

    pub fn on_failure(&mut self, turn: &mut Turn, failure: Failure) -> Verdict {
        let now = turn.now;
        self.refused_since =
            (failure.kind == FailureKind::Denied).then(|| self.refused_since.unwrap_or(now));
        let refused_for_good = self
            .refused_since
            .is_some_and(|since| now - since >= REFUSAL_PATIENCE);
        if refused_for_good || (!self.reached && failure.kind != FailureKind::Passing) {
            return Break(self.fail(turn, failure.exit(), failure.message));
        }
        let limit = self.outage_limit(turn);
        if limit.is_some_and(|limit| now >= limit) {
            let message = format!(
                "gave up after {}: {}",
                brief(now - self.began),
                failure.message
            );
            return Break(self.fail(turn, failure.exit(), message));
        }
        self.failures = self.failures.saturating_add(1);
        let pause = backoff(
            self.failures,
            (turn.config.timing.ttl / 6).min(Duration::from_secs(10)),
        );
        let pause = pause.max(failure.retry_after.unwrap_or_default());
        let look_at = now + pause + turn.jitter(pause / 4);
        if self.failures == 1 {
            turn.report(Report::Unreachable(failure.message));
        }
        Continue(limit.map_or(look_at, |limit| limit.min(look_at)))
    }

    pub fn on_watch_working(&mut self) {
        self.watch_failures = 0;
    }

    /// Without a watch we poll. Whether the store is down is for the next look to say.
    pub fn on_watch_failure(&mut self, turn: &mut Turn, failure: Failure) -> Moment {
        self.watch_failures = self.watch_failures.saturating_add(1);
        let pause = backoff(self.watch_failures, Duration::from_millis(700));
        if self.watch_failures == 1 {
            turn.report(Report::WatchFailing(failure));
        }
        turn.now + pause + turn.jitter(pause / 4)
    }
}
