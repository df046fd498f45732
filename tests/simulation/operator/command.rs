//! `pause`, `resume` and `step-down`, request by request as `src/run/steering` makes them.

use crate::network::{Question, Reply};
use crate::sabotage::Sabotage;
use crate::scenario::Scenario;
use lead_exec::core::calls::{self, Audience, Call};
use lead_exec::core::controls::{Controls, StepDown};
use lead_exec::core::lease::{Leader, Term};
use lead_exec::core::pause::Pause;
use lead_exec::core::text::Unknown;
use lead_exec::core::time::{WallTime, millis};
use std::time::Duration;

#[derive(Clone, Debug)]
pub enum Wish {
    Pause {
        span: Option<Duration>,
        drain: bool,
    },
    /// `standbys`, which also comes before a `step-down --to`.
    RollCall,
    Resume,
    StepDown {
        slot: u8,
        to: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// It exited 0.
    Done,
    /// A leader was still there after two TTLs.
    Disobeyed,
    Failed,
}

pub enum Next {
    AskAfter(Duration),
    End(Ending),
}

#[derive(Clone)]
enum Step {
    Reading,
    Writing {
        over: u64,
        controls: Box<Controls>,
    },
    /// `pause` waits for a slot to be vacant.
    Looking {
        slot: u8,
        was_held: bool,
    },
    /// Between two looks: has the pause ended?
    Rereading {
        slot: u8,
    },
    /// All slots were vacant: has the pause lasted?
    Confirming,
    /// `step-down` finds the leader, sees it go, and sees another come.
    Finding,
    AwaitingExit,
    AwaitingReplies,
    AwaitingSuccessor {
        until: Duration,
    },
}

pub struct Command {
    pub wish: Wish,
    pub began_at: Duration,
    /// The `--grace` of `pause` and `step-down`.
    pub grace: Option<Duration>,
    step: Step,
    sabotage: Option<Sabotage>,
    /// Of the pause that is being watched.
    since: WallTime,
    slots: u8,
    /// Who is to step down, and the request for that.
    request: Option<(Leader, StepDown)>,
    /// How `step-down` will end, once it has removed its request.
    ending: Option<Ending>,
}

impl Command {
    pub fn new(wish: Wish, now: Duration, sabotage: Option<Sabotage>) -> Self {
        Self {
            step: match wish {
                Wish::StepDown { .. } => Step::Finding,
                Wish::Pause { .. } | Wish::Resume | Wish::RollCall => Step::Reading,
            },
            wish,
            began_at: now,
            grace: None,
            sabotage,
            since: WallTime(0),
            slots: 1,
            request: None,
            ending: None,
        }
    }

    pub fn question(&self) -> Question {
        match (self.step.clone(), &self.wish) {
            (Step::Writing { over, controls }, _) => Question::WriteControls { over, controls },
            (Step::Looking { slot, .. }, _) => Question::Leader(slot),
            (
                Step::Finding | Step::AwaitingExit | Step::AwaitingSuccessor { .. },
                Wish::StepDown { slot, .. },
            ) => Question::Leader(*slot),
            _ => Question::ReadControls,
        }
    }

    /// After a failure. A write may have been done, so the change begins with a fresh read.
    pub fn start_step_over(&mut self) {
        if let Step::Writing { .. } = self.step {
            self.step = Step::Reading;
        }
    }

    pub fn on_reply(&mut self, now: Duration, scenario: &Scenario, reply: Reply) -> Next {
        match (self.step.clone(), reply) {
            (Step::Reading, Reply::Controls(over, found)) => self.change(scenario, over, found),
            (Step::Writing { .. }, Reply::Written(false)) => self.go(Step::Reading),
            (Step::Writing { controls, .. }, Reply::Written(true)) => self.on_changed(&controls),
            (Step::Looking { slot, was_held }, Reply::Leader(None)) => {
                self.on_vacant(scenario, slot, was_held)
            }
            (Step::Looking { slot, .. }, Reply::Leader(Some(_))) => {
                self.wait(now, scenario, Step::Rereading { slot })
            }
            (Step::Rereading { slot }, Reply::Controls(_, controls)) => match controls.pause() {
                Some(_) => self.look(slot, true),
                None => Next::End(Ending::Failed),
            },
            (Step::Confirming, Reply::Controls(_, controls)) => match controls.pause() {
                Some(pause) if pause.since == self.since => Next::End(Ending::Done),
                _ => self.watch(&controls),
            },
            (Step::AwaitingReplies, Reply::Controls(_, controls)) => {
                let call = controls.calls.find(&self.call_id());
                if call.is_some_and(|call| !call.replies.is_empty()) {
                    self.ending = Some(Ending::Done);
                } else if now >= self.began_at + scenario.ttl {
                    self.ending = Some(Ending::Failed);
                } else {
                    return self.rest(now, scenario);
                }
                self.go(Step::Reading)
            }
            (Step::Finding, Reply::Leader(Some(leader))) => self.on_found(leader),
            (Step::Finding, Reply::Leader(None)) => Next::End(Ending::Failed),
            (Step::AwaitingExit, Reply::Leader(leader)) => self.await_exit(now, scenario, leader),
            (Step::AwaitingSuccessor { until }, Reply::Leader(leader)) => {
                self.await_successor(now, scenario, until, leader)
            }
            (_, reply) => unreachable!("{reply:?} answers another question"),
        }
    }

    fn call_id(&self) -> String {
        self.began_at.as_nanos().to_string()
    }

    fn go(&mut self, step: Step) -> Next {
        self.step = step;
        Next::AskAfter(Duration::ZERO)
    }

    fn change(&mut self, scenario: &Scenario, over: u64, found: Box<Controls>) -> Next {
        let mut controls = found.clone();
        match (&self.wish, &self.request) {
            (Wish::Pause { .. }, _)
                if found.pause().is_some() && self.sabotage == Some(Sabotage::TrustStoredPause) => {
            }
            (Wish::Pause { span, drain }, _) => {
                controls.add_pause(Pause {
                    since: found.now,
                    until: span.map(|span| found.now + span + Duration::from_millis(1)),
                    drain: *drain,
                    grace_ms: self.grace.map(millis),
                    ..Pause::default()
                });
            }
            (Wish::RollCall, _) if self.ending.is_some() => {
                controls.calls.withdraw(&self.call_id())
            }
            (Wish::RollCall, _) => {
                let call = Call {
                    id: self.call_id(),
                    by: "operator".to_owned(),
                    until: found.now + scenario.ttl * 2,
                    question: calls::Question::RollCall {
                        roll_call: Audience { only: None },
                    },
                    replies: vec![],
                    collected: false,
                };
                controls.calls.add(call, found.now);
            }
            (_, None) => controls.set_pause(None),
            (_, Some((_, request))) if self.ending.is_some() => {
                controls.remove_step_down(request.slot, request.term);
            }
            (_, Some((_, request))) => controls.add_step_down(StepDown {
                until: found.now + scenario.ttl * 2 + self.grace.unwrap_or_default(),
                ..request.clone()
            }),
        }
        if controls == found {
            return self.on_changed(&controls);
        }
        self.go(Step::Writing { over, controls })
    }

    fn on_changed(&mut self, controls: &Controls) -> Next {
        let is_hasty = self.sabotage == Some(Sabotage::PauseWithoutWaiting);
        match (&self.wish, self.ending) {
            (Wish::Pause { .. }, _) if !is_hasty => self.watch(controls),
            (Wish::Pause { .. } | Wish::Resume, _) => Next::End(Ending::Done),
            (Wish::StepDown { .. }, None) => self.go(Step::AwaitingExit),
            (Wish::RollCall, None) => self.go(Step::AwaitingReplies),
            (Wish::StepDown { .. } | Wish::RollCall, Some(ending)) => Next::End(ending),
        }
    }

    fn watch(&mut self, controls: &Controls) -> Next {
        let Some(pause) = controls.pause() else {
            return Next::End(Ending::Failed);
        };
        self.since = pause.since;
        self.slots = controls.slots();
        self.look(0, false)
    }

    fn look(&mut self, slot: u8, was_held: bool) -> Next {
        self.go(Step::Looking { slot, was_held })
    }

    fn on_vacant(&mut self, scenario: &Scenario, slot: u8, was_held: bool) -> Next {
        if was_held {
            self.look(slot, false);
            Next::AskAfter(scenario.store.poll_interval)
        } else if slot + 1 < self.slots {
            self.look(slot + 1, false)
        } else {
            self.go(Step::Confirming)
        }
    }

    /// For a leader to go.
    fn wait(&mut self, now: Duration, scenario: &Scenario, then: Step) -> Next {
        let is_patient = matches!(self.wish, Wish::Pause { drain: true, .. });
        if !is_patient
            && now
                >= self.began_at + scenario.ttl * 2 + scenario.operators_grace.unwrap_or_default()
        {
            return Next::End(Ending::Disobeyed);
        }
        self.step = then;
        self.rest(now, scenario)
    }

    fn rest(&self, now: Duration, scenario: &Scenario) -> Next {
        let usual = scenario.store.poll_interval;
        Next::AskAfter(((now - self.began_at) / 10).clamp(usual / 5, usual * 8))
    }

    fn on_found(&mut self, leader: Leader) -> Next {
        let Wish::StepDown { slot, to } = self.wish.clone() else {
            unreachable!("only step-down looks for the leader");
        };
        let request = StepDown {
            slot,
            term: leader.term.unwrap_or(Term(0)),
            by: "operator".to_owned(),
            to,
            grace_ms: self.grace.map(millis),
            until: WallTime(0),
            unknown: Unknown::new(),
        };
        if request.names(&leader.id) {
            return Next::End(Ending::Failed);
        }
        self.request = Some((leader, request));
        self.go(Step::Reading)
    }

    fn await_exit(&mut self, now: Duration, scenario: &Scenario, seen: Option<Leader>) -> Next {
        let (leader, _) = self.request.as_ref().unwrap();
        if seen.is_some_and(|seen| seen.is_same_as(leader)) {
            return self.wait(now, scenario, Step::AwaitingExit);
        }
        let until = now + scenario.ttl;
        self.go(Step::AwaitingSuccessor { until })
    }

    fn await_successor(
        &mut self,
        now: Duration,
        scenario: &Scenario,
        until: Duration,
        seen: Option<Leader>,
    ) -> Next {
        let (leader, request) = self.request.as_ref().unwrap();
        let may_succeed = |seen: Leader| match request.to {
            Some(_) => request.names(&seen.id),
            None => seen.id != leader.id,
        };
        if seen.is_some_and(may_succeed) {
            self.ending = Some(Ending::Done);
        } else if now >= until {
            self.ending = Some(Ending::Failed);
        } else {
            return self.rest(now, scenario);
        }
        self.go(Step::Reading)
    }
}
