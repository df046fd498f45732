//! The options for a job that a scheduler starts on many hosts.

use super::values;
use crate::core::rounds::{Cadence, Rounds};
use crate::core::time::WallTime;
use anyhow::{Result, bail};
use clap::{ArgGroup, Args};
use std::time::Duration;

#[derive(Args)]
#[command(next_help_heading = "Scheduled jobs")]
#[command(group = ArgGroup::new("round").args(["once_per", "force"]).multiple(true))]
pub struct RoundOptions {
    /// Share one run for each firing: a cron schedule, or the shortest interval of one.
    /// Repeat it for a job with several schedules
    #[arg(long, value_name = "SCHEDULE", value_parser = values::cadence, allow_hyphen_values = true)]
    once_per: Vec<Cadence>,
    /// How long after a firing its start is still on time [default: 5m, or half the interval]
    #[arg(long, value_name = "DURATION", requires = "round", value_parser = values::a_second_or_more, allow_hyphen_values = true)]
    late: Option<Duration>,
    /// Wait for the room, then run even if this round is done; by itself, it takes the stored schedule
    #[arg(long)]
    force: bool,
    /// After a run that fails or times out, keep the round open for N more
    #[arg(long, value_name = "N", requires = "round", value_parser = values::count::<0, 100>, allow_negative_numbers = true)]
    retries: Option<u8>,
    /// Wait this long before each retry, on whichever host
    #[arg(long, value_name = "DURATION", requires = "retries", value_parser = values::duration, allow_hyphen_values = true)]
    retry_delay: Option<Duration>,
    /// If another host ran the round, exit with its status [default: true]
    #[arg(long, value_name = "BOOL", requires = "round", value_parser = values::boolean)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    share_status: Option<bool>,
}

impl RoundOptions {
    /// `host` is the `--id`, or the host in a default id.
    pub fn rounds(&self, tick: WallTime, host: String) -> Result<Option<Rounds>> {
        let with_cadence = |cadence| self.with_cadence(cadence, tick, host);
        self.cadence()?.map(with_cadence).transpose()
    }

    pub fn needs_stored_schedule(&self) -> bool {
        self.force && self.once_per.is_empty()
    }

    pub fn with_cadence(&self, cadence: Cadence, tick: WallTime, host: String) -> Result<Rounds> {
        let mut rounds = Rounds::new(cadence, tick)?;
        rounds.host = host;
        rounds.late = self.late;
        if self.force {
            rounds.force();
        }
        rounds.retries = self.retries.unwrap_or(0).into();
        rounds.retry_delay = self.retry_delay;
        rounds.shares_status = self.share_status.unwrap_or(true);
        Ok(rounds)
    }

    /// All the values of `--once-per` as one.
    fn cadence(&self) -> Result<Option<Cadence>> {
        let Some((first, others)) = self.once_per.split_first() else {
            return Ok(None);
        };
        let mut all = first.clone();
        for other in others {
            match (&mut all, other) {
                (Cadence::Scheduled(all), Cadence::Scheduled(other)) => all.merge(other)?,
                (Cadence::Every(one), Cadence::Every(other)) if one == other => {}
                _ => bail!(
                    "--once-per can be repeated only with schedules; write the duration as one, like '*/5 * * * *'"
                ),
            }
        }
        Ok(Some(all))
    }
}
