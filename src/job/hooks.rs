//! The user's commands that the candidate runs: at most one of each kind at a time.

use super::runner::{Runner, Task, Verdict};
use crate::core::job::Hook;
use crate::core::signal::Signal;
use crate::sys::pid::Pid;
use crate::sys::signals::Deliver;
use std::collections::VecDeque;

#[derive(Default)]
pub struct Hooks {
    running: Vec<(Hook, Runner)>,
    /// Keepers that are still killing a run that nobody waits for.
    cancelled: Vec<Pid>,
    results: VecDeque<(Hook, Verdict)>,
}

impl Hooks {
    pub fn run(&mut self, hook: Hook, task: &Task) {
        self.cancel(hook);
        match Runner::start(task) {
            Ok(runner) => self.running.push((hook, runner)),
            Err(fault) => self.results.push_back((hook, Err(fault))),
        }
    }

    pub fn cancel(&mut self, hook: Hook) {
        self.results.retain(|(kind, _)| *kind != hook);
        for (_, runner) in self.running.extract_if(.., |(kind, _)| *kind == hook) {
            Signal::CONT.send(runner.keeper);
            self.cancelled.push(runner.keeper);
        }
    }

    pub fn cancel_all(&mut self) {
        while let Some((hook, _)) = self.running.first() {
            self.cancel(*hook);
        }
    }

    /// Those that have not been reaped.
    pub fn keepers(&self) -> Vec<Pid> {
        let running = self.running.iter().map(|(_, runner)| runner.keeper);
        running.chain(self.cancelled.iter().copied()).collect()
    }

    pub fn on_reaped(&mut self, pid: Pid) {
        self.cancelled.retain(|keeper| *keeper != pid);
        let has_ended = |(_, runner): &mut (Hook, Runner)| runner.keeper == pid;
        for (hook, runner) in self.running.extract_if(.., has_ended) {
            self.results.push_back((hook, runner.verdict()));
        }
    }

    pub fn has_result(&self) -> bool {
        !self.results.is_empty()
    }

    pub fn take_result(&mut self) -> Option<(Hook, Result<(), String>)> {
        let (hook, verdict) = self.results.pop_front()?;
        Some((hook, verdict.map_err(|fault| fault.to_string())))
    }
}
