//! Tells people, files and systemd what is going on. Nothing here can hold up the election.

pub mod job_output;
pub mod log;
mod outbox;
pub mod output_tail;
pub mod state_file;
mod systemd;
pub mod views;

use crate::core::election::protocol::Role;
use crate::core::reason::Reason;
use crate::core::report::Report;
use crate::core::settings::Settings;
use crate::core::time::Moment;
use crate::sys::clock;
use anyhow::{Context, Result};
use log::Log;
use outbox::WriteErrors;
use state_file::StateFile;
use std::fs::File;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};
use systemd::Systemd;

pub struct Reporter {
    log: Log,
    write_errors: Receiver<String>,
    state_file: Option<StateFile>,
    systemd: Option<Systemd>,
    ttl: Duration,
    shown: Option<(Role, Option<Reason>)>,
    waiting_since: Moment,
    refresh_at: Option<Moment>,
}

impl Reporter {
    /// Fails if a file cannot be written, so that a bad path stops us before any campaign.
    /// `stderr` is where standard error went, if it has been diverted.
    pub fn open(settings: &Settings, stderr: Option<File>) -> Result<Self> {
        let (write_errors, errors_seen) = WriteErrors::channel();
        let log = Log::open(settings.clone(), stderr, write_errors.clone())?;
        let ttl = settings.timing.ttl;
        let state_file = settings.output.state_file.as_ref().map(|path| {
            StateFile::create(
                path.clone(),
                &settings.room,
                &settings.candidate,
                ttl,
                write_errors,
            )
            .with_context(|| {
                format!(
                    "cannot write --state-file {}; choose a new file in a writable folder",
                    path.display()
                )
            })
        });
        Ok(Self {
            log,
            write_errors: errors_seen,
            state_file: state_file.transpose()?,
            systemd: Systemd::from_environment(settings.output.mode),
            ttl,
            shown: None,
            waiting_since: clock::now(),
            refresh_at: None,
        })
    }

    pub fn report(&mut self, report: &Report) {
        if let Report::Finished { .. } = report {
            self.waiting_since = clock::now();
        }
        self.log.write(report);
    }

    /// Shows our role in the state file, to systemd and on the terminal, if it has changed or
    /// `refresh_at` has come.
    pub fn show(&mut self, role: Role, reason: Option<Reason>) {
        self.report_write_errors();
        let now = clock::now();
        let is_shown = self
            .shown
            .as_ref()
            .is_some_and(|shown| shown.0 == role && shown.1 == reason);
        if is_shown && self.refresh_at.is_none_or(|at| now < at) {
            return;
        }
        let mut intervals = vec![];
        if let Some(state_file) = &mut self.state_file {
            state_file.write(Some(&role), reason.as_ref(), now);
            intervals.push(self.ttl / 2);
        }
        if let Some(systemd) = &mut self.systemd {
            systemd.show(&role, reason.as_ref());
            intervals.extend(systemd.watchdog_interval);
        }
        match &role {
            Role::Standby {
                leader: Some((leader, _)),
            } if self.log.is_on_terminal() => {
                self.log.show_live_line(leader, now - self.waiting_since);
                intervals.push(Duration::from_secs(1));
            }
            _ => self.log.clear_live_line(),
        }
        self.refresh_at = intervals.into_iter().min().map(|interval| now + interval);
        self.shown = Some((role, reason));
    }

    pub fn refresh_at(&self) -> Option<Moment> {
        self.refresh_at
    }

    pub fn flush(&mut self, longest: Duration) {
        let until = Instant::now() + longest;
        let state_file = self.state_file.as_mut().map(StateFile::outbox);
        state_file
            .into_iter()
            .chain(self.log.outboxes())
            .for_each(|outbox| outbox.flush(until));
    }

    pub fn close(mut self) {
        self.log.clear_live_line();
        if let Some(state_file) = &mut self.state_file {
            state_file.write(None, None, clock::now());
        }
        self.flush(Duration::from_secs(2));
        self.report_write_errors();
        self.flush(Duration::from_secs(1));
    }

    fn report_write_errors(&mut self) {
        while let Ok(cause) = self.write_errors.try_recv() {
            self.log.write(&Report::WriteFailed(cause));
        }
    }
}
