//! The options of each command. Their names are a public contract.

use super::job_options::JobOptions;
use super::leader_options::LeaderOptions;
use super::round_options::RoundOptions;
use super::values::{self, or_parsed, or_variable};
use crate::core::controls::MOST_SLOTS;
use crate::core::lease::Term;
use crate::core::report::Verbosity;
use crate::core::settings::{Format, Mode, Output};
use clap::{Args, ValueHint};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
pub struct Room {
    /// The name that the candidates share [env: LEAD_EXEC_ROOM]
    #[arg(short, long, allow_hyphen_values = true)]
    pub room: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Store")]
pub struct Connection {
    /// local, sqlite:PATH, postgres://URL, mysql://URL, redis://URL, redis+sentinel://HOST,HOST/NAME,
    /// s3://BUCKET/PREFIX, etcd://HOST:PORT, etcds://HOST:PORT, kubernetes://[NAMESPACE],
    /// https://HOST (OctoStore) or d1://ACCOUNT/DATABASE [env: LEAD_EXEC_ENDPOINT]
    #[arg(short, long)]
    pub endpoint: Option<String>,
    /// Read LEAD_EXEC_ settings from this file [default: /etc/lead-exec/config] [env: LEAD_EXEC_CONFIG]
    #[arg(long, value_name = "PATH")]
    pub config: Option<PathBuf>,
    /// A bearer token or password [env: LEAD_EXEC_TOKEN_FILE, or the token in LEAD_EXEC_TOKEN]
    #[arg(long, value_name = "PATH")]
    pub token_file: Option<PathBuf>,
    /// Trust these PEM certificates instead of the system's [env: LEAD_EXEC_CA_FILE]
    #[arg(long, value_name = "PATH")]
    pub ca_file: Option<PathBuf>,
    /// A PEM client certificate [env: LEAD_EXEC_CERT_FILE]
    #[arg(long, value_name = "PATH")]
    pub cert_file: Option<PathBuf>,
    /// Its PEM key [env: LEAD_EXEC_KEY_FILE]
    #[arg(long, value_name = "PATH")]
    pub key_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub room: Room,
    /// Run LINE with /bin/sh -c, so that its pipes, && and > happen only on the winner
    #[arg(short = 'c', long = "command", value_name = "LINE", conflicts_with = "command", value_parser = values::scripts())]
    pub line: Option<OsString>,
    /// A label for people [default: HOST:PID] [env: LEAD_EXEC_ID]
    #[arg(long)]
    pub id: Option<String>,
    /// The length of the lease [default: 30s; on D1, 60s] [env: LEAD_EXEC_TTL]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    pub ttl: Option<Duration>,
    /// Give up at once if another leads
    #[arg(short, long, conflicts_with = "wait")]
    pub no_wait: bool,
    /// Give up if not leader after this long [default: wait for ever]
    #[arg(short, long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    pub wait: Option<Duration>,
    /// The exit status for giving up because another leads
    #[arg(short = 'E', long, value_name = "N", default_value = "75", value_parser = values::count::<0, 255>, allow_negative_numbers = true)]
    pub busy_code: u8,
    /// After a lost lease, campaign again instead of exiting
    #[arg(long)]
    pub rejoin: bool,
    /// A shell command to run after each run on this host; it sees LEASE_STATUS and LEASE_OUTCOME
    #[arg(long, value_name = "CMD", value_parser = values::scripts())]
    pub on_finish: Option<OsString>,

    #[command(flatten)]
    pub rounds: RoundOptions,

    #[command(flatten)]
    pub leader: LeaderOptions,

    #[command(flatten)]
    pub job: JobOptions,

    #[command(flatten)]
    pub connection: Connection,

    #[command(flatten)]
    pub output: OutputOptions,

    #[command(flatten)]
    pub words: Words,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputOptions {
    /// Print only errors
    #[arg(short, long, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Print every event
    #[arg(short, long)]
    pub verbose: bool,
    /// The form of events [default: text] [env: LEAD_EXEC_LOG_FORMAT]
    #[arg(
        long,
        value_name = "FORMAT", value_parser = values::log_formats(),
        ignore_case = true
    )]
    pub log_format: Option<Format>,
    /// Append every event to this file [env: LEAD_EXEC_LOG_FILE]
    #[arg(long, value_name = "PATH")]
    pub log_file: Option<PathBuf>,
    /// Keep the role, term and leader in this JSON file, for 'lead-exec check'
    #[arg(long, value_name = "PATH")]
    pub state_file: Option<PathBuf>,
}

impl OutputOptions {
    pub fn output(&self, mode: Mode) -> anyhow::Result<Output> {
        let format = or_parsed(self.log_format, "LEAD_EXEC_LOG_FORMAT", values::log_format)?;
        Ok(Output {
            mode,
            verbosity: match (self.quiet, self.verbose) {
                (true, _) => Verbosity::Quiet,
                (false, false) => Verbosity::Normal,
                (false, true) => Verbosity::Verbose,
            },
            format: format.unwrap_or_default(),
            log_file: or_variable(self.log_file.clone(), "LEAD_EXEC_LOG_FILE")?,
            state_file: self.state_file.clone(),
        })
    }
}

#[derive(Args)]
pub struct Words {
    /// The program to run, and its arguments
    #[arg(last = true, value_name = "COMMAND", value_hint = ValueHint::CommandName, help_heading = "Arguments")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Status {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Go on, with a line for each change
    #[arg(long, conflicts_with = "max_age")]
    pub watch: bool,
    /// Exit 0 only if a --once-per run succeeded this recently
    #[arg(long, value_name = "DURATION", value_parser = values::positive_duration, allow_hyphen_values = true)]
    pub max_age: Option<Duration>,
    #[command(flatten)]
    pub target: OneRoom,
}

#[derive(Args)]
pub struct List {
    /// Print one JSON object for each room
    #[arg(long, conflicts_with = "prometheus")]
    pub json: bool,
    /// Print metrics, for node_exporter's textfile collector
    #[arg(long)]
    pub prometheus: bool,
    /// Print only the rooms that need attention; exit 1 if there are any, or no rooms at all
    #[arg(long)]
    pub check: bool,
    /// With --check, also report each round that failed or was missed in this time
    #[arg(long, value_name = "DURATION", requires = "check", value_parser = values::a_second_or_more, allow_hyphen_values = true)]
    pub since: Option<Duration>,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
pub struct OneRoom {
    /// The room, in place of --room
    #[arg(value_name = "ROOM", conflicts_with = "room")]
    name: Option<String>,
    #[command(flatten)]
    pub room: Room,
    #[command(flatten)]
    pub connection: Connection,
}

impl OneRoom {
    /// The room that the command line names, in either way.
    pub fn given(&self) -> Option<String> {
        self.room.room.clone().or(self.name.clone())
    }
}

#[derive(Args)]
pub struct History {
    /// Print one JSON object for each run
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub target: OneRoom,
}

#[derive(Args)]
pub struct Logs {
    /// Print that of the newest failure, not of the newest run
    #[arg(long)]
    pub failed: bool,
    #[command(flatten)]
    pub target: OneRoom,
}

#[derive(Args)]
pub struct Trigger {
    /// Return once the leader has taken up the request, and not with the run's status
    #[arg(short, long)]
    pub no_wait: bool,
    #[command(flatten)]
    pub target: OneRoom,
}

#[derive(Args)]
pub struct Pause {
    /// End the pause by itself after this long, by the store's clock
    #[arg(long = "for", value_name = "DURATION", value_parser = values::positive_duration, allow_hyphen_values = true)]
    pub span: Option<Duration>,
    /// Tell others why
    #[arg(long, value_name = "TEXT", value_parser = values::reason)]
    pub reason: Option<String>,
    /// Let a running job end by itself
    #[arg(long)]
    pub drain: bool,
    /// How long the job may take after the stop signal [default: its own --grace]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true, conflicts_with = "drain")]
    pub grace: Option<Duration>,
    /// Pause every room that 'list' shows
    #[arg(long, conflicts_with_all = ["room", "name", "create"])]
    pub all: bool,
    /// Pause the room even if it has never been used
    #[arg(long)]
    pub create: bool,
    /// Exit 75 if a job still runs after this long [default: two TTLs and the grace; with --drain, no limit]
    #[arg(short, long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    pub wait: Option<Duration>,
    #[command(flatten)]
    pub target: OneRoom,
}

#[derive(Args)]
pub struct Resume {
    /// End the pauses that 'pause --all' has set
    #[arg(long, conflicts_with_all = ["room", "name"])]
    pub all: bool,
    #[command(flatten)]
    pub target: OneRoom,
}

#[derive(Args)]
pub struct Standbys {
    /// Print one JSON object for each standby
    #[arg(long)]
    pub json: bool,
    /// How long to wait for answers [default: 3s; on S3, D1 and MySQL, up to a TTL more]
    #[arg(short, long, value_name = "DURATION", value_parser = values::positive_duration, allow_hyphen_values = true)]
    pub wait: Option<Duration>,
    #[command(flatten)]
    pub target: OneRoom,
}

#[derive(Args)]
pub struct StepDown {
    /// Hand over to this standby, if it answers: an id, or the host in a default id
    #[arg(long, value_name = "ID", value_parser = |text: &str| values::name("--to", text))]
    pub to: Option<String>,
    /// Which of the room's --slots
    #[arg(long, value_name = "N", default_value = "0", value_parser = values::count::<0, { MOST_SLOTS - 1 }>, allow_negative_numbers = true)]
    pub slot: u8,
    /// How long the job may take after the stop signal [default: its own --grace]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    pub grace: Option<Duration>,
    /// Exit 75 if the leader has not gone after this long [default: two TTLs and the grace]
    #[arg(short, long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    pub wait: Option<Duration>,
    #[command(flatten)]
    pub target: OneRoom,
}

#[derive(Args)]
pub struct Doctor {
    /// The TTL to judge the store's speed by [env: LEAD_EXEC_TTL]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, allow_hyphen_values = true)]
    pub ttl: Option<Duration>,
    #[command(flatten)]
    pub target: OneRoom,
}

#[derive(Args)]
pub struct Check {
    /// The candidate's --state-file
    pub state_file: PathBuf,
    /// Exit 0 only while the candidate holds an unexpired lease
    #[arg(long)]
    pub leader: bool,
}

#[derive(Args)]
pub struct Fence {
    /// The writer's term [env: LEASE_TERM]
    #[arg(long, value_name = "N", value_parser = values::term, allow_negative_numbers = true)]
    pub term: Option<Term>,
    /// Where the highest term is recorded
    pub file: PathBuf,
    #[command(flatten)]
    pub words: Words,
}
