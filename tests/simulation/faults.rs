//! What goes wrong with machines, processes and the store.

use crate::process::Order;
use crate::store::{Fate, SLOTS};
use crate::time::{NEVER, one_in, up_to};
use crate::world::{World, note};
use lead_exec::core::election::protocol::Event;
use lead_exec::core::failure::Failure;
use lead_exec::core::signal::Signal;
use lead_exec::core::warden::Input;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Partition,
    Suspend,
    WallClockStep,
    StoreRestart,
    /// Someone deletes the lease in the store.
    Deposition,
    /// The store goes back to an earlier state, in a new epoch.
    FailOver,
    /// The same, but nothing tells of it.
    Restore,
    RefusedCredentials,
    /// The store refuses, with `Retry-After`.
    Throttling,
    CandidateKilled,
    CandidateStopped,
    WardenKilled,
    WardenFrozen,
    OperatorsTerm,
    StuckProcess,
    OnlyIfFails,
    Sickness,
}

impl Fault {
    pub const ALL: [Self; 17] = [
        Self::Partition,
        Self::Suspend,
        Self::WallClockStep,
        Self::StoreRestart,
        Self::Deposition,
        Self::FailOver,
        Self::Restore,
        Self::RefusedCredentials,
        Self::Throttling,
        Self::CandidateKilled,
        Self::CandidateStopped,
        Self::WardenKilled,
        Self::WardenFrozen,
        Self::OperatorsTerm,
        Self::StuckProcess,
        Self::OnlyIfFails,
        Self::Sickness,
    ];

    /// None of these excuses a lost lease.
    const GENTLE: [Self; 5] = [
        Self::Throttling,
        Self::OperatorsTerm,
        Self::StuckProcess,
        Self::OnlyIfFails,
        Self::Sickness,
    ];
}

impl World {
    pub fn strike(&mut self) {
        let ttl = self.scenario.ttl;
        self.next_fault = self.now + up_to(&mut self.random, ttl * 2);
        if self.next_fault >= self.scenario.calm_at() {
            self.next_fault = NEVER;
        }
        let Some(index) = self.choose_victim() else {
            return;
        };
        let fault = self.choose_fault();
        let longest = self.longest(fault);
        let until = self.now + up_to(&mut self.random, longest);
        if self.inflict(fault, index, until).is_some() {
            let id = self.processes[index].id;
            note!(self, "FAULT p{id}: {fault:?}, until {until:.3?}");
            self.seen.add_fault(fault);
            self.healed_at = self.healed_at.max(until);
        }
    }

    /// Mostly one that runs a job.
    fn choose_victim(&mut self) -> Option<usize> {
        let all = 0..self.processes.len();
        let has_job = |index: &usize| self.processes[*index].job.is_some();
        let leaders: Vec<_> = all.clone().filter(has_job).collect();
        match leaders.is_empty() || one_in(&mut self.random, 4) {
            true => self.random.choice(all),
            false => self.random.choice(leaders),
        }
    }

    fn choose_fault(&mut self) -> Fault {
        let has_health_check = self.scenario.checks.health.is_some();
        if has_health_check && one_in(&mut self.random, 4) {
            Fault::Sickness
        } else if self.scenario.is_gentle {
            self.random.choice(Fault::GENTLE).unwrap()
        } else if one_in(&mut self.random, 5) {
            Fault::Partition
        } else if self.scenario.swaps.is_some() && one_in(&mut self.random, 8) {
            self.random
                .choice([Fault::FailOver, Fault::Restore])
                .unwrap()
        } else {
            self.random.choice(Fault::ALL).unwrap()
        }
    }

    fn longest(&self, fault: Fault) -> Duration {
        let ttl = self.scenario.ttl;
        match fault {
            // The last chance to renew comes after it.
            Fault::Throttling if self.scenario.is_gentle => self.scenario.timing.window() / 2,
            Fault::StuckProcess => ttl * 3 + Duration::from_secs(4),
            Fault::Sickness => ttl * 4,
            _ => ttl * 2,
        }
    }

    /// `None` if this victim cannot suffer it.
    fn inflict(&mut self, fault: Fault, index: usize, until: Duration) -> Option<()> {
        let now = self.now;
        let ttl = self.scenario.ttl;
        let process = &mut self.processes[index];
        let host = &mut self.hosts[process.host];
        match fault {
            Fault::Partition => host.cut_off_until = until,
            Fault::Suspend => host.suspended_until = host.suspended_until.max(until),
            Fault::WallClockStep => host.clock.wall_offset = up_to(&mut self.random, ttl * 8),
            Fault::StoreRestart => self.restart_store(until),
            Fault::Deposition if process.swap.is_some() => self.swap_server.delete_row(),
            Fault::FailOver | Fault::Restore => {
                self.scenario.swaps?;
                self.roll_back(fault == Fault::FailOver);
            }
            Fault::Deposition => {
                self.store.current_mut(process.client.slot, now)?.fate = Fate::Deposed;
            }
            Fault::RefusedCredentials => host.refusal = Some((Failure::denied("401"), until)),
            // A second one could take away the last chance to renew.
            Fault::Throttling if self.scenario.is_gentle && host.refusal.is_some() => return None,
            Fault::Throttling => {
                let failure = Failure {
                    retry_after: Some(up_to(&mut self.random, ttl)),
                    ..Failure::transient("429")
                };
                host.refusal = Some((failure, until));
            }
            Fault::CandidateKilled => {
                process.election.take()?;
                let order = Order::Input(Input::CandidateGone);
                process.orders.push_back((now, order));
            }
            Fault::CandidateStopped => process.stopped_until = until,
            Fault::WardenKilled => {
                let news = process.job.as_mut()?.kill_warden(now, &mut self.random)?;
                process.news.push_back(Event::Job(news));
                process.election.take_if(|_| self.random.bool());
            }
            Fault::WardenFrozen => process.job.as_mut()?.frozen_until = until,
            Fault::OperatorsTerm => {
                process.election.as_ref()?;
                if process.job.is_some() {
                    process.orders.push_back((now, Order::Terminate));
                }
                process.news.push_back(Event::Relayed(Signal::TERM));
                process.news.push_back(Event::Quit(Signal::TERM));
            }
            Fault::StuckProcess => {
                process.live_job(now)?;
                process.job.as_mut()?.get_stuck(until);
            }
            Fault::OnlyIfFails => {
                self.scenario.checks.only_if.as_ref()?;
                host.unfit_until = until;
            }
            Fault::Sickness => {
                self.scenario.checks.health.as_ref()?;
                host.sick_until = until;
            }
        }
        Some(())
    }

    fn restart_store(&mut self, until: Duration) {
        self.store.down_until = until;
        self.network.watches.clear();
        // etcd then begins every lease afresh.
        if self.scenario.swaps.is_none() && self.random.bool() {
            for slot in 0..SLOTS {
                if let Some(lease) = self.store.current_mut(slot, self.now) {
                    lease.expires_at = until + self.scenario.ttl;
                }
            }
        }
    }
}
