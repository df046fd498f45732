//! The options that say how the job is stopped.

use super::values;
use crate::core::signal::Signal;
use crate::core::warden::Limits;
use crate::job::program::Program;
use crate::job::warden::Plan;
use clap::Args;
use std::time::Duration;

#[derive(Args)]
#[command(next_help_heading = "Stopping the job")]
pub struct JobOptions {
    /// From the stop signal to SIGKILL, when lead-exec stops the job [default: TTL/4]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    pub grace: Option<Duration>,
    /// The signal that lead-exec stops the job with
    #[arg(long, value_name = "SIGNAL", default_value = "TERM", value_parser = values::stop_signal)]
    pub stop_signal: Signal,
    /// Stop the job after this long
    #[arg(long, value_name = "DURATION", value_parser = values::positive_duration, allow_hyphen_values = true)]
    pub timeout: Option<Duration>,
}

impl JobOptions {
    /// `grace` is the checked one, with its default filled in.
    pub fn plan(self, program: Program, grace: Duration) -> Plan {
        let limits = Limits {
            grace,
            timeout: self.timeout,
        };
        Plan {
            program,
            stop_signal: self.stop_signal,
            limits,
        }
    }
}
