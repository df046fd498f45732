//! The options of `lead-exec cron`, and those of a `# lead-exec:` comment.

use crate::cli::job_options::JobOptions;
use crate::cli::leader_options::CheckOptions;
use crate::cli::options::{Connection, OutputOptions, Room};
use crate::cli::run::identity;
use crate::cli::values::{self, or_parsed};
use crate::core::lease::Capabilities;
use crate::core::settings::{Mode, Output, Unchecked};
use crate::core::timing::Timing;
use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Parser};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
pub struct Cron {
    #[command(flatten)]
    pub room: Room,
    /// Only check the file, and print each job's room and next firing; this needs no store
    #[arg(long)]
    pub check: bool,
    /// The file has a user before each command, as in /etc/cron.d
    #[arg(long)]
    pub system: bool,
    /// A label for people [default: HOST:PID] [env: LEAD_EXEC_ID]
    #[arg(long)]
    pub id: Option<String>,
    /// The crontab
    pub file: PathBuf,
    #[command(flatten)]
    pub each: EachJob,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub output: OutputOptions,
}

#[derive(Args)]
#[command(next_help_heading = "For each job, unless its '# lead-exec:' comment says otherwise")]
pub struct EachJob {
    /// The length of each lease, and the crontab's [default: 30s; on D1, 60s] [env: LEAD_EXEC_TTL]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    pub ttl: Option<Duration>,
    /// How long after a firing its start is still on time [default: 5m, or half the interval]
    #[arg(long, value_name = "DURATION", value_parser = values::a_second_or_more, allow_hyphen_values = true)]
    pub late: Option<Duration>,
    /// After a run that fails or times out, try up to N more times
    #[arg(long, value_name = "N", value_parser = values::count::<0, 100>, allow_negative_numbers = true)]
    pub retries: Option<u8>,
    /// Wait this long before each retry [default: the TTL]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    pub retry_delay: Option<Duration>,
    /// A shell command to run after each run; it sees LEASE_STATUS and LEASE_OUTCOME
    #[arg(long, value_name = "CMD", value_parser = values::scripts())]
    pub on_finish: Option<OsString>,
    #[command(flatten)]
    pub checks: CheckOptions,
    #[command(flatten)]
    pub job: JobOptions,
}

/// All that a comment may say.
#[derive(Parser)]
#[command(
    no_binary_name = true,
    args_override_self = true,
    disable_help_flag = true
)]
struct Comment {
    #[arg(short, long)]
    room: Option<String>,
    #[command(flatten)]
    each: EachJob,
}

#[derive(Parser)]
#[command(no_binary_name = true, args_override_self = true)]
struct Combined {
    #[command(flatten)]
    cron: Cron,
}

/// The `--room` among the words of a comment.
pub fn room_in(comment: &[String]) -> Result<Option<String>> {
    let parsed = Comment::try_parse_from(comment).map_err(|error| {
        // Such a word is a piece of a hook's command, and must not be shown.
        if values::stray_word(&error).is_some() {
            return anyhow!("a word belongs to no option; put a value with blanks in quotes");
        }
        anyhow!(
            "{}; 'lead-exec cron --help' has the options for a job",
            values::sentence(&error)
        )
    })?;
    parsed
        .room
        .map(|room| values::name("--room", &room))
        .transpose()
}

impl Cron {
    /// The options of one job: those after `lead-exec cron`, overridden by its comment's.
    pub fn for_job(arguments: &[OsString], comment: &[String]) -> Result<Self> {
        let end = arguments.iter().position(|word| word == "--");
        let (options, rest) = arguments.split_at(end.unwrap_or(arguments.len()));
        let comment: Vec<_> = comment.iter().map(OsString::from).collect();
        let parsed = Combined::try_parse_from([options, &comment, rest].concat());
        Ok(parsed
            .map_err(|error| anyhow!(values::sentence(&error)))?
            .cron)
    }

    pub fn ttl(&self) -> Result<Option<Duration>> {
        or_parsed(self.each.ttl, "LEAD_EXEC_TTL", values::duration)
    }

    /// The settings of the election for the crontab's `room`.
    pub fn of_scheduler(&self, room: &str, store: Capabilities) -> Result<Unchecked> {
        Ok(Unchecked {
            room: room.to_owned(),
            candidate: identity(&self.id)?.0,
            command: vec![],
            store,
            is_password_withheld: false,
            timing: Timing::new(self.ttl()?.unwrap_or(store.default_ttl), None)?,
            wait: None,
            busy_code: 75,
            rejoin: true,
            rounds: None,
            slots: None,
            campaign_delay: Duration::ZERO,
            checks: Default::default(),
            on_finish: None,
            output: self.output.output(Mode::Scheduler)?,
        })
    }

    /// The settings of a run in a job's `room`, but for its command and its round.
    pub fn of_run(&self, room: &str, store: Capabilities) -> Result<Unchecked> {
        let each = &self.each;
        each.job.check()?;
        let shared = self.of_scheduler(room, store)?;
        store.require_ttl(shared.timing.ttl)?;
        Ok(Unchecked {
            timing: Timing::new(shared.timing.ttl, each.job.grace)?,
            rejoin: false,
            checks: each.checks.checks()?,
            on_finish: each.on_finish.clone(),
            output: Output {
                mode: Mode::Firing,
                state_file: None,
                ..shared.output.clone()
            },
            ..shared
        })
    }

    /// The option that stands for one of our variables, if it was given.
    pub fn in_place_of(&self, variable: &str) -> Option<String> {
        let text = |path: &Option<PathBuf>| Some(path.as_ref()?.display().to_string());
        let connection = &self.connection;
        match variable.strip_prefix("LEAD_EXEC_")? {
            "ENDPOINT" => connection.endpoint.clone(),
            "ROOM" => self.room.room.clone(),
            "ID" => self.id.clone(),
            "CONFIG" => text(&connection.config),
            "TOKEN_FILE" => text(&connection.token_file),
            "CA_FILE" => text(&connection.ca_file),
            "CERT_FILE" => text(&connection.cert_file),
            "KEY_FILE" => text(&connection.key_file),
            "LOG_FILE" => text(&self.output.log_file),
            "LOG_FORMAT" => self
                .output
                .log_format
                .map(|format| format!("{format:?}").to_lowercase()),
            _ => None,
        }
    }

    /// Each run reads the credentials again, which a pipe gives only once.
    pub fn require_plain_files(&self) -> Result<()> {
        for name in ["TOKEN", "CA", "CERT", "KEY"].map(|kind| format!("LEAD_EXEC_{kind}_FILE")) {
            if let Some(path) = self.setting(&name)? {
                let file =
                    std::fs::metadata(&path).with_context(|| format!("cannot read {path}"))?;
                ensure!(
                    file.is_file(),
                    "each run reads {path} again; name a plain file"
                );
            }
        }
        Ok(())
    }

    pub fn setting(&self, variable: &str) -> Result<Option<String>> {
        values::or_variable(self.in_place_of(variable), variable)
    }
}
