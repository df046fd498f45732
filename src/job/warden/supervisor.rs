//! The warden's supervision of one job, from its start until it is gone.

use crate::core::exit::Fatal;
use crate::core::job::{Outcome, Progress};
use crate::core::report::Report;
use crate::core::signal::{Signal, SignalSet};
use crate::core::text::printable;
use crate::core::time::Moment;
use crate::core::warden::{Input, Output, WardenCore};
use crate::job::on_stop::{OnStop, OnStopNews};
use crate::job::program::Plan;
use crate::job::protocol::{Notice, Order, Start, ToCandidate};
use crate::job::runner::OVERTIME;
use crate::job::tree_scan::TreeScan;
use crate::sys::channel::Incoming;
use crate::sys::oom::OomScore;
use crate::sys::pid::{Group, Pid};
use crate::sys::process::{self, Reaped, wait_for_input};
use crate::sys::signals::{Deliver, Inbox};
use crate::sys::spawn::{Failure, Setup, spawn};
use crate::sys::timers::WardenTimers;
use crate::sys::tripwire::Tripwire;
use crate::sys::tty::Tty;
use crate::sys::{clock, cpu, descriptors, tree};
use anyhow::{Context, Result, bail, ensure};
use std::os::fd::AsFd;

/// A job of this many processes could keep us from the CPU, so we raise our priority.
const BUSY_TREE: u32 = 16;

/// What the warden sets up once, before the first win, and uses for every job.
pub struct Guards {
    inbox: Inbox,
    timers: WardenTimers,
    /// Continues a stopped candidate if we die, so that it kills the rest of the job.
    candidate_waker: Tripwire,
    oom_score: Option<OomScore>,
}

impl Guards {
    pub fn prepare() -> Result<Self> {
        ensure!(
            !Pid::ours().is_init(),
            "the warden would be PID 1, which its own timer cannot kill; give unshare --fork"
        );
        process::start_own_group()?;
        process::adopt_orphans()?;
        Ok(Self {
            inbox: Inbox::open(SignalSet::of([Signal::CONT]))?,
            timers: WardenTimers::new().context("cannot create timers")?,
            candidate_waker: Tripwire::new()?,
            oom_score: OomScore::for_job(),
        })
    }

    /// Disarms the guards between two jobs.
    pub fn clear(&mut self) -> Result<()> {
        self.timers.clear()?;
        Ok(self.candidate_waker.disarm()?)
    }
}

pub struct Supervisor<'a> {
    plan: &'a Plan,
    channel: &'a ToCandidate,
    candidate_alive: bool,
    guards: &'a mut Guards,
    /// Kills the main process's group if we die.
    tripwire: Tripwire,
    scan: TreeScan,
    core: WardenCore,
    /// The main process, whose id is also its group's. `None` once reaped, as it may be reused.
    main: Option<Pid>,
    on_stop: OnStop,
    /// Why `--on-stop` failed, if the candidate could not be told.
    unsent_failure: Option<String>,
    failure_to_start: Option<Fatal>,
    outcome: Option<Outcome>,
}

impl<'a> Supervisor<'a> {
    pub fn start(
        plan: &'a Plan,
        channel: &'a ToCandidate,
        guards: &'a mut Guards,
        core: WardenCore,
        start: Start,
    ) -> Result<Self> {
        guards.timers.set(core.wake_at(), core.backstop_at())?;
        if let Some(candidate) = Pid::parent() {
            guards.candidate_waker.arm_to_continue(candidate)?;
        }
        let tripwire = Tripwire::new()?;
        let tty = start.with_terminal.then(Tty::controlling).flatten();
        let setup = Setup {
            variables: &start.win.variables(),
            tripwire: &tripwire,
            terminal: tty.as_ref(),
            oom_score: guards.oom_score,
            streams: [None; 3],
        };
        // While this waits for the `exec`, no code of the job runs, and the backstop is set.
        let (main, failure) = spawn(&plan.program.invocation, &setup)?;
        let failure_to_start = failure.map(|failure| match failure {
            Failure::Exec(error) => plan.program.explain(&error),
            Failure::Setup(error) => Fatal::internal(format!("cannot guard the job: {error}")),
        });
        let _ = channel.send(&Notice::Started(main));
        Ok(Self {
            plan,
            channel,
            candidate_alive: true,
            guards,
            tripwire,
            scan: TreeScan::of(main),
            core,
            main: Some(main),
            on_stop: OnStop::new(plan, start.win),
            unsent_failure: None,
            failure_to_start,
            outcome: None,
        })
    }

    pub fn run(mut self) -> Result<Outcome> {
        let outcome = self.watch_job()?;
        self.await_on_stop()?;
        if let Some(cause) = self.unsent_failure {
            let message = printable(&Report::OnStopFailed(cause).message(""));
            descriptors::write_to_stderr(&format!("lead-exec: {message}\n"));
            bail!("a candidate that has not heard of it must not resign");
        }
        Ok(self
            .failure_to_start
            .map_or(outcome, Outcome::FailedToStart))
    }

    fn watch_job(&mut self) -> Result<Outcome> {
        loop {
            self.reap();
            if let Some(outcome) = self.outcome.clone() {
                return Ok(outcome);
            }
            // Orders come before the clock: if we were stopped, renewals are waiting there.
            self.take_orders();
            self.feed(Input::Timer);
            self.scan_a_slice();
            let wake_at = self.core.wake_at();
            self.guards.timers.set(wake_at, self.core.backstop_at())?;
            self.sleep_until(self.scan.wake_by(wake_at));
        }
    }

    /// Waits for `--on-stop` once the job is gone. The job's deadline no longer binds, and the
    /// keeper enforces the grace.
    fn await_on_stop(&mut self) -> Result<()> {
        loop {
            let news = self.on_stop.after_job();
            self.send_on_stop_news(news);
            if self.on_stop.keeper().is_none() {
                return Ok(());
            }
            let overdue_at = clock::now() + self.plan.limits.grace + OVERTIME;
            self.guards.timers.set(overdue_at, overdue_at + OVERTIME)?;
            self.sleep_until(overdue_at);
            self.reap();
            while self.next_order().is_some() {}
        }
    }

    fn sleep_until(&self, moment: Moment) {
        let mut sources = vec![self.guards.inbox.as_fd()];
        sources.extend(self.candidate_alive.then(|| self.channel.as_fd()));
        wait_for_input(&sources, Some(moment - clock::now()));
        // Signals sent to us are dropped: they only end the wait.
        while self.guards.inbox.next().is_some() {}
    }

    fn reap(&mut self) {
        let is_gone = loop {
            match process::reap() {
                Reaped::Ended(pid, status) if Some(pid) == self.main => {
                    self.main = None;
                    self.feed(Input::MainEnded(status));
                }
                Reaped::Ended(pid, status) => {
                    let news = self.on_stop.on_reaped(pid, status);
                    self.send_on_stop_news(news);
                }
                Reaped::Stopped(pid, signal) if Some(pid) == self.main => {
                    let _ = self.channel.send(&Notice::Suspended(signal));
                }
                Reaped::Stopped(..) => {}
                Reaped::NothingYet => {
                    let keeper = self.on_stop.keeper();
                    break self.main.is_none() && tree::has_only_children(keeper.as_slice());
                }
                Reaped::NoChildren => break true,
            }
        };
        if is_gone {
            self.feed(Input::TreeGone);
        }
    }

    fn next_order(&mut self) -> Option<Order> {
        match self.channel.receive() {
            Incoming::Message(order) => return Some(order),
            Incoming::Nothing => {}
            Incoming::Closed => self.candidate_alive = false,
        }
        None
    }

    fn take_orders(&mut self) {
        while let Some(order) = self.next_order() {
            match order {
                Order::Extend(deadline) => self.feed(Input::Extend(deadline)),
                Order::SetGrace(grace) => self.feed(Input::SetGrace(grace)),
                Order::Stop(reason) => self.feed(Input::Stop(reason)),
                Order::Terminate => {
                    self.signal_main(Signal::TERM);
                    // A job that is stopped could not act on the TERM.
                    self.signal_group(Signal::CONT);
                    self.feed(Input::Terminated);
                }
                Order::NoteInterrupt => self.feed(Input::Interrupted),
                Order::SignalMain(signal) => self.signal_main(signal),
                Order::SignalGroup(signal) => self.signal_group(signal),
                Order::Start(_) => {}
            }
        }
        if !self.candidate_alive {
            self.feed(Input::CandidateGone);
        }
    }

    fn feed(&mut self, input: Input) {
        for output in self.core.handle(clock::now(), input) {
            match output {
                Output::Stop => self.send_stop_signal(),
                Output::Kill => self.kill(),
                Output::RunOnStop => {
                    let news = self.on_stop.begin();
                    self.send_on_stop_news(news);
                }
                Output::Tell(Progress::Gone(outcome)) => self.outcome = Some(outcome),
                Output::Tell(progress) => _ = self.channel.send(&Notice::Progress(progress)),
            }
        }
    }

    fn scan_a_slice(&mut self) {
        let keeper = self.on_stop.keeper();
        if let Some(cost) = self.scan.work(self.core.wake_at(), keeper.as_slice()) {
            if cost.processes >= BUSY_TREE {
                cpu::raise_priority();
            }
            self.feed(Input::Scanned(cost));
        }
    }

    fn send_stop_signal(&mut self) {
        // SIGCONT follows, or a suspended process could not act on the stop signal.
        let signals = [self.plan.stop_signal, Signal::CONT];
        if self.scan.begin_walk(&signals) {
            return;
        }
        for signal in signals {
            self.signal_group(signal);
        }
    }

    fn kill(&mut self) {
        let keeper = self.on_stop.keeper();
        if self.scan.is_large() {
            self.signal_group(Signal::STOP);
            self.scan.suspend_and_trip(keeper.as_slice());
        }
        self.tripwire.trip();
        self.scan.kill(keeper.as_slice());
    }

    fn signal_main(&self, signal: Signal) {
        if let Some(main) = self.main {
            signal.send(main);
        }
    }

    fn signal_group(&self, signal: Signal) {
        if let Some(main) = self.main {
            signal.send_to_group(Group::led_by(main));
        }
    }

    fn send_on_stop_news(&mut self, news: Option<OnStopNews>) {
        let Some(news) = news else { return };
        let sent = self.channel.send(&Notice::OnStop(news.clone()));
        if let (Err(_), OnStopNews::Ended(Err(cause))) = (sent, news) {
            self.unsent_failure = Some(cause);
        }
    }
}
