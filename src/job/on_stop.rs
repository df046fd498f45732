//! `--on-stop` for one job: it runs once, even if the warden dies and the candidate takes over.

use super::runner::{self, Fault, Runner, Task};
use crate::core::exit::Exit;
use crate::sys::pid::Pid;
use crate::sys::process;
use serde::{Deserialize, Serialize};

/// What the warden tells the candidate, which so knows what is left to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum OnStopNews {
    /// It runs under this keeper, which outlives the warden.
    Began(Pid),
    /// It could not start, as the job may have used up the processes or the memory.
    Postponed,
    Ended(Result<(), String>),
}

enum State {
    Unneeded,
    Running(Runner),
    /// It was started by the warden, and we are the candidate.
    RunningElsewhere(Pid),
    Postponed,
    /// It has ended, well or not.
    Done,
}

pub struct OnStop {
    task: Option<Task>,
    state: State,
    /// The job is gone, so a failure to start is final.
    is_last_try: bool,
}

impl OnStop {
    pub fn new(task: Option<Task>) -> Self {
        Self {
            task,
            state: State::Unneeded,
            is_last_try: false,
        }
    }

    pub fn keeper(&self) -> Option<Pid> {
        match &self.state {
            State::Running(runner) => Some(runner.keeper),
            State::RunningElsewhere(keeper) => Some(*keeper),
            State::Unneeded | State::Postponed | State::Done => None,
        }
    }

    /// A stop has begun.
    pub fn begin(&mut self) -> Option<OnStopNews> {
        match self.state {
            State::Unneeded | State::Postponed => self.start(),
            _ => None,
        }
    }

    /// Call it whenever something has changed, once the job is gone, until there is no `keeper`.
    pub fn after_job(&mut self) -> Option<OnStopNews> {
        match self.state {
            State::Postponed => {
                self.is_last_try = true;
                self.start()
            }
            // The warden reaped it, and died before it could tell.
            State::RunningElsewhere(keeper) if !process::is_child(keeper) => {
                Some(self.end(Err(Fault::Failed(runner::UNWATCHED.to_owned()))))
            }
            _ => None,
        }
    }

    pub fn on_reaped(&mut self, pid: Pid, status: Exit) -> Option<OnStopNews> {
        if self.keeper() != Some(pid) {
            return None;
        }
        let verdict = match &self.state {
            State::Running(runner) => runner.verdict(),
            _ => runner::verdict_from(status),
        };
        Some(self.end(verdict))
    }

    /// For the candidate.
    pub fn follow(&mut self, news: &OnStopNews) {
        self.state = match news {
            OnStopNews::Began(keeper) => State::RunningElsewhere(*keeper),
            OnStopNews::Postponed => State::Postponed,
            OnStopNews::Ended(_) => State::Done,
        };
    }

    fn start(&mut self) -> Option<OnStopNews> {
        Some(match Runner::start(self.task.as_ref()?) {
            Ok(runner) => {
                let keeper = runner.keeper;
                self.state = State::Running(runner);
                OnStopNews::Began(keeper)
            }
            Err(fault) => self.end(Err(fault)),
        })
    }

    fn end(&mut self, verdict: runner::Verdict) -> OnStopNews {
        if matches!(verdict, Err(Fault::NotStarted(_))) && !self.is_last_try {
            self.state = State::Postponed;
            return OnStopNews::Postponed;
        }
        self.state = State::Done;
        OnStopNews::Ended(verdict.map_err(|fault| fault.to_string()))
    }
}
