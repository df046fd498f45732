//! The warden: the job's parent, which owns its deadline.
//!
//! It has no network, no threads and no log, so nothing that can hang stands between a deadline
//! and the kill. [`WardenCore`] decides; this file acts.

use super::program::{Program, Win};
use super::protocol::{Incoming, Notice, Order, ToCandidate};
use crate::core::exit::{Exit, Fatal};
use crate::core::job::{Deadline, Outcome, Progress};
use crate::core::signal::{Signal, SignalSet};
use crate::core::warden::{Input, Limits, Output, WardenCore};
use crate::sys::process::{Reaped, wait_for_input};
use crate::sys::signals::Deliver;
use crate::sys::signals::Inbox;
use crate::sys::spawn::{Failure, Setup, spawn};
use crate::sys::timers::WardenTimers;
use crate::sys::tripwire::Tripwire;
use crate::sys::tty::Tty;
use crate::sys::{clock, process, tree};
use anyhow::{Context, Result, ensure};
use nix::sys::prctl;
use nix::unistd::{Pid, getpid, getppid, setpgid};
use std::os::fd::{AsFd, AsRawFd};

pub struct Plan {
    pub program: Program,
    pub stop_signal: Signal,
    pub limits: Limits,
}

/// The whole life of a freshly forked warden: one job after another, until the candidate is gone.
pub fn run(plan: &mut Plan, channel: &ToCandidate) -> Exit {
    let cannot_guard = |error: &anyhow::Error| {
        Outcome::FailedToStart(Fatal::internal(format!("cannot guard the job: {error:#}")))
    };
    let mut guards = Guards::prepare(channel);
    loop {
        wait_for_input(&[channel.as_fd()], None);
        let (win, deadline, with_terminal) = match channel.receive() {
            Incoming::Message(Order::Start {
                win,
                deadline,
                with_terminal,
            }) => (win, deadline, with_terminal),
            // What was meant for the last job.
            Incoming::Message(_) | Incoming::Nothing => continue,
            Incoming::Closed => return Exit::SUCCESS,
        };
        let outcome = match &mut guards {
            Ok(guards) => {
                let outcome =
                    match Warden::start(plan, channel, guards, win, deadline, with_terminal) {
                        Ok(Some(warden)) => warden.keep_watch().ok(),
                        Ok(None) => Some(Outcome::TooLate),
                        Err(error) => Some(cannot_guard(&error)),
                    };
                outcome.filter(|_| guards.stand_down().is_ok())
            }
            Err(error) => Some(cannot_guard(error)),
        };
        // If anything fails we exit: that kills the job's group, and the candidate sweeps up the rest.
        if !outcome.is_some_and(|outcome| channel.send(&Notice::Progress(Progress::Gone(outcome))))
        {
            return Exit::INTERNAL;
        }
    }
}

/// Everything that can be set up before the win.
struct Guards {
    inbox: Inbox,
    timers: WardenTimers,
    /// Continues a stopped candidate if we die, so that it kills the rest.
    doorbell: Tripwire,
}

impl Guards {
    fn prepare(channel: &ToCandidate) -> Result<Self> {
        process::close_parents_descriptors(channel.as_fd().as_raw_fd());
        ensure!(
            getpid().as_raw() != 1,
            "the warden would be PID 1, which its own timer cannot kill; give unshare --fork"
        );
        // Neither `killall lead-exec` nor a signal to the candidate's group should hit us too.
        prctl::set_name(c"lease-warden")?;
        start_own_group()?;
        prctl::set_child_subreaper(true)?;
        Ok(Self {
            inbox: Inbox::open(SignalSet::of([Signal::CONT]))?,
            timers: WardenTimers::new().context("cannot create timers")?,
            doorbell: Tripwire::new()?,
        })
    }

    fn stand_down(&mut self) -> nix::Result<()> {
        self.timers.clear().and(self.doorbell.disarm())
    }
}

fn start_own_group() -> nix::Result<()> {
    setpgid(Pid::from_raw(0), Pid::from_raw(0))
}

struct Warden<'a> {
    channel: &'a ToCandidate,
    candidate_alive: bool,
    guards: &'a mut Guards,
    /// Kills the job's group if we die.
    tripwire: Tripwire,
    core: WardenCore,
    stop_signal: Signal,
    /// The main process, whose id is also its group's. `None` once reaped, as it may be reused.
    main: Option<Pid>,
    failure: Option<Fatal>,
    outcome: Option<Outcome>,
}

impl<'a> Warden<'a> {
    fn start(
        plan: &mut Plan,
        channel: &'a ToCandidate,
        guards: &'a mut Guards,
        win: Win,
        deadline: Deadline,
        with_terminal: bool,
    ) -> Result<Option<Self>> {
        let Some(core) = WardenCore::begin(clock::now(), deadline, plan.limits) else {
            return Ok(None);
        };
        guards.timers.set(core.wake_at(), core.backstop_at())?;
        guards.doorbell.arm_to_continue(getppid())?;
        let tripwire = Tripwire::new()?;
        let tty = with_terminal.then(Tty::controlling).flatten();
        // While this waits for the `exec`, no code of the job runs, and the backstop is set.
        let setup = Setup {
            variables: &win.variables(),
            tripwire: &tripwire,
            terminal: tty.as_ref(),
            streams: [None; 3],
        };
        let (main, failure) = spawn(&plan.program.invocation, &setup)?;
        let failure = failure.map(|failure| match failure {
            Failure::Exec(error) => plan.program.explain(&error),
            Failure::Setup(error) => Fatal::internal(format!("cannot arm the tripwire: {error}")),
        });
        channel.send(&Notice::Started { pid: main.as_raw() });
        Ok(Some(Self {
            channel,
            candidate_alive: true,
            guards,
            tripwire,
            core,
            stop_signal: plan.stop_signal,
            main: Some(main),
            failure,
            outcome: None,
        }))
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
            self.guards
                .timers
                .set(self.core.wake_at(), self.core.backstop_at())?;
            let sources = [self.guards.inbox.as_fd(), self.channel.as_fd()];
            let open = if self.candidate_alive { 2 } else { 1 };
            wait_for_input(&sources[..open], Some(self.core.wake_at() - clock::now()));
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
                    self.channel.send(&Notice::Suspended(signal));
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
                Incoming::Message(Order::Start { .. }) => {}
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
            signal.send_to_group(group);
        }
    }

    fn feed(&mut self, input: Input) {
        for output in self.core.handle(clock::now(), input) {
            // SIGCONT follows the stop signal, or a suspended process could not act on it.
            let stop = [self.stop_signal, Signal::CONT];
            match output {
                Output::Stop if tree::is_visible() => tree::signal_descendants(&stop, &[]),
                Output::Stop => stop
                    .into_iter()
                    .for_each(|signal| self.signal_group(signal)),
                Output::Kill => {
                    self.tripwire.trip();
                    tree::signal_descendants(&[Signal::KILL], &[]);
                }
                Output::Tell(Progress::Gone(outcome)) => self.outcome = Some(outcome),
                Output::Tell(progress) => {
                    self.channel.send(&Notice::Progress(progress));
                }
            }
        }
    }
}
