//! The main command: check the settings, then hold the election.

use super::options::Run;
use super::settings::{self, StoreConfig};
use super::store_client::{self, block_on};
use super::values;
use super::values::{or_parsed, or_variable};
use crate::core::exit::{Exit, Fatal};
use crate::core::lease::Capabilities;
use crate::core::report::Report;
use crate::core::settings::{Mode, Settings, Unchecked};
use crate::core::time::WallTime;
use crate::core::timing::Timing;
use crate::job::Job;
use crate::job::program::Program;
use crate::net::within;
use crate::report::Reporter;
use crate::report::output_tail::OutputTail;
use crate::run::Driver;
use crate::store::{Bid, Room, Store};
use crate::sys::{clock, input, tree};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::rc::Rc;
use std::time::Duration;

/// With `--no-wait`, a pipe gets as long to deliver a setting as the store gets to answer.
const NO_WAIT_TIMEOUT: Duration = Duration::from_secs(5);

pub fn run(options: Run) -> Result<Exit, Fatal> {
    let born = clock::now();
    let tick = clock::wall();
    match wait(&options) {
        Some(Duration::ZERO) => input::give_up_on_files_after(NO_WAIT_TIMEOUT),
        Some(wait) => input::give_up_on_files_after(wait),
        None => {}
    }
    let config = StoreConfig::resolve(&options.connection)?;
    let store = config.open()?;
    let settings = check(&options, &config, store.capabilities(), tick).map_err(Fatal::usage)?;
    let program = program(&settings, vec![]).map_err(Fatal::usage)?;
    let plan = options.job.plan(program, settings.timing.grace);
    let output = options.job.divert_output(settings.store)?;
    let stderr = output.as_ref().map(OutputTail::real_stderr).transpose();
    let stderr = stderr.map_err(Fatal::internal)?;
    block_on(async move {
        let mut job = Job::prepare(plan).map_err(Fatal::internal)?;
        let settings = match options.rounds.needs_stored_schedule() {
            true => with_stored_schedule(&options, &settings, &store, tick)
                .await
                .map_err(|fatal| config.explain(fatal))?,
            false => settings,
        };
        let mut reporter = Reporter::open(&settings, stderr).map_err(Fatal::usage)?;
        let room = Room::for_candidate(store, &settings);
        for warning in warnings(&config, &settings.room) {
            reporter.report(&warning);
        }
        let exit = Driver::new(&settings, born, &room, &mut job, &mut reporter)
            .keeping(output)
            .map_err(Fatal::internal)?
            .run()
            .await;
        store_client::close(&*room.store).await;
        reporter.close();
        job.close();
        Ok(exit)
    })
}

fn check(
    options: &Run,
    config: &StoreConfig,
    store: Capabilities,
    tick: WallTime,
) -> Result<Settings> {
    options.job.check()?;
    let (candidate, host) = identity(&options.id)?;
    let ttl = or_parsed(options.ttl, "LEAD_EXEC_TTL", values::duration)?;
    let settings = Unchecked {
        room: settings::room(options.room.room.clone())?,
        candidate,
        command: command(options),
        store,
        is_password_withheld: config.is_password_withheld,
        timing: Timing::new(ttl.unwrap_or(store.default_ttl), options.job.grace)?,
        wait: wait(options),
        busy_code: options.busy_code,
        rejoin: options.rejoin,
        rounds: options.rounds.rounds(tick, host)?,
        slots: options.leader.slots,
        campaign_delay: options.leader.campaign_delay.unwrap_or_default(),
        checks: options.leader.checks.checks()?,
        on_finish: options.on_finish.clone(),
        output: options.output.output(Mode::Plain)?,
    };
    settings.check()
}

/// The settings of a `--force` that has no `--once-per`, with that of the room's last run.
async fn with_stored_schedule(
    options: &Run,
    settings: &Settings,
    store: &Rc<dyn Store>,
    tick: WallTime,
) -> Result<Settings, Fatal> {
    settings
        .store
        .require_data("--force without --once-per")
        .map_err(Fatal::usage)?;
    let room = Room::new(Rc::clone(store), Bid::onlooker(&settings.room, &**store));
    let cadence = within(store_client::TIMEOUT, room.glance())
        .await?
        .cadence()
        .ok_or_else(|| {
            Fatal::usage(format!(
                "room {} has no stored schedule for --force; check its name, or give --once-per",
                room.name
            ))
        })?;
    let with_rounds = || {
        let rounds = options
            .rounds
            .with_cadence(cadence, tick, identity(&options.id)?.1)?;
        Unchecked {
            rounds: Some(rounds),
            ..Unchecked::clone(settings)
        }
        .check()
    };
    with_rounds().map_err(Fatal::usage)
}

fn command(options: &Run) -> Vec<OsString> {
    match &options.line {
        Some(line) => vec!["/bin/sh".into(), "-c".into(), line.clone()],
        None => options.words.command.clone(),
    }
}

fn wait(options: &Run) -> Option<Duration> {
    options.wait.or(options.no_wait.then_some(Duration::ZERO))
}

/// The candidate's id; and the `--id` again, or the host in a default id.
pub fn identity(option: &Option<String>) -> Result<(String, String)> {
    let id = or_variable(option.clone(), "LEAD_EXEC_ID")?;
    let candidate = values::name("--id", &id.clone().unwrap_or_else(default_id))?;
    let host = id.map_or_else(input::host_name, |_| candidate.clone());
    Ok((candidate, host))
}

pub fn default_id() -> String {
    format!("{}:{}", input::host_name(), std::process::id())
}

/// `changes` are made to the job's environment, in which `None` removes a variable.
pub fn program(settings: &Settings, changes: Vec<(&str, Option<String>)>) -> Result<Program> {
    let of_lease = vec![
        ("LEASE_ROOM", Some(settings.room.clone())),
        ("LEASE_CANDIDATE", Some(settings.candidate.clone())),
        ("LEASE_SLOTS", settings.slots.map(|slots| slots.to_string())),
    ];
    let environment = [settings::withhold_password()?, changes, of_lease].concat();
    Program::new(settings.command.clone(), environment)
        .context("no command is given; write 'lead-exec --room NAME -- COMMAND', or -c 'LINE' for a shell line")
}

pub fn warnings(store: &StoreConfig, room: &str) -> Vec<Report> {
    let mut warnings = store.reports();
    warnings.extend(
        store
            .endpoint
            .warnings(room)
            .into_iter()
            .map(Report::Warning),
    );
    if !tree::is_visible() {
        let text = "/proc is not mounted, so processes that leave the job's process group \
                    cannot be stopped; mount it";
        warnings.push(Report::Warning(text.to_owned()));
    }
    warnings
}
