//! After the last fault and the last `resume`, the fleet gets back to work.

use super::require;
use crate::process::Process;
use crate::timetable::Timetable;
use crate::world::World;
use lead_exec::core::election::Election;
use lead_exec::core::election::protocol::Role;
use std::time::Duration;

impl World {
    pub fn fewest_slots(&self) -> u8 {
        let slots = self.hosts.iter().map(|host| host.slots.unwrap_or(1));
        slots.min().unwrap()
    }

    /// Whether the run is over.
    pub fn has_recovered(&self) -> Result<bool, String> {
        let ttl = self.scenario.ttl;
        if self.now < self.healed_at + ttl {
            return Ok(false);
        }
        let leads = |process: &&Process| {
            let role = process.election.as_ref().map(Election::role);
            process.job.is_some() && matches!(role, Some(Role::Leader { .. }))
        };
        let leaders = self.processes.iter().filter(leads).count();
        let wanted = self.hosts.len().min(self.fewest_slots().into());
        let has_run_a_round =
            self.scenario.timetable.is_some() && self.history.last_start_at >= self.healed_at;
        let has_recovered = self.operator.has_left() && (leaders >= wanted || has_run_a_round);
        // A dead leader's lease, a ghost's, a hold-back, a campaign delay and a back-off.
        let for_lease = ttl * 5 + Duration::from_secs(2);
        // A round must also be due, and not done by a clock that was ahead.
        let gap = self.scenario.timetable.map(Timetable::longest_gap);
        let for_round = gap.unwrap_or_default() * 3;
        require!(
            has_recovered || self.now <= self.healed_at + for_lease + for_round,
            "only {leaders} of {wanted} lead, long after the last fault"
        );
        Ok(has_recovered)
    }
}
