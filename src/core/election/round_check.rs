//! What a candidate has learnt of its round from the room's receipts.

use super::turn::Turn;
use crate::core::doubt::{self, Doubt};
use crate::core::exit::{Exit, Fatal};
use crate::core::receipts::Receipt;
use crate::core::report::Report;
use crate::core::rounds::Rounds;
use crate::core::skip::{OtherRun, Skip};
use crate::core::time::{Moment, brief};

#[derive(Clone, Default)]
pub struct RoundCheck {
    /// How many of our own runs of this round have failed.
    pub failed_attempts: usize,
    /// As of this time, we know that our round had no receipt.
    open_at: Option<Moment>,
    /// The newest receipt. We compare our `--once-per` with it only when we run or skip, so that a
    /// standby which then sees a receipt like its own stays silent.
    newest: Option<Receipt>,
}

impl RoundCheck {
    /// Gives the skip and our exit if the round is taken, and fails if we cannot tell.
    pub fn on_receipts(
        &mut self,
        turn: &Turn,
        rounds: &Rounds,
        receipts: &[Receipt],
        sent_at: Moment,
    ) -> Result<Option<(Skip, Exit)>, Fatal> {
        self.newest = doubt::newest_scheduled(receipts).cloned();
        if rounds.forced {
            return Ok(None);
        }
        if let Some(skip) = self.reason_to_skip(turn, rounds, receipts) {
            return Ok(Some(skip));
        }
        let blind_for = match self.open_at {
            Some(at) => turn.now - at,
            None => turn.now - turn.born + rounds.open_for(),
        };
        let retention = turn.settings.store.retention;
        if retention.is_some_and(|retention| blind_for >= retention) {
            let message = format!(
                "this round may have been run up to {} ago, which is longer than the store keeps \
                 receipts; not running, unless you give --force",
                brief(blind_for)
            );
            return Err(Fatal::new(Exit::UNAVAILABLE, message));
        }
        self.open_at = Some(sent_at);
        Ok(None)
    }

    fn reason_to_skip(
        &mut self,
        turn: &Turn,
        rounds: &Rounds,
        receipts: &[Receipt],
    ) -> Option<(Skip, Exit)> {
        let done = rounds.find_receipt(receipts);
        let of_lateness = || {
            let receipt = done.filter(|receipt| receipt.job.is_some())?;
            Some((Doubt::of_lateness(rounds, receipt.tick)?, receipt))
        };
        let doubtful = Doubt::of_zone(rounds, receipts)
            .or_else(|| Doubt::of_command(rounds, &turn.settings.command, receipts))
            .or_else(of_lateness);
        // A host whose own run failed must not claim success unless the round had one.
        let shares_status = rounds.shares_status || self.failed_attempts > 0;
        let status_of = |receipt: &Receipt| if shares_status { receipt.status } else { 0 };
        if let Some((doubt, receipt)) = doubtful {
            let status = match turn.settings.busy_code {
                // `-E 0` must not turn a failed round into a success.
                0 => status_of(receipt),
                busy_code => busy_code,
            };
            let run = OtherRun::Ended(receipt.clone());
            return Some((self.doubtful(turn, doubt, run), Exit::Code(status)));
        }
        let receipt = done?.clone();
        let status = status_of(&receipt);
        let mismatch = self.take_mismatch(turn);
        let is_news = status != 0 || mismatch.is_some() || rounds.is_distant(&receipt);
        let skip = Skip::Done {
            receipt,
            is_news,
            mismatch,
        };
        Some((skip, Exit::Code(status)))
    }

    /// The skip for a doubt, with all that we have to say in one line.
    pub fn doubtful(&mut self, turn: &Turn, doubt: Doubt, run: OtherRun) -> Skip {
        let names_both_schedules = matches!(doubt, Doubt::OtherZone { .. });
        let mismatch = self.take_mismatch(turn).filter(|_| !names_both_schedules);
        Skip::Doubtful {
            doubt,
            run,
            mismatch,
        }
    }

    pub fn warn_of_mismatch(&mut self, turn: &mut Turn) {
        if let Some(mismatch) = self.take_mismatch(turn) {
            turn.report(Report::Warning(mismatch));
        }
    }

    /// Says how our `--once-per` differs from that of the newest receipt, once.
    fn take_mismatch(&mut self, turn: &Turn) -> Option<String> {
        let rounds = turn.settings.rounds.as_ref()?;
        let [ours, theirs] = doubt::other_cadence(rounds, &self.newest.take()?)?;
        Some(format!(
            "this host's --once-per is {ours}, but room {} was last run with {theirs}; give all \
             hosts the same schedule and zone, or a firing may run twice or not at all",
            turn.settings.room
        ))
    }

    /// When to look again at the latest, so as not to miss a receipt that expires.
    pub fn look_due_at(&self, turn: &Turn) -> Option<Moment> {
        turn.round_ends_at()?;
        let retention = turn.settings.store.retention?;
        Some(self.open_at.unwrap_or(turn.born) + retention / 3)
    }
}
