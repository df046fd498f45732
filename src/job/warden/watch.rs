//! The warden's watch over one job, from its start until it is gone.

use super::{Guards, Plan};
use crate::core::exit::Fatal;
use crate::core::job::{Outcome, Progress};
use crate::core::report::Report;
use crate::core::signal::Signal;
use crate::core::text::printable;
use crate::core::time::Moment;
use crate::core::warden::{Input, Output, WardenCore};
use crate::job::on_stop::{OnStop, OnStopNews};
use crate::job::protocol::{Notice, Order, Start, ToCandidate};
use crate::job::runner::OVERTIME;
use crate::job::tree_scan::TreeScan;
use crate::sys::pid::{Group, Pid};
use crate::sys::process::{self, Reaped, wait_for_input};
use crate::sys::signals::Deliver;
use crate::sys::socket::Incoming;
use crate::sys::spawn::{Failure, Setup, spawn};
use crate::sys::tripwire::Tripwire;
use crate::sys::tty::Tty;
use crate::sys::{clock, descriptors, priority, tree};
use anyhow::{Result, bail};
use std::os::fd::AsFd;

/// This many processes could keep us from the CPU.
const CROWD: u32 = 16;

pub struct Watch<'a> {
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
    untold: Option<String>,
    failure_to_start: Option<Fatal>,
    outcome: Option<Outcome>,
}

impl<'a> Watch<'a> {
    pub fn start(
        plan: &'a Plan,
        channel: &'a ToCandidate,
        guards: &'a mut Guards,
        core: WardenCore,
        start: Start,
    ) -> Result<Self> {
        guards.timers.set(core.wake_at(), core.backstop_at())?;
        if let Some(candidate) = Pid::parent() {
            guards.doorbell.arm_to_continue(candidate)?;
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
            on_stop: plan.on_stop_after(start.win),
            untold: None,
            failure_to_start,
            outcome: None,
        })
    }

    pub fn see_through(mut self) -> Result<Outcome> {
        let outcome = self.watch_job()?;
        self.await_on_stop()?;
        if let Some(cause) = self.untold {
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

    /// The job is gone, so its deadline no longer binds. The keeper enforces the grace.
    fn await_on_stop(&mut self) -> Result<()> {
        loop {
            let news = self.on_stop.after_job();
            self.tell_of_on_stop(news);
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
                    self.tell_of_on_stop(news);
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
                Order::Stop(reason) => self.feed(Input::Stop(reason)),
                Order::Terminate => {
                    self.signal_main(Signal::TERM);
                    // A job that is stopped could not act on it.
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
                    self.tell_of_on_stop(news);
                }
                Output::Tell(Progress::Gone(outcome)) => self.outcome = Some(outcome),
                Output::Tell(progress) => _ = self.channel.send(&Notice::Progress(progress)),
            }
        }
    }

    fn scan_a_slice(&mut self) {
        let keeper = self.on_stop.keeper();
        if let Some(cost) = self.scan.work(self.core.wake_at(), keeper.as_slice()) {
            if cost.processes >= CROWD {
                priority::raise();
            }
            self.feed(Input::Scanned(cost));
        }
    }

    fn send_stop_signal(&mut self) {
        // SIGCONT follows, or a suspended process could not act on it.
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

    fn tell_of_on_stop(&mut self, news: Option<OnStopNews>) {
        let Some(news) = news else { return };
        let sent = self.channel.send(&Notice::OnStop(news.clone()));
        if let (Err(_), OnStopNews::Ended(Err(cause))) = (sent, news) {
            self.untold = Some(cause);
        }
    }
}
