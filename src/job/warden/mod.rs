//! The warden: the job's parent, which owns its deadline.
//!
//! It has no network, no threads and no log, so nothing that can hang stands between a deadline
//! and the kill. [`WardenCore`] decides; this module acts.

mod supervisor;

pub use super::program::Plan;

use super::protocol::{Notice, Order, Start, ToCandidate};
use crate::core::exit::{Exit, Fatal};
use crate::core::job::{Outcome, Progress};
use crate::core::warden::WardenCore;
use crate::sys::channel::Incoming;
use crate::sys::clock;
use crate::sys::process::wait_for_input;
use anyhow::Result;
use std::os::fd::AsFd;
use supervisor::{Guards, Supervisor};

/// A warden's `main`: it runs one job after another, until the candidate is gone.
pub(super) fn run(plan: &Plan, channel: ToCandidate) -> Exit {
    let mut guards = Guards::prepare();
    loop {
        wait_for_input(&[channel.as_fd()], None);
        let start = match channel.receive() {
            Incoming::Message(Order::Start(start)) => start,
            // Any other order was meant for the last job.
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

/// Runs one job until it is gone. An error means that this warden cannot go on.
fn guard(plan: &Plan, channel: &ToCandidate, guards: &mut Guards, start: Start) -> Result<Outcome> {
    let Some(core) = WardenCore::begin(clock::now(), start.deadline, plan.limits) else {
        return Ok(Outcome::TooLate);
    };
    let outcome = match Supervisor::start(plan, channel, guards, core, start) {
        Ok(supervisor) => supervisor.run()?,
        Err(error) => cannot_guard(&error),
    };
    guards.clear()?;
    Ok(outcome)
}

fn cannot_guard(error: &anyhow::Error) -> Outcome {
    Outcome::FailedToStart(Fatal::internal(format!("cannot guard the job: {error:#}")))
}
