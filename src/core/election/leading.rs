//! The leader: renew the lease until the job's whole tree is gone and its receipt is written.
//!
//! Stopping the job in time is the warden's work. All that happens here is that each renewal
//! sends it a later deadline.

use super::leaving::{Leaving, Then};
use super::protocol::{Action, Event, Request, Role};
use super::search::Search;
use super::standby::Standby;
use super::timing::{Schedule, backoff};
use super::{State, Turn};
use crate::core::exit::Exit;
use crate::core::failure::{Failure, FailureKind};
use crate::core::job::{Outcome, Progress, StopReason};
use crate::core::lease::{Grant, Renewal, Term};
use crate::core::receipts::{Receipt, Round};
use crate::core::report::Report;
use crate::core::signal::{Signal, SignalSet};
use crate::core::time::{Moment, millis};
use std::time::Duration;

enum Stage {
    Running,
    Recording(Recording),
}

struct Recording {
    round: Round,
    receipt: Receipt,
    exit: Exit,
    until: Moment,
    retry_at: Option<Moment>,
}

pub struct Leading {
    search: Search,
    term: Term,
    schedule: Schedule,
    /// `None` once the lease is lost or has expired.
    renew_at: Option<Moment>,
    failures: u32,
    last_failure: Option<String>,
    stage: Stage,
    started_at: Moment,
    /// The job is being stopped for want of a lease.
    lost: bool,
    stuck: bool,
    /// Work that is out of our reach may go on, so the lease must be left to expire.
    unreached: bool,
    /// The operator has asked for a stop, which counts until then.
    quitting_until: Option<Moment>,
    relayed: SignalSet,
}

impl Leading {
    pub(super) fn begin(turn: &mut Turn, search: Search, grant: Grant) -> State {
        let schedule = turn.config.timing.schedule(grant);
        turn.report(Report::Elected(grant.term));
        turn.act(Action::Start {
            term: grant.term,
            deadline: schedule.deadline,
        });
        turn.ask(Request::WatchOwnLease, None);
        State::Leading(Box::new(Self {
            search,
            term: grant.term,
            schedule,
            renew_at: Some(schedule.renew_at),
            failures: 0,
            last_failure: None,
            stage: Stage::Running,
            started_at: turn.now,
            lost: false,
            stuck: false,
            unreached: false,
            quitting_until: None,
            relayed: SignalSet::default(),
        }))
    }

    pub fn wake_at(&self) -> Option<Moment> {
        let retry_at = match &self.stage {
            Stage::Running => None,
            Stage::Recording(recording) => recording.retry_at,
        };
        self.renew_at.into_iter().chain(retry_at).min()
    }

    pub fn role(&self) -> Role {
        if self.lost || self.renew_at.is_none() {
            return Role::Leaving;
        }
        Role::Leader {
            term: self.term,
            until: self.schedule.deadline.kill_at,
        }
    }

    pub(super) fn handle(mut self, turn: &mut Turn, event: Event) -> State {
        match event {
            Event::Timer => self.on_timer(turn),
            Event::RenewalNeeded => self.renew_at = self.renew_at.map(|_| turn.now),
            Event::Renewed(_) if self.renew_at.is_none() => {}
            Event::Renewed(Ok(Renewal::Renewed(grant))) if grant.term == self.term => {
                self.on_renewed(turn, grant)
            }
            Event::Renewed(Ok(Renewal::Renewed(_) | Renewal::Lost)) => {
                self.renew_at = None;
                turn.act(Action::Stop(StopReason::LeaseLost));
            }
            Event::Renewed(Err(failure)) => self.on_renewal_failed(turn, failure),
            Event::Recorded(answer) => {
                if let Some(exit) = self.on_recorded(turn, answer.err()) {
                    return self.resign(turn, Then::Exit(exit));
                }
            }
            Event::Quit(signal) => {
                // A job that outlives QUIT took it as a request for a thread dump.
                let counts_for = if signal == Signal::QUIT {
                    turn.config.timing.ttl
                } else {
                    Duration::MAX
                };
                self.quitting_until = self.quitting_until.max(Some(turn.now + counts_for));
            }
            Event::Relayed(signal) => self.relayed = self.relayed.with(signal),
            Event::Job(Progress::Stopping(reason)) => self.on_stopping(turn, reason),
            Event::Job(Progress::Stuck) => {
                self.stuck = true;
                turn.report(Report::Stuck);
            }
            Event::Job(Progress::OnStopFailed(cause)) => {
                self.unreached = true;
                turn.report(Report::OnStopFailed(cause));
            }
            Event::Job(Progress::Gone(outcome)) => return self.on_gone(turn, outcome),
            Event::Campaigned(_)
            | Event::Watched(_)
            | Event::ReceiptsRead(_)
            | Event::Resigned(_) => {}
        }
        // While something of the job lives we hold the lease. Without one, nothing is left to do.
        if self.stuck && self.renew_at.is_none() {
            turn.report(Report::Failed(
                "the lease is gone and a process of the job still lives; kill it by hand"
                    .to_owned(),
            ));
            turn.act(Action::Exit(Exit::LOST));
            return State::Done;
        }
        State::Leading(Box::new(self))
    }

    fn is_quitting(&self, turn: &Turn) -> bool {
        self.quitting_until.is_some_and(|until| turn.now < until)
    }

    fn on_timer(&mut self, turn: &mut Turn) {
        let now = turn.now;
        if now >= self.schedule.expires_at {
            self.renew_at = None;
        }
        if self.renew_at.is_some_and(|at| now >= at) {
            // A request that is slow stays open while the next one tries a fresh connection.
            self.renew_at = Some(now + Self::patience(turn));
            turn.ask(Request::Renew, Some(self.schedule.expires_at));
        }
        if let Stage::Recording(recording) = &mut self.stage
            && recording.retry_at.take_if(|at| now >= *at).is_some()
        {
            let give_up_at = now + turn.config.timing.ttl / 3;
            turn.ask(
                Request::Record(recording.round, recording.receipt.clone()),
                Some(give_up_at),
            );
        }
    }

    /// How long one renewal may stay unanswered before another is sent.
    fn patience(turn: &Turn) -> Duration {
        turn.config.timing.window() / 4
    }

    fn on_renewed(&mut self, turn: &mut Turn, grant: Grant) {
        self.schedule = turn.config.timing.schedule(grant);
        self.renew_at = Some(self.schedule.renew_at);
        self.failures = 0;
        if self.last_failure.take().is_some() {
            turn.report(Report::RenewalRecovered);
        }
        if let Stage::Running = self.stage {
            turn.act(Action::Extend(self.schedule.deadline));
            turn.act(Action::Cancel);
            turn.ask(Request::WatchOwnLease, None);
        }
    }

    fn on_renewal_failed(&mut self, turn: &mut Turn, failure: Failure) {
        self.failures = self.failures.saturating_add(1);
        let (now, patience) = (turn.now, Self::patience(turn));
        self.renew_at = match failure.retry_after {
            // We wait as told, but not so long as to miss the last chance.
            Some(pause) => {
                let last_chance = self.schedule.deadline.stop_at - patience / 2;
                Some((now + pause).min(last_chance).max(now + patience / 2))
            }
            None => self
                .renew_at
                .min(Some(now + backoff(self.failures, patience / 3))),
        };
        if self.last_failure.replace(failure.message.clone()).is_none() {
            turn.report(Report::RenewalFailing(failure.message));
        }
    }

    fn on_stopping(&mut self, turn: &mut Turn, reason: StopReason) {
        turn.report(Report::Stopping(reason));
        match reason {
            StopReason::LeaseExpiring | StopReason::LeaseLost => self.lose(turn),
            // That late, it was the warden's own timer, as after a suspend.
            StopReason::WardenDied if turn.now >= self.schedule.deadline.backstop_at => {
                self.lose(turn)
            }
            StopReason::WardenDied
            | StopReason::Timeout
            | StopReason::Leftovers
            | StopReason::CandidateDied
            | StopReason::Paused
            | StopReason::SteppedDown
            | StopReason::Unhealthy
            | StopReason::Unfit => {}
        }
    }

    fn lose(&mut self, turn: &mut Turn) {
        if std::mem::replace(&mut self.lost, true) {
            return;
        }
        let deposed = self.renew_at.is_none() && turn.now < self.schedule.expires_at;
        turn.report(Report::Lost(match &self.last_failure {
            _ if deposed => "the store says that it is no longer ours".to_owned(),
            Some(failure) => format!("it could not be renewed in time: {failure}"),
            None => "no renewal was answered in time".to_owned(),
        }));
    }

    fn on_gone(mut self, turn: &mut Turn, outcome: Outcome) -> State {
        self.stuck = false;
        let (status, stopped) = match outcome {
            Outcome::Ran { status, stopped } => (status, stopped),
            Outcome::FailedToStart(fatal) => {
                turn.report(Report::Failed(fatal.message));
                return Leaving::resign(turn, Then::Exit(fatal.exit));
            }
            Outcome::TooLate => return self.campaign_again(turn),
        };
        let duration = turn.now - self.started_at;
        self.search = self.search.after_loss(turn.now);
        turn.report(Report::Finished { status, duration });
        let killed_by_operator =
            matches!(status, Exit::Signal(signal) if self.relayed.contains(signal));
        let (exit, earns_receipt) = match stopped {
            None | Some(StopReason::Leftovers) => (
                status,
                status == Exit::SUCCESS || !(self.is_quitting(turn) || killed_by_operator),
            ),
            Some(StopReason::Timeout) => (Exit::TIMED_OUT, true),
            Some(StopReason::WardenDied | StopReason::CandidateDied) if !self.lost => {
                (Exit::INTERNAL, false)
            }
            Some(
                StopReason::LeaseExpiring
                | StopReason::Paused
                | StopReason::SteppedDown
                | StopReason::Unhealthy
                | StopReason::Unfit
                | StopReason::LeaseLost
                | StopReason::WardenDied
                | StopReason::CandidateDied,
            ) => {
                return if turn.config.rejoin {
                    self.campaign_again(turn)
                } else {
                    self.withdraw(turn, Then::Exit(Exit::LOST))
                };
            }
        };
        let Some(round) = turn.config.round.filter(|_| earns_receipt) else {
            return self.resign(turn, Then::Exit(exit));
        };
        let receipt = Receipt {
            tick: round.tick,
            term: self.term,
            candidate: turn.config.candidate.clone(),
            status: exit.code(),
            started: round.tick + (self.started_at - turn.born),
            duration_ms: millis(duration),
        };
        let until = turn.now + turn.config.timing.ttl;
        self.stage = Stage::Recording(Recording {
            round,
            receipt,
            exit,
            until,
            retry_at: Some(turn.now),
        });
        State::Leading(Box::new(self))
    }

    fn resign(self, turn: &mut Turn, then: Then) -> State {
        if self.unreached {
            then.go(turn)
        } else {
            Leaving::resign(turn, then)
        }
    }

    fn withdraw(self, turn: &mut Turn, then: Then) -> State {
        if self.unreached {
            then.go(turn)
        } else {
            Leaving::withdraw(turn, then)
        }
    }

    fn campaign_again(self, turn: &mut Turn) -> State {
        if self.is_quitting(turn) {
            return self.withdraw(turn, Then::Exit(Exit::LOST));
        }
        if self.unreached {
            // Our own next job must wait for the expiry too.
            turn.act(Action::Cancel);
            return State::Standby(Standby::new(self.search, self.schedule.expires_at));
        }
        let standby = Standby::new(self.search, turn.now);
        Leaving::withdraw(turn, Then::Resume(Box::new(standby)))
    }

    /// The exit, if there is no more to try.
    fn on_recorded(&mut self, turn: &mut Turn, failure: Option<Failure>) -> Option<Exit> {
        let is_quitting = self.is_quitting(turn);
        let Stage::Recording(recording) = &mut self.stage else {
            return None;
        };
        let is_hopeless =
            |failure: &Failure| self.renew_at.is_none() && failure.kind == FailureKind::Unusable;
        match failure {
            None => Some(recording.exit),
            Some(failure)
                if turn.now >= recording.until || is_quitting || is_hopeless(&failure) =>
            {
                turn.report(Report::ReceiptFailed(failure.message));
                Some(recording.exit)
            }
            Some(failure) => {
                let pause = failure
                    .retry_after
                    .unwrap_or_default()
                    .max(turn.config.timing.ttl / 30);
                recording.retry_at = Some(recording.until.min(turn.now + pause));
                None
            }
        }
    }
}
