//! The simulation's state, and its loop: whatever is due first takes one step.

use crate::coverage::Coverage;
use crate::host::Host;
use crate::job::Job;
use crate::network::Network;
use crate::operator::Operator;
use crate::process::Process;
use crate::rules::History;
use crate::sabotage::Sabotage;
use crate::scenario::Scenario;
use crate::store::Store;
use crate::swap;
use crate::time::NEVER;
use fastrand::Rng;
use std::time::Duration;

/// The error is the broken rule.
pub type Checked = Result<(), String>;

const MOST_STEPS: u32 = 200_000;

#[derive(Clone, Copy)]
enum Actor {
    Faults,
    Network,
    Operator,
    Host(usize),
    Order(usize),
    Warden(usize),
    Candidate(usize),
}

pub struct World {
    pub random: Rng,
    pub scenario: Scenario,
    pub sabotage: Option<Sabotage>,
    pub trace: Option<Vec<String>>,
    pub now: Duration,
    pub next_fault: Duration,
    /// Every fault is over by then, and every late packet has arrived.
    pub healed_at: Duration,
    pub store: Store,
    pub swap_server: swap::Server,
    pub network: Network,
    pub operator: Operator,
    pub hosts: Vec<Host>,
    pub processes: Vec<Process>,
    pub history: History,
    pub seen: Coverage,
    pub jobs: u64,
    serial: u64,
}

macro_rules! note {
    ($world:ident, $($words:tt)*) => {
        if let Some(trace) = &mut $world.trace {
            trace.push(format!("{:9.3} {}", $world.now.as_secs_f64(), format_args!($($words)*)));
        }
    };
}
pub(crate) use note;

impl World {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut random = Rng::with_seed(seed);
        let scenario = Scenario::draw(&mut random);
        let count = random.usize(2..=4);
        let hosts = (0..count).map(|_| Host::draw(&mut random, &scenario));
        Self {
            hosts: hosts.collect(),
            store: Store::new(&scenario),
            healed_at: scenario.calm_at() + scenario.ttl * 2,
            random,
            scenario,
            sabotage,
            trace: None,
            now: Duration::ZERO,
            next_fault: Duration::ZERO,
            swap_server: swap::Server::default(),
            network: Network::default(),
            operator: Operator::default(),
            processes: vec![],
            history: History::default(),
            seen: Coverage::default(),
            jobs: 0,
            serial: 0,
        }
    }

    pub fn run(&mut self) -> Checked {
        note!(self, "{:?}, {:?}", self.scenario, self.hosts);
        for _ in 0..MOST_STEPS {
            let (at, actor) = self.next();
            self.now = self.now.max(at);
            self.step(actor)?;
            self.processes.retain(|process| !process.is_gone());
            self.check_exclusion()?;
            if self.has_recovered()? {
                return Ok(());
            }
        }
        Err("a busy loop".into())
    }

    /// Whether packets may be lost or late, and processes may stall.
    pub fn is_rough(&self) -> bool {
        !self.scenario.is_gentle && self.now < self.scenario.calm_at()
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn step(&mut self, actor: Actor) -> Checked {
        match actor {
            Actor::Faults => self.strike(),
            Actor::Network => self.deliver_packet(),
            Actor::Operator => self.step_operator()?,
            Actor::Host(index) => self.step_host(index)?,
            Actor::Order(index) => self.deliver_order(index)?,
            Actor::Warden(index) => self.step_warden(index),
            Actor::Candidate(index) => self.step_candidate(index)?,
        }
        Ok(())
    }

    fn next(&self) -> (Duration, Actor) {
        let mut next = (self.next_fault, Actor::Faults);
        let mut consider = |at: Duration, awake_at: Duration, actor| {
            if at < next.0 && awake_at < next.0 && self.now < next.0 {
                next = (at.max(awake_at), actor);
            }
        };
        consider(self.network.due_at(), self.now, Actor::Network);
        consider(self.operator.due_at(), self.now, Actor::Operator);
        for (index, host) in self.hosts.iter().enumerate() {
            consider(host.next_launch, host.suspended_until, Actor::Host(index));
        }
        for (index, process) in self.processes.iter().enumerate() {
            let host = &self.hosts[process.host];
            let awake_at = host.suspended_until;
            let warden_due_at = process.job.as_ref().map_or(NEVER, Job::due_at);
            let candidate_due_at = process.candidate_due_at(host.clock);
            consider(process.order_due_at(), awake_at, Actor::Order(index));
            consider(warden_due_at, awake_at, Actor::Warden(index));
            consider(candidate_due_at, awake_at, Actor::Candidate(index));
        }
        next
    }
}
