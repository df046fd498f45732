//! The candidate does a dead warden's work: it kills the rest of the job, and runs `--on-stop`.

use super::children::Children;
use super::on_stop::OnStopNews;
use crate::core::exit::Exit;
use crate::core::job::{Outcome, Progress, StopReason};
use crate::core::signal::Signal;
use crate::core::warden::KillLoop;
use crate::sys::clock;

#[derive(Clone, Copy)]
pub enum StandIn {
    /// What is left of the job has become our children.
    Killing(KillLoop),
    /// The job is gone, but `--on-stop` may still run.
    AwaitingOnStop,
}

impl StandIn {
    pub fn begin(children: &mut Children) -> (Self, Vec<Progress>) {
        let stand_in = Self::Killing(KillLoop::begin(clock::now()));
        let mut progress = vec![Progress::Stopping(StopReason::WardenDied)];
        children.reaper.kill_job(&children.keepers());
        let news = children.on_stop.begin();
        progress.extend(news.and_then(OnStopNews::into_failure));
        (stand_in, progress)
    }

    /// Does what can be done now. The work is over once this gives `Progress::Gone`.
    pub fn step(&mut self, children: &mut Children) -> Vec<Progress> {
        let mut progress = vec![];
        if let Self::Killing(kill_loop) = self {
            children.reaper.kill_job(&children.keepers());
            progress.extend(children.reap());
            if !children.reaper.is_job_gone(&children.keepers()) {
                progress.extend(kill_loop.pass(clock::now()));
                return progress;
            }
            *self = Self::AwaitingOnStop;
        }
        let news = children.on_stop.after_job();
        progress.extend(news.and_then(OnStopNews::into_failure));
        if children.on_stop.keeper().is_none() {
            progress.push(Progress::Gone(Outcome::Ran {
                status: Exit::Signal(Signal::KILL),
                stopped: Some(StopReason::WardenDied),
            }));
        }
        progress
    }
}
