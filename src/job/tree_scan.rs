//! Walks the tree below us again and again, to arm its tripwires and to learn what killing it
//! would take. A walk is done in slices, so that no size of tree delays an order or a kill.

use super::tripwires::Tripwires;
use crate::core::signal::Signal;
use crate::core::time::Moment;
use crate::core::warden::TreeCost;
use crate::sys::pid::Pid;
use crate::sys::tree::Walk;
use crate::sys::{clock, cpu, tree};
use std::time::Duration;

/// The time between the starts of two walks of a small tree. A shorter job is never walked.
const INTERVAL: Duration = Duration::from_millis(200);
/// The interval is at least this many times a walk's CPU time, which keeps us under 1% of a core.
const REST_FACTOR: u32 = 125;
const SLICE: Duration = Duration::from_millis(5);

/// In a tree of this many processes, the dying ones would take the CPU that we need for the rest.
const LARGE: usize = 256;

pub struct TreeScan {
    tripwires: Tripwires,
    state: State,
    /// The most processes that a walk has found.
    most_processes: usize,
    /// `cpu::time_in_queue` at the end of the last walk.
    queued: Option<Duration>,
}

enum State {
    Resting {
        until: Moment,
    },
    Walking(Pass),
    /// There is no `/proc`, or the killing has begun.
    Over,
}

struct Pass {
    walk: Walk,
    began: Moment,
    /// The signals that each process is sent.
    signals: Vec<Signal>,
    cpu_time: Duration,
}

impl TreeScan {
    pub fn of(main: Pid) -> Self {
        let until = clock::now() + INTERVAL;
        Self {
            tripwires: Tripwires::beside(main),
            state: State::Resting { until },
            queued: None,
            most_processes: 0,
        }
    }

    /// When `work` has something to do, if that is before `latest`.
    pub fn wake_by(&self, latest: Moment) -> Moment {
        match &self.state {
            State::Resting { until } => latest.min(*until),
            State::Walking(pass) => latest.min(pass.began),
            State::Over => latest,
        }
    }

    /// Begins a new walk, which sends `signals` to each process. Says whether it could.
    pub fn begin_walk(&mut self, signals: &[Signal]) -> bool {
        // Dropping a walk that is under way frees its descriptors for the new one.
        self.state = State::Over;
        self.tripwires.end_walk();
        let began = clock::now();
        let cpu_time_before = cpu::time_used();
        let Some(walk) = Walk::begin() else {
            if tree::is_visible() {
                let until = began + INTERVAL;
                self.state = State::Resting { until };
            }
            return false;
        };
        self.queued.get_or_insert_with(cpu::time_in_queue);
        self.state = State::Walking(Pass {
            walk,
            began,
            signals: signals.to_vec(),
            cpu_time: cpu::time_used() - cpu_time_before,
        });
        true
    }

    /// Does a slice of what is due, ending by `latest`. Gives what the walk has shown so far.
    pub fn work(&mut self, latest: Moment, spared: &[Pid]) -> Option<TreeCost> {
        if matches!(self.state, State::Resting { until } if clock::now() >= until) {
            self.begin_walk(&[]);
        }
        let State::Walking(pass) = &mut self.state else {
            return None;
        };
        let pause_at = latest.min(clock::now() + SLICE);
        let cpu_time_before = cpu::time_used();
        let is_done = pass.advance(&mut self.tripwires, pause_at, spared);
        pass.cpu_time += cpu::time_used() - cpu_time_before;
        self.most_processes = self.most_processes.max(pass.walk.count());
        let queued = cpu::time_in_queue();
        let cost = TreeCost {
            processes: pass.walk.count().try_into().unwrap_or(u32::MAX),
            walk: pass.cpu_time + queued.saturating_sub(self.queued.unwrap_or(queued)),
            is_complete: is_done,
        };
        if is_done {
            let until = pass.began + INTERVAL.max(pass.cpu_time * REST_FACTOR);
            self.state = State::Resting { until };
            self.queued = Some(queued);
            self.tripwires.end_walk();
        }
        Some(cost)
    }

    /// Whether the tree should be suspended before it is killed. False once the killing has begun.
    pub fn is_large(&self) -> bool {
        self.most_processes >= LARGE && !matches!(self.state, State::Over)
    }

    /// Suspends every process, and then kills every group. Suspending a process takes far less CPU
    /// time than its death does, so the work of a large tree ends sooner.
    pub fn suspend_and_trip(&mut self, spared: &[Pid]) {
        self.tripwires.suspend();
        self.state = State::Over;
        self.tripwires.end_walk();
        let Some(mut walk) = Walk::begin() else {
            return;
        };
        while let Some(member) = walk.next_member(spared) {
            member.signal(Signal::STOP);
            self.tripwires.guard(&member);
            walk.descend(&member);
        }
        self.tripwires.trip();
    }

    /// One pass of SIGKILL: by the kernel for every group that we know, then by us.
    pub fn kill(&mut self, spared: &[Pid]) {
        self.state = State::Over;
        self.tripwires.trip();
        tree::kill_descendants(spared);
    }
}

impl Pass {
    /// Walks on until `pause_at`, and says whether the walk is done.
    fn advance(&mut self, tripwires: &mut Tripwires, pause_at: Moment, spared: &[Pid]) -> bool {
        while let Some(member) = self.walk.next_member(spared) {
            tripwires.guard(&member);
            // Children are listed first, so that clean-up commands which the signal starts miss it.
            self.walk.descend(&member);
            for signal in &self.signals {
                member.signal(*signal);
            }
            if clock::now() >= pause_at {
                return false;
            }
        }
        true
    }
}
