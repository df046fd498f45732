//! The warden's decisions, free of system calls: when to stop the job, and when to kill it.

mod head_start;

pub use head_start::TreeCost;

use super::exit::Exit;
use super::job::{Deadline, Outcome, Progress, StopReason};
use super::signal::Signal;
use super::time::Moment;
use head_start::HeadStart;
use std::time::Duration;

/// What the main process leaves behind, such as `>(logger)`, gets this long to finish.
const LINGER: Duration = Duration::from_millis(500);
/// After a definite loss a successor may be at work already.
const GRACE_AFTER_LOSS: Duration = Duration::from_millis(750);
/// A process that outlives SIGKILL for this long is reported.
const STUCK_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Limits {
    pub grace: Duration,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub enum Input {
    /// Time has passed. Nothing happens before `wake_at`.
    Timer,
    /// The lease has been renewed.
    Extend(Deadline),
    /// The election wants the job stopped.
    Stop(StopReason),
    /// No renewal will come again.
    CandidateGone,
    /// The main process has been reaped. Others may live on.
    MainEnded(Exit),
    /// The last process of the job has been reaped.
    TreeGone,
    /// The tree has been walked.
    Surveyed(TreeCost),
}

#[derive(Debug, PartialEq)]
pub enum Output {
    /// Send the stop signal to the whole tree.
    Stop,
    /// Make one pass over the tree with SIGKILL.
    Kill,
    /// Pass this on to the election.
    Tell(Progress),
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Running {
        timeout_at: Option<Moment>,
    },
    Lingering {
        until: Moment,
    },
    /// `kill_by` is that of the deadline when the stop began: no renewal takes a stop back.
    Stopping {
        grace_ends_at: Moment,
        kill_by: Moment,
    },
    Killing(KillLoop),
}

#[derive(Debug)]
pub struct WardenCore {
    grace: Duration,
    deadline: Deadline,
    head_start: HeadStart,
    /// The grace, and so little of the time for renewing that a healthy job is never stopped.
    longest_head_start: Duration,
    phase: Phase,
    stopped: Option<StopReason>,
    status: Option<Exit>,
}

impl WardenCore {
    /// `None` if the job must not start, because it would be due to stop.
    pub fn begin(now: Moment, deadline: Deadline, limits: Limits) -> Option<Self> {
        (now < deadline.stop_at).then(|| Self {
            grace: limits.grace,
            deadline,
            head_start: HeadStart::default(),
            longest_head_start: limits.grace + (deadline.stop_at - now) / 8,
            phase: Phase::Running {
                timeout_at: limits.timeout.map(|timeout| now + timeout),
            },
            stopped: None,
            status: None,
        })
    }

    pub fn wake_at(&self) -> Moment {
        let stop_at = self.stop_at();
        match self.phase {
            Phase::Running { timeout_at } => timeout_at.map_or(stop_at, |at| at.min(stop_at)),
            Phase::Lingering { until } => until.min(stop_at),
            Phase::Stopping {
                grace_ends_at,
                kill_by,
            } => grace_ends_at.min(self.in_time_for(kill_by)),
            Phase::Killing(kill_loop) => kill_loop.next_pass_at,
        }
    }

    pub fn backstop_at(&self) -> Moment {
        self.deadline.backstop_at
    }

    pub fn handle(&mut self, now: Moment, input: Input) -> Vec<Output> {
        match input {
            Input::Timer if now < self.wake_at() => vec![],
            Input::Timer => self.on_due(now),
            Input::Extend(deadline) => {
                self.deadline = self.deadline.max(deadline);
                vec![]
            }
            Input::Stop(StopReason::LeaseLost) => {
                self.stop(now, StopReason::LeaseLost, self.grace.min(GRACE_AFTER_LOSS))
            }
            Input::Stop(reason) => self.stop(now, reason, self.grace),
            Input::CandidateGone => self.stop(now, StopReason::CandidateDied, self.grace),
            Input::MainEnded(status) => {
                self.status = Some(status);
                if let Phase::Running { .. } = self.phase {
                    self.phase = Phase::Lingering {
                        until: now + LINGER,
                    };
                }
                vec![]
            }
            Input::Surveyed(cost) => {
                self.head_start.learn(cost);
                vec![]
            }
            Input::TreeGone => vec![Output::Tell(Progress::Gone(Outcome::Ran {
                status: self.status.unwrap_or(Exit::Signal(Signal::KILL)),
                stopped: self.stopped,
            }))],
        }
    }

    /// When the killing must begin, to be done by `kill_by`.
    fn in_time_for(&self, kill_by: Moment) -> Moment {
        kill_by - self.head_start.length().min(self.longest_head_start)
    }

    /// When the job must stop, unless the lease is renewed.
    fn stop_at(&self) -> Moment {
        let kill_at = self.in_time_for(self.deadline.kill_at);
        self.deadline.stop_at.min(kill_at)
    }

    fn on_due(&mut self, now: Moment) -> Vec<Output> {
        let is_expiring = now >= self.stop_at();
        match &mut self.phase {
            Phase::Running { .. } if is_expiring => {
                self.stop(now, StopReason::LeaseExpiring, self.grace)
            }
            Phase::Running { .. } => self.stop(now, StopReason::Timeout, self.grace),
            Phase::Lingering { .. } => self.stop(now, StopReason::Leftovers, self.grace),
            Phase::Stopping { .. } => {
                self.phase = Phase::Killing(KillLoop::begin(now));
                self.on_due(now)
            }
            Phase::Killing(kill_loop) => {
                let stuck = kill_loop.pass(now).map(Output::Tell);
                [Output::Kill].into_iter().chain(stuck).collect()
            }
        }
    }

    fn stop(&mut self, now: Moment, reason: StopReason, grace: Duration) -> Vec<Output> {
        let reason = match &mut self.phase {
            Phase::Running { .. } => {
                self.stopped = Some(reason);
                reason
            }
            // The main process ended by itself, so its status stands.
            Phase::Lingering { .. } => StopReason::Leftovers,
            Phase::Stopping { grace_ends_at, .. } => {
                *grace_ends_at = (now + grace).min(*grace_ends_at);
                return vec![];
            }
            Phase::Killing(_) => return vec![],
        };
        self.phase = Phase::Stopping {
            grace_ends_at: now + grace,
            kill_by: self.deadline.kill_at,
        };
        // With no time left, a stop signal would only wake a suspended job.
        let overdue = now >= self.in_time_for(self.deadline.kill_at);
        let mut outputs = if overdue {
            self.on_due(now)
        } else {
            vec![Output::Stop]
        };
        outputs.push(Output::Tell(Progress::Stopping(reason)));
        outputs
    }
}

/// The pace of repeated SIGKILL passes: eager at first, then patient with what will not die.
#[derive(Clone, Copy, Debug)]
pub struct KillLoop {
    began: Moment,
    pub next_pass_at: Moment,
    reported: bool,
}

impl KillLoop {
    pub fn begin(now: Moment) -> Self {
        Self {
            began: now,
            next_pass_at: now,
            reported: false,
        }
    }

    pub fn pass(&mut self, now: Moment) -> Option<Progress> {
        let stuck = now - self.began >= STUCK_AFTER;
        self.next_pass_at = now + Duration::from_millis(if stuck { 250 } else { 1 });
        let news = stuck && !self.reported;
        self.reported = stuck;
        news.then_some(Progress::Stuck)
    }
}
