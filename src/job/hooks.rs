//! The hooks that the candidate runs, such as `--health-cmd`: at most one run of each at a time.

use super::runner::{HookCommand, HookResult, Runner};
use crate::core::job::Hook;
use crate::core::signal::Signal;
use crate::sys::pid::Pid;
use crate::sys::signals::Deliver;
use crate::sys::spawn::Invocation;
use std::collections::VecDeque;
use std::time::Duration;

#[derive(Default)]
pub struct Hooks {
    running: Vec<(Hook, Runner)>,
    /// Keepers that are still killing a run that nobody waits for.
    cancelled: Vec<Pid>,
    results: VecDeque<(Hook, HookResult)>,
}

impl Hooks {
    pub fn run(
        &mut self,
        hook: Hook,
        shell: Invocation,
        variables: Vec<(&'static str, String)>,
        limit: Duration,
    ) {
        let command = HookCommand {
            shell,
            variables,
            limit,
            is_captured: hook != Hook::OnFinish,
            awaits_leftovers: hook == Hook::OnFinish,
            outlives_owner: false,
        };
        self.cancel(hook);
        match Runner::start(&command) {
            Ok(runner) => self.running.push((hook, runner)),
            Err(error) => self.results.push_back((hook, Err(error))),
        }
    }

    pub fn cancel(&mut self, hook: Hook) {
        self.results.retain(|(kind, _)| *kind != hook);
        for (_, runner) in self.running.extract_if(.., |(kind, _)| *kind == hook) {
            // A keeper that is stopped would not see its channel close.
            Signal::CONT.send(runner.keeper);
            self.cancelled.push(runner.keeper);
        }
    }

    pub fn cancel_all(&mut self) {
        while let Some((hook, _)) = self.running.first() {
            self.cancel(*hook);
        }
    }

    /// The keepers that have not been reaped.
    pub fn keepers(&self) -> Vec<Pid> {
        let running = self.running.iter().map(|(_, runner)| runner.keeper);
        running.chain(self.cancelled.iter().copied()).collect()
    }

    pub fn on_reaped(&mut self, pid: Pid) {
        self.cancelled.retain(|keeper| *keeper != pid);
        let has_ended = |(_, runner): &mut (Hook, Runner)| runner.keeper == pid;
        for (hook, runner) in self.running.extract_if(.., has_ended) {
            self.results.push_back((hook, runner.result()));
        }
    }

    pub fn has_result(&self) -> bool {
        !self.results.is_empty()
    }

    pub fn take_result(&mut self) -> Option<(Hook, Result<(), String>)> {
        let (hook, result) = self.results.pop_front()?;
        Some((hook, result.map_err(|error| error.to_string())))
    }
}
