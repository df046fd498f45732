//! The main command: check the settings, then hold the election.

use super::options::Run;
use super::settings::{StoreConfig, or_variable};
use super::{block_on, settings, values};
use crate::core::election::Election;
use crate::core::election::protocol::Config;
use crate::core::election::timing::Timing;
use crate::core::exit::{Exit, Fatal};
use crate::core::receipts::Round;
use crate::core::report::{Report, Verbosity};
use crate::core::time::{WallTime, brief};
use crate::job::Job;
use crate::job::program::Program;
use crate::job::warden::Plan;
use crate::report::log::{Format, Log};
use crate::report::state_file::StateFile;
use crate::report::{Reporter, log};
use crate::run::driver;
use crate::store::redaction::without_password;
use crate::store::{Bid, Room};
use crate::sys::input::{self, variable};
use crate::sys::{clock, tree};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use std::time::Duration;

struct Setup {
    config: Config,
    plan: Plan,
    store: Room,
    reporter: Reporter,
    warnings: Vec<Report>,
}

pub fn run(options: Run) -> Result<Exit, Fatal> {
    let (born, tick) = (clock::now(), clock::wall());
    let Setup {
        config,
        plan,
        store,
        mut reporter,
        warnings,
    } = set_up(options, tick).map_err(Fatal::usage)?;
    block_on(async move {
        let mut job = Job::prepare(plan).map_err(Fatal::internal)?;
        warnings.iter().for_each(|warning| reporter.report(warning));
        let election = Election::new(config, born, fastrand::u64(..));
        let exit = driver::run(election, &store, &mut job, &mut reporter)
            .await
            .unwrap_or_else(|error| {
                reporter.report(&Report::Failed(format!("cannot wait for events: {error}")));
                Exit::INTERNAL
            });
        let _ = tokio::time::timeout(Duration::from_secs(1), store.backend.close()).await;
        reporter.close();
        job.close();
        Ok(exit)
    })
}

fn set_up(options: Run, tick: WallTime) -> Result<Setup> {
    let store_config = StoreConfig::resolve(options.connection)?;
    ensure!(
        options.room.room.as_deref() != Some("--"),
        "--room has no value; give it a name, before the --"
    );
    let room = settings::room(options.room)?;
    let candidate = values::name(
        "--id",
        &or_variable(options.id, "LEAD_EXEC_ID")?.unwrap_or_else(default_id),
    )?;
    let ttl = match options.ttl {
        Some(ttl) => Some(ttl),
        None => variable("LEAD_EXEC_TTL")?
            .map(|ttl| values::duration(&ttl).with_context(|| format!("bad LEAD_EXEC_TTL '{ttl}'")))
            .transpose()?,
    };
    let backend = store_config.open()?;
    let abilities = backend.abilities();
    let timing = Timing::new(ttl.unwrap_or(abilities.default_ttl), options.job.grace)?;
    ensure!(
        (abilities.shortest_ttl..=abilities.longest_ttl).contains(&timing.ttl),
        "{} takes a --ttl from {}s to {}s, not {}",
        abilities.name,
        abilities.shortest_ttl.as_secs(),
        abilities.longest_ttl.as_secs(),
        brief(timing.ttl)
    );
    let wait = if options.no_wait {
        Some(Duration::ZERO)
    } else {
        options.wait
    };
    let round = options.once_per.map(|period| Round { tick, period });

    let mut environment = vec![
        ("LEASE_ROOM", Some(room.clone())),
        ("LEASE_CANDIDATE", Some(candidate.clone())),
    ];
    if let Some(endpoint) =
        variable("LEAD_EXEC_ENDPOINT")?.filter(|endpoint| without_password(endpoint) != *endpoint)
    {
        environment.push(("LEAD_EXEC_ENDPOINT", Some(without_password(&endpoint))));
    }
    let program = Program::new(options.words.command, environment)
        .context("no command is given; write 'lead-exec --room NAME -- COMMAND'")?;
    let plan = options.job.plan(program, timing.grace);

    let bid = Bid {
        tick: round.map(|round| round.tick),
        stay: wait.into_iter().chain(options.once_per).min(),
        ..Bid::new(&room, &candidate, timing.ttl)
    };
    let store = Room::new(backend, bid);

    let log = Log::open(log::Settings {
        room: room.clone(),
        candidate: candidate.clone(),
        verbosity: match (options.quiet, options.verbose) {
            (true, _) => Verbosity::Quiet,
            (false, false) => Verbosity::Normal,
            (false, true) => Verbosity::Verbose,
        },
        format: options
            .log_format
            .map_or_else(log_format_from_variable, Ok)?,
        file: or_variable(options.log_file, "LEAD_EXEC_LOG_FILE")?,
        waits_for_ever: wait.is_none() && round.is_none(),
        once_per: round.is_some(),
        skip_is_success: options.busy_code == 0,
    })?;
    let state_file = options.state_file.map(|path| {
        let cure = format!(
            "cannot write --state-file {}; choose a new file in a writable folder",
            path.display()
        );
        StateFile::create(path, &room, &candidate, timing.ttl).context(cure)
    });
    let reporter = Reporter::new(log, state_file.transpose()?, timing.ttl);

    let receipt_lifetime = abilities.retention;
    let config = Config {
        candidate,
        timing,
        wait,
        busy_code: options.busy_code,
        rejoin: options.rejoin,
        round,
        receipt_lifetime,
    };
    Ok(Setup {
        config,
        plan,
        store,
        reporter,
        warnings: warnings(&store_config, &room),
    })
}

fn default_id() -> String {
    format!("{}:{}", input::host_name(), std::process::id())
}

fn log_format_from_variable() -> Result<Format> {
    let Some(name) = variable("LEAD_EXEC_LOG_FORMAT")? else {
        return Ok(Format::Text);
    };
    Format::from_str(&name, true)
        .ok()
        .with_context(|| format!("LEAD_EXEC_LOG_FORMAT must be text or json, not '{name}'"))
}

fn warnings(store_config: &StoreConfig, room: &str) -> Vec<Report> {
    let mut warnings = store_config.endpoint.warnings(room);
    if !tree::is_visible() {
        warnings.push(
            "/proc is not mounted, so processes that leave the job's process group cannot be stopped; mount it"
                .to_owned(),
        );
    }
    let no_endpoint = store_config.is_default.then_some(Report::NoEndpoint);
    no_endpoint
        .into_iter()
        .chain(warnings.into_iter().map(Report::Warning))
        .collect()
}
