//! The job runs: renew the lease until its whole tree is gone.
//!
//! Stopping the job in time is the warden's work. Each renewal only sends it a later deadline.

use super::State;
use super::held_lease::{Change, HeldLease};
use super::leaving::{Leaving, Release, Then};
use super::operator::Operator;
use super::protocol::{Action, Event, Request, Role};
use super::recording::{End, Recording};
use super::retry_policy::RetryPolicy;
use super::stop_triggers::StopTriggers;
use super::turn::Turn;
use crate::core::doubt;
use crate::core::exit::Exit;
use crate::core::job::{Outcome, Progress, StopReason};
use crate::core::ledger::Outcome::{Failed, Lost, NotStarted, Stopped, Succeeded, TimedOut};
use crate::core::ledger::{self, Run};
use crate::core::reason::Reason;
use crate::core::receipts::Receipt;
use crate::core::report::Report;
use crate::core::text::excerpt;
use crate::core::time::{Moment, earliest, millis};
use std::ops::ControlFlow::Continue;

#[derive(Clone, PartialEq)]
enum Phase {
    Leading,
    /// We have ordered the job to be stopped.
    SteppingDown(Reason),
    /// The job is being stopped for want of a lease.
    Lost,
}

pub struct Running {
    policy: RetryPolicy,
    lease: HeldLease,
    operator: Operator,
    stop_triggers: StopTriggers,
    /// `WatchOwnLease` is open. Once it has answered, the next renewal opens it again.
    watches_lease: bool,
    phase: Phase,
    /// How the lease is given up when the job is gone.
    release: Release,
    is_output_lost: bool,
    started_at: Moment,
    run: Run,
}

impl Running {
    pub(super) fn begin(turn: &mut Turn, policy: RetryPolicy, lease: HeldLease) -> State {
        turn.report(Report::Elected(lease.term));
        turn.act(Action::Start {
            term: lease.term,
            slot: lease.slot,
            deadline: lease.timeline.deadline,
        });
        turn.ask(Request::WatchOwnLease, None);
        let rounds = turn.settings.rounds.as_ref();
        let is_daemon = turn.settings.rejoin && rounds.is_none();
        let run = Run {
            slot: lease.slot,
            tick: rounds.map(|rounds| rounds.tick),
            forced: rounds.is_some_and(|rounds| rounds.forced),
            slots: Some(turn.settings.slot_count()),
            took_over: policy.has_stood_by
                || turn.settings.fired_by().is_some_and(|by| by.takes_over),
            trigger: turn.settings.fired_by().and_then(|by| by.trigger.clone()),
            daemon_ttl_ms: is_daemon.then_some(millis(turn.settings.timing.ttl)),
            ..Run::running(&turn.settings.candidate, lease.term, turn.wall)
        };
        turn.act(Action::Began(run.clone().into()));
        State::Running(Box::new(Self {
            policy,
            lease,
            operator: Operator::default(),
            stop_triggers: StopTriggers::begin(turn),
            watches_lease: true,
            phase: Phase::Leading,
            release: Release::Resign,
            is_output_lost: false,
            started_at: turn.now,
            run,
        }))
    }

    pub fn wake_at(&self) -> Option<Moment> {
        earliest([self.lease.wake_at(), self.stop_triggers.wake_at()])
    }

    pub fn reason(&self) -> Option<Reason> {
        match &self.phase {
            Phase::SteppingDown(reason) => Some(reason.clone()),
            Phase::Leading | Phase::Lost => self.stop_triggers.draining.clone(),
        }
    }

    pub fn role(&self) -> Role {
        match self.phase {
            Phase::Leading | Phase::SteppingDown(_) => self.lease.role(),
            Phase::Lost => Role::Leaving,
        }
    }

    pub(super) fn handle(mut self: Box<Self>, turn: &mut Turn, event: Event) -> State {
        self.operator.handle(turn, &event);
        match self.lease.handle(turn, &event) {
            Some(Change::Extended) => self.on_extended(turn),
            Some(Change::Deposed) => turn.act(Action::Stop(StopReason::LeaseLost)),
            None => {}
        }
        if let Some(reason) = self.stop_triggers.handle(turn, &self.lease, &event) {
            self.step_down(turn, reason);
        }
        match event {
            Event::RenewalNeeded => self.watches_lease = false,
            Event::OutputLost(cause) => {
                self.is_output_lost = true;
                turn.report(Report::lost_output(&cause));
            }
            Event::Job(Progress::Stopping(reason)) => self.on_stopping(turn, reason),
            Event::Job(Progress::Killing) => {
                self.run.killed = true;
                // An operator's grace lasts only for as long as the lease is renewed.
                let is_operators =
                    matches!(&self.phase, Phase::SteppingDown(it) if it.grace().is_some());
                let is_expiring = turn.now >= self.lease.timeline.deadline.stop_at;
                if is_operators && (is_expiring || !self.lease.is_held()) {
                    self.on_loss(turn);
                }
            }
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
    fn stay_stuck(mut self: Box<Self>, turn: &mut Turn) -> State {
        if self.lease.is_held() {
            return State::Stuck(self);
        }
        let message = "the lease is gone and a process of the job still lives; kill it by hand";
        turn.report(Report::Failed(message.to_owned()));
        self.end(turn, Lost, Exit::LOST, Some(message.to_owned()));
        Leaving::begin(turn, Release::Expire, Then::Exit(Exit::LOST))
    }

    fn on_extended(&mut self, turn: &mut Turn) {
        turn.act(Action::Extend(self.lease.timeline.deadline));
        // A slower renewal, or a read of the controls, could only bring older news.
        turn.act(Action::CancelQuestions);
        if !std::mem::replace(&mut self.watches_lease, true) {
            turn.ask(Request::WatchOwnLease, None);
        }
        self.stop_triggers.on_renewed(turn, &self.lease);
    }

    fn step_down(&mut self, turn: &mut Turn, reason: Reason) {
        let stop = match reason {
            Reason::Paused(_) => StopReason::Paused,
            Reason::SteppedDown { .. } => StopReason::SteppedDown,
            // A job that drains for the operator may well fail its checks, and has no time limit.
            _ if self.operator.wants_to_quit(turn) => return,
            Reason::Unfit(_) => StopReason::Unfit,
            _ => StopReason::Unhealthy,
        };
        let is_first = self.phase == Phase::Leading;
        // A later order can only shorten the grace.
        if is_first || reason.grace().is_some() {
            turn.actions.extend(reason.grace().map(Action::SetGrace));
            turn.act(Action::Stop(stop));
        }
        if is_first {
            turn.report(Report::SteppingDown(reason.clone()));
            self.phase = Phase::SteppingDown(reason);
        }
    }

    fn on_stopping(&mut self, turn: &mut Turn, reason: StopReason) {
        turn.report(Report::Stopping(reason));
        self.stop_triggers.stop_health_check(turn);
        self.run.leftovers_killed |= reason == StopReason::Leftovers;
        let is_loss = match reason {
            StopReason::LeaseExpiring | StopReason::LeaseLost => true,
            // A warden that dies this late was killed by its own timer, as after a suspend.
            StopReason::WardenDied => turn.now >= self.lease.timeline.deadline.backstop_at,
            _ => false,
        };
        if is_loss {
            self.on_loss(turn);
        }
    }

    fn on_loss(&mut self, turn: &mut Turn) {
        if std::mem::replace(&mut self.phase, Phase::Lost) != Phase::Lost {
            turn.report(Report::Lost(self.lease.cause_of_loss()));
        }
    }

    fn on_gone(mut self: Box<Self>, turn: &mut Turn, outcome: Outcome) -> State {
        self.stop_triggers.stop_health_check(turn);
        let (status, stopped) = match outcome {
            Outcome::Ran { status, stopped } => (status, stopped),
            Outcome::FailedToStart(fatal) => {
                let cause = storable(turn, &fatal.message);
                self.end(turn, NotStarted, fatal.exit, Some(cause));
                turn.report(Report::Failed(fatal.message));
                return self.exit(turn, fatal.exit);
            }
            Outcome::TooLate => {
                let cause = "the lease was all but over when the job was due to start";
                self.end(turn, NotStarted, Exit::LOST, Some(cause.to_owned()));
                return self.after_loss(turn, true);
            }
        };
        self.policy = self.policy.after_run(turn);
        turn.report(Report::Finished {
            status,
            duration: turn.now - self.started_at,
        });
        match stopped {
            None | Some(StopReason::Leftovers) => self.on_own_end(turn, status),
            Some(StopReason::Timeout) => {
                self.end(turn, TimedOut, Exit::TIMED_OUT, None);
                self.complete_round(turn, Exit::TIMED_OUT, true)
            }
            Some(StopReason::Shutdown) => {
                let cause = "by a second signal to its scheduler";
                self.end(turn, Stopped, Exit::LOST, Some(cause.to_owned()));
                self.exit(turn, Exit::LOST)
            }
            Some(StopReason::WardenDied | StopReason::CandidateDied)
                if self.phase != Phase::Lost =>
            {
                self.end(
                    turn,
                    Failed,
                    Exit::INTERNAL,
                    Some("its warden was killed".to_owned()),
                );
                self.exit(turn, Exit::INTERNAL)
            }
            Some(
                StopReason::Paused
                | StopReason::SteppedDown
                | StopReason::Unhealthy
                | StopReason::Unfit,
            ) if let Phase::SteppingDown(reason) = self.phase.clone() => {
                self.on_stepped_down(turn, reason)
            }
            Some(_) => {
                self.end(turn, Lost, Exit::LOST, Some(self.lease.cause_of_loss()));
                self.after_loss(turn, turn.settings.rejoin)
            }
        }
    }

    fn on_own_end(mut self: Box<Self>, turn: &mut Turn, status: Exit) -> State {
        if self.operator.has_stopped(turn, status) {
            self.end(
                turn,
                Stopped,
                status,
                Some("by a signal to lead-exec".to_owned()),
            );
            return self.exit(turn, status);
        }
        match status {
            // The work must not be done again, but its output may have been its result.
            Exit::SUCCESS if self.is_output_lost => {
                let cause = "its output could not be written".to_owned();
                self.end(turn, Failed, Exit::INTERNAL, Some(cause));
                return self.complete_round(turn, Exit::INTERNAL, false);
            }
            Exit::SUCCESS => self.end(turn, Succeeded, status, None),
            Exit::Code(_) => self.end(turn, Failed, status, None),
            Exit::Signal(signal) => {
                self.end(turn, Failed, status, Some(format!("died of {signal}")))
            }
        }
        self.complete_round(turn, status, status != Exit::SUCCESS)
    }

    fn on_stepped_down(mut self: Box<Self>, turn: &mut Turn, reason: Reason) -> State {
        self.run.by_check = matches!(reason, Reason::Unhealthy(_) | Reason::Unfit(_));
        self.end(turn, Stopped, Exit::LOST, Some(reason.to_string()));
        let hold_back = match reason {
            // A pause is how an operator cancels a round's run, so the round is done.
            Reason::Paused(_) if turn.settings.rounds.is_some() => {
                return self.complete_round(turn, Exit::LOST, false);
            }
            // These reasons need no timer, as they keep us out for as long as they last.
            Reason::Paused(_) | Reason::Unfit(_) => None,
            _ => Some(reason),
        };
        self.stand_by_or_exit(turn, turn.settings.rejoin, hold_back)
    }

    fn end(
        &mut self,
        turn: &mut Turn,
        outcome: ledger::Outcome,
        exit: Exit,
        cause: Option<String>,
    ) {
        self.run.outcome = outcome;
        self.run.status = Some(exit.code());
        self.run.duration_ms = Some(millis(turn.now - self.started_at));
        self.run.cause = cause.as_deref().map(excerpt);
        *turn.ended = Some(self.run.clone().into());
    }

    fn exit(self: Box<Self>, turn: &mut Turn, exit: Exit) -> State {
        Leaving::begin(turn, self.release, Then::Exit(exit))
    }

    fn complete_round(
        self: Box<Self>,
        turn: &mut Turn,
        exit: Exit,
        is_worth_retrying: bool,
    ) -> State {
        let Some(rounds) = &turn.settings.rounds else {
            return self.exit(turn, exit);
        };
        let job = doubt::stamp(
            rounds,
            &turn.settings.command,
            self.lease.term,
            self.run.started,
        );
        let receipt = Receipt {
            tick: rounds.stored_tick(),
            term: self.lease.term,
            candidate: turn.settings.candidate.clone(),
            status: exit.code(),
            started: self.run.started,
            duration_ms: millis(turn.now - self.started_at),
            job: Some(job.into()),
        };
        let end = End {
            receipt,
            exit,
            release: self.release,
            is_worth_retrying,
        };
        Recording::begin(turn, rounds, self.policy, self.lease, self.operator, end)
    }

    fn after_loss(mut self: Box<Self>, turn: &mut Turn, rejoin: bool) -> State {
        if let Release::Resign = self.release {
            self.release = Release::Withdraw;
        }
        self.stand_by_or_exit(turn, rejoin, None)
    }

    fn stand_by_or_exit(
        mut self: Box<Self>,
        turn: &mut Turn,
        rejoin: bool,
        hold_back: Option<Reason>,
    ) -> State {
        if !rejoin || self.operator.wants_to_quit(turn) {
            return self.exit(turn, Exit::LOST);
        }
        if let Release::Expire = self.release {
            self.policy.abandon(turn, self.lease.timeline.expires_at);
        } else if let Some(reason) = hold_back {
            self.policy
                .hold_back(turn, reason, turn.settings.timing.ttl);
        }
        Leaving::begin(
            turn,
            self.release,
            Then::after(Continue(turn.now), self.policy),
        )
    }
}

/// Why the job could not start, for its history. `message` names the program, and a name with `=`,
/// `@` or a space is a piece of a shell line, which may hold a password.
fn storable(turn: &Turn, message: &str) -> String {
    let program = turn.settings.command.first();
    let name = program
        .map(|name| name.to_string_lossy())
        .unwrap_or_default();
    if name.contains(|c: char| c == '=' || c == '@' || c.is_whitespace()) {
        "cannot run its program, whose name holds '=', '@' or a space; is it a shell line?"
            .to_owned()
    } else {
        message.to_owned()
    }
}
