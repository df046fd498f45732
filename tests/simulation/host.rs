//! The machines, and the processes on them. A `Duration` that names a time is true time.

use fastrand::Rng;
use lead_exec::core::election::Election;
use lead_exec::core::election::protocol::{Event, Request};
use lead_exec::core::election::timing::Timing;
use lead_exec::core::exit::Exit;
use lead_exec::core::job::{Deadline, Outcome, Progress, StopReason};
use lead_exec::core::lease::Term;
use lead_exec::core::receipts::Round;
use lead_exec::core::signal::Signal;
use lead_exec::core::time::Moment;
use lead_exec::core::warden::{DEFAULT_LINGER, Input, Limits, Output, WardenCore};
use std::collections::VecDeque;
use std::time::Duration;

pub const NEVER: Duration = Duration::from_secs(1 << 30);
/// The longest that SIGKILL takes to act.
pub const KILL_LATENCY: Duration = Duration::from_millis(60);

pub fn up_to(random: &mut Rng, most: Duration) -> Duration {
    Duration::from_nanos(random.u64(0..=most.as_nanos() as u64))
}

pub fn limits(timing: Timing, random: &mut Rng) -> Limits {
    Limits {
        grace: timing.grace,
        timeout: (random.u8(..4) == 0).then_some(timing.ttl * 2),
        linger: [DEFAULT_LINGER, timing.ttl * 2][random.usize(..2)],
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub at_zero: Moment,
    /// Boot-clock nanoseconds for each true microsecond.
    pub rate: u64,
}

impl Clock {
    pub fn read(self, now: Duration) -> Moment {
        self.at_zero + Duration::from_nanos(now.as_nanos() as u64 * self.rate / 1000)
    }

    pub fn when(self, moment: Moment) -> Duration {
        Duration::from_nanos(((moment - self.at_zero).as_nanos() as u64 * 1000).div_ceil(self.rate))
    }
}

pub struct Host {
    pub clock: Clock,
    pub wall_offset_ms: u64,
    pub suspended_until: Duration,
    pub cut_off_until: Duration,
    pub next_launch: Duration,
}

pub struct Open {
    pub id: u64,
    pub request: Request,
    pub give_up_at: Duration,
    pub answer: Option<Event>,
}

#[derive(Debug)]
pub enum Order {
    Start(Term, Deadline),
    Input(Input),
    Terminate,
}

/// A lead-exec, from its start until nothing of it is left.
pub struct Process {
    pub id: u64,
    pub host: usize,
    pub born_at: Duration,
    pub round: Option<Round>,
    /// `None` once the candidate has exited or crashed.
    pub election: Option<Election>,
    pub paused_until: Duration,
    pub token: u64,
    pub token_spent: bool,
    pub open: Vec<Open>,
    pub news: VecDeque<Event>,
    /// On their way to the warden, in order.
    pub orders: VecDeque<(Duration, Order)>,
    pub job: Option<Job>,
}

/// A warden with its job.
pub struct Job {
    pub term: Term,
    /// `None` once the warden is dead.
    warden: Option<WardenCore>,
    /// While frozen, only the backstop timer can end it.
    pub frozen_until: Duration,
    main_ends_at: Option<(Duration, Exit)>,
    pub tree_ends_at: Duration,
    /// How long it takes to obey a stop signal.
    drain: Duration,
    /// An operator's TERMs, which the warden hears of at its next step.
    unheard_terms: u32,
    /// For `Sabotage::ResignEarly`.
    reports_main_as_tree: bool,
}

impl Job {
    pub fn start(
        now: Duration,
        term: Term,
        warden: WardenCore,
        limits: Limits,
        reports_main_as_tree: bool,
        random: &mut Rng,
    ) -> Self {
        let scale = [limits.grace / 100, limits.grace, limits.grace * 16][random.usize(..3)];
        let main_ends_at = now + up_to(random, scale);
        let leftovers = if random.u8(..4) == 0 {
            up_to(random, limits.grace * 4)
        } else {
            Duration::ZERO
        };
        let drain = if random.bool() {
            NEVER
        } else {
            up_to(random, limits.grace)
        };
        let main_ends_at = (main_ends_at, Exit::Code(random.u8(..2)));
        Self {
            term,
            warden: Some(warden),
            frozen_until: now,
            tree_ends_at: main_ends_at.0 + leftovers,
            main_ends_at: Some(main_ends_at),
            drain,
            unheard_terms: 0,
            reports_main_as_tree,
        }
    }

    fn end_by(&mut self, at: Duration, signal: Signal) {
        self.tree_ends_at = self.tree_ends_at.min(at);
        if let Some(main) = self
            .main_ends_at
            .as_mut()
            .filter(|(planned, _)| at < *planned)
        {
            *main = (at, Exit::Signal(signal));
        }
    }

    /// An operator's TERM. It ends the main process, and the rest are left to drain.
    pub fn terminate(&mut self, now: Duration) {
        self.unheard_terms += 1;
        let tree_ends_at = self.tree_ends_at;
        self.end_by(now + self.drain, Signal::TERM);
        self.tree_ends_at = tree_ends_at;
    }

    /// The tripwire.
    pub fn kill_warden(&mut self, now: Duration, random: &mut Rng) -> Option<Progress> {
        self.end_by(now + up_to(random, KILL_LATENCY), Signal::KILL);
        self.warden
            .take()
            .map(|_| Progress::Stopping(StopReason::WardenDied))
    }

    pub fn next_due(&self, clock: Clock) -> Duration {
        let Some(warden) = &self.warden else {
            return self.tree_ends_at;
        };
        let ends_at = self.main_ends_at.map_or(self.tree_ends_at, |(at, _)| at);
        ends_at
            .min(clock.when(warden.wake_at()))
            .max(self.frozen_until)
            .min(clock.when(warden.backstop_at()))
    }

    pub fn step(&mut self, now: Duration, clock: Clock, random: &mut Rng) -> Vec<Progress> {
        let gone = |status, stopped| vec![Progress::Gone(Outcome::Ran { status, stopped })];
        match &self.warden {
            None => gone(Exit::Signal(Signal::KILL), Some(StopReason::WardenDied)),
            Some(warden) if clock.read(now) >= warden.backstop_at() => {
                self.kill_warden(now, random).into_iter().collect()
            }
            Some(_) if self.unheard_terms > 0 => {
                self.unheard_terms -= 1;
                self.feed(now, clock, Input::Terminated, random)
            }
            Some(_) => match self.main_ends_at.take_if(|(at, _)| now >= *at) {
                Some((_, status)) if self.reports_main_as_tree => gone(status, None),
                Some((_, status)) => self.feed(now, clock, Input::MainEnded(status), random),
                None if now >= self.tree_ends_at => self.feed(now, clock, Input::TreeGone, random),
                None => self.feed(now, clock, Input::Timer, random),
            },
        }
    }

    pub fn feed(
        &mut self,
        now: Duration,
        clock: Clock,
        input: Input,
        random: &mut Rng,
    ) -> Vec<Progress> {
        let mut told = vec![];
        for output in self
            .warden
            .as_mut()
            .map(|warden| warden.handle(clock.read(now), input))
            .unwrap_or_default()
        {
            match output {
                Output::Stop => self.end_by(now + self.drain, Signal::TERM),
                Output::RunOnStop => {}
                Output::Kill => self.end_by(now + up_to(random, KILL_LATENCY), Signal::KILL),
                Output::Tell(progress) => told.push(progress),
            }
        }
        told
    }
}
