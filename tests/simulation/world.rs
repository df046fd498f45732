//! The simulation's loop, its faults, and the rules that it checks.

use super::Sabotage;
use super::host::{Clock, Host, Job, KILL_LATENCY, NEVER, Open, Order, Process, limits, up_to};
use super::store::{Call, Model, failed};
use fastrand::Rng;
use lead_exec::core::controls::Controls;
use lead_exec::core::election::Election;
use lead_exec::core::election::protocol::{Action, Event, Request, Role};
use lead_exec::core::election::timing::Timing;
use lead_exec::core::job::{Deadline, Outcome, Progress};
use lead_exec::core::lease::Abilities;
use lead_exec::core::lease::{Campaign, Renewal, Term};
use lead_exec::core::receipts::Round;
use lead_exec::core::rounds::{Cadence, Rounds};
use lead_exec::core::settings::{Output, Unchecked};
use lead_exec::core::signal::Signal;
use lead_exec::core::time::{Moment, WallTime, millis};
use lead_exec::core::warden::{Input, Limits, WardenCore};
use std::collections::BTreeMap;
use std::time::Duration;

/// The broken rule.
type Checked = Result<(), String>;

const MS: Duration = Duration::from_millis(1);

enum Packet {
    Call { host: usize, id: u64, call: Call },
    Reply { host: usize, id: u64, event: Event },
}

#[derive(Clone, Copy)]
enum Step {
    Fault,
    Network,
    Launch(usize),
    Order(usize),
    Warden(usize),
    Candidate(usize),
}

pub struct World {
    random: Rng,
    sabotage: Option<Sabotage>,
    trace: Option<Vec<String>>,
    now: Duration,
    /// Faults begin only before this, and have all ended two TTLs later.
    calm_at: Duration,
    next_fault: Duration,
    /// In a hundred packets.
    loss: u8,
    config: Unchecked,
    limits: Limits,
    period: Option<Duration>,
    store: Model,
    store_down_until: Duration,
    watches: Vec<Packet>,
    packets: BTreeMap<(Duration, u64), Packet>,
    hosts: Vec<Host>,
    processes: Vec<Process>,
    serial: u64,
    last_started: Term,
    last_start_at: Duration,
    jobs: u64,
}

macro_rules! note {
    ($world:ident, $($words:tt)*) => {
        if let Some(trace) = &mut $world.trace {
            trace.push(format!("{:9.3} {}", $world.now.as_secs_f64(), format_args!($($words)*)));
        }
    };
}

impl World {
    pub fn new(seed: u64, sabotage: Option<Sabotage>, traced: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let ttl = Duration::from_secs([1, 5, 30, 300][random.usize(..4)]);
        let timing = Timing::new(ttl, None).unwrap();
        let period = random.bool().then_some(ttl * 4);
        let receipt_lifetime = random.bool().then_some(ttl * 2);
        let host = |random: &mut Rng| Host {
            // Within 0.5% of the store's clock.
            clock: Clock {
                at_zero: Moment::after_boot(ttl + up_to(random, ttl * 100)),
                rate: random.u64(995..=1005),
            },
            wall_offset_ms: random.u64(..millis(ttl)),
            suspended_until: Duration::ZERO,
            cut_off_until: Duration::ZERO,
            next_launch: up_to(random, ttl / 10),
        };
        Self {
            hosts: (0..random.usize(2..=4))
                .map(|_| host(&mut random))
                .collect(),
            limits: limits(timing, &mut random),
            loss: [0, 5, 30][random.usize(..3)],
            config: Unchecked {
                room: String::new(),
                candidate: String::new(),
                store: Abilities {
                    retention: receipt_lifetime,
                    ..Abilities::usual("the model")
                },
                timing,
                wait: None,
                busy_code: 75,
                rejoin: random.bool(),
                rounds: None,
                on_finish: None,
                slots: None,
                campaign_delay: Duration::ZERO,
                checks: Default::default(),
                output: Output::default(),
            },
            store: Model {
                ttl,
                receipt_lifetime,
                lease: None,
                last_term: 0,
                controls: Controls::empty(WallTime(0)),
                receipts: vec![],
            },
            random,
            sabotage,
            period,
            trace: traced.then(Vec::new),
            now: Duration::ZERO,
            calm_at: ttl * 16,
            next_fault: Duration::ZERO,
            store_down_until: Duration::ZERO,
            watches: vec![],
            packets: BTreeMap::new(),
            processes: vec![],
            serial: 0,
            last_started: Term(0),
            last_start_at: Duration::ZERO,
            jobs: 0,
        }
    }

    pub fn trace(&self) -> String {
        self.trace.as_deref().unwrap_or_default().join("\n")
    }

    /// Gives the number of jobs that ran.
    pub fn run(&mut self) -> Result<u64, String> {
        let ttl = self.store.ttl;
        note!(
            self,
            "{:?}, period {:?}, {:?}",
            self.config,
            self.period,
            self.limits
        );
        let healed_at = self.calm_at + ttl * 2;
        // A dead leader's lease, a ghost's, and a back-off. A round must also be due, and not done.
        let bound = ttl * 2 + Duration::from_secs(2) + self.period.unwrap_or_default() * 3;
        let mut led = false;
        for _ in 0..1_000_000 {
            let (at, step) = self.next();
            self.now = self.now.max(at);
            if led || self.now > healed_at + bound {
                return if led {
                    Ok(self.jobs)
                } else {
                    Err("nobody leads, long after the last fault".into())
                };
            }
            match step {
                Step::Fault => self.strike(),
                Step::Network => self.deliver(),
                Step::Launch(host) => self.launch(host),
                Step::Order(index) => self.obey(index)?,
                Step::Warden(index) => self.step_warden(index),
                Step::Candidate(index) => self.step_candidate(index)?,
            }
            self.processes.retain(|process| {
                process.election.is_some() || process.job.is_some() || !process.orders.is_empty()
            });
            self.check_exclusion()?;
            let runs = |process: &Process| {
                process.job.is_some()
                    && matches!(
                        process.election.as_ref().map(Election::role),
                        Some(Role::Leader { .. })
                    )
            };
            led = self.now >= healed_at + ttl
                && (self.last_start_at >= healed_at || self.processes.iter().any(runs));
        }
        Err("a busy loop".into())
    }

    fn next(&self) -> (Duration, Step) {
        let mut next = (self.next_fault, Step::Fault);
        let mut consider = |at: Duration, step| {
            if at.max(self.now) < next.0.max(self.now) {
                next = (at, step);
            }
        };
        consider(
            self.packets
                .first_key_value()
                .map_or(NEVER, |((at, _), _)| *at),
            Step::Network,
        );
        for (index, host) in self.hosts.iter().enumerate() {
            consider(
                host.next_launch.max(host.suspended_until),
                Step::Launch(index),
            );
        }
        for (index, process) in self.processes.iter().enumerate() {
            let Host {
                clock,
                suspended_until: awake_at,
                ..
            } = self.hosts[process.host];
            let thawed_at = process
                .job
                .as_ref()
                .map_or(awake_at, |job| job.frozen_until.max(awake_at));
            consider(
                process
                    .orders
                    .front()
                    .map_or(NEVER, |(at, _)| thawed_at.max(*at)),
                Step::Order(index),
            );
            consider(
                process
                    .job
                    .as_ref()
                    .map_or(NEVER, |job| job.next_due(clock))
                    .max(awake_at),
                Step::Warden(index),
            );
            if let Some(election) = &process.election {
                let timer = election.wake_at().map_or(NEVER, |at| clock.when(at));
                let answers = process.open.iter().map(|open| {
                    if open.answer.is_some() {
                        self.now
                    } else {
                        open.give_up_at
                    }
                });
                let due = if process.news.is_empty() {
                    answers.fold(timer, Duration::min)
                } else {
                    self.now
                };
                consider(
                    due.max(process.paused_until).max(awake_at),
                    Step::Candidate(index),
                );
            }
        }
        next
    }

    fn strike(&mut self) {
        let (now, ttl) = (self.now, self.store.ttl);
        self.next_fault = Some(now + up_to(&mut self.random, ttl * 2))
            .filter(|at| *at < self.calm_at)
            .unwrap_or(NEVER);
        let until = now + up_to(&mut self.random, ttl * 2);
        let leader = self
            .processes
            .iter()
            .position(|process| process.job.is_some())
            .filter(|_| self.random.u8(..4) > 0);
        let Some(index) = leader.or_else(|| self.random.choice(0..self.processes.len())) else {
            return;
        };
        let process = &mut self.processes[index];
        let host = &mut self.hosts[process.host];
        let fault = match (self.random.u8(..11), &mut process.job) {
            (0, _) => {
                host.suspended_until = host.suspended_until.max(until);
                "suspend"
            }
            (1, _) => {
                host.wall_offset_ms = self.random.u64(..millis(ttl * 8));
                "wall clock step"
            }
            (2, _) => {
                self.store_down_until = until;
                self.watches.clear();
                // etcd restarts every lease.
                if let Some(lease) = self
                    .store
                    .lease
                    .as_mut()
                    .filter(|lease| now < lease.expires_at && self.random.bool())
                {
                    lease.expires_at = until + ttl;
                }
                "store restart"
            }
            (3, job) if process.election.is_some() => {
                if job.is_some() {
                    process.orders.push_back((now, Order::Terminate));
                }
                process
                    .news
                    .extend([Event::Relayed(Signal::TERM), Event::Quit(Signal::TERM)]);
                "operator's TERM"
            }
            (4, _) => {
                process.election = None;
                process
                    .orders
                    .push_back((now, Order::Input(Input::CandidateGone)));
                "candidate killed"
            }
            (5, Some(job)) => {
                process
                    .news
                    .extend(job.kill_warden(now, &mut self.random).map(Event::Job));
                process.election.take_if(|_| self.random.bool());
                "warden killed, and perhaps the candidate"
            }
            (6, Some(job)) => {
                job.frozen_until = until;
                "warden frozen"
            }
            (7, _) => {
                process.paused_until = until;
                "candidate paused"
            }
            _ => {
                host.cut_off_until = until;
                "partition"
            }
        };
        note!(
            self,
            "FAULT p{}: {fault} (until {:.3})",
            process.id,
            until.as_secs_f64()
        );
    }

    /// As systemd restarts a service, or as cron fires by the host's wall clock.
    fn launch(&mut self, index: usize) {
        let (host, ttl) = (&mut self.hosts[index], self.store.ttl);
        let tick = WallTime(millis(self.now) + host.wall_offset_ms);
        let round = self.period.map(|period| Round { tick, period });
        let until_next = self.period.map_or(ttl / 2, |period| {
            period - MS * (tick.0 % millis(period)) as u32
        });
        host.next_launch = self.now + until_next + up_to(&mut self.random, ttl / 20);
        if round.is_none()
            && self
                .processes
                .iter()
                .any(|process| process.host == index && process.election.is_some())
        {
            return;
        }
        self.serial += 1;
        let id = self.serial;
        let wait = [None, None, None, Some(Duration::ZERO), Some(ttl)][self.random.usize(..5)]
            .filter(|_| self.now < self.calm_at);
        let config = Unchecked {
            candidate: format!("p{id}"),
            rounds: self
                .period
                .map(|period| Rounds::new(Cadence::Every(period), tick).unwrap()),
            wait,
            ..self.config.clone()
        };
        note!(
            self,
            "p{id} starts on host {index}: {:?}, {round:?}, wait {wait:?}",
            host.clock
        );
        self.processes.push(Process {
            id,
            host: index,
            born_at: self.now,
            round,
            election: Some(Election::new(
                config.check().unwrap(),
                host.clock.read(self.now),
                self.random.u64(..),
            )),
            paused_until: self.now,
            token: id,
            token_spent: false,
            open: vec![],
            news: Default::default(),
            orders: Default::default(),
            job: None,
        });
    }

    fn transmit(&mut self, packet: Packet) {
        let (Packet::Call { host, .. } | Packet::Reply { host, .. }) = packet;
        let is_rough = self.now < self.calm_at;
        if self.now < self.hosts[host].cut_off_until
            || (is_rough && self.random.u8(..100) < self.loss)
        {
            return;
        }
        let slow = [self.store.ttl / 4, self.store.ttl * 2][usize::from(self.random.u8(..4) == 0)];
        let longest = if is_rough && self.random.u8(..100) < self.loss + 5 {
            slow
        } else {
            MS * 5
        };
        self.serial += 1;
        self.packets.insert(
            (self.now + up_to(&mut self.random, longest), self.serial),
            packet,
        );
    }

    fn deliver(&mut self) {
        match self.packets.pop_first().unwrap().1 {
            Packet::Reply { id, event, .. } => {
                if let Some(open) = self
                    .processes
                    .iter_mut()
                    .flat_map(|process| &mut process.open)
                    .find(|open| open.id == id)
                {
                    open.answer = Some(event);
                }
            }
            Packet::Call { host, id, call } if self.now < self.store_down_until => {
                self.transmit(Packet::Reply {
                    host,
                    id,
                    event: failed(&call.request, "connection refused"),
                });
            }
            watch @ Packet::Call {
                call:
                    Call {
                        request: Request::Watch,
                        ..
                    },
                ..
            } if self.store.current(self.now).is_some() => self.watches.push(watch),
            Packet::Call {
                call:
                    Call {
                        request: Request::WatchOwnLease | Request::WatchControls,
                        ..
                    },
                ..
            } if self.random.u8(..20) > 0 => {}
            Packet::Call { host, id, call } => {
                let event = self.store.serve(self.now, &call);
                note!(
                    self,
                    "store: {:?} of p{} -> {event:?}",
                    call.request,
                    call.process
                );
                let is_news = matches!(
                    event,
                    Event::Resigned(_) | Event::Campaigned(Ok(Campaign::Won(_)), _)
                );
                let is_lost = self.now < self.calm_at && self.random.u8(..100) < self.loss / 2;
                self.transmit(Packet::Reply {
                    host,
                    id,
                    event: if is_lost {
                        failed(&call.request, "502, yet done")
                    } else {
                        event
                    },
                });
                for watch in if is_news {
                    std::mem::take(&mut self.watches)
                } else {
                    vec![]
                } {
                    if let Packet::Call { host, id, call } = watch {
                        let event = self.store.serve(self.now, &call);
                        self.transmit(Packet::Reply { host, id, event });
                    }
                }
            }
        }
    }

    fn step_candidate(&mut self, index: usize) -> Checked {
        let (now, process) = (self.now, &mut self.processes[index]);
        let clock = self.hosts[process.host].clock;
        let mut event = process.news.pop_front().unwrap_or_else(|| {
            let due = process
                .open
                .iter()
                .position(|open| open.answer.is_some() || now >= open.give_up_at);
            due.map(|at| process.open.remove(at))
                .map_or(Event::Timer, |open| {
                    open.answer
                        .unwrap_or_else(|| failed(&open.request, "timed out"))
                })
        });
        if let (
            Some(Sabotage::CountFromReply),
            Event::Campaigned(Ok(Campaign::Won(grant)), _)
            | Event::Renewed(Ok(Renewal::Renewed(grant))),
        ) = (self.sabotage, &mut event)
        {
            grant.counted_from = clock.read(now);
        }
        note!(self, "p{} <- {event:?}", process.id);
        let has_just_won = matches!(event, Event::Campaigned(Ok(Campaign::Won(_)), _));
        for action in
            process
                .election
                .as_mut()
                .unwrap()
                .handle(clock.read(now), WallTime(millis(now)), event)
        {
            let process = &mut self.processes[index];
            note!(self, "p{}    -> {action:?}", process.id);
            let order = match action {
                Action::Ask {
                    request: Request::Receipts(_),
                    ..
                } if has_just_won && self.sabotage == Some(Sabotage::SkipSecondReceiptCheck) => {
                    process.news.push_back(Event::ReceiptsRead(Ok(vec![])));
                    continue;
                }
                Action::Ask {
                    request,
                    give_up_at,
                } => {
                    self.ask(
                        index,
                        request,
                        give_up_at.map_or(NEVER, |at| clock.when(at)),
                    )?;
                    continue;
                }
                Action::Cancel => {
                    process.open.clear();
                    continue;
                }
                Action::Report(_)
                | Action::Check(..)
                | Action::CancelCheck(_)
                | Action::Began(_)
                | Action::Ended(_) => continue,
                Action::Exit(_) => {
                    process.election = None;
                    Order::Input(Input::CandidateGone)
                }
                Action::Start { term, deadline, .. } => Order::Start(term, self.tampered(deadline)),
                Action::Extend(deadline) => Order::Input(Input::Extend(self.tampered(deadline))),
                Action::Stop(reason) => Order::Input(Input::Stop(reason)),
            };
            // Now and then a process stalls between deciding and acting.
            let longest = if now < self.calm_at && self.random.u8(..30) == 0 {
                self.store.ttl * 2
            } else {
                MS
            };
            self.processes[index]
                .orders
                .push_back((now + up_to(&mut self.random, longest), order));
        }
        Ok(())
    }

    fn tampered(&self, deadline: Deadline) -> Deadline {
        let Deadline {
            stop_at,
            kill_at,
            backstop_at,
        } = deadline;
        let margin = if self.sabotage == Some(Sabotage::DropMargin) {
            (backstop_at - kill_at) * 2
        } else {
            Duration::ZERO
        };
        Deadline {
            stop_at: stop_at + margin,
            kill_at: kill_at + margin,
            backstop_at: backstop_at + margin,
        }
    }

    fn ask(&mut self, index: usize, request: Request, give_up_at: Duration) -> Checked {
        self.serial += 1;
        let (id, process) = (self.serial, &mut self.processes[index]);
        match request {
            Request::Resign
                if process
                    .job
                    .as_ref()
                    .is_some_and(|job| self.now < job.tree_ends_at) =>
            {
                return Err(format!("p{} resigned before its tree was gone", process.id));
            }
            Request::Resign => process.token_spent = true,
            Request::Campaign if std::mem::take(&mut process.token_spent) => process.token = id,
            _ => {}
        }
        let (host, tick) = (process.host, process.round.map(|round| round.tick));
        let call = Call {
            request: request.clone(),
            process: process.id,
            token: process.token,
            tick,
            sent_at: self.hosts[host].clock.read(self.now),
        };
        process.open.push(Open {
            id,
            request,
            give_up_at,
            answer: None,
        });
        self.transmit(Packet::Call { host, id, call });
        Ok(())
    }

    fn obey(&mut self, index: usize) -> Checked {
        let (now, process) = (self.now, &mut self.processes[index]);
        let clock = self.hosts[process.host].clock;
        let told = match (process.orders.pop_front().unwrap().1, &mut process.job) {
            (Order::Start(term, deadline), _) => {
                match WardenCore::begin(clock.read(now), deadline, self.limits) {
                    Some(warden) => {
                        let cheats = self.sabotage == Some(Sabotage::ResignEarly);
                        process.job = Some(Job::start(
                            now,
                            term,
                            warden,
                            self.limits,
                            cheats,
                            &mut self.random,
                        ));
                        note!(self, "p{} JOB STARTS with term {term}", process.id);
                        return self.check_start(index, term);
                    }
                    None => vec![Progress::Gone(Outcome::TooLate)],
                }
            }
            (Order::Input(input), Some(job)) => job.feed(now, clock, input, &mut self.random),
            (Order::Terminate, Some(job)) => {
                job.terminate(now);
                vec![]
            }
            (Order::Input(_) | Order::Terminate, None) => vec![],
        };
        process.news.extend(told.into_iter().map(Event::Job));
        Ok(())
    }

    fn step_warden(&mut self, index: usize) {
        let process = &mut self.processes[index];
        let told = process.job.as_mut().unwrap().step(
            self.now,
            self.hosts[process.host].clock,
            &mut self.random,
        );
        for progress in told {
            note!(self, "p{} warden: {progress:?}", process.id);
            process.job.take_if(|job| {
                matches!(progress, Progress::Gone(_)) && self.now >= job.tree_ends_at
            });
            process.news.push_back(Event::Job(progress));
        }
    }

    fn check_start(&mut self, index: usize, term: Term) -> Checked {
        let process = &self.processes[index];
        let lease = self
            .store
            .current(self.now)
            .filter(|lease| lease.process == process.id && lease.term == term);
        let lease = lease.ok_or(format!("p{} started a job without a win", process.id))?;
        if term <= self.last_started {
            return Err(format!("term {term} follows term {}", self.last_started));
        }
        for (written_at, receipt) in &self.store.receipts {
            // A store that forgets receipts bounds how late a host may fire.
            let came_too_late =
                *written_at < process.born_at && !self.store.keeps(*written_at, self.now);
            if *written_at < lease.won_at
                && !came_too_late
                && process
                    .round
                    .is_some_and(|round| round.includes(receipt.tick))
            {
                return Err(format!("p{} ran a round that has a receipt", process.id));
            }
        }
        (self.last_started, self.last_start_at) = (term, self.now);
        self.jobs += 1;
        Ok(())
    }

    fn check_exclusion(&self) -> Checked {
        // A machine wakes with its job alive, for as long as a kill takes. No lease can help that.
        let is_running = |host: &Host| {
            host.suspended_until.is_zero() || self.now > host.suspended_until + KILL_LATENCY
        };
        let on_running_machines = self
            .processes
            .iter()
            .filter(|process| is_running(&self.hosts[process.host]));
        let mut alive = on_running_machines
            .filter_map(|process| process.job.as_ref())
            .filter(|job| self.now < job.tree_ends_at);
        match (alive.next(), alive.next()) {
            (Some(one), Some(other)) => Err(format!(
                "two jobs are alive, of terms {} and {}",
                one.term, other.term
            )),
            (Some(job), None)
                if self.sabotage.is_none()
                    && self
                        .store
                        .current(self.now)
                        .is_none_or(|lease| lease.term != job.term) =>
            {
                Err(format!("the job of term {} outlives its lease", job.term))
            }
            _ => Ok(()),
        }
    }
}
