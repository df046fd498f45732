//! Brings a real election its events, and performs its actions.

use crate::coverage::Feature;
use crate::network::Question;
use crate::process::{Check, Open, Order};
use crate::sabotage::Sabotage;
use crate::store::{Call, Response};
use crate::time::{MS, NEVER, one_in, up_to};
use crate::world::{Checked, World, note};
use lead_exec::core::election::protocol::{Action, AsOf, Event, Request};
use lead_exec::core::failure::Failure;
use lead_exec::core::job::Hook;
use lead_exec::core::rounds::Rounds;
use lead_exec::core::warden::Input;
use std::time::Duration;

impl World {
    pub fn step_candidate(&mut self, index: usize) -> Checked {
        if self.step_lease(index) {
            return Ok(());
        }
        let process = &mut self.processes[index];
        let id = process.id;
        let clock = self.hosts[process.host].clock;
        let event = process.next_event(self.now);
        note!(self, "p{id} <- {event:?}");
        let duty = self.witness_event(index, &event);
        let event = self.tampered_event(index, event);
        let election = self.processes[index].election.as_mut().unwrap();
        let actions = election.handle(clock.read(self.now), clock.wall(self.now), event);
        self.check_duty(index, duty, &actions)?;
        for action in actions {
            note!(self, "p{id}    -> {action:?}");
            let action = self.tampered_action(index, action);
            self.check_action(index, &action)?;
            self.act(index, action);
        }
        Ok(())
    }

    /// Whether the real lease had a reply to go on with, or news to look into.
    fn step_lease(&mut self, index: usize) -> bool {
        let process = &mut self.processes[index];
        let Some(swap) = &process.swap else {
            return false;
        };
        for (place, open) in process.open.iter_mut().enumerate() {
            let is_news = |response: &mut Response| {
                matches!(response.event, Event::Watched(_)) && response.version.is_some()
            };
            if let Some(news) = open.response.take_if(is_news) {
                process.client.room_version = news.version;
                open.task = swap.task(&open.request);
            } else if !open.has_reply_for_lease() {
                continue;
            }
            self.advance_task(index, place);
            return true;
        }
        false
    }

    fn act(&mut self, index: usize, action: Action) {
        let process = &mut self.processes[index];
        match action {
            Action::Ask {
                request,
                give_up_at,
            } => {
                let clock = self.hosts[process.host].clock;
                let give_up_at = give_up_at.map_or(NEVER, |at| clock.when(at));
                self.ask(index, request, give_up_at);
            }
            Action::Cancel => process.open.clear(),
            Action::CancelQuestions => process.open.retain(|open| open.request.is_watch()),
            Action::Start {
                term,
                slot,
                deadline,
            } => {
                let start = Order::Start {
                    term,
                    slot,
                    deadline,
                };
                self.order(index, start);
            }
            Action::Extend(deadline) => self.order(index, Order::Input(Input::Extend(deadline))),
            Action::SetGrace(grace) => {
                self.seen.add(Feature::OperatorsGrace);
                self.order(index, Order::Input(Input::SetGrace(grace)));
            }
            Action::Stop(reason) => self.order(index, Order::Input(Input::Stop(reason))),
            Action::Check(hook, _) => self.run_check(index, hook),
            Action::CancelCheck(hook) => process.checks.retain(|check| check.hook != hook),
            Action::Report(report) => self.seen.add_report(&report),
            Action::Began(_) | Action::Ended(_) => {}
            Action::Exit(_) => {
                process.election = None;
                self.order(index, Order::Input(Input::CandidateGone));
            }
        }
    }

    /// Now and then a process stalls between deciding and acting.
    fn order(&mut self, index: usize, order: Order) {
        let stalls = self.is_rough() && one_in(&mut self.random, 30);
        let longest = if stalls { self.scenario.ttl * 2 } else { MS };
        let at = self.now + up_to(&mut self.random, longest);
        self.processes[index].orders.push_back((at, order));
    }

    /// A check that fails may also hang until its time limit.
    fn run_check(&mut self, index: usize, hook: Hook) {
        let process = &mut self.processes[index];
        let host = &self.hosts[process.host];
        let fails = match hook {
            Hook::Health => self.now < host.sick_until,
            _ => self.now < host.unfit_until,
        };
        let takes = match fails && one_in(&mut self.random, 4) {
            true => self.scenario.checks.interval,
            false => up_to(&mut self.random, self.scenario.ttl / 100),
        };
        process.checks.retain(|check| check.hook != hook);
        process.checks.push(Check {
            hook,
            ends_at: self.now + takes,
            result: if fails { Err("fails".into()) } else { Ok(()) },
        });
    }

    fn ask(&mut self, index: usize, request: Request, give_up_at: Duration) {
        let id = self.next_serial();
        let response = self.answer_without_asking(index, &request);
        let swap = self.processes[index].swap.as_ref();
        let task = swap
            .filter(|_| !request.is_watch())
            .and_then(|swap| swap.task(&request));
        let has_task = task.is_some();
        if response.is_none() && !has_task {
            let call = self.call(index, id, request.clone());
            let host = self.processes[index].host;
            self.send(Some(host), id, Question::Candidate(call));
        }
        if let Request::Campaign = request {
            self.tempt_operator();
        }
        self.processes[index].open.push(Open {
            id,
            request,
            give_up_at,
            response,
            task,
        });
        if has_task {
            self.advance_task(index, self.processes[index].open.len() - 1);
        }
    }

    fn answer_without_asking(&mut self, index: usize, request: &Request) -> Option<Response> {
        let process = &mut self.processes[index];
        match request {
            // Without a real lease, the model's store sends them on request.
            Request::Controls(AsOf::News) if let Some(swap) = &process.swap => {
                let controls = swap.controls(AsOf::News);
                Some(Event::ControlsRead(controls.ok_or(Failure::transient("none came"))).into())
            }
            Request::Controls(as_of) if let Some(swap) = &process.swap => {
                Some(Event::ControlsRead(Ok(swap.controls(*as_of)?)).into())
            }
            Request::Controls(AsOf::Grant(term)) => {
                let (came_with, controls) = process.client.rider.take()?;
                self.seen.add(Feature::ControlsRodeOnGrant);
                (came_with == *term).then(|| Event::ControlsRead(Ok(controls)).into())
            }
            Request::Receipts(_)
                if self.sabotage == Some(Sabotage::SkipSecondReceiptCheck)
                    && process.conduct.is_pre_start =>
            {
                Some(Event::ReceiptsRead(Ok(vec![])).into())
            }
            _ => None,
        }
    }

    fn call(&mut self, index: usize, id: u64, request: Request) -> Call {
        let process = &mut self.processes[index];
        let client = &mut process.client;
        match request {
            Request::Resign => client.is_token_spent = true,
            Request::Campaign if std::mem::take(&mut client.is_token_spent) => client.token = id,
            _ => {}
        }
        let reads_early = self.sabotage == Some(Sabotage::ReadPauseBeforeWin);
        Call {
            version: match request {
                Request::Watch => client.room_version,
                Request::WatchControls => client.controls_version,
                _ => Some(self.store.controls_version),
            },
            request,
            process: process.id,
            host: process.host,
            token: client.token,
            slot: client.slot,
            slots: process.settings.slot_count(),
            tick: process.settings.rounds.as_ref().map(Rounds::stored_tick),
            sent_at: self.hosts[process.host].clock.read(self.now),
            early_controls: reads_early.then(|| self.store.controls(self.now)),
        }
    }
}
