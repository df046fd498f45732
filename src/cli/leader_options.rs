//! The options that say where, and how many times at once, the job runs.

use super::values;
use crate::core::controls::MOST_SLOTS;
use crate::core::settings::Checks;
use anyhow::{Result, ensure};
use clap::Args;
use std::ffi::OsString;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_secs(10);
/// Within a shorter interval, a check's shell may not even have started.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const RETRIES: u8 = 3;
const START_PERIOD: Duration = Duration::from_secs(60);

#[derive(Args)]
#[command(next_help_heading = "Who leads")]
pub struct LeaderOptions {
    /// Run up to N jobs at once; each sees LEASE_SLOT and LEASE_SLOTS
    #[arg(long, value_name = "N", value_parser = values::count::<1, MOST_SLOTS>, allow_negative_numbers = true)]
    pub slots: Option<u8>,
    /// Leave a vacant room to other hosts for this long
    #[arg(long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    pub campaign_delay: Option<Duration>,
    #[command(flatten)]
    pub checks: CheckOptions,
}

#[derive(Args)]
pub struct CheckOptions {
    /// Lead only while this shell command succeeds
    #[arg(long, value_name = "CMD", value_parser = values::scripts())]
    only_if: Option<OsString>,
    /// Step down when this shell command keeps failing while the job runs
    #[arg(long, value_name = "CMD", value_parser = values::scripts())]
    health_cmd: Option<OsString>,
    /// The interval and the time limit of both checks [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    health_interval: Option<Duration>,
    /// How many failures of --health-cmd in a row end the run [default: 3]
    #[arg(long, value_name = "N", requires = "health_cmd", value_parser = values::count::<1, 255>, allow_negative_numbers = true)]
    health_retries: Option<u8>,
    /// For this long, failures before the first success do not count [default: 60s]
    #[arg(long, value_name = "DURATION", requires = "health_cmd", value_parser = values::duration, allow_hyphen_values = true)]
    health_start_period: Option<Duration>,
}

impl CheckOptions {
    pub fn checks(&self) -> Result<Checks> {
        let has_check = self.only_if.is_some() || self.health_cmd.is_some();
        ensure!(
            has_check || self.health_interval.is_none(),
            "--health-interval has nothing to time; give --health-cmd or --only-if"
        );
        let interval = self.health_interval.unwrap_or(INTERVAL);
        ensure!(
            interval >= SHORTEST_INTERVAL,
            "--health-interval is also the checks' time limit; raise it to 100ms or more"
        );
        Ok(Checks {
            only_if: self.only_if.clone(),
            health: self.health_cmd.clone(),
            interval,
            retries: self.health_retries.unwrap_or(RETRIES),
            start_period: self.health_start_period.unwrap_or(START_PERIOD),
        })
    }
}
