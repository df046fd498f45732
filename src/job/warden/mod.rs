//! The warden: the job's parent, which owns its deadline.
//!
//! It has no network, no threads and no log, so nothing that can hang stands between a deadline
//! and the kill. [`WardenCore`] decides; this module acts.

mod watch;

pub use super::plan::Plan;

use super::protocol::{Channel, Notice, Order, Start, ToCandidate};
use crate::core::exit::{Exit, Fatal};
use crate::core::job::{Outcome, Progress};
use crate::core::signal::{Signal, SignalSet};
use crate::core::warden::WardenCore;
use crate::sys::oom::OomScore;
use crate::sys::pid::Pid;
use crate::sys::process::wait_for_input;
use crate::sys::signals::Inbox;
use crate::sys::socket::{Incoming, Socket};
use crate::sys::timers::WardenTimers;
use crate::sys::tripwire::Tripwire;
use crate::sys::{clock, process};
use anyhow::{Context, Result, ensure};
use std::os::fd::AsFd;
use watch::Watch;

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

/// One job, from its start until it is gone. It fails if this warden cannot go on.
fn guard(plan: &Plan, channel: &ToCandidate, guards: &mut Guards, start: Start) -> Result<Outcome> {
    let Some(core) = WardenCore::begin(clock::now(), start.deadline, plan.limits) else {
        return Ok(Outcome::TooLate);
    };
    let outcome = match Watch::start(plan, channel, guards, core, start) {
        Ok(watch) => watch.see_through()?,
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
