//! `--on-stop` for one job: it runs once, even if the warden dies and the candidate takes over.

use super::program::{Plan, Win};
use super::runner::{self, HookCommand, HookError, HookResult, Runner};
use crate::core::exit::Exit;
use crate::core::job::Progress;
use crate::sys::pid::Pid;
use crate::sys::process;
use serde::{Deserialize, Serialize};

/// What the warden tells the candidate of `--on-stop`, so that the candidate can take over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum OnStopNews {
    /// The command runs under this keeper, which outlives the warden.
    Began(Pid),
    /// The command could not start, as the job may have used up the processes or the memory.
    Postponed,
    Ended(Result<(), String>),
}

impl OnStopNews {
    /// What the election must hear, if the command has failed.
    pub fn into_failure(self) -> Option<Progress> {
        match self {
            Self::Ended(Err(cause)) => Some(Progress::OnStopFailed(cause)),
            Self::Began(_) | Self::Postponed | Self::Ended(Ok(())) => None,
        }
    }
}

#[derive(Default)]
enum State {
    #[default]
    Unneeded,
    Running(Runner),
    /// We are the candidate, and the warden has started the command under this keeper.
    RunningElsewhere(Pid),
    Postponed,
    Done,
}

#[derive(Default)]
pub struct OnStop {
    command: Option<HookCommand>,
    state: State,
    /// The job is gone, so a failure to start is final.
    is_last_try: bool,
}

impl OnStop {
    pub fn new(plan: &Plan, win: Win) -> Self {
        let command = plan.on_stop.as_ref().map(|script| HookCommand {
            shell: plan.program.invocation.shell(script),
            variables: win.variables(),
            limit: plan.limits.grace,
            is_captured: false,
            awaits_leftovers: true,
            outlives_owner: true,
        });
        Self {
            command,
            ..Self::default()
        }
    }

    pub fn keeper(&self) -> Option<Pid> {
        match &self.state {
            State::Running(runner) => Some(runner.keeper),
            State::RunningElsewhere(keeper) => Some(*keeper),
            State::Unneeded | State::Postponed | State::Done => None,
        }
    }

    /// Starts the command, unless it has been started.
    pub fn begin(&mut self) -> Option<OnStopNews> {
        match self.state {
            State::Unneeded | State::Postponed => self.start(),
            _ => None,
        }
    }

    /// Tries a postponed command again, and notices a keeper that has vanished. Once the job is
    /// gone, call it after each event until there is no `keeper`.
    pub fn after_job(&mut self) -> Option<OnStopNews> {
        match self.state {
            State::Postponed => {
                self.is_last_try = true;
                self.start()
            }
            // The warden reaped the keeper, and died before it could tell.
            State::RunningElsewhere(keeper) if !process::is_child(keeper) => {
                Some(self.end(Err(HookError::Failed(runner::KEEPER_KILLED.to_owned()))))
            }
            _ => None,
        }
    }

    pub fn on_reaped(&mut self, pid: Pid, status: Exit) -> Option<OnStopNews> {
        if self.keeper() != Some(pid) {
            return None;
        }
        let result = match &self.state {
            State::Running(runner) => runner.result(),
            _ => runner::result_from(status),
        };
        Some(self.end(result))
    }

    /// Keeps the candidate's state in step with the warden's.
    pub fn follow(&mut self, news: &OnStopNews) {
        self.state = match news {
            OnStopNews::Began(keeper) => State::RunningElsewhere(*keeper),
            OnStopNews::Postponed => State::Postponed,
            OnStopNews::Ended(_) => State::Done,
        };
    }

    fn start(&mut self) -> Option<OnStopNews> {
        Some(match Runner::start(self.command.as_ref()?) {
            Ok(runner) => {
                let keeper = runner.keeper;
                self.state = State::Running(runner);
                OnStopNews::Began(keeper)
            }
            Err(error) => self.end(Err(error)),
        })
    }

    fn end(&mut self, result: HookResult) -> OnStopNews {
        if matches!(result, Err(HookError::NotStarted(_))) && !self.is_last_try {
            self.state = State::Postponed;
            return OnStopNews::Postponed;
        }
        self.state = State::Done;
        OnStopNews::Ended(result.map_err(|error| error.to_string()))
    }
}
