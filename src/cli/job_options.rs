//! The options that say how the job is stopped, and what is kept of it.

use super::values::{self, or_parsed};
use crate::core::exit::Fatal;
use crate::core::lease::Capabilities;
use crate::core::signal::Signal;
use crate::core::warden::{DEFAULT_LINGER, Limits};
use crate::job::program::Program;
use crate::job::warden::Plan;
use crate::report::output_tail::OutputTail;
use clap::Args;
use std::ffi::OsString;
use std::time::Duration;

#[derive(Args, Clone)]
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
    /// How long what the job leaves behind may take to end by itself [default: 0.5s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    pub linger: Option<Duration>,
    /// Run this with sh when the job is stopped, to end work that no signal reaches
    #[arg(long, value_name = "CMD", value_parser = values::scripts())]
    pub on_stop: Option<OsString>,
    /// Keep the last 8 KiB of the job's output in the store, for 'lead-exec logs'
    /// [env: LEAD_EXEC_KEEP_OUTPUT]
    #[arg(long, value_name = "BOOL", value_parser = values::boolean, help_heading = "Output")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    keep_output: Option<bool>,
}

impl JobOptions {
    /// Refuses options that cannot work together.
    pub fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.on_stop.is_none() || self.grace != Some(Duration::ZERO),
            "--grace 0 leaves --on-stop no time to run; raise it"
        );
        self.keeps_output().map(drop)
    }

    /// With `--keep-output`, this replaces our streams with pipes for the job to inherit.
    pub fn divert_output(&self, store: Capabilities) -> Result<Option<OutputTail>, Fatal> {
        if !self.keeps_output().map_err(Fatal::usage)? {
            return Ok(None);
        }
        store.require_data("--keep-output").map_err(Fatal::usage)?;
        OutputTail::divert().map(Some).map_err(Fatal::internal)
    }

    fn keeps_output(&self) -> anyhow::Result<bool> {
        let given = or_parsed(self.keep_output, "LEAD_EXEC_KEEP_OUTPUT", values::boolean)?;
        Ok(given.unwrap_or(false))
    }

    /// The warden's plan for `program`. `grace` is `--grace` once checked, or its default.
    pub fn plan(&self, program: Program, grace: Duration) -> Plan {
        let limits = Limits {
            grace,
            timeout: self.timeout,
            linger: self.linger.unwrap_or(DEFAULT_LINGER),
        };
        Plan {
            program,
            stop_signal: self.stop_signal,
            limits,
            on_stop: self.on_stop.clone(),
        }
    }
}
