//! Hosts that disagree: a skip is quiet exactly if it is for the same firing of the same job.

use super::require;
use crate::host::Origin;
use crate::process::Process;
use crate::timetable::{Form, Timetable};
use crate::world::{Checked, World};
use lead_exec::core::exit::Exit;
use lead_exec::core::receipts::Receipt;
use lead_exec::core::skip::{OtherRun, Skip};
use lead_exec::core::time::WallTime;
use std::time::Duration;

fn tick_of(process: &Process) -> WallTime {
    process.settings.rounds.as_ref().unwrap().tick
}

impl World {
    fn launch_of(&self, receipt: &Receipt) -> (usize, Origin) {
        self.history.launches[&receipt.candidate]
    }

    fn timetable_of(&self, process: &Process) -> Timetable {
        self.scenario.timetable_on(process.host).unwrap()
    }

    /// Whether the receipt is from another zone, by which the process's round is done.
    fn is_done_in_other_zone(&self, process: &Process, receipt: &Receipt) -> bool {
        let (host, origin) = self.launch_of(receipt);
        let theirs = self.scenario.timetable_on(host).unwrap();
        origin != Origin::Hand { forced: true }
            && theirs.zone != self.timetable_of(process).zone
            && theirs.is_one_round(receipt.tick, tick_of(process))
    }

    fn is_of_other_line(&self, process: &Process, receipt: &Receipt) -> bool {
        let (host, origin) = self.launch_of(receipt);
        host == process.host
            && (origin == Origin::CopiedLine) != (process.origin == Origin::CopiedLine)
    }

    fn is_on_time(&self, process: &Process) -> bool {
        let (timetable, tick) = (self.timetable_of(process), tick_of(process));
        timetable.form == Form::Duration
            || tick.since(timetable.around(tick).0) < timetable.late(tick)
    }

    /// The process starts its job, with a lease that it won at `won_at`.
    pub(super) fn check_zones_run_once(&self, process: &Process, won_at: Duration) -> Checked {
        let unforced = |(_, receipt): &&(_, Receipt)| {
            self.launch_of(receipt).1 != Origin::Hand { forced: true }
        };
        let newest = self.store.receipts.iter().rfind(unforced);
        require!(
            !newest.is_some_and(
                |(at, receipt)| *at < won_at && self.is_done_in_other_zone(process, receipt)
            ),
            "p{} ran a round that is done in another zone",
            process.id
        );
        Ok(())
    }

    pub(super) fn check_skip(&mut self, index: usize, skip: &Skip) -> Checked {
        self.processes[index].conduct.has_doubted = matches!(skip, Skip::Doubtful { .. });
        let process = &self.processes[index];
        match skip {
            Skip::Done {
                receipt, is_news, ..
            } => self.check_plain_skip(process, receipt, *is_news),
            Skip::Doubtful { run, .. } => {
                let has_cause = !self.is_on_time(process)
                    || matches!(run, OtherRun::Ended(receipt)
                        if self.is_of_other_line(process, receipt) || self.is_done_in_other_zone(process, receipt));
                require!(has_cause, "p{} raises a false alarm", process.id);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn check_plain_skip(&self, process: &Process, receipt: &Receipt, is_news: bool) -> Checked {
        let (id, tick, timetable) = (process.id, tick_of(process), self.timetable_of(process));
        require!(
            self.is_on_time(process) || tick.since(receipt.tick) <= timetable.late(tick),
            "p{id} takes a late start for a repeat"
        );
        // A forced run of its own line may have come before the other line's.
        let has_run_here = self.store.receipts.iter().any(|(_, earlier)| {
            timetable.is_one_round(earlier.tick, tick)
                && self.launch_of(earlier).0 == process.host
                && !self.is_of_other_line(process, earlier)
        });
        let was_forced = self.launch_of(receipt).1 == Origin::Hand { forced: true };
        require!(
            was_forced || has_run_here || !self.is_of_other_line(process, receipt),
            "p{id} takes another line's run for its own"
        );
        let is_healthy = self.scenario.disagreement.is_none() && timetable.form != Form::Duration;
        require!(
            !(is_healthy && is_news && receipt.status == 0),
            "p{id} raises a false alarm"
        );
        Ok(())
    }

    pub(super) fn check_doubt_status(&self, index: usize, exit: Exit) -> Checked {
        let process = &self.processes[index];
        require!(
            !process.conduct.has_doubted || exit != Exit::SUCCESS,
            "p{} exits 0, though its firing may be lost",
            process.id
        );
        Ok(())
    }
}
