//! One lead-exec, from its start until nothing of it is left.

use crate::host::Origin;
use crate::job::Job;
use crate::rules::Conduct;
use crate::store::{Response, failed};
use crate::swap;
use crate::time::{Clock, NEVER};
use lead_exec::core::controls::Controls;
use lead_exec::core::election::Election;
use lead_exec::core::election::protocol::{Event, Request};
use lead_exec::core::failure::Failure;
use lead_exec::core::job::{Deadline, Hook, Progress};
use lead_exec::core::lease::{Campaign, Term};
use lead_exec::core::settings::Settings;
use lead_exec::core::warden::Input;
use std::collections::VecDeque;
use std::time::Duration;

/// A request that the election is waiting on.
pub struct Open {
    pub id: u64,
    pub request: Request,
    pub give_up_at: Duration,
    pub response: Option<Response>,
    pub task: Option<swap::Task>,
}

impl Open {
    pub fn has_reply_for_lease(&self) -> bool {
        self.task.as_ref().is_some_and(|task| task.reply.is_some())
    }
}

/// One of the user's checks, under way.
pub struct Check {
    pub hook: Hook,
    pub ends_at: Duration,
    pub result: Result<(), String>,
}

#[derive(Debug)]
pub enum Order {
    Start {
        term: Term,
        slot: u8,
        deadline: Deadline,
    },
    Input(Input),
    Terminate,
    /// What the warden keeps back until `--on-stop` has ended.
    Tell(Progress),
}

/// What the store's client remembers.
#[derive(Default)]
pub struct Client {
    pub token: u64,
    pub is_token_spent: bool,
    pub slot: u8,
    /// The controls that came with the last grant.
    pub rider: Option<(Term, Box<Controls>)>,
    /// The last changes that the two watches have told of.
    pub room_version: Option<u64>,
    pub controls_version: Option<u64>,
}

pub struct Process {
    pub id: u64,
    pub host: usize,
    pub origin: Origin,
    pub born_at: Duration,
    pub settings: Settings,
    /// `None` once the candidate has exited or crashed.
    pub election: Option<Election>,
    pub stopped_until: Duration,
    pub client: Client,
    /// On a store that compares and swaps.
    pub swap: Option<swap::Client>,
    pub open: Vec<Open>,
    pub checks: Vec<Check>,
    pub news: VecDeque<Event>,
    /// On their way to the warden, in order.
    pub orders: VecDeque<(Duration, Order)>,
    pub job: Option<Job>,
    pub conduct: Conduct,
}

impl Process {
    pub fn new(
        id: u64,
        host: usize,
        origin: Origin,
        now: Duration,
        settings: Settings,
        election: Election,
    ) -> Self {
        Self {
            id,
            host,
            origin,
            born_at: now,
            settings,
            election: Some(election),
            stopped_until: now,
            client: Client {
                token: id,
                ..Client::default()
            },
            swap: None,
            open: vec![],
            checks: vec![],
            news: VecDeque::new(),
            orders: VecDeque::new(),
            job: None,
            conduct: Conduct::default(),
        }
    }

    pub fn is_gone(&self) -> bool {
        self.election.is_none() && self.job.is_none() && self.orders.is_empty()
    }

    pub fn is_forced(&self) -> bool {
        self.origin == Origin::Hand { forced: true }
    }

    pub fn live_job(&self, now: Duration) -> Option<&Job> {
        self.job.as_ref().filter(|job| now < job.tree_ends_at)
    }

    pub fn candidate_due_at(&self, clock: Clock) -> Duration {
        let Some(election) = &self.election else {
            return NEVER;
        };
        if !self.news.is_empty() {
            return self.stopped_until;
        }
        let mut due = election.wake_at().map_or(NEVER, |at| clock.when(at));
        for open in &self.open {
            if open.response.is_some() || open.has_reply_for_lease() {
                return self.stopped_until;
            }
            due = due.min(open.give_up_at);
        }
        for check in &self.checks {
            due = due.min(check.ends_at);
        }
        due.max(self.stopped_until)
    }

    pub fn order_due_at(&self) -> Duration {
        match (self.orders.front(), &self.job) {
            (None, _) => NEVER,
            (Some((at, _)), None) => *at,
            (Some((at, _)), Some(job)) => job.frozen_until.max(*at),
        }
    }

    /// In the driver's order: the job's news, the checks, the store's answers, the timer.
    pub fn next_event(&mut self, now: Duration) -> Event {
        if let Some(event) = self.news.pop_front() {
            return event;
        }
        if let Some(index) = self.checks.iter().position(|check| now >= check.ends_at) {
            let check = self.checks.remove(index);
            return Event::Checked(check.hook, check.result);
        }
        let is_over = |open: &Open| open.response.is_some() || now >= open.give_up_at;
        let Some(index) = self.open.iter().position(is_over) else {
            return Event::Timer;
        };
        let open = self.open.remove(index);
        match open.response {
            Some(response) => self.client.receive(response),
            None => failed(&open.request, Failure::transient("timed out")),
        }
    }
}

impl Client {
    fn receive(&mut self, response: Response) -> Event {
        match response.event {
            Event::Campaigned(Ok(Campaign::Won(_)), slot) => {
                self.slot = slot;
                self.rider = response.rider;
            }
            Event::Renewed(_) => self.rider = response.rider,
            Event::Watched(_) if response.version.is_some() => self.room_version = response.version,
            Event::ControlsChanged(_) => self.controls_version = response.version,
            _ => {}
        }
        response.event
    }
}
