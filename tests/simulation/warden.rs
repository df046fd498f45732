//! Carries orders to the wardens, and their news back.

use crate::job::Job;
use crate::process::Order;
use crate::sabotage::Sabotage;
use crate::time::{NEVER, up_to};
use crate::world::{Checked, World, note};
use lead_exec::core::election::protocol::Event;
use lead_exec::core::job::{Deadline, Outcome, Progress};
use lead_exec::core::lease::Term;
use lead_exec::core::warden::WardenCore;

impl World {
    pub fn deliver_order(&mut self, index: usize) -> Checked {
        let process = &mut self.processes[index];
        let (_, order) = process.orders.pop_front().unwrap();
        match (order, &mut process.job) {
            (
                Order::Start {
                    term,
                    slot,
                    deadline,
                },
                _,
            ) => return self.start_job(index, slot, term, deadline),
            (Order::Input(input), Some(job)) => {
                let told = job.feed(self.now, input, &mut self.random);
                process.news.extend(told.into_iter().map(Event::Job));
            }
            (Order::Terminate, Some(job)) => job.terminate(self.now),
            (Order::Tell(progress), _) => process.news.push_back(Event::Job(progress)),
            (Order::Input(_) | Order::Terminate, None) => {}
        }
        Ok(())
    }

    fn start_job(&mut self, index: usize, slot: u8, term: Term, deadline: Deadline) -> Checked {
        let process = &mut self.processes[index];
        let clock = self.hosts[process.host].clock;
        let mut limits = self.scenario.limits;
        let grace = limits.grace;
        let longest = [grace / 100, grace, grace * 16][self.random.usize(..3)];
        let mut ends_at = self.now + up_to(&mut self.random, longest);
        // In the end a service stays up, so that every slot can be seen to fill.
        if self.scenario.timetable.is_none() && self.now >= self.scenario.calm_at() {
            ends_at = NEVER;
            limits.timeout = None;
        }
        let Some(warden) = WardenCore::begin(clock.read(self.now), deadline, limits) else {
            let too_late = Progress::Gone(Outcome::TooLate);
            process.news.push_back(Event::Job(too_late));
            return Ok(());
        };
        let mut job = Job::start(
            (slot, term),
            clock,
            warden,
            ends_at,
            grace,
            &mut self.random,
        );
        job.reports_main_as_tree = self.sabotage == Some(Sabotage::ResignEarly);
        process.job = Some(job);
        note!(self, "p{} JOB STARTS: slot {slot}, term {term}", process.id);
        self.jobs += 1;
        self.check_start(index, slot, term)
    }

    pub fn step_warden(&mut self, index: usize) {
        let job = self.processes[index].job.as_mut().unwrap();
        for progress in job.step(self.now, &mut self.random) {
            let process = &mut self.processes[index];
            note!(self, "p{} warden: {progress:?}", process.id);
            match progress {
                Progress::Gone(_) => self.end_job(index, progress),
                _ => process.news.push_back(Event::Job(progress)),
            }
        }
    }

    fn end_job(&mut self, index: usize, gone: Progress) {
        let process = &mut self.processes[index];
        let job = process.job.take_if(|job| self.now >= job.tree_ends_at);
        let on_stop_began_at = job.and_then(|job| job.on_stop_began_at);
        let Some(began_at) = on_stop_began_at.filter(|_| self.scenario.has_on_stop) else {
            return process.news.push_back(Event::Job(gone));
        };
        let ends_at = began_at + up_to(&mut self.random, self.scenario.limits.grace);
        if self.now < self.scenario.calm_at() && self.random.bool() {
            let failure = Progress::OnStopFailed("fails".to_owned());
            process.orders.push_back((ends_at, Order::Tell(failure)));
        }
        process.orders.push_back((ends_at, Order::Tell(gone)));
    }
}
