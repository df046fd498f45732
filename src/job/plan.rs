//! What to run, and how to stop it.

use super::on_stop::OnStop;
use super::program::{Program, Win};
use super::runner::Task;
use crate::core::signal::Signal;
use crate::core::warden::Limits;
use std::ffi::OsString;

#[derive(serde::Serialize)]
pub struct Plan {
    pub program: Program,
    pub stop_signal: Signal,
    pub limits: Limits,
    pub on_stop: Option<OsString>,
}

impl Plan {
    pub(super) fn on_stop_after(&self, win: Win) -> OnStop {
        OnStop::new(self.on_stop.as_ref().map(|script| Task {
            shell: self.program.invocation.shell(script),
            variables: win.variables(),
            limit: self.limits.grace,
            is_captured: false,
            awaits_leftovers: true,
            outlives_owner: true,
        }))
    }
}
