//! The command line and its subcommands. Their names are a public contract.

use super::cron::Cron;
use super::options::{
    Check, Connection, Doctor, Fence, History, List, Logs, OneRoom, Pause, Resume, Run, Standbys,
    Status, StepDown, Trigger,
};
use clap::{Parser, Subcommand};

const USAGE: &str = "\
lead-exec [OPTIONS] --room ROOM -- COMMAND [ARG]...
       lead-exec [OPTIONS] --room ROOM -c LINE
       lead-exec cron --room NAME [--system] [OPTIONS] FILE
       lead-exec cron --check [--system] FILE
       lead-exec status --room ROOM [--json] [--watch] [--max-age DURATION]
       lead-exec list [--json | --prometheus] [--check [--since DURATION]]
       lead-exec history --room ROOM [--json]
       lead-exec logs --room ROOM [--failed]
       lead-exec trigger --room ROOM [--no-wait]
       lead-exec forget --room ROOM
       lead-exec pause (--room ROOM | --all) [--for DURATION] [--reason TEXT] [--grace DURATION]
       lead-exec resume (--room ROOM | --all)
       lead-exec standbys --room ROOM [--json]
       lead-exec step-down --room ROOM [--to ID] [--slot N] [--grace DURATION]
       lead-exec doctor [--room ROOM]
       lead-exec new-room
       lead-exec check STATE_FILE [--leader]
       lead-exec fence [--term N] FILE -- COMMAND [ARG]...";

const NOTES: &str = "\
Examples:
  lead-exec -e local -r demo -- ./job                   elect on this host alone
  lead-exec -r worker --rejoin -- ./worker              one host works, and the others stand by
  lead-exec -r dump --once-per @daily -c 'a | b >f'     one run for each firing
  lead-exec cron -r shop ./crontab                      a whole crontab, once in the fleet
  lead-exec list --check --since 1h                     what needs attention
  lead-exec logs backup --failed                        why it failed
  lead-exec step-down worker --to web-2                 hand over before you patch a host

The job sees LEASE_TERM, LEASE_ROOM and LEASE_CANDIDATE. A duration is like 90, 500ms or 1h30m.

Exit status: the job's, or 64 bad usage, 69 store unreachable, 75 another leader, 77 credentials
refused, 122 lease lost, 124 timed out, 125 internal failure, 126 cannot execute, 127 not found.";

/// Run a program only while it is the elected leader
#[derive(Parser)]
#[command(name = "lead-exec", version, override_usage = USAGE, after_help = NOTES)]
#[command(
    args_conflicts_with_subcommands = true,
    args_override_self = true,
    disable_help_subcommand = true,
    max_term_width = 100
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub run: Run,
}

// The subcommands are deferred, so that a plain run does not build all their options.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a whole crontab, once in the fleet
    Cron(Box<Cron>),
    /// Show who leads a room, and its last run
    Status(Status),
    /// Show every room, or only those that need attention
    List(List),
    /// Show a room's newest runs
    History(History),
    /// Print the output that --keep-output has kept
    Logs(Logs),
    /// Have a crontab's leader run one of its jobs now
    Trigger(Trigger),
    /// Take a room off the list until it runs again, or clear its damaged history
    Forget(OneRoom),
    /// Stop a room's job, and start none until 'resume'
    Pause(Pause),
    /// End a pause
    Resume(Resume),
    /// Call the roll of a room's standbys
    Standbys(Standbys),
    /// Have a room's leader hand over to another candidate
    StepDown(StepDown),
    /// Show the settings, try the store, and name what would weaken the promise
    Doctor(Doctor),
    /// Print a fresh, unguessable room name
    NewRoom(Connection),
    /// Test a --state-file, for health probes
    Check(Check),
    /// Run a command unless a higher term has been seen
    Fence(Fence),
}
