//! `lead-exec cron`: check the crontab, then stand for its leader.

pub mod file;
pub mod firing;
mod line;
mod options;

pub use options::Cron;

use super::config_file::ConfigFile;
use super::output::{complain, print};
use super::settings::{self, StoreConfig};
use super::store_client::{self, block_on};
use super::values;
use crate::core::cron::protocol::Start;
use crate::core::crontab::CronJob;
use crate::core::exit::{Exit, Fatal};
use crate::core::lease::Capabilities;
use crate::core::report::Report;
use crate::core::settings::Unchecked;
use crate::job::mail::{self, Envelope};
use crate::report::Reporter;
use crate::report::views::{Style, crontab};
use crate::run::Driver;
use crate::run::cron::{CronDriver, Crontab, FileWatch};
use crate::store::Room;
use crate::sys::account::{self, Account};
use crate::sys::spawn::Invocation;
use crate::sys::{clock, input};
use anyhow::{Context, Result};
use firing::Assignment;
use std::ffi::OsString;
use std::time::Duration;

/// A crontab file, and all that we were told about it.
struct Source {
    options: Cron,
    /// The words after `lead-exec cron`, with any password that they had.
    arguments: Vec<OsString>,
    room: String,
    config: Option<ConfigFile>,
    store: Capabilities,
}

/// `arguments` are the words that `options` were read from.
pub fn run(options: Cron, arguments: Vec<OsString>) -> Result<Exit, Fatal> {
    if options.check {
        return check(options, arguments);
    }
    let config = StoreConfig::resolve(&options.connection)?;
    let store = config.open()?;
    let source = Source {
        room: settings::room(options.room.room.clone()).map_err(Fatal::usage)?,
        options,
        arguments,
        config: config.file.clone(),
        store: store.capabilities(),
    };
    let watch = FileWatch::new(&source.options.file, clock::now());
    let settings = source
        .settings(&config)
        .and_then(Unchecked::check)
        .map_err(Fatal::usage)?;
    let jobs = source.load().map_err(Fatal::usage)?;
    let mut warnings = super::run::warnings(&config, &source.room);
    warnings.extend(mail_warning(&jobs));
    let mut reporter = Reporter::open(&settings, None).map_err(Fatal::usage)?;
    let room = Room::for_candidate(store, &settings);
    block_on(async {
        let mut cron =
            CronDriver::new(&settings, &room, &source, watch, jobs).map_err(Fatal::internal)?;
        warnings.iter().for_each(|warning| reporter.report(warning));
        let election = Driver::new(&settings, clock::now(), &room, &mut cron, &mut reporter);
        let exit = election.run().await;
        let exit = cron.finish(exit, &mut reporter).await;
        store_client::close(&*room.store).await;
        reporter.close();
        Ok(exit)
    })
}

fn check(options: Cron, arguments: Vec<OsString>) -> Result<Exit, Fatal> {
    let config = settings::load_file(&options.connection).map_err(Fatal::usage)?;
    input::configure(config.clone().map(|file| file.values).unwrap_or_default());
    let room = options.setting("LEAD_EXEC_ROOM").map_err(Fatal::usage)?;
    let source = Source {
        room: values::name("--room", room.as_deref().unwrap_or("NAME")).map_err(Fatal::usage)?,
        options,
        arguments,
        config,
        store: Capabilities::usual("the store"),
    };
    source
        .options
        .of_run(&source.room, source.store)
        .map_err(Fatal::usage)?;
    let jobs = source.load().map_err(Fatal::usage)?;
    if let Some(warning) = mail_warning(&jobs) {
        complain(&warning.message(""));
    }
    print(&crontab::table(&jobs, clock::wall(), Style::of_stdout()))?;
    Ok(Exit::SUCCESS)
}

fn mail_warning(jobs: &[CronJob]) -> Option<Report> {
    jobs.iter()
        .find_map(|job| Envelope::of(&job.task.variables))?;
    let error = mail::sendmail().err()?;
    Some(Report::Warning(format!(
        "output will only be logged, as {error}"
    )))
}

impl Source {
    fn settings(&self, config: &StoreConfig) -> Result<Unchecked> {
        self.store.require_data("lead-exec cron")?;
        self.options.require_plain_files()?;
        self.options.of_run(&self.room, self.store)?;
        Ok(Unchecked {
            is_password_withheld: config.is_password_withheld,
            ..self.options.of_scheduler(&self.room, self.store)?
        })
    }
}

impl Crontab for Source {
    fn load(&self) -> Result<Vec<CronJob>> {
        let path = &self.options.file;
        let text = input::read_lines(path, file::LARGEST)?;
        if self.options.system && !self.options.check {
            account::require_only_root_can_write(path)?;
        }
        file::parse(&text, self).with_context(|| path.display().to_string())
    }

    fn invocation(&self, start: &Start) -> Invocation {
        let assignment = Assignment {
            crontab: self.room.clone(),
            arguments: self.arguments.clone(),
            config: self.config.clone(),
            room: start.job.room.clone(),
            schedule: start.job.schedule.to_stored(),
            task: start.job.task.clone(),
            firing: start.firing.at,
            takes_over: start.takes_over,
            trigger: start.trigger.clone(),
        };
        assignment.invocation()
    }
}

impl file::Surroundings for Source {
    fn room(&self) -> &str {
        &self.room
    }

    fn is_system(&self) -> bool {
        self.options.system
    }

    fn options(&self, words: &[String]) -> Result<(Option<String>, Option<Duration>)> {
        if words.is_empty() {
            return Ok((None, self.options.each.late));
        }
        let room = options::room_in(words)?;
        let combined = Cron::for_job(&self.arguments, words)?;
        combined.of_run(&self.room, self.store)?;
        Ok((room, combined.each.late))
    }

    fn require_user(&self, name: &str) -> Result<()> {
        let account = Account::named(name)?;
        if self.options.check {
            Ok(())
        } else {
            account.require_right()
        }
    }

    fn agrees_with(&self, name: &str, value: &str) -> bool {
        let agrees = match name {
            "LEAD_EXEC_TTL" => {
                let ours = self.options.ttl().ok().flatten();
                ours.map(|ours| values::duration(value).ok() == Some(ours))
            }
            _ => self
                .options
                .setting(name)
                .ok()
                .flatten()
                .map(|ours| ours == value.trim()),
        };
        // `--check` may be run far from where the scheduler gets its settings.
        agrees.unwrap_or(self.options.check || value.is_empty())
    }
}
