//! The warden's decisions, free of system calls: when to stop the job, and when to kill it.

mod head_start;
mod kill_loop;
#[cfg(test)]
mod tests;

pub use head_start::TreeCost;
pub use kill_loop::KillLoop;

use super::exit::Exit;
use super::job::{Deadline, Outcome, Progress, StopReason};
use super::signal::Signal;
use super::time::Moment;
use head_start::HeadStart;
use std::time::Duration;

/// What the main process leaves behind, such as `>(logger)`, gets this long to end by itself.
pub const DEFAULT_LINGER: Duration = Duration::from_millis(500);
/// After an operator's TERM, what the main process leaves behind gets at least this long to drain.
const DRAIN: Duration = Duration::from_secs(60);
/// The longest grace once the lease is known to be lost, as a successor may be at work already.
const GRACE_AFTER_LOSS: Duration = Duration::from_millis(750);

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Limits {
    pub grace: Duration,
    pub timeout: Option<Duration>,
    pub linger: Duration,
}

#[derive(Clone, Copy, Debug)]
pub enum Input {
    /// Time has passed. Nothing happens before `wake_at`.
    Timer,
    /// The lease has been renewed.
    Extend(Deadline),
    /// An operator allows the job this long after the next stop signal.
    SetGrace(Duration),
    /// The election wants the job stopped.
    Stop(StopReason),
    /// An operator's TERM is being passed on to the main process.
    Terminated,
    /// An operator's INT, or a terminal's hang-up, is being passed on.
    Interrupted,
    /// The candidate has died, so no renewal will come again.
    CandidateGone,
    /// The main process has been reaped. Others may live on.
    MainEnded(Exit),
    /// The last process of the job has been reaped.
    TreeGone,
    /// The tree has been walked, or a part of it.
    Scanned(TreeCost),
}

#[derive(Debug, PartialEq)]
pub enum Output {
    /// Send the stop signal to the whole tree.
    Stop,
    /// Make one pass over the tree with SIGKILL.
    Kill,
    /// Start `--on-stop`, unless it has been started.
    RunOnStop,
    /// Pass this on to the election.
    Tell(Progress),
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Running,
    /// The main process has ended, and the others may end by themselves.
    Lingering {
        since: Moment,
    },
    /// An operator has ended the main process, and the others have had the stop signal.
    Draining {
        until: Moment,
    },
    /// The job has had the stop signal. `kill_by` is fixed then, so no renewal takes a stop back.
    /// Only an operator's own grace goes without, and lasts for as long as the lease is renewed.
    Stopping {
        grace_ends_at: Moment,
        kill_by: Option<Moment>,
    },
    Killing(KillLoop),
}

/// How often an operator has sent TERM.
#[derive(Clone, Copy, Debug, PartialEq)]
enum StopRequests {
    Never,
    Once,
    Again,
}

#[derive(Debug)]
pub struct WardenCore {
    limits: Limits,
    deadline: Deadline,
    timeout_at: Option<Moment>,
    head_start: HeadStart,
    /// The most that the kill may begin early: the grace, plus so little of the time for renewing
    /// that a healthy job is never stopped.
    longest_head_start: Duration,
    phase: Phase,
    stop_requests: StopRequests,
    /// The `--grace` of the operator's `pause` or `step-down`.
    operators_grace: Option<Duration>,
    /// Why we began to stop the job, if its main process still ran.
    stopped: Option<StopReason>,
    /// The exit status of the main process, once it has ended.
    status: Option<Exit>,
}

impl WardenCore {
    /// Gives `None` if the job must not start, because it is already due to stop.
    pub fn begin(now: Moment, deadline: Deadline, limits: Limits) -> Option<Self> {
        (now < deadline.stop_at).then(|| Self {
            limits,
            deadline,
            timeout_at: limits.timeout.map(|timeout| now + timeout),
            head_start: HeadStart::default(),
            longest_head_start: limits.grace + (deadline.stop_at - now) / 8,
            phase: Phase::Running,
            stop_requests: StopRequests::Never,
            operators_grace: None,
            stopped: None,
            status: None,
        })
    }

    pub fn wake_at(&self) -> Moment {
        match self.phase {
            Phase::Running => self.out_of_time_at(),
            Phase::Lingering { since } => self.out_of_time_at().min(since + self.linger()),
            Phase::Draining { until } => self.out_of_time_at().min(until),
            Phase::Stopping {
                grace_ends_at,
                kill_by,
            } => grace_ends_at.min(self.in_time_for(kill_by.unwrap_or(self.deadline.kill_at))),
            Phase::Killing(kill_loop) => kill_loop.next_pass_at,
        }
    }

    pub fn backstop_at(&self) -> Moment {
        self.deadline.backstop_at
    }

    pub fn handle(&mut self, now: Moment, input: Input) -> Vec<Output> {
        let grace = self.limits.grace;
        match input {
            Input::Timer if now < self.wake_at() => vec![],
            Input::Timer => self.on_due(now),
            Input::Extend(deadline) => {
                self.deadline = self.deadline.max(deadline);
                vec![]
            }
            Input::Stop(StopReason::LeaseLost) => {
                self.stop(now, StopReason::LeaseLost, grace.min(GRACE_AFTER_LOSS))
            }
            Input::SetGrace(grace) => {
                self.operators_grace = Some(grace);
                vec![]
            }
            Input::Stop(reason) => match self.operators_grace.take() {
                Some(grace) => self.stop_for_operator(now, reason, grace),
                None => self.stop(now, reason, grace),
            },
            Input::Terminated => self.on_terminated(now),
            Input::Interrupted => vec![Output::RunOnStop],
            Input::CandidateGone => self.stop(now, StopReason::CandidateDied, grace),
            Input::MainEnded(status) => self.on_main_ended(now, status),
            Input::TreeGone => vec![Output::Tell(Progress::Gone(Outcome::Ran {
                status: self.status.unwrap_or(Exit::Signal(Signal::KILL)),
                stopped: self.stopped,
            }))],
            Input::Scanned(cost) => {
                self.head_start.learn(cost);
                vec![]
            }
        }
    }

    /// When the killing must begin, to be done by `kill_by`.
    fn in_time_for(&self, kill_by: Moment) -> Moment {
        kill_by - self.head_start.length().min(self.longest_head_start)
    }

    /// When the job must stop, unless the lease is renewed.
    fn expiring_at(&self) -> Moment {
        let kill_at = self.in_time_for(self.deadline.kill_at);
        self.deadline.stop_at.min(kill_at)
    }

    /// When the lease or `--timeout` calls for a stop.
    fn out_of_time_at(&self) -> Moment {
        let expiring_at = self.expiring_at();
        self.timeout_at
            .map_or(expiring_at, |at| at.min(expiring_at))
    }

    /// How long leftovers may linger. After a TERM, a long `--linger` does not delay their signal.
    fn linger(&self) -> Duration {
        match self.stop_requests {
            StopRequests::Never => self.limits.linger,
            StopRequests::Once | StopRequests::Again => self.limits.linger.min(DEFAULT_LINGER),
        }
    }

    fn on_terminated(&mut self, now: Moment) -> Vec<Output> {
        self.stop_requests = match self.stop_requests {
            StopRequests::Never => StopRequests::Once,
            StopRequests::Once | StopRequests::Again => StopRequests::Again,
        };
        match self.phase {
            Phase::Draining { .. } => self.stop(now, StopReason::Leftovers, self.limits.grace),
            _ => vec![Output::RunOnStop],
        }
    }

    fn on_main_ended(&mut self, now: Moment, status: Exit) -> Vec<Output> {
        self.status = Some(status);
        if let Phase::Running = self.phase {
            self.phase = Phase::Lingering { since: now };
        }
        match status {
            Exit::Signal(_) => vec![Output::RunOnStop],
            Exit::Code(_) => vec![],
        }
    }

    fn on_due(&mut self, now: Moment) -> Vec<Output> {
        let grace = self.limits.grace;
        let has_time = now < self.out_of_time_at();
        match self.phase {
            Phase::Running if now >= self.expiring_at() => {
                self.stop(now, StopReason::LeaseExpiring, grace)
            }
            Phase::Running => self.stop(now, StopReason::Timeout, grace),
            Phase::Lingering { .. } if has_time && self.stop_requests == StopRequests::Once => {
                let until = now + DRAIN.max(self.limits.linger);
                self.phase = Phase::Draining { until };
                vec![Output::Stop]
            }
            Phase::Draining { until } if now >= until => {
                self.stop(now, StopReason::Leftovers, Duration::ZERO)
            }
            Phase::Lingering { .. } | Phase::Draining { .. } => {
                self.stop(now, StopReason::Leftovers, grace)
            }
            Phase::Stopping { .. } => {
                let mut outputs = self.kill(now, KillLoop::begin(now));
                outputs.extend(self.stopped.map(|_| Output::Tell(Progress::Killing)));
                outputs
            }
            Phase::Killing(kill_loop) => self.kill(now, kill_loop),
        }
    }

    fn stop_for_operator(
        &mut self,
        now: Moment,
        reason: StopReason,
        grace: Duration,
    ) -> Vec<Output> {
        let was_stopping = matches!(self.phase, Phase::Stopping { .. });
        // `--timeout` still ends the job when it would have.
        let left = self.timeout_at.map(|at| at + self.limits.grace - now);
        let outputs = self.stop(now, reason, left.map_or(grace, |left| left.min(grace)));
        if let (Phase::Stopping { kill_by, .. }, false) = (&mut self.phase, was_stopping) {
            *kill_by = None;
        }
        outputs
    }

    fn stop(&mut self, now: Moment, reason: StopReason, grace: Duration) -> Vec<Output> {
        let grace_ends_at = now + grace;
        let reason = match &mut self.phase {
            Phase::Running => {
                self.stopped = Some(reason);
                reason
            }
            // The main process has ended, so its status stands.
            Phase::Lingering { .. } | Phase::Draining { .. } => StopReason::Leftovers,
            Phase::Stopping {
                grace_ends_at: planned,
                ..
            } => {
                *planned = grace_ends_at.min(*planned);
                return vec![];
            }
            Phase::Killing(_) => return vec![],
        };
        let has_had_signal = matches!(self.phase, Phase::Draining { .. });
        let kill_by = self.deadline.kill_at;
        self.phase = Phase::Stopping {
            grace_ends_at,
            kill_by: Some(kill_by),
        };
        // With no time left, a stop signal would only wake a suspended job.
        let mut outputs = if now >= self.in_time_for(kill_by) {
            self.kill(now, KillLoop::begin(now))
        } else if has_had_signal {
            vec![]
        } else {
            vec![Output::Stop]
        };
        outputs.push(Output::Tell(Progress::Stopping(reason)));
        outputs.push(Output::RunOnStop);
        outputs
    }

    fn kill(&mut self, now: Moment, mut kill_loop: KillLoop) -> Vec<Output> {
        let mut outputs = vec![Output::Kill];
        outputs.extend(kill_loop.pass(now).map(Output::Tell));
        self.phase = Phase::Killing(kill_loop);
        outputs
    }
}
