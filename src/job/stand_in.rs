//! The candidate does a dead warden's work: it kills the rest of the job, and sees to `--on-stop`.

use super::{Job, State};
use crate::core::exit::Exit;
use crate::core::job::{Outcome, Progress, StopReason};
use crate::core::signal::Signal;
use crate::core::warden::KillLoop;
use crate::sys::clock;
use crate::sys::pid::Pid;

impl Job {
    pub(super) fn on_warden_died(&mut self) {
        self.warden = None;
        if let State::Running = self.state {
            self.state = State::Orphaned(KillLoop::begin(clock::now()));
            self.tell(Progress::Stopping(StopReason::WardenDied));
            self.reaper.kill_job(&self.keepers());
            let news = self.on_stop.begin();
            self.tell_of_on_stop(news);
        }
    }

    /// Does the next step of a dead warden's work.
    pub(super) fn stand_in(&mut self) {
        if let State::Orphaned(kill_loop) = self.state {
            self.kill_orphans(kill_loop);
        }
        if let State::Finishing = self.state {
            let news = self.on_stop.after_job();
            self.tell_of_on_stop(news);
            if self.on_stop.keeper().is_none() {
                self.on_gone(Outcome::Ran {
                    status: Exit::Signal(Signal::KILL),
                    stopped: Some(StopReason::WardenDied),
                });
            }
        }
    }

    fn kill_orphans(&mut self, mut kill_loop: KillLoop) {
        self.reaper.kill_job(&self.keepers());
        self.reap();
        if self.reaper.is_job_gone(&self.keepers()) {
            self.state = State::Finishing;
            return;
        }
        if let Some(stuck) = kill_loop.pass(clock::now()) {
            self.tell(stuck);
        }
        self.state = State::Orphaned(kill_loop);
    }

    /// Those of the user's commands, which are not the job's.
    fn keepers(&self) -> Vec<Pid> {
        let mut keepers = self.hooks.keepers();
        keepers.extend(self.on_stop.keeper());
        keepers
    }
}
