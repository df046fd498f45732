//! A real warden core, and a model of the processes that it guards.

use crate::time::{Clock, NEVER, one_in, up_to};
use fastrand::Rng;
use lead_exec::core::exit::Exit;
use lead_exec::core::job::{Outcome, Progress, StopReason};
use lead_exec::core::lease::Term;
use lead_exec::core::signal::Signal;
use lead_exec::core::warden::{Input, Output, WardenCore};
use std::time::Duration;

/// The longest that SIGKILL takes to act.
pub const KILL_LATENCY: Duration = Duration::from_millis(60);
/// Only the first pass of SIGKILL does anything here, so most of the others are left out.
const BETWEEN_KILLS: Duration = Duration::from_millis(500);

pub struct Job {
    pub slot: u8,
    pub term: Term,
    clock: Clock,
    /// `None` once the warden is dead.
    warden: Option<WardenCore>,
    /// While frozen, only the backstop timer can end it.
    pub frozen_until: Duration,
    main_ends_at: Option<(Duration, Exit)>,
    pub tree_ends_at: Duration,
    /// One of its processes outlives SIGKILL until then.
    pub stuck_until: Duration,
    /// How long it takes to obey a stop signal.
    drain: Duration,
    /// An operator's TERMs, which the warden hears of at its next step.
    unheard_terms: u32,
    first_killed_at: Option<Duration>,
    next_kill_at: Duration,
    pub on_stop_began_at: Option<Duration>,
    /// When the warden heard that the lease is another's.
    pub deposed_at: Option<Duration>,
    /// For `Sabotage::ResignEarly`.
    pub reports_main_as_tree: bool,
}

impl Job {
    /// Left alone, its main process ends at `ends_at`.
    pub fn start(
        (slot, term): (u8, Term),
        clock: Clock,
        warden: WardenCore,
        ends_at: Duration,
        grace: Duration,
        random: &mut Rng,
    ) -> Self {
        let leftovers = match one_in(random, 4) {
            true => up_to(random, grace * 4),
            false => Duration::ZERO,
        };
        Self {
            slot,
            term,
            clock,
            warden: Some(warden),
            frozen_until: Duration::ZERO,
            main_ends_at: Some((ends_at, Exit::Code(random.u8(..2)))),
            tree_ends_at: ends_at + leftovers,
            stuck_until: Duration::ZERO,
            drain: match random.bool() {
                true => NEVER,
                false => up_to(random, grace),
            },
            unheard_terms: 0,
            first_killed_at: None,
            next_kill_at: Duration::ZERO,
            on_stop_began_at: None,
            deposed_at: None,
            reports_main_as_tree: false,
        }
    }

    /// An operator's TERM. It ends the main process, and the rest are left to drain.
    pub fn terminate(&mut self, now: Duration) {
        self.unheard_terms += 1;
        self.end_main_by(now + self.drain, Signal::TERM);
    }

    pub fn get_stuck(&mut self, until: Duration) {
        self.stuck_until = self.stuck_until.max(until);
        self.tree_ends_at = self.tree_ends_at.max(until);
    }

    /// That sets off the tripwire.
    pub fn kill_warden(&mut self, now: Duration, random: &mut Rng) -> Option<Progress> {
        self.end_by(now + up_to(random, KILL_LATENCY), Signal::KILL);
        self.on_stop_began_at.get_or_insert(now);
        self.warden.take()?;
        Some(Progress::Stopping(StopReason::WardenDied))
    }

    pub fn due_at(&self) -> Duration {
        let Some(warden) = &self.warden else {
            return self.tree_ends_at;
        };
        let ends_at = self.main_ends_at.map_or(self.tree_ends_at, |(at, _)| at);
        let timer = self.clock.when(warden.wake_at()).max(self.next_kill_at);
        let backstop_at = self.clock.when(warden.backstop_at());
        ends_at.min(timer).max(self.frozen_until).min(backstop_at)
    }

    pub fn step(&mut self, now: Duration, random: &mut Rng) -> Vec<Progress> {
        let gone = |status, stopped| vec![Progress::Gone(Outcome::Ran { status, stopped })];
        let Some(warden) = &self.warden else {
            return gone(Exit::Signal(Signal::KILL), Some(StopReason::WardenDied));
        };
        if self.clock.read(now) >= warden.backstop_at() {
            return self.kill_warden(now, random).into_iter().collect();
        }
        if self.unheard_terms > 0 {
            self.unheard_terms -= 1;
            return self.feed(now, Input::Terminated, random);
        }
        match self.main_ends_at.take_if(|(at, _)| now >= *at) {
            Some((_, status)) if self.reports_main_as_tree => gone(status, None),
            Some((_, status)) => self.feed(now, Input::MainEnded(status), random),
            None if now >= self.tree_ends_at => self.feed(now, Input::TreeGone, random),
            None => self.feed(now, Input::Timer, random),
        }
    }

    pub fn feed(&mut self, now: Duration, input: Input, random: &mut Rng) -> Vec<Progress> {
        let Some(warden) = &mut self.warden else {
            return vec![];
        };
        if let Input::Stop(StopReason::LeaseLost) = input {
            self.deposed_at.get_or_insert(now);
        }
        let mut told = vec![];
        for output in warden.handle(self.clock.read(now), input) {
            match output {
                Output::Stop => self.end_by(now + self.drain, Signal::TERM),
                Output::Kill => self.kill(now, random),
                Output::RunOnStop => _ = self.on_stop_began_at.get_or_insert(now),
                Output::Tell(progress) => told.push(progress),
            }
        }
        told
    }

    fn kill(&mut self, now: Duration, random: &mut Rng) {
        let killing_for = now - *self.first_killed_at.get_or_insert(now);
        self.next_kill_at = now + BETWEEN_KILLS.max(killing_for);
        self.end_by(now + up_to(random, KILL_LATENCY), Signal::KILL);
    }

    fn end_by(&mut self, at: Duration, signal: Signal) {
        self.tree_ends_at = self.tree_ends_at.min(at.max(self.stuck_until));
        self.end_main_by(at, signal);
    }

    fn end_main_by(&mut self, at: Duration, signal: Signal) {
        if self.main_ends_at.is_some_and(|(planned, _)| at < planned) {
            self.main_ends_at = Some((at, Exit::Signal(signal)));
        }
    }
}
