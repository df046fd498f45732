//! Not the leader: look at the room, wait, look again.
//!
//! With `--once-per`, receipts are read before each campaign, and again after a win, because the
//! last leader may have written its receipt between the two.

use super::leading::Leading;
use super::leaving::{Leaving, Then};
use super::protocol::{Action, Event, Request, Role};
use super::search::{Search, Verdict};
use super::{State, Turn};
use crate::core::exit::Exit;
use crate::core::failure::Failure;
use crate::core::lease::{Campaign, Grant};
use crate::core::receipts::Receipt;
use crate::core::report::{Report, Skip};
use crate::core::time::{Moment, brief};
use std::ops::ControlFlow::{Break, Continue};

#[derive(Clone, Copy)]
enum Step {
    /// Perhaps with a watch open.
    Resting {
        until: Moment,
    },
    Reading {
        sent_at: Moment,
        won: Option<Grant>,
    },
    Campaigning,
}

pub struct Standby {
    search: Search,
    step: Step,
}

impl Standby {
    pub fn new(search: Search, look_at: Moment) -> Self {
        Self {
            search,
            step: Step::Resting { until: look_at },
        }
    }

    pub fn wake_at(&self) -> Option<Moment> {
        match self.step {
            Step::Resting { until } => Some(until),
            Step::Reading { .. } | Step::Campaigning => None,
        }
    }

    pub fn role(&self) -> Role {
        self.search.role()
    }

    pub(super) fn handle(mut self, turn: &mut Turn, event: Event) -> State {
        match event {
            Event::Timer | Event::Watched(Ok(None)) => self.look(turn),
            Event::Watched(Ok(Some(leader))) => {
                self.search.on_watch_working();
                let verdict = self.search.on_leader(turn, leader);
                self.watch(turn, verdict)
            }
            Event::Watched(Err(failure)) => {
                let poll_at = self.search.on_watch_failure(turn, failure);
                let look_at = self
                    .wake_at()
                    .map_or(poll_at, |planned| planned.min(poll_at));
                self.rest(turn, Continue(look_at))
            }
            Event::Campaigned(Ok(Campaign::Held(leader))) => {
                let verdict = self.search.on_leader(turn, leader);
                self.watch(turn, verdict)
            }
            Event::Campaigned(Ok(Campaign::Won(grant))) if turn.config.round.is_some() => {
                self.read_receipts(turn, Some(grant))
            }
            Event::Campaigned(Ok(Campaign::Won(grant))) => self.start(turn, grant),
            Event::ReceiptsRead(Ok(receipts)) => self.on_receipts(turn, receipts),
            Event::Campaigned(Err(failure)) | Event::ReceiptsRead(Err(failure)) => {
                match self.step {
                    Step::Reading { won: Some(_), .. } => self.give_back(turn, failure),
                    Step::Reading { won: None, .. } | Step::Campaigning | Step::Resting { .. } => {
                        let verdict = self.search.on_failure(turn, failure);
                        self.rest(turn, verdict)
                    }
                }
            }
            Event::Quit(signal) => match self.step {
                Step::Campaigning => Leaving::after_campaign(turn, Exit::Signal(signal)),
                Step::Resting { .. } | Step::Reading { .. } => {
                    Leaving::withdraw(turn, Then::Exit(Exit::Signal(signal)))
                }
            },
            Event::Renewed(_)
            | Event::RenewalNeeded
            | Event::Recorded(_)
            | Event::Resigned(_)
            | Event::Relayed(_)
            | Event::Job(_) => State::Standby(self),
        }
    }

    fn look(self, turn: &mut Turn) -> State {
        turn.act(Action::Cancel);
        if turn.config.round.is_some() {
            self.read_receipts(turn, None)
        } else {
            self.campaign(turn)
        }
    }

    fn campaign(self, turn: &mut Turn) -> State {
        self.ask(turn, Request::Campaign, Step::Campaigning)
    }

    fn read_receipts(self, turn: &mut Turn, won: Option<Grant>) -> State {
        let Some(round) = turn.config.round else {
            return match won {
                Some(grant) => self.start(turn, grant),
                None => self.campaign(turn),
            };
        };
        self.ask(
            turn,
            Request::Receipts(round),
            Step::Reading {
                sent_at: turn.now,
                won,
            },
        )
    }

    fn ask(self, turn: &mut Turn, request: Request, step: Step) -> State {
        turn.ask(request, Some(self.search.request_limit(turn)));
        State::Standby(Self { step, ..self })
    }

    fn watch(self, turn: &mut Turn, verdict: Verdict) -> State {
        if verdict.is_continue() {
            turn.ask(Request::Watch, None);
        }
        self.rest(turn, verdict)
    }

    fn rest(self, turn: &mut Turn, verdict: Verdict) -> State {
        match verdict {
            Continue(look_at) => State::Standby(Self::new(self.search, look_at)),
            Break(exit) => Leaving::withdraw(turn, Then::Exit(exit)),
        }
    }

    fn on_receipts(mut self, turn: &mut Turn, receipts: Vec<Receipt>) -> State {
        let (Step::Reading { sent_at, won }, Some(round)) = (self.step, turn.config.round) else {
            return State::Standby(self);
        };
        if let Some(receipt) = receipts
            .into_iter()
            .find(|receipt| round.includes(receipt.tick))
        {
            turn.report(Report::Skipped(Skip::Done(receipt)));
            return self.rest(turn, Break(Exit::SUCCESS));
        }
        let blind_for = turn.now - self.search.unfinished_at;
        if turn
            .config
            .receipt_lifetime
            .is_some_and(|lifetime| blind_for >= lifetime)
        {
            let message = format!(
                "out of touch for {}, longer than the store keeps receipts, so this round may be done; not running",
                brief(blind_for)
            );
            return self.refuse_to_run(turn, message);
        }
        self.search.unfinished_at = sent_at;
        match won {
            Some(grant) => self.start(turn, grant),
            None => self.campaign(turn),
        }
    }

    fn start(mut self, turn: &mut Turn, grant: Grant) -> State {
        if Search::round_ends_at(turn).is_some_and(|end| turn.now > end) {
            return self.refuse_to_run(
                turn,
                "the lease was won after the period of --once-per had passed; not running"
                    .to_owned(),
            );
        }
        if turn.now >= turn.config.timing.schedule(grant).start_by {
            let late = brief(turn.now - grant.counted_from);
            let message = format!(
                "a lease of {} was granted after {late}, too late to use; raise --ttl",
                brief(grant.ttl)
            );
            return self.give_back(turn, Failure::passing(message));
        }
        self.search.on_answer(turn);
        Leading::begin(turn, self.search, grant)
    }

    fn refuse_to_run(self, turn: &mut Turn, message: String) -> State {
        let exit = self.search.fail(turn, Exit::UNAVAILABLE, message);
        self.rest(turn, Break(exit))
    }

    /// Gives up a win that cannot be used.
    fn give_back(mut self, turn: &mut Turn, failure: Failure) -> State {
        let then = match self.search.on_failure(turn, failure) {
            Continue(look_at) => Then::Resume(Box::new(Self::new(self.search, look_at))),
            Break(exit) => Then::Exit(exit),
        };
        Leaving::withdraw(turn, then)
    }
}
