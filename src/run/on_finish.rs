//! Runs `--on-finish` for each run that ends, one after another.

use crate::core::job::Hook;
use crate::core::ledger::Run;
use crate::core::report::Report;
use crate::core::settings::Settings;
use crate::job::Job;
use std::collections::VecDeque;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// If runs end faster than the command does, only this many wait for it.
const BACKLOG: usize = 16;

pub struct OnFinish<'a> {
    settings: &'a Settings,
    /// The runs that have ended. The command is running for the first of them.
    runs: VecDeque<Run>,
}

impl<'a> OnFinish<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self {
            settings,
            runs: VecDeque::new(),
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.runs.is_empty()
    }

    pub fn add(&mut self, run: Run, job: &mut Job) {
        if self.settings.on_finish.is_none() {
            return;
        }
        self.runs.truncate(BACKLOG);
        self.runs.push_back(run);
        if self.runs.len() == 1 {
            self.start(job);
        }
    }

    pub fn on_result(&mut self, result: Result<(), String>, job: &mut Job) -> Option<Report> {
        self.runs.pop_front();
        self.start(job);
        let cause = result.err()?;
        Some(Report::Warning(format!("--on-finish {cause}")))
    }

    fn start(&self, job: &mut Job) {
        let (Some(script), Some(run)) = (&self.settings.on_finish, self.runs.front()) else {
            return;
        };
        let mut variables = self.settings.lease_variables(run.term, run.slot);
        variables.push(("LEASE_STATUS", run.status.unwrap_or_default().to_string()));
        variables.push(("LEASE_OUTCOME", run.outcome.name().to_owned()));
        job.run_hook(Hook::OnFinish, script, variables, TIME_LIMIT);
    }
}
