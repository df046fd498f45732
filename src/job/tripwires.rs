//! A tripwire for each process group that the job makes, so that the kernel can kill them all
//! without our help.

use crate::core::signal::Signal;
use crate::sys::descriptors;
use crate::sys::pid::{Group, Pid};
use crate::sys::signals::Deliver;
use crate::sys::tree::Member;
use crate::sys::tripwire::{self, Tripwire};
use std::cmp::Reverse;
use std::collections::HashMap;

/// Descriptors that tripwires leave free, for reading `/proc` and for `--on-stop`.
const RESERVE: u64 = 8;

pub struct Tripwires {
    armed: HashMap<Group, Tripwire>,
    /// The groups that the current walk has seen, each with its place in the walk.
    seen: HashMap<Group, usize>,
    /// The main process's group, which has a tripwire already, and those of our own processes.
    excluded: Vec<Group>,
    /// False once the current walk has run out of descriptors.
    has_room: bool,
}

impl Tripwires {
    pub fn beside(main: Pid) -> Self {
        let mut excluded = vec![Group::led_by(main), Group::ours()];
        excluded.extend(Pid::parent().and_then(Pid::group));
        Self {
            armed: HashMap::new(),
            seen: HashMap::new(),
            excluded,
            has_room: true,
        }
    }

    /// Arms a tripwire for the group of `member`, unless it has one or is not the job's.
    pub fn guard(&mut self, member: &Member) {
        let Some(group) = member.pid.group() else {
            return;
        };
        if self.excluded.contains(&group) || self.seen.contains_key(&group) {
            return;
        }
        // A process can join a stranger's group, which must not be killed. A group is taken for
        // the job's if its founder belongs to the job, or has ended.
        let is_jobs = |founder: Pid| founder == member.pid || !founder.exists();
        if !group.leader().is_some_and(is_jobs) {
            return;
        }
        // The id may have passed to another group since its tripwire was armed.
        if !self.armed.get(&group).is_some_and(Tripwire::has_target) {
            let Some(tripwire) = self.new_tripwire() else {
                return;
            };
            // The second look shows that neither id passed to a stranger just now.
            if tripwire.arm_to_kill(group).is_err() || !member.is_in(group) {
                let _ = tripwire.disarm();
                return;
            }
            self.armed.insert(group, tripwire);
        }
        self.seen.insert(group, self.seen.len());
    }

    /// Frees the tripwires of the groups that are gone.
    pub fn end_walk(&mut self) {
        let seen = std::mem::take(&mut self.seen);
        let is_alive = |group: &Group| seen.contains_key(group) || !group.is_empty();
        self.armed.retain(|group, _| is_alive(group));
        self.has_room = true;
    }

    /// Sends SIGSTOP to every group, by id. Old kernels hide a reused id, so there it does not.
    pub fn suspend(&self) {
        if !tripwire::notices_ended_targets() {
            return;
        }
        for (group, tripwire) in &self.armed {
            if tripwire.has_target() {
                Signal::STOP.send_to_group(*group);
            }
        }
    }

    /// Kills every group. No process can join one that was killed, so once is enough.
    pub fn trip(&mut self) {
        // Children go first: the kernel continues a suspended group whose parent dies.
        let mut armed: Vec<_> = self.armed.drain().collect();
        armed.sort_by_key(|(group, _)| Reverse(self.seen.get(group)));
        for (_, tripwire) in &armed {
            tripwire.trip();
        }
    }

    fn new_tripwire(&mut self) -> Option<Tripwire> {
        if !self.has_room {
            return None;
        }
        let limit = descriptors::raise_limit();
        let leaves_reserve = |new: &Tripwire| new.highest_descriptor() + RESERVE < limit;
        let tripwire = Tripwire::new().ok().filter(leaves_reserve);
        self.has_room = tripwire.is_some();
        tripwire
    }
}
