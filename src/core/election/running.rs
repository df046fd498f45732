//! The job runs: renew the lease until its whole tree is gone.
//!
//! Stopping the job in time is the warden's work. Each renewal only sends it a later deadline.

use super::leaving::{Leaving, Release, Then};
use super::operator::Operator;
use super::protocol::{Action, Event, Request, Role};
use super::recording::Recording;
use super::retry_policy::RetryPolicy;
use super::tenure::{Change, Tenure};
use super::{State, Turn};
use crate::core::exit::Exit;
use crate::core::job::{Outcome, Progress, StopReason};
use crate::core::receipts::Receipt;
use crate::core::report::Report;
use crate::core::time::{Moment, WallTime, millis};

#[derive(Clone, PartialEq)]
enum Phase {
    Leading,
    /// The job is being stopped for want of a lease.
    Lost,
}

pub struct Running {
    policy: RetryPolicy,
    tenure: Tenure,
    operator: Operator,
    phase: Phase,
    /// How the lease is given up when the job is gone.
    release: Release,
    started_at: Moment,
    started: WallTime,
}

impl Running {
    pub(super) fn begin(turn: &mut Turn, policy: RetryPolicy, tenure: Tenure) -> State {
        turn.report(Report::Elected(tenure.term));
        turn.act(Action::Start {
            term: tenure.term,
            deadline: tenure.timeline.deadline,
        });
        turn.ask(Request::WatchOwnLease, None);
        State::Running(Box::new(Self {
            policy,
            tenure,
            operator: Operator::default(),
            phase: Phase::Leading,
            release: Release::Resign,
            started_at: turn.now,
            started: turn.wall,
        }))
    }

    pub fn wake_at(&self) -> Option<Moment> {
        self.tenure.wake_at()
    }

    pub fn role(&self) -> Role {
        match self.phase {
            Phase::Leading => self.tenure.role(),
            Phase::Lost => Role::Leaving,
        }
    }

    pub(super) fn handle(mut self: Box<Self>, turn: &mut Turn, event: Event) -> State {
        self.operator.handle(turn, &event);
        match self.tenure.handle(turn, &event) {
            Some(Change::Extended) => self.on_extended(turn),
            Some(Change::Deposed) => turn.act(Action::Stop(StopReason::LeaseLost)),
            None => {}
        }
        match event {
            Event::Job(Progress::Stopping(reason)) => self.on_stopping(turn, reason),
            Event::Job(Progress::Stuck) => {
                turn.report(Report::Stuck);
                return self.stay_stuck(turn);
            }
            Event::Job(Progress::OnStopFailed(cause)) => {
                self.release = Release::Expire;
                turn.report(Report::OnStopFailed(cause));
            }
            Event::Job(Progress::Gone(outcome)) => return self.on_gone(turn, outcome),
            _ => {}
        }
        State::Running(self)
    }

    pub(super) fn handle_while_stuck(self: Box<Self>, turn: &mut Turn, event: Event) -> State {
        match self.handle(turn, event) {
            State::Running(running) => running.stay_stuck(turn),
            next => next,
        }
    }

    /// While something of the job lives we hold the lease. Without one, nothing is left to do.
    fn stay_stuck(self: Box<Self>, turn: &mut Turn) -> State {
        if self.tenure.is_held() {
            return State::Stuck(self);
        }
        let message = "the lease is gone and a process of the job still lives; kill it by hand";
        turn.report(Report::Failed(message.to_owned()));
        Leaving::begin(turn, Release::Expire, Then::Exit(Exit::LOST))
    }

    fn on_extended(&mut self, turn: &mut Turn) {
        turn.act(Action::Extend(self.tenure.timeline.deadline));
        turn.act(Action::Cancel);
        turn.ask(Request::WatchOwnLease, None);
    }

    fn on_stopping(&mut self, turn: &mut Turn, reason: StopReason) {
        turn.report(Report::Stopping(reason));
        let is_loss = match reason {
            StopReason::LeaseExpiring | StopReason::LeaseLost => true,
            // That late, it was the warden's own timer, as after a suspend.
            StopReason::WardenDied => turn.now >= self.tenure.timeline.deadline.backstop_at,
            _ => false,
        };
        if is_loss && self.phase != Phase::Lost {
            self.phase = Phase::Lost;
            turn.report(Report::Lost(self.tenure.cause_of_loss()));
        }
    }

    fn on_gone(mut self: Box<Self>, turn: &mut Turn, outcome: Outcome) -> State {
        let (status, stopped) = match outcome {
            Outcome::Ran { status, stopped } => (status, stopped),
            Outcome::FailedToStart(fatal) => {
                turn.report(Report::Failed(fatal.message));
                return self.exit(turn, fatal.exit);
            }
            Outcome::TooLate => return self.after_loss(turn, true),
        };
        self.policy = self.policy.after_run(turn.now);
        turn.report(Report::Finished {
            status,
            duration: turn.now - self.started_at,
        });
        match stopped {
            None | Some(StopReason::Leftovers) if self.operator.has_stopped(turn, status) => {
                self.exit(turn, status)
            }
            None | Some(StopReason::Leftovers) => self.complete_round(turn, status),
            Some(StopReason::Timeout) => self.complete_round(turn, Exit::TIMED_OUT),
            Some(StopReason::WardenDied | StopReason::CandidateDied)
                if self.phase != Phase::Lost =>
            {
                self.exit(turn, Exit::INTERNAL)
            }
            Some(_) => self.after_loss(turn, turn.settings.rejoin),
        }
    }

    fn exit(self: Box<Self>, turn: &mut Turn, exit: Exit) -> State {
        Leaving::begin(turn, self.release, Then::Exit(exit))
    }

    fn complete_round(self: Box<Self>, turn: &mut Turn, exit: Exit) -> State {
        let Some(rounds) = &turn.settings.rounds else {
            return self.exit(turn, exit);
        };
        let receipt = Receipt {
            tick: rounds.stored_tick(),
            term: self.tenure.term,
            candidate: turn.settings.candidate.clone(),
            status: exit.code(),
            started: self.started,
            duration_ms: millis(turn.now - self.started_at),
        };
        let request = Request::Record(rounds.round(), receipt);
        Recording::begin(
            turn,
            self.tenure,
            self.operator,
            request,
            self.release,
            exit,
        )
    }

    fn after_loss(self: Box<Self>, turn: &mut Turn, rejoin: bool) -> State {
        let (release, look_at) = match self.release {
            // Our own next job must wait for the expiry too.
            Release::Expire => (Release::Expire, self.tenure.timeline.expires_at),
            Release::Resign | Release::Withdraw => (Release::Withdraw, turn.now),
        };
        let then = if rejoin && !self.operator.wants_to_quit(turn) {
            Then::StandBy {
                policy: Box::new(self.policy),
                look_at,
            }
        } else {
            Then::Exit(Exit::LOST)
        };
        Leaving::begin(turn, release, then)
    }
}
