//! One firing of a crontab's job: an ordinary `--once-per` run, in a process of its own.

use super::options::Cron;
use crate::cli::config_file::ConfigFile;
use crate::cli::output::complain;
use crate::cli::run::{identity, program};
use crate::cli::settings::StoreConfig;
use crate::cli::store_client::{self, block_on};
use crate::core::crontab::Task;
use crate::core::exit::{Exit, Fatal};
use crate::core::lease::Capabilities;
use crate::core::report::Report;
use crate::core::rounds::{Cadence, FiredBy, Rounds};
use crate::core::schedule::{Schedule, StoredSchedule};
use crate::core::settings::{Format, Mode, Settings, Unchecked};
use crate::core::text::json_line;
use crate::core::time::WallTime;
use crate::job::mail::Envelope;
use crate::job::program::Program;
use crate::job::{Job, Tether};
use crate::report::Reporter;
use crate::report::job_output::{JobOutput, Streams};
use crate::run::Driver;
use crate::store::Room;
use crate::sys::account::Account;
use crate::sys::spawn::Invocation;
use crate::sys::{clock, descriptors, process};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::ffi::OsString;

/// The first argument of such a run. Only a scheduler gives it.
pub const COMMAND: &str = "cron-firing";
/// Holds the [`Assignment`]. Arguments would show its secrets in `ps`.
const VARIABLE: &str = "LEASE_CRON_FIRING";
/// What systemd has given the scheduler, for which neither a run nor its job may speak.
const NOT_INHERITED: [&str; 3] = ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"];

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub crontab: String,
    /// The scheduler's.
    pub arguments: Vec<OsString>,
    /// As the scheduler read it, since an edit must not send a run to another store.
    pub config: Option<ConfigFile>,
    pub room: String,
    pub schedule: StoredSchedule,
    pub task: Task,
    pub firing: WallTime,
    pub takes_over: bool,
    pub trigger: Option<String>,
}

pub fn run() -> Result<Exit, Fatal> {
    process::set_name(c"lead-exec");
    let text = std::env::var(VARIABLE).unwrap_or_default();
    let assignment: Assignment = serde_json::from_str(&text)
        .map_err(|_| Fatal::usage(format!("only 'lead-exec cron' runs '{COMMAND}'")))?;
    let options =
        Cron::for_job(&assignment.arguments, &assignment.task.options).map_err(Fatal::usage)?;
    assignment.run(&options).or_else(|fatal| {
        let room = &assignment.room;
        let output = options.output.output(Mode::Firing).unwrap_or_default();
        match output.format {
            Format::Text => complain(&format!("[{room}] {}", fatal.message)),
            Format::Json => descriptors::write_to_stderr(&json_line(&json!({
                "time": clock::wall().to_string(),
                "event": "failed",
                "room": room,
                "message": fatal.message,
                "cause": fatal.message,
            }))),
        }
        Ok(fatal.exit)
    })
}

impl Assignment {
    pub fn invocation(&self) -> Invocation {
        let program = std::env::args_os().next().unwrap_or_default();
        let words = [program, COMMAND.into(), (&self.room).into()];
        let is_inherited =
            |name: &OsString| name != VARIABLE && !NOT_INHERITED.iter().any(|not| name == not);
        let inherited = std::env::vars_os().filter(|(name, _)| is_inherited(name));
        let ours = (VARIABLE.into(), json!(self).to_string().into());
        Invocation::new(&words, inherited.chain([ours]), &[]).of_ourselves()
    }

    fn run(&self, options: &Cron) -> Result<Exit, Fatal> {
        let born = clock::now();
        let tick = clock::wall();

        let config = StoreConfig::with_file(&options.connection, self.config.clone())?;
        let store = config.open()?;
        let settings = self
            .settings(options, store.capabilities(), tick)
            .map_err(Fatal::usage)?;
        let firing = settings.rounds.as_ref().and_then(Rounds::firing);
        if self.trigger.is_none() && firing.is_none_or(|firing| firing.at != self.firing) {
            return Err(Fatal::new(
                Exit::BUSY,
                "not running: its round was over before its run began",
            ));
        }
        let program = self.program(&settings).map_err(Fatal::usage)?;
        let plan = options
            .each
            .job
            .clone()
            .plan(program, settings.timing.grace);
        let orders = descriptors::empty_input()
            .and_then(|empty| descriptors::replace_stream(std::io::stdin(), empty))
            .map_err(Fatal::internal)?;
        let streams = Streams::divert().map_err(Fatal::internal)?;
        let stderr = streams.real_stderr().map_err(Fatal::internal)?;
        let tail = options.each.job.divert_output(settings.store)?;
        let mut reporter = Reporter::open(&settings, Some(stderr)).map_err(Fatal::usage)?;
        let room = Room::for_candidate(store, &settings);
        let envelope = Envelope::of(&self.task.variables);
        block_on(async {
            let mut job = Job::prepare(plan).map_err(Fatal::internal)?;
            let tether = Tether::new(orders.into());
            job.tether = Some(tether.map_err(Fatal::internal)?);
            let output = JobOutput::start(streams, &settings, envelope.is_some())
                .map_err(Fatal::internal)?;
            let exit = Driver::new(&settings, born, &room, &mut job, &mut reporter)
                .keeping(tail)
                .map_err(Fatal::internal)?
                .run()
                .await;
            store_client::close(&*room.store).await;
            job.close();
            let (body, lost) = output.finish();
            if lost > 0 {
                let warning = format!("{lost} lines of output were dropped, as nobody read them");
                reporter.report(&Report::Warning(warning));
            }
            if let Some(envelope) = envelope.filter(|_| !body.is_empty())
                && let Err(error) = envelope.send(self.task.user.as_deref(), &self.room, &body)
            {
                reporter.report(&Report::Warning(format!(
                    "cannot mail the output: {error:#}"
                )));
            }
            reporter.close();
            Ok(exit)
        })
    }

    fn shell(&self) -> &str {
        self.task
            .variables
            .get("SHELL")
            .map_or("/bin/sh", String::as_str)
    }

    fn settings(&self, options: &Cron, store: Capabilities, tick: WallTime) -> Result<Settings> {
        let schedule = Schedule::load(&self.schedule, clock::zone_or_hosts)?;
        let mut rounds = Rounds::new(Cadence::Scheduled(schedule.into()), tick)?;
        rounds.host = identity(&options.id)?.1;
        if self.trigger.is_some() {
            rounds.force();
        }
        rounds.late = options.each.late;
        rounds.retries = options.each.retries.unwrap_or(0).into();
        rounds.retry_delay = options.each.retry_delay;
        rounds.fired_by = Some(FiredBy {
            crontab: self.crontab.clone(),
            takes_over: self.takes_over,
            trigger: self.trigger.clone(),
        });
        let settings = Unchecked {
            command: [self.shell(), "-c", &self.task.command]
                .map(OsString::from)
                .into(),
            rounds: Some(rounds),
            ..options.of_run(&self.room, store)?
        };
        settings.check()
    }

    fn program(&self, settings: &Settings) -> Result<Program> {
        let mut changes = vec![(VARIABLE, None), ("SHELL", Some(self.shell().to_owned()))];
        let mut ids = None;
        if let Some(user) = &self.task.user {
            let account = Account::named(user).context("the job's user is gone")?;
            changes.push(("HOME", Some(account.home.display().to_string())));
            changes.extend(["USER", "LOGNAME"].map(|name| (name, Some(user.clone()))));
            ids = account.ids;
        }
        let variables = self.task.variables.iter();
        changes.extend(variables.map(|(name, value)| (name.as_str(), Some(value.clone()))));
        let mut program = program(settings, changes)?;
        program.invocation.user = ids;
        Ok(program)
    }
}
