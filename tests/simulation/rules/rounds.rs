//! `--once-per`: a round runs once, is retried only so often, and is never lost in silence.

use super::require;
use crate::coverage::Feature;
use crate::host::Origin;
use crate::process::Process;
use crate::store::Store;
use crate::time::{NEVER, at_least};
use crate::timetable::{Form, Timetable};
use crate::world::{Checked, World};
use lead_exec::core::controls::Amendment;
use lead_exec::core::election::Election;
use lead_exec::core::election::protocol::Role;
use lead_exec::core::exit::Exit;
use lead_exec::core::receipts::Receipt;
use std::time::Duration;

/// The receipts of the process's round, with the time at which each was written.
fn receipts_of<'a>(
    store: &'a Store,
    timetable: Timetable,
    process: &Process,
) -> impl Iterator<Item = &'a (Duration, Receipt)> + use<'a> {
    let tick = process.settings.rounds.as_ref().unwrap().tick;
    let is_ours = move |(_, receipt): &&(_, Receipt)| timetable.is_one_round(tick, receipt.tick);
    store.receipts.iter().filter(is_ours)
}

impl World {
    pub(super) fn check_round_is_open(&self, index: usize, won_at: Duration) -> Checked {
        let process = &self.processes[index];
        let timetable = self.scenario.timetable_on(process.host);
        let Some(timetable) = timetable.filter(|_| !process.is_forced()) else {
            return Ok(());
        };
        self.check_zones_run_once(process, won_at)?;
        self.check_retry_delay(process, won_at)?;
        let tick = process.settings.rounds.as_ref().unwrap().tick;
        let lateness = tick.since(timetable.around(tick).0);
        let retention = self.scenario.store.retention.unwrap_or(NEVER);
        let knows_it_is_late = timetable.form != Form::Duration && lateness >= retention;
        for (written_at, _) in receipts_of(&self.store, timetable, process) {
            // A store that forgets receipts bounds how far a host's clock may be behind.
            let came_too_late = !knows_it_is_late
                && *written_at < process.born_at
                && !self.store.keeps(*written_at, self.now);
            require!(
                *written_at >= won_at || came_too_late,
                "p{} ran a round that has a receipt",
                process.id
            );
        }
        Ok(())
    }

    pub(super) fn check_receipt(&self, index: usize, receipt: &Receipt) -> Checked {
        let process = &self.processes[index];
        let tick = process.settings.rounds.as_ref().unwrap().tick;
        let timetable = self.scenario.timetable.unwrap();
        let id = process.id;
        if process.is_forced() && timetable.form == Form::Duration {
            require!(
                receipt.tick == Receipt::NO_ROUND,
                "p{id} was forced, and uses up a round"
            );
        } else {
            require!(receipt.tick == tick, "p{id} completes another's round");
        }
        Ok(())
    }

    pub fn witness_amendment(&mut self, amendment: &Amendment) {
        let Amendment::FailedAttempt { rounds, term } = amendment else {
            return;
        };
        let timetable = self.scenario.timetable.unwrap();
        let attempts = &mut self.history.attempts;
        let first = attempts.first();
        if first.is_some_and(|(tick, _)| !timetable.is_one_round(*tick, rounds.tick)) {
            attempts.clear();
        }
        if attempts.iter().all(|(_, counted)| counted != term) {
            attempts.push((rounds.tick, *term));
            self.history.attempt_counted_at = self.now;
        }
    }

    /// The process starts its job, with a lease that it won at `won_at`.
    fn check_retry_delay(&self, process: &Process, won_at: Duration) -> Checked {
        let (Some(delay), Some((failed, _))) =
            (self.scenario.retry_delay, self.history.attempts.first())
        else {
            return Ok(());
        };
        let tick = process.settings.rounds.as_ref().unwrap().tick;
        let counted_at = self.history.attempt_counted_at;
        let is_retry =
            self.scenario.timetable.unwrap().is_one_round(*failed, tick) && counted_at < won_at;
        require!(
            !is_retry || self.now >= counted_at + at_least(delay),
            "p{} retries before the delay has passed",
            process.id
        );
        Ok(())
    }

    /// The process's run has failed, and it leaves the round open.
    pub(super) fn check_retry(&mut self, index: usize) -> Checked {
        let process = &mut self.processes[index];
        let conduct = &mut process.conduct;
        conduct.retries += 1;
        let is_ours = |(_, term): &(_, _)| Some(*term) == conduct.counted;
        let place = self.history.attempts.iter().position(is_ours);
        let attempt = conduct.retries.max(place.map_or(0, |place| place + 1));
        if attempt > conduct.retries {
            self.seen.add(Feature::RetryAfterAnothersAttempt);
        }
        require!(
            attempt <= self.scenario.retries,
            "p{} leaves its round open after attempt {attempt}",
            process.id
        );
        Ok(())
    }

    /// Only a success, or a receipt that allows it, may look like one.
    pub(super) fn check_round_status(&mut self, index: usize, exit: Exit) -> Checked {
        let process = &self.processes[index];
        let Some(timetable) = self.scenario.timetable_on(process.host) else {
            return Ok(());
        };
        let shares_status = self.scenario.shares_status;
        if shares_status && exit == Exit::Code(1) && process.conduct.last_status.is_none() {
            self.seen.add(Feature::FailureShared);
        }
        if exit != Exit::SUCCESS || process.conduct.last_status == Some(Exit::SUCCESS) {
            return Ok(());
        }
        let needs_success = shares_status || process.conduct.retries > 0;
        let mut receipts = receipts_of(&self.store, timetable, process);
        let is_done = receipts.any(|(_, receipt)| receipt.status == 0 || !needs_success);
        require!(
            is_done && !process.is_forced(),
            "p{} exits 0 for a round that gives it no cause",
            process.id
        );
        Ok(())
    }

    /// As cron fires on this host.
    pub fn check_standbys_have_left(&self, host: usize) -> Checked {
        let timetable = self.scenario.timetable_on(host).unwrap();
        let clock = self.hosts[host].clock;
        let holder = self.store.current(0, self.now).map(|lease| lease.process);
        for process in &self.processes {
            let role = process.election.as_ref().map(Election::role);
            let stands_by = matches!(role, Some(Role::Starting | Role::Standby { .. }))
                && holder != Some(process.id)
                // After a job or an `--only-if` that outlasted its round, it takes one last look.
                && !process.conduct.awaits_receipts;
            // With a duration it cannot know that cron started it late.
            let age = clock.read(self.now) - clock.read(process.born_at);
            let can_know = timetable.form != Form::Duration || age >= timetable.longest_gap();
            let is_in_the_way = process.host == host && process.origin == Origin::Cron && can_know;
            require!(
                !(self.scenario.is_gentle && stands_by && is_in_the_way),
                "p{} still stands by at the next firing",
                process.id
            );
        }
        Ok(())
    }
}
