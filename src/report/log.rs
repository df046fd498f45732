//! Events as lines, on standard error and in `--log-file`.

use super::outbox::{Outbox, WriteErrors};
use crate::core::lease::Term;
use crate::core::reason::Reason;
use crate::core::report::{Report, Verbosity};
use crate::core::settings::{Format, Mode, Settings};
use crate::core::skip::Skip;
use crate::core::text::{json_line, printable};
use crate::core::time::brief;
use crate::sys::clock;
use crate::sys::files::open_for_appending;
use crate::sys::tty::Tty;
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::fs::File;
use std::io::{IsTerminal, Write, stderr};
use std::time::Duration;

const ERASE_LINE: &str = "\r\x1b[K";

pub struct Log {
    settings: Settings,
    term: Option<Term>,
    stderr: Outbox,
    file: Option<Outbox>,
    told_waiting: bool,
    told_outage: bool,
    /// The terminal on which a standby keeps one line up to date, if there is one.
    tty: Option<Tty>,
    live_line_shown: bool,
}

impl Log {
    pub(super) fn open(
        settings: Settings,
        diverted: Option<File>,
        mut write_errors: WriteErrors,
    ) -> Result<Self> {
        let file = match settings.output.log_file.clone() {
            Some(path) => {
                // A scheduler has tried it at its start, and a log must not cost a firing.
                let tried =
                    (settings.output.mode != Mode::Firing).then(|| open_for_appending(&path));
                tried.transpose().with_context(|| {
                    format!(
                        "cannot write --log-file {}; choose a writable path",
                        path.display()
                    )
                })?;
                // Opening for each line follows a rotation, and one append keeps a line whole.
                Some(Outbox::new(move |line| {
                    let written = open_for_appending(&path)
                        .and_then(|mut file| file.write_all(line.as_bytes()));
                    write_errors.note("--log-file", &path, written);
                }))
            }
            None => None,
        };
        let plain = settings.output.format == Format::Text
            && settings.output.verbosity == Verbosity::Normal
            && settings.output.mode == Mode::Plain
            && settings.rounds.is_none();
        let is_live = plain
            && stderr().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Ok(Self {
            settings,
            term: None,
            stderr: match diverted {
                Some(mut file) => Outbox::new(move |text| _ = file.write_all(text.as_bytes())),
                None => Outbox::new(|text| _ = stderr().write_all(text.as_bytes())),
            },
            file,
            told_waiting: false,
            told_outage: false,
            tty: is_live.then(Tty::controlling).flatten(),
            live_line_shown: false,
        })
    }

    pub fn write(&mut self, report: &Report) {
        match report {
            Report::Elected(term) => self.term = Some(*term),
            Report::Waiting { .. } | Report::Unreachable(_) | Report::HoldingBack { .. } => {
                self.term = None
            }
            _ => {}
        }
        let Some(mut message) = self.message(report) else {
            return;
        };
        let as_json = (self.settings.output.format == Format::Json)
            .then(|| json_line(&self.json(report, &message)));
        if let Some(file) = &mut self.file {
            let room = &self.settings.room;
            let candidate = &self.settings.candidate;
            let term = self.term.map_or("-".to_owned(), |term| term.to_string());
            let text = format!(
                "{} {} room={room:?} candidate={candidate:?} term={term} {message}",
                clock::wall(),
                report.name()
            );
            file.send(as_json.clone().unwrap_or_else(|| printable(&text) + "\n"));
        }
        if self.verbosity_of(report) <= self.settings.output.verbosity {
            let is_busy = matches!(report, Report::Waiting { leader, .. } if !leader.is_forgotten);
            let is_daemon = self.settings.rejoin || self.settings.slots.is_some();
            match self.settings.output.mode {
                Mode::Plain if is_busy && !is_daemon && self.settings.rounds.is_none() => {
                    message.push_str(" (in a crontab, --once-per or --no-wait would skip instead)")
                }
                Mode::Firing => message = format!("[{}] {message}", self.settings.room),
                Mode::Plain | Mode::Scheduler => {}
            }
            self.clear_live_line();
            self.stderr
                .send(as_json.unwrap_or_else(|| format!("lead-exec: {}\n", printable(&message))));
        }
    }

    /// `None` for news of "the job" from a scheduler, which has none of its own.
    fn message(&self, report: &Report) -> Option<String> {
        let room = &self.settings.room;
        Some(match (self.settings.output.mode, report) {
            (Mode::Firing, Report::Elected(term)) => format!("starting the job, with term {term}"),
            (Mode::Scheduler, Report::Elected(term)) => {
                format!("firing the jobs of crontab {room}, with term {term}")
            }
            (Mode::Scheduler, Report::Lost(cause)) => format!(
                "no longer firing the jobs of crontab {room}, as its lease is lost: {cause}"
            ),
            (Mode::Scheduler, Report::SteppingDown(reason)) => {
                format!("no longer firing the jobs of crontab {room}: {reason}")
            }
            (Mode::Scheduler, Report::Stopping(_) | Report::Finished { .. }) => return None,
            _ => report.message(room),
        })
    }

    /// The least verbosity at which `report` is printed. A standby says only once whom it waits
    /// for, and once that the store is down.
    fn verbosity_of(&mut self, report: &Report) -> Verbosity {
        if let Report::Elected(_) = report {
            (self.told_waiting, self.told_outage) = (false, false);
        }
        // A crontab's log is mailed to nobody. And someone who typed the line must not take
        // silence for a run.
        let is_wanted = match report {
            Report::Elected(_) | Report::Finished { .. } => {
                self.settings.output.mode != Mode::Plain
            }
            Report::Skipped(Skip::Done { .. }) => stderr().is_terminal(),
            Report::Skipped(_) => {
                self.settings.output.mode != Mode::Plain || stderr().is_terminal()
            }
            _ => false,
        };
        if is_wanted {
            return report.verbosity().min(Verbosity::Normal);
        }
        let is_routine = match report {
            Report::Waiting { leader, .. } if leader.is_forgotten => false,
            Report::Waiting { .. } => {
                std::mem::replace(&mut self.told_waiting, true)
                    || self.settings.rounds.is_some()
                    || self.has_live_line()
            }
            Report::Unreachable(_) => {
                std::mem::replace(&mut self.told_outage, true) || self.settings.stay().is_some()
            }
            // Cron would mail these at every firing, from every host.
            Report::HoldingBack {
                reason: Reason::Unfit(_) | Reason::HandOver { .. },
                ..
            } => self.settings.rounds.is_some(),
            Report::Skipped(Skip::HeldBack(Reason::Paused(_)))
                if self
                    .settings
                    .rounds
                    .as_ref()
                    .is_some_and(|rounds| !rounds.forced) =>
            {
                true
            }
            // With `--busy-code 0` a skip is a success, and successes are silent.
            Report::Skipped(Skip::Busy(_) | Skip::HeldBack(_)) => self.settings.busy_code == 0,
            _ => false,
        };
        if is_routine {
            Verbosity::Verbose
        } else {
            report.verbosity()
        }
    }

    fn json(&self, report: &Report, message: &str) -> Value {
        let mut event = report.details();
        event["time"] = json!(clock::wall().to_string());
        event["event"] = json!(report.name());
        event["room"] = json!(self.settings.room);
        event["candidate"] = json!(self.settings.candidate);
        event["term"] = json!(self.term);
        event["message"] = json!(message);
        event
    }

    pub fn is_on_terminal(&self) -> bool {
        self.tty.is_some()
    }

    /// A standby in the background must not scribble over the prompt.
    fn has_live_line(&self) -> bool {
        self.tty.as_ref().is_some_and(Tty::is_ours)
    }

    pub fn show_live_line(&mut self, leader: &str, waited: Duration) {
        let Some(tty) = self.tty.as_ref().filter(|tty| tty.is_ours()) else {
            return;
        };
        let waited = brief(Duration::from_secs(waited.as_secs()));
        let line = printable(&format!(
            "lead-exec: waiting {waited}: {leader} leads room {}",
            self.settings.room
        ));
        // A wrapped line could not be redrawn, and any non-ASCII character may be two cells wide.
        let mut room_left = tty.columns().unwrap_or(80);
        let fits = |c: &char| {
            room_left = room_left.saturating_sub(if c.is_ascii() { 1 } else { 2 });
            room_left > 0
        };
        self.stderr.send(
            ERASE_LINE
                .chars()
                .chain(line.chars().take_while(fits))
                .collect(),
        );
        self.live_line_shown = true;
    }

    pub fn clear_live_line(&mut self) {
        if std::mem::take(&mut self.live_line_shown) && self.has_live_line() {
            self.stderr.send(ERASE_LINE.to_owned());
        }
    }

    pub fn outboxes(&mut self) -> impl Iterator<Item = &mut Outbox> {
        self.file.iter_mut().chain([&mut self.stderr])
    }
}
