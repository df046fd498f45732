//! Reads a crontab into jobs, and refuses whatever could mean two things.

use super::line::{self, Line};
use crate::cli::config_file::PREFIX;
use crate::cli::values;
use crate::core::crontab::{CronJob, Task, short_hash};
use crate::core::schedule::Schedule;
use crate::core::text::excerpt;
use crate::job::mail;
use crate::store::redaction::without_password;
use crate::sys::{account, clock, files};
use anyhow::{Context, Result, bail, ensure};
use jiff::tz::TimeZone;
use std::collections::BTreeMap;
use std::time::Duration;

pub const LARGEST: u64 = 1 << 20;
const MOST_JOBS: usize = 1000;
/// A run gets its task in one variable, and Linux takes none of over 128 KiB.
const LONGEST_TASK: usize = 64 * 1024;

/// What the command line adds to the file.
pub trait Surroundings {
    /// The crontab's own room.
    fn room(&self) -> &str;

    /// Whether the file has a column of users.
    fn is_system(&self) -> bool;

    /// Checks the options of a job. Gives their `--room`, and the `--late` that holds for it.
    fn options(&self, words: &[String]) -> Result<(Option<String>, Option<Duration>)>;

    /// Checks that a job can be run as this user.
    fn require_user(&self, name: &str) -> Result<()>;

    /// Whether the file may give one of our own variables this value.
    fn agrees_with(&self, name: &str, value: &str) -> bool;
}

struct Parser<'a> {
    surroundings: &'a dyn Surroundings,
    /// The zone where the file sets no `CRON_TZ`.
    default_zone: TimeZone,
    zone: TimeZone,
    variables: BTreeMap<String, String>,
    /// The options for the next job, and the line of the last comment that gave any.
    options: Option<(Vec<String>, usize)>,
    jobs: Vec<CronJob>,
}

pub fn parse(text: &str, surroundings: &dyn Surroundings) -> Result<Vec<CronJob>> {
    let zone = values::default_zone()?;
    let mut parser = Parser {
        surroundings,
        default_zone: zone.clone(),
        zone,
        variables: BTreeMap::new(),
        options: None,
        jobs: vec![],
    };
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    let lines = text.split(line_end).map(|line| line.trim_end_matches('\r'));
    for (number, line) in (1..).zip(lines) {
        // An error names the line and never shows its command, which may hold a secret.
        parser
            .read(number, line)
            .with_context(|| format!("line {number}"))?;
    }
    if let Some((_, number)) = parser.options {
        bail!("line {number}: no job follows these options; put them above their job");
    }
    ensure!(
        !parser.jobs.is_empty(),
        "it has no jobs; write one like '0 3 * * * COMMAND'"
    );
    Ok(parser.jobs)
}

impl Parser<'_> {
    fn read(&mut self, number: usize, text: &str) -> Result<()> {
        match (line::parse(text)?, &self.options) {
            (Line::Disabled, Some((_, above))) => bail!(
                "this job is commented out, so its options on line {above} would go to the next \
                 job; remove those too"
            ),
            (Line::Nothing | Line::Disabled, _) => {}
            (Line::Options(words), earlier) => {
                let mut all = earlier.clone().unwrap_or_default().0;
                all.extend(words);
                self.surroundings.options(&all)?;
                self.options = Some((all, number));
            }
            (Line::Variable(name, value), _) => self.set(name, value)?,
            (Line::Job(schedule, rest), _) => {
                let job = self.job(number, &schedule, rest)?;
                self.add(job)?;
            }
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        match name {
            "CRON_TZ" if value.is_empty() => self.zone = self.default_zone.clone(),
            "CRON_TZ" => self.zone = clock::zone(&excerpt(value))?,
            "MAILTO" | "MAILFROM" => _ = mail::addresses(value).context(name.to_owned())?,
            "SHELL" => ensure!(!value.is_empty(), "SHELL is empty; name one like /bin/bash"),
            _ => ensure!(
                !name.starts_with(PREFIX) || self.surroundings.agrees_with(name, value),
                "{} differs from the scheduler's own setting, and here it would reach only the \
                 commands; set it for 'lead-exec cron' itself, or in front of one command",
                excerpt(name)
            ),
        }
        // The store's password is kept from a job, wherever it was written.
        let value = match name {
            "LEAD_EXEC_TOKEN" => return Ok(()),
            "LEAD_EXEC_ENDPOINT" => without_password(value),
            _ => value.to_owned(),
        };
        self.variables.insert(name.to_owned(), value);
        Ok(())
    }

    fn job(&mut self, line: usize, schedule: &str, rest: &str) -> Result<CronJob> {
        let schedule = Schedule::parse(schedule, self.zone.clone())?;
        let (user, command) = self.user_and_command(rest)?;
        let task = Task {
            command: line::command(command)?,
            variables: self.variables.clone(),
            user,
            options: self.options.take().unwrap_or_default().0,
        };
        ensure!(
            serde_json::to_vec(&task)?.len() <= LONGEST_TASK,
            "the job's command, options and variables are over 64 KiB; move some into a script"
        );
        let (room, late) = self.surroundings.options(&task.options)?;
        let crontab = self.surroundings.room();
        let room = room.unwrap_or_else(|| {
            let name = line::program_name(&task.command);
            format!("{crontab}/{name}-{}", short_hash(&task.command))
        });
        let room = values::name("the job's room", &room)?;
        ensure!(
            room != crontab,
            "{room} is the crontab's own room; give the job another"
        );
        Ok(CronJob {
            room,
            line,
            schedule,
            late,
            task,
        })
    }

    fn user_and_command<'a>(&self, text: &'a str) -> Result<(Option<String>, &'a str)> {
        let (first, rest) = line::first_word(text);
        if self.surroundings.is_system() {
            ensure!(
                // A word that is no name is a piece of the command, and must not be shown.
                !rest.is_empty() && !first.contains(['=', '/', ':']),
                "with --system, write a user and then a command"
            );
            self.surroundings.require_user(first)?;
            return Ok((Some(first.to_owned()), rest));
        }
        let path = self.variables.get("PATH").cloned();
        let path = path.or_else(|| std::env::var("PATH").ok());
        let is_user = first == "root" || (!first.contains('/') && account::exists(first));
        ensure!(
            !is_user
                || rest.is_empty()
                || files::find_program(first, &path.unwrap_or_default()).is_some(),
            "'{first}' is a user and no command; for a file from /etc/cron.d, give --system"
        );
        Ok((None, text))
    }

    fn add(&mut self, job: CronJob) -> Result<()> {
        let Some(same) = self.jobs.iter_mut().find(|other| other.room == job.room) else {
            ensure!(
                self.jobs.len() < MOST_JOBS,
                "a crontab may have at most {MOST_JOBS} jobs; split it"
            );
            self.jobs.push(job);
            return Ok(());
        };
        let line = same.line;
        ensure!(
            same.task.command == job.task.command,
            "line {line} has room {} too, for another command; give each job its own --room",
            job.room
        );
        ensure!(
            same.task == job.task,
            "line {line} has the same command with other variables, user or options, so this \
             could be one job or two; make them equal, or write '# lead-exec: --room NAME' above \
             one with a name of its own"
        );
        same.schedule.merge(&job.schedule)
    }
}
