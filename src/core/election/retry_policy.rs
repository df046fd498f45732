//! When a standby looks at the room again, and when it gives up.

use super::hold_back::{HoldBack, Obstacle};
use super::outage::StoreHealth;
use super::protocol::Role;
use super::roll_call::RollCall;
use super::round_check::RoundCheck;
use super::turn::Turn;
use crate::core::doubt::Doubt;
use crate::core::exit::{Exit, Fatal};
use crate::core::failure::Failure;
use crate::core::lease::Leader;
use crate::core::reason::Reason;
use crate::core::receipts::Receipt;
use crate::core::report::Report;
use crate::core::rollback;
use crate::core::skip::{OtherRun, Skip};
use crate::core::time::{Moment, earliest};
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

/// Stores round a lease's remaining time, and notice its end late.
const EXPIRY_SLACK: Duration = Duration::from_secs(2);

/// Give up with this exit, or look again at this time.
pub type NextLook = ControlFlow<Exit, Moment>;

struct KnownLeader {
    leader: Leader,
    /// When the lease was to expire at our first sight of it.
    first_expiry: Moment,
}

pub struct RetryPolicy {
    /// `--wait` counts from here.
    began: Moment,
    /// Once the job has run, the codes that say that it did not would be false. This replaces them.
    exit_after_run: Option<Exit>,
    pub hold_back: HoldBack,
    pub store: StoreHealth,
    pub round: RoundCheck,
    pub roll_call: RollCall,
    known: Option<KnownLeader>,
    /// We have waited for a leader that was doing our work, so a run of ours would take over.
    pub has_stood_by: bool,
    /// Our last lease is left to expire, which takes until then. The store's client still has it.
    pub abandoned_until: Option<Moment>,
}

impl RetryPolicy {
    /// `--wait` counts from `began`.
    pub fn first(began: Moment) -> Self {
        Self {
            began,
            exit_after_run: None,
            hold_back: HoldBack::default(),
            store: StoreHealth::default(),
            round: RoundCheck::default(),
            roll_call: RollCall::default(),
            known: None,
            has_stood_by: false,
            abandoned_until: None,
        }
    }

    /// A fresh policy for standing by again. It keeps the time of our last look at the receipts, as
    /// an earlier leader's receipt may have arrived while we led.
    pub fn after_run(&self, turn: &Turn) -> Self {
        Self {
            exit_after_run: Some(Exit::LOST),
            store: StoreHealth::reached(),
            round: self.round.clone(),
            ..Self::first(turn.now + turn.settings.campaign_delay)
        }
    }

    /// If we never run again, we end with `exit`, as our failed run did.
    pub fn keep_exit(&mut self, exit: Exit) {
        self.exit_after_run = Some(exit);
    }

    /// Stays out after a run of ours. `--wait` begins afresh when `span` is over.
    pub fn hold_back(&mut self, turn: &mut Turn, reason: Reason, span: Duration) {
        self.began = turn.now + span;
        self.hold_back.for_span(turn, reason, span);
    }

    /// Leaves a lease to expire. Our own next job must wait for that too.
    pub fn abandon(&mut self, turn: &mut Turn, expires_at: Moment) {
        // A renewal may be on its way.
        let span = turn.settings.timing.ttl.max(expires_at - turn.now);
        self.abandoned_until = Some(turn.now + span);
        // This replaces a hold-back for a retry, which may be the longer one.
        let span = span.max(self.began - turn.now);
        self.hold_back(turn, Reason::OnStopFailed, span);
    }

    /// The room counts as busy while we stay out.
    pub fn on_obstacle(&mut self, turn: &mut Turn, obstacle: Obstacle) -> NextLook {
        if turn.settings.wait.is_none() {
            // The store's time to answer begins when we first ask it.
            self.began = turn.now;
        }
        let Some(reason) = obstacle.reason else {
            return Continue(obstacle.look_at);
        };
        let limit = match reason {
            Reason::Paused(_) if turn.settings.rounds.is_some() => Some(turn.now),
            Reason::Unfit(_) if turn.settings.is_triggered() => Some(turn.now),
            // `--wait` begins after the delay.
            Reason::CampaignDelay => turn.round_ends_at(),
            _ => self.busy_limit(turn),
        };
        if turn.has_come(limit) {
            return Break(self.skip(turn, Skip::HeldBack(reason)));
        }
        self.known = None;
        self.hold_back.announce(turn, reason);
        Continue(self.no_later_than(turn, obstacle.look_at, limit))
    }

    pub fn role(&self) -> Role {
        if !self.store.was_reached && self.hold_back.shown.is_none() {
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
        earliest([wait_ends_at, turn.round_ends_at()])
    }

    pub fn request_limit(&self, turn: &Turn) -> Moment {
        self.store.request_limit(turn, self.began)
    }

    pub fn fail(&self, turn: &mut Turn, fatal: Fatal) -> Exit {
        turn.report(Report::Failed(fatal.message));
        self.exit_after_run.unwrap_or(fatal.exit)
    }

    pub fn skip(&mut self, turn: &mut Turn, skip: Skip) -> Exit {
        self.round.warn_of_mismatch(turn);
        // With the leader's number of slots, we might have found a free one.
        if let Skip::Busy(leader) = &skip
            && leader.slots > turn.settings.slot_count()
            && let Some(warning) = turn.settings.other_slot_count(leader.slots)
        {
            turn.report(warning);
        }
        turn.report(Report::Skipped(skip));
        self.exit_after_run
            .unwrap_or(Exit::Code(turn.settings.busy_code))
    }

    /// Says whether our round is still to be run.
    pub fn on_receipts(
        &mut self,
        turn: &mut Turn,
        receipts: &[Receipt],
        sent_at: Moment,
    ) -> ControlFlow<Exit> {
        let Some(rounds) = &turn.settings.rounds else {
            return Continue(());
        };
        match self.round.on_receipts(turn, rounds, receipts, sent_at) {
            Ok(None) => Continue(()),
            Ok(Some((skip, exit))) => {
                let is_done = matches!(skip, Skip::Done { .. });
                turn.report(Report::Skipped(skip));
                Break(self.exit_after_run.filter(|_| !is_done).unwrap_or(exit))
            }
            Err(fatal) => Break(self.fail(turn, fatal)),
        }
    }

    pub fn on_leader(&mut self, turn: &mut Turn, leader: Leader) -> NextLook {
        self.store.on_answer(turn);
        self.hold_back.on_leader();
        let rounds = turn.settings.rounds.as_ref();
        if !leader.is_forgotten {
            self.has_stood_by = !rounds.is_some_and(|rounds| rounds.is_overrun_by(&leader));
        }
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
                return Break(self.fail(turn, Fatal::new(Exit::UNAVAILABLE, message)));
            }
            // The busy code would say that another host does the work, which nobody knows.
            Some(_) if leader.is_forgotten => {
                let message = format!("{}; try again then", rollback::explain(&leader));
                return Break(self.fail(turn, Fatal::new(Exit::UNAVAILABLE, message)));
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

    fn reason_to_skip(
        &mut self,
        turn: &Turn,
        leader: &Leader,
        first_expiry: Moment,
    ) -> Option<Skip> {
        let must_leave = turn.has_come(self.busy_limit(turn));
        let busy = must_leave.then(|| Skip::Busy(leader.clone()));
        let Some(rounds) = turn
            .settings
            .rounds
            .as_ref()
            .filter(|rounds| !rounds.forced && !leader.is_forgotten)
        else {
            return busy;
        };
        if rounds.is_overrun_by(leader) {
            let has_renewed = turn.now + leader.remaining > first_expiry + EXPIRY_SLACK;
            return has_renewed.then(|| Skip::Overrun(leader.clone())).or(busy);
        }
        if !must_leave {
            return None;
        }
        match leader
            .tick
            .and_then(|began| Doubt::of_lateness(rounds, began))
        {
            Some(doubt) => Some(
                self.round
                    .doubtful(turn, doubt, OtherRun::AtWork(leader.clone())),
            ),
            None if turn.has_come(turn.round_ends_at()) => Some(Skip::Running(leader.clone())),
            None => busy,
        }
    }

    /// The time of the next look.
    fn no_later_than(&self, turn: &Turn, planned: Moment, limit: Option<Moment>) -> Moment {
        earliest([limit, self.round.look_due_at(turn)]).map_or(planned, |limit| limit.min(planned))
    }

    pub fn on_failure(&mut self, turn: &mut Turn, failure: Failure) -> NextLook {
        match self.store.on_failure(turn, self.began, failure) {
            Ok(look_at) => Continue(look_at),
            Err(fatal) => Break(self.fail(turn, fatal)),
        }
    }
}
