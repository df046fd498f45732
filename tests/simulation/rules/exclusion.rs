//! The promise: one job in a slot, under a lease, with a term that rises, and none during a pause.

use super::require;
use crate::coverage::Feature;
use crate::job::{Job, KILL_LATENCY};
use crate::process::Process;
use crate::store::{Fate, SLOTS};
use crate::world::{Checked, World};
use lead_exec::core::lease::Term;
use std::time::Duration;

/// The grace after a definite loss, on a slow clock.
const GRACE_AFTER_LOSS: Duration = Duration::from_millis(760);

impl World {
    pub fn check_start(&mut self, index: usize, slot: u8, term: Term) -> Checked {
        self.check_exclusion()?;
        let id = self.processes[index].id;
        let Some(lease) = self.store.lease(slot, term, id) else {
            return Err(format!("p{id} started a job without a win"));
        };
        let last = &mut self.history.terms[usize::from(slot)];
        // A win that was decided before a restore can land after it.
        let may_be_from_before =
            self.scenario.swaps.is_some() && self.seen.has_unannounced_rollback();
        require!(
            term.0 > *last || lease.fate == Fate::Deposed || may_be_from_before,
            "term {term} follows term {last}"
        );
        *last = term.0.max(*last);
        self.history.last_start_at = self.now;
        self.check_round_is_open(index, lease.won_at)?;
        if slot >= self.fewest_slots() {
            self.seen.add(Feature::SlotThatOthersLack);
        }
        if self.processes[index].is_forced() {
            self.seen.add(Feature::ForcedRun);
        }
        Ok(())
    }

    pub fn check_exclusion(&self) -> Checked {
        let mut alive: [Option<&Job>; SLOTS as usize] = Default::default();
        for process in &self.processes {
            let Some(job) = process.live_job(self.now) else {
                continue;
            };
            if self.is_beyond_help(process, job) {
                continue;
            }
            let term = job.term;
            let lease = self.store.lease(job.slot, term, process.id);
            self.check_deposed_job_ends(job)?;
            let fate = lease.filter(|lease| self.now < lease.expires_at);
            let fate = fate.map(|lease| lease.fate);
            // Its holder may not know yet, so it has the rest of its lease.
            if fate == Some(Fate::Deposed) {
                continue;
            }
            if let Some(other) = alive[usize::from(job.slot)].replace(job) {
                return Err(format!(
                    "two jobs are alive in slot {}, of terms {} and {term}",
                    job.slot, other.term
                ));
            }
            require!(
                self.now >= self.history.paused_until,
                "the job of term {term} runs during a pause"
            );
            // A planted mistake must be shown to do harm, and not only to risk it.
            require!(
                fate == Some(Fate::Held) || self.sabotage.is_some(),
                "the job of term {term} outlives its lease"
            );
        }
        Ok(())
    }

    /// No lease can help a machine that wakes with its job alive, for as long as a kill takes. Nor
    /// a process that outlives SIGKILL, once another fault has cost it the lease.
    fn is_beyond_help(&self, process: &Process, job: &Job) -> bool {
        let woke_at = self.hosts[process.host].suspended_until;
        let is_asleep = !woke_at.is_zero() && self.now <= woke_at + KILL_LATENCY;
        is_asleep || (self.now < job.stuck_until && !self.scenario.is_gentle)
    }

    fn check_deposed_job_ends(&self, job: &Job) -> Checked {
        let Some(heard_at) = job.deposed_at else {
            return Ok(());
        };
        let was_frozen = job.frozen_until > heard_at;
        require!(
            self.now <= heard_at + GRACE_AFTER_LOSS + KILL_LATENCY || was_frozen,
            "the job of term {} goes on, long after it was deposed",
            job.term
        );
        Ok(())
    }
}
