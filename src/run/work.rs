//! What an election is held for: a job, or the firing of a crontab.

use crate::core::controls::Controls;
use crate::core::election::protocol::Role;
use crate::core::job::{Deadline, Hook, StopReason};
use crate::core::lease::Term;
use crate::job::{Job, News};
use std::io;

pub trait Work {
    /// `slot` is `None` without `--slots`.
    fn start(&mut self, term: Term, slot: Option<u8>, deadline: Deadline);

    fn extend(&mut self, deadline: Deadline);

    fn stop(&mut self, reason: StopReason);

    /// Looks for news without waiting.
    fn poll(&mut self) -> Option<News>;

    /// Waits until `poll` or a hook may have news. Dropping it loses nothing.
    fn wait_for_news(&mut self) -> impl Future<Output = io::Result<()>>;

    /// What runs the user's hooks, if there can be any.
    fn job(&mut self) -> Option<&mut Job> {
        None
    }

    fn on_role(&mut self, _role: &Role) {}

    /// The election has read the room's controls.
    fn on_controls(&mut self, _controls: &Controls) {}

    fn cancel_hook(&mut self, hook: Hook) {
        if let Some(job) = self.job() {
            job.cancel_hook(hook);
        }
    }
}

impl Work for Job {
    fn start(&mut self, term: Term, slot: Option<u8>, deadline: Deadline) {
        Job::start(self, term, slot, deadline);
    }

    fn extend(&mut self, deadline: Deadline) {
        Job::extend(self, deadline);
    }

    fn stop(&mut self, reason: StopReason) {
        Job::stop(self, reason);
    }

    fn poll(&mut self) -> Option<News> {
        Job::poll(self)
    }

    async fn wait_for_news(&mut self) -> io::Result<()> {
        Job::wait_for_news(self).await
    }

    fn job(&mut self) -> Option<&mut Job> {
        Some(self)
    }

    fn on_role(&mut self, role: &Role) {
        self.set_standing_by(matches!(role, Role::Starting | Role::Standby { .. }));
    }
}
