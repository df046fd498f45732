//! A standby's memory and patience: when to look again, and when to give up.

use super::hold_back::{HoldBack, Obstacle};
use super::protocol::Role;
use super::timing::backoff;
use super::{Turn, earliest};
use crate::core::exit::Exit;
use crate::core::failure::{Failure, FailureKind};
use crate::core::lease::Leader;
use crate::core::reason::Reason;
use crate::core::receipts::Receipt;
use crate::core::report::{PASSWORD_WITHHELD, Report, Skip};
use crate::core::rounds::Rounds;
use crate::core::time::{Moment, brief};
use std::ops::ControlFlow::{self, Break, Continue};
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
/// Stores round a lease's remaining time, and notice its end late.
const EXPIRY_SLACK: Duration = Duration::from_secs(2);

/// Give up with this exit, or look again at this time.
pub type Verdict = ControlFlow<Exit, Moment>;

struct KnownLeader {
    leader: Leader,
    /// When the lease was to expire at our first sight of it.
    first_expiry: Moment,
}

struct Outage {
    since: Moment,
    failures: u32,
    is_reported: bool,
}

pub struct RetryPolicy {
    /// `--wait` counts from here.
    began: Moment,
    /// The store has answered a campaign, so its address and our credentials were right once.
    reached: bool,
    /// Once the job has run, the codes that say that it did not would be false. This replaces them.
    exit_after_run: Option<Exit>,
    /// How many of our own runs of this round have failed.
    pub failed_attempts: usize,
    pub hold_back: HoldBack,
    known: Option<KnownLeader>,
    outage: Option<Outage>,
    watch_failures: u32,
    refused_since: Option<Moment>,
    /// As of this time, we know that our round had no receipt.
    unfinished_at: Option<Moment>,
    /// Our last lease is left to expire, which takes until then. The store's client still has it.
    pub abandoned_until: Option<Moment>,
}

impl RetryPolicy {
    /// `--wait` counts from `began`.
    pub fn first(began: Moment) -> Self {
        Self {
            began,
            reached: false,
            exit_after_run: None,
            failed_attempts: 0,
            hold_back: HoldBack::default(),
            known: None,
            outage: None,
            watch_failures: 0,
            refused_since: None,
            unfinished_at: None,
            abandoned_until: None,
        }
    }

    /// Having held the lease says nothing of receipts: an earlier leader's may have arrived late.
    pub(super) fn after_run(&self, turn: &Turn) -> Self {
        Self {
            reached: true,
            exit_after_run: Some(Exit::LOST),
            failed_attempts: self.failed_attempts,
            unfinished_at: self.unfinished_at,
            ..Self::first(turn.now + turn.settings.campaign_delay)
        }
    }

    /// `exit` is that of the failed run.
    pub(super) fn hold_back_for_retry(&mut self, turn: &mut Turn, reason: Reason, exit: Exit) {
        self.exit_after_run = Some(exit);
        self.hold_back(turn, reason, turn.settings.timing.ttl);
    }

    /// After a run. `--wait` begins afresh when it ends.
    pub(super) fn hold_back(&mut self, turn: &mut Turn, reason: Reason, span: Duration) {
        self.began = turn.now + span;
        self.hold_back.for_span(turn, reason, span);
    }

    /// Leaves a lease to expire. Our own next job must wait for that too.
    pub(super) fn abandon(&mut self, turn: &mut Turn, expires_at: Moment) {
        // A renewal may be on its way.
        let span = turn.settings.timing.ttl.max(expires_at - turn.now);
        self.abandoned_until = Some(turn.now + span);
        self.hold_back(turn, Reason::Unreached, span);
    }

    /// The room counts as busy while we stay out.
    pub(super) fn on_obstacle(&mut self, turn: &mut Turn, obstacle: Obstacle) -> Verdict {
        if turn.settings.wait.is_none() {
            // The store's time to answer begins when we first ask it.
            self.began = turn.now;
        }
        let Some(reason) = obstacle.reason else {
            return Continue(obstacle.look_at);
        };
        let limit = match reason {
            Reason::Paused(_) if turn.settings.rounds.is_some() => Some(turn.now),
            // `--wait` begins after it.
            Reason::CampaignDelay => round_ends_at(turn),
            _ => self.busy_limit(turn),
        };
        if limit.is_some_and(|limit| turn.now >= limit) {
            return Break(self.skip(turn, Skip::HeldBack(reason)));
        }
        self.known = None;
        self.hold_back.announce(turn, reason);
        Continue(self.no_later_than(turn, obstacle.look_at, limit))
    }

    pub fn role(&self) -> Role {
        if !self.reached && self.hold_back.shown.is_none() {
            return Role::Starting;
        }
        let leader = self.known.as_ref().map(|known| &known.leader);
        Role::Standby {
            leader: leader.map(|leader| (leader.id.clone(), leader.term)),
        }
    }

    /// When to stop waiting for a leader to go.
    fn busy_limit(&self, turn: &Turn) -> Option<Moment> {
        let wait_ends_at = turn.settings.wait.map(|wait| self.began + wait);
        earliest([wait_ends_at, round_ends_at(turn)])
    }

    /// When to stop waiting for the store to answer.
    fn outage_limit(&self, turn: &Turn) -> Option<Moment> {
        let for_round = turn
            .settings
            .rounds
            .as_ref()
            .and_then(Rounds::outage_patience);
        let patience = match turn.settings.wait {
            Some(Duration::ZERO) => Some(NO_WAIT_TIMEOUT),
            Some(wait) => Some(wait),
            None if self.reached => None,
            None => for_round.or(Some(FIRST_CONTACT)),
        };
        let limit = patience.map(|patience| self.began + patience);
        earliest([limit, round_ends_at(turn)])
    }

    pub(super) fn request_limit(&self, turn: &Turn) -> Moment {
        let useful = turn.now + turn.settings.timing.useful_for().min(LONGEST_REQUEST);
        match self.outage_limit(turn) {
            Some(limit) => useful.min(limit.max(turn.now + SHORTEST_REQUEST)),
            None => useful,
        }
    }

    pub(super) fn fail(&self, turn: &mut Turn, exit: Exit, message: String) -> Exit {
        turn.report(Report::Failed(message));
        self.exit_after_run.unwrap_or(exit)
    }

    fn skip(&self, turn: &mut Turn, skip: Skip) -> Exit {
        turn.report(Report::Skipped(skip));
        self.exit_after_run
            .unwrap_or(Exit::Code(turn.settings.busy_code))
    }

    pub(super) fn on_answer(&mut self, turn: &mut Turn) {
        if self.outage.take().is_some() {
            turn.report(Report::Reachable);
        }
        self.reached = true;
        self.refused_since = None;
    }

    /// Says whether our round is still to be run.
    pub(super) fn on_receipts(
        &mut self,
        turn: &mut Turn,
        receipts: Vec<Receipt>,
        sent_at: Moment,
    ) -> ControlFlow<Exit> {
        let Some(rounds) = &turn.settings.rounds else {
            return Continue(());
        };
        if let Some(receipt) = rounds.find_receipt(receipts) {
            // A host whose own run failed must not claim success unless the round had one.
            let status = if rounds.shares_status || self.failed_attempts > 0 {
                receipt.status
            } else {
                0
            };
            let is_news = status != 0 || rounds.is_distant(&receipt);
            turn.report(Report::Skipped(Skip::Done { receipt, is_news }));
            return Break(Exit::Code(status));
        }
        let blind_for = match self.unfinished_at {
            Some(at) => turn.now - at,
            None => turn.now - turn.born + rounds.lateness(),
        };
        if turn
            .settings
            .store
            .retention
            .is_some_and(|retention| blind_for >= retention)
        {
            let message = format!(
                "this round may have been run up to {} ago, which is longer than the store keeps \
                 receipts; not running, unless you give --force",
                brief(blind_for)
            );
            return Break(self.fail(turn, Exit::UNAVAILABLE, message));
        }
        self.unfinished_at = Some(sent_at);
        Continue(())
    }

    pub(super) fn on_leader(&mut self, turn: &mut Turn, leader: Leader) -> Verdict {
        self.on_answer(turn);
        self.hold_back.on_leader();
        let is_same = |known: &KnownLeader| known.leader.is_same_as(&leader);
        let known_expiry = self
            .known
            .take()
            .filter(is_same)
            .map(|known| known.first_expiry);
        let first_expiry = known_expiry.unwrap_or(turn.now + leader.remaining);
        match self.reason_to_skip(turn, &leader, first_expiry) {
            Some(_) if leader.is_our_ghost => {
                let message = "the reply to our winning campaign was lost, so the room stays \
                               taken until that lease expires; try again then";
                return Break(self.fail(turn, Exit::UNAVAILABLE, message.to_owned()));
            }
            Some(skip) => return Break(self.skip(turn, skip)),
            None => {}
        }
        let retry_after = leader.retry_after.max(Duration::from_millis(10));
        let jitter = turn.jitter((retry_after / 50).min(Duration::from_millis(500)));
        let look_at =
            self.no_later_than(turn, turn.now + retry_after + jitter, self.busy_limit(turn));
        if known_expiry.is_none() {
            turn.report(Report::Waiting {
                leader: leader.clone(),
                retry_in: look_at - turn.now,
            });
        }
        self.known = Some(KnownLeader {
            leader,
            first_expiry,
        });
        Continue(look_at)
    }

    fn reason_to_skip(&self, turn: &Turn, leader: &Leader, first_expiry: Moment) -> Option<Skip> {
        let has_come = |limit: Option<Moment>| limit.is_some_and(|limit| turn.now >= limit);
        if let Some(rounds) = &turn.settings.rounds {
            let has_renewed = turn.now + leader.remaining > first_expiry + EXPIRY_SLACK;
            if rounds.is_overrun_by(leader) && has_renewed {
                return Some(Skip::Overrun(leader.clone()));
            }
            if !rounds.is_overrun_by(leader) && has_come(round_ends_at(turn)) {
                return Some(Skip::Running(leader.clone()));
            }
        }
        has_come(self.busy_limit(turn)).then(|| Skip::Busy(leader.clone()))
    }

    /// The time of the next look.
    fn no_later_than(&self, turn: &Turn, planned: Moment, limit: Option<Moment>) -> Moment {
        // A receipt that expires must be looked for often enough not to be missed.
        let retention = turn
            .settings
            .store
            .retention
            .filter(|_| round_ends_at(turn).is_some());
        let receipt_due =
            retention.map(|retention| self.unfinished_at.unwrap_or(turn.born) + retention / 3);
        earliest([limit, receipt_due]).map_or(planned, |limit| limit.min(planned))
    }

    pub(super) fn on_failure(&mut self, turn: &mut Turn, mut failure: Failure) -> Verdict {
        let now = turn.now;
        if failure.kind == FailureKind::Denied && turn.settings.is_password_withheld {
            failure.message += PASSWORD_WITHHELD;
        }
        self.refused_since =
            (failure.kind == FailureKind::Denied).then(|| self.refused_since.unwrap_or(now));
        let refused_for_good = self
            .refused_since
            .is_some_and(|since| now - since >= REFUSAL_TIMEOUT);
        if refused_for_good || (!self.reached && !may_pass_at_first(turn, failure.kind)) {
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
        let outage = self.outage.get_or_insert(Outage {
            since: now,
            failures: 0,
            is_reported: false,
        });
        outage.failures = outage.failures.saturating_add(1);
        if outage.failures == 1 {
            turn.report(Report::Unreachable(failure.message.clone()));
        }
        // One that waits for ever has said so at the first failure.
        if let Some(stay) = turn.settings.stay()
            && !outage.is_reported
            && now - outage.since >= OUTAGE_WORTH_A_LINE
        {
            outage.is_reported = true;
            let left = limit.unwrap_or(self.began + stay) - now;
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
        Continue(limit.map_or(look_at, |limit| limit.min(look_at)))
    }

    pub fn on_watch_working(&mut self) {
        self.watch_failures = 0;
    }

    /// Without a watch we poll. Whether the store is down is for the next look to say.
    pub(super) fn on_watch_failure(&mut self, turn: &mut Turn, failure: Failure) -> Moment {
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

/// When a standby leaves its round.
fn round_ends_at(turn: &Turn) -> Option<Moment> {
    let stay = turn.settings.rounds.as_ref()?.stay()?;
    Some(turn.born + stay)
}
