//! The options for a job that a scheduler starts on many hosts.

use super::values;
use crate::core::rounds::{Cadence, Rounds};
use crate::core::time::WallTime;
use anyhow::Result;
use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "Scheduled jobs")]
pub struct RoundOptions {
    /// Share one run for each firing: a cron schedule, or the shortest interval of one
    #[arg(long, value_name = "SCHEDULE", value_parser = values::cadence, allow_hyphen_values = true)]
    once_per: Option<Cadence>,
    /// Wait for the room, then run even if this round is done
    #[arg(long, requires = "once_per")]
    force: bool,
    /// After a run that fails or times out, keep the round open for N more
    #[arg(long, value_name = "N", requires = "once_per", value_parser = values::count::<0, 100>, allow_negative_numbers = true)]
    retries: Option<u8>,
    /// If another host ran the round, exit with its status
    #[arg(long, requires = "once_per")]
    share_status: bool,
}

impl RoundOptions {
    pub fn rounds(&self, tick: WallTime) -> Result<Option<Rounds>> {
        let Some(cadence) = self.once_per.clone() else {
            return Ok(None);
        };
        let mut rounds = Rounds::new(cadence, tick)?;
        rounds.forced = self.force;
        rounds.retries = self.retries.unwrap_or(0).into();
        rounds.shares_status = self.share_status;
        Ok(Some(rounds))
    }
}
