//! The warden: the job's parent, which owns its deadline.
//!
//! It has no network, no threads and no log, so nothing that can hang stands between a deadline
//! and the kill. [`WardenCore`] decides; this file acts.

use super::program::Program;
use super::protocol::{Channel, Notice, Order, Start, ToCandidate};
use super::survey::Survey;
use crate::core::exit::{Exit, Fatal};
use crate::core::job::{Outcome, Progress};
use crate::core::signal::{Signal, SignalSet};
use crate::core::warden::{Input, Limits, Output, WardenCore};
use crate::sys::oom::OomScore;
use crate::sys::pid::{Group, Pid};
use crate::sys::process::{Reaped, wait_for_input};
use crate::sys::signals::Deliver;
use crate::sys::signals::Inbox;
use crate::sys::socket::{Incoming, Socket};
use crate::sys::spawn::{Failure, Setup, spawn};
use crate::sys::timers::WardenTimers;
use crate::sys::tripwire::Tripwire;
use crate::sys::tty::Tty;
use crate::sys::{clock, process};
use anyhow::{Context, Result, ensure};
use std::os::fd::AsFd;

#[derive(serde::Serialize)]
pub struct Plan {
    pub program: Program,
    pub stop_signal: Signal,
    pub limits: Limits,
}

/// The whole life of a freshly forked warden: one job after another, until the candidate is gone.
pub(super) fn run(plan: &Plan, socket: Socket) -> Exit {
    let channel = Channel::over(socket);
    let mut guards = Guards::prepare();
    loop {
        wait_for_input(&[channel.as_fd()], None);
        let start = match channel.receive() {
            Incoming::Message(Order::Start(start)) => start,
            // What was meant for the last job.
            Incoming::Message(_) | Incoming::Nothing => continue,
            Incoming::Closed => return Exit::SUCCESS,
        };
        let outcome = match &mut guards {
            Ok(guards) => guard(plan, &channel, guards, start),
            Err(error) => Ok(cannot_guard(error)),
        };
        // If we cannot go on we exit: that sets off the tripwires, and the candidate does the rest.
        let Ok(outcome) = outcome else {
            return Exit::INTERNAL;
        };
        let gone = Notice::Progress(Progress::Gone(outcome));
        if channel.send(&gone).is_err() {
            return Exit::INTERNAL;
        }
    }
}

/// One job, from its start until it is gone. It fails if the timers can no longer be trusted.
fn guard(plan: &Plan, channel: &ToCandidate, guards: &mut Guards, start: Start) -> Result<Outcome> {
    let Some(core) = WardenCore::begin(clock::now(), start.deadline, plan.limits) else {
        return Ok(Outcome::TooLate);
    };
    let outcome = match Warden::start(plan, channel, guards, core, start) {
        Ok(warden) => warden.keep_watch()?,
        Err(error) => cannot_guard(&error),
    };
    guards.timers.clear()?;
    guards.doorbell.disarm()?;
    Ok(outcome)
}

fn cannot_guard(error: &anyhow::Error) -> Outcome {
    Outcome::FailedToStart(Fatal::internal(format!("cannot guard the job: {error:#}")))
}

/// Everything that can be set up before the win.
struct Guards {
    inbox: Inbox,
    timers: WardenTimers,
    /// Continues a stopped candidate if we die, so that it kills the rest.
    doorbell: Tripwire,
    oom_score: Option<OomScore>,
}

impl Guards {
    fn prepare() -> Result<Self> {
        ensure!(
            !Pid::ours().is_init(),
            "the warden would be PID 1, which its own timer cannot kill; give unshare --fork"
        );
        process::start_own_group()?;
        process::adopt_orphans()?;
        Ok(Self {
            inbox: Inbox::open(SignalSet::of([Signal::CONT]))?,
            timers: WardenTimers::new().context("cannot create timers")?,
            doorbell: Tripwire::new()?,
            oom_score: OomScore::for_job(),
        })
    }
}

struct Warden<'a> {
    channel: &'a ToCandidate,
    candidate_alive: bool,
    guards: &'a mut Guards,
    /// Kills the job's group if we die.
    tripwire: Tripwire,
    survey: Survey,
    core: WardenCore,
    stop_signal: Signal,
    /// The main process, whose id is also its group's. `None` once reaped, as it may be reused.
    main: Option<Pid>,
    failure: Option<Fatal>,
    outcome: Option<Outcome>,
}

impl<'a> Warden<'a> {
    fn start(
        plan: &Plan,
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
        // While this waits for the `exec`, no code of the job runs, and the backstop is set.
        let setup = Setup {
            variables: &start.win.variables(),
            tripwire: &tripwire,
            terminal: tty.as_ref(),
            oom_score: guards.oom_score.as_ref(),
            streams: [None; 3],
        };
        let (main, failure) = spawn(&plan.program.invocation, &setup)?;
        let failure = failure.map(|failure| match failure {
            Failure::Exec(error) => plan.program.explain(&error),
            Failure::Setup(error) => Fatal::internal(format!("cannot arm the tripwire: {error}")),
        });
        let _ = channel.send(&Notice::Started(main));
        Ok(Self {
            channel,
            candidate_alive: true,
            guards,
            tripwire,
            survey: Survey::of(main),
            core,
            stop_signal: plan.stop_signal,
            main: Some(main),
            failure,
            outcome: None,
        })
    }

    fn keep_watch(mut self) -> Result<Outcome> {
        loop {
            // Signals sent to us are dropped: they only end the wait.
            while self.guards.inbox.next().is_some() {}
            self.reap();
            if let Some(outcome) = self.outcome {
                return Ok(self.failure.map_or(outcome, Outcome::FailedToStart));
            }
            // Orders come before the clock: if we were stopped, renewals are waiting there.
            self.take_orders();
            self.feed(Input::Timer);
            if let Some(cost) = self.survey.work(self.core.wake_at(), &[]) {
                self.feed(Input::Surveyed(cost));
            }
            self.guards
                .timers
                .set(self.core.wake_at(), self.core.backstop_at())?;
            let sources = [self.guards.inbox.as_fd(), self.channel.as_fd()];
            let open = if self.candidate_alive { 2 } else { 1 };
            let wake_at = self.survey.wake_by(self.core.wake_at());
            wait_for_input(&sources[..open], Some(wake_at - clock::now()));
        }
    }

    fn reap(&mut self) {
        loop {
            match process::reap() {
                Reaped::Ended(pid, status) if Some(pid) == self.main => {
                    self.main = None;
                    self.feed(Input::MainEnded(status));
                }
                Reaped::Stopped(pid, signal) if Some(pid) == self.main => {
                    let _ = self.channel.send(&Notice::Suspended(signal));
                }
                Reaped::Ended(..) | Reaped::Stopped(..) => {}
                Reaped::NothingYet => return,
                Reaped::NoChildren => return self.feed(Input::TreeGone),
            }
        }
    }

    fn take_orders(&mut self) {
        while self.candidate_alive {
            match self.channel.receive() {
                Incoming::Message(Order::Extend(deadline)) => self.feed(Input::Extend(deadline)),
                Incoming::Message(Order::Stop(reason)) => self.feed(Input::Stop(reason)),
                Incoming::Message(Order::SignalMain(signal)) => {
                    self.main.into_iter().for_each(|main| signal.send(main))
                }
                Incoming::Message(Order::SignalGroup(signal)) => self.signal_group(signal),
                Incoming::Message(Order::Start(_)) => {}
                Incoming::Nothing => return,
                Incoming::Closed => {
                    self.candidate_alive = false;
                    self.feed(Input::CandidateGone);
                }
            }
        }
    }

    fn signal_group(&self, signal: Signal) {
        if let Some(group) = self.main {
            signal.send_to_group(Group::led_by(group));
        }
    }

    fn send_stop_signal(&mut self) {
        // SIGCONT follows, or a suspended process could not act on it.
        let signals = [self.stop_signal, Signal::CONT];
        if !self.survey.begin_walk(&signals) {
            signals
                .into_iter()
                .for_each(|signal| self.signal_group(signal));
        }
    }

    fn feed(&mut self, input: Input) {
        for output in self.core.handle(clock::now(), input) {
            match output {
                Output::Stop => self.send_stop_signal(),
                Output::Kill => {
                    self.tripwire.trip();
                    self.survey.kill(&[]);
                }
                Output::Tell(Progress::Gone(outcome)) => self.outcome = Some(outcome),
                Output::Tell(progress) => {
                    let _ = self.channel.send(&Notice::Progress(progress));
                }
            }
        }
    }
}
