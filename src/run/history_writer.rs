//! Writes runs into the room's ledger, beside the election and never in its way.

use crate::core::failure::{Answer, Failure, FailureKind};
use crate::core::ledger::{self, Draft, Outcome, Run, WatchedSchedule};
use crate::core::report::Report;
use crate::core::settings::Settings;
use crate::core::timing::backoff;
use crate::net::within;
use crate::store::Room;
use crate::store::names::Part;
use futures_util::future::LocalBoxFuture;
use std::collections::VecDeque;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// A start is written down this much later, so that the write does not compete with the job's
/// first steps, and a very short run needs only one.
const START_DELAY: Duration = Duration::from_millis(25);
const LONGEST_REQUEST: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A failure that passes within this many tries is not worth a word.
const QUIET_FAILURES: u32 = 6;

pub struct HistoryWriter<'a> {
    room: &'a Room,
    settings: &'a Settings,
    /// The runs with their output, oldest first. `writing` is about the first.
    unwritten: VecDeque<(Run, Option<Vec<u8>>)>,
    writing: Option<LocalBoxFuture<'a, Answer<Option<u8>>>>,
    failures: u32,
    last_failure: Option<Failure>,
    has_warned: bool,
}

/// One try at writing a run down.
struct Attempt {
    run: Run,
    output: Option<Vec<u8>>,
    pause: Duration,
}

impl<'a> HistoryWriter<'a> {
    pub fn new(room: &'a Room, settings: &'a Settings) -> Self {
        Self {
            room,
            settings,
            unwritten: VecDeque::new(),
            writing: None,
            failures: 0,
            last_failure: None,
            has_warned: false,
        }
    }

    /// `output` is what `--keep-output` has kept of a run that has ended.
    pub fn note(&mut self, mut run: Run, output: Option<Vec<u8>>) {
        run.kept_output = output.is_some();
        if !self.settings.store.keeps_data() {
            return;
        }
        // The end of a run replaces its start, and the ledger would drop the oldest anyway.
        self.unwritten
            .pop_back_if(|(last, _)| last.is_same_run(&run));
        let has_overflowed = self.unwritten.len() >= ledger::KEPT;
        if has_overflowed {
            self.unwritten.pop_front();
        }
        if has_overflowed || self.unwritten.is_empty() {
            self.writing = None;
            self.failures = 0;
        }
        self.unwritten.push_back((run, output));
    }

    /// Makes one try at writing, or waits for ever if all is written. Dropping it loses nothing.
    pub async fn work(&mut self) -> Option<Report> {
        let Some((run, output)) = self.unwritten.front() else {
            return std::future::pending().await;
        };
        let pause = match (&self.last_failure, run.outcome) {
            (Some(failure), _) if self.failures > 0 => {
                backoff(self.failures, LONGEST_PAUSE).max(failure.retry_after.unwrap_or_default())
            }
            (_, Outcome::Running) => START_DELAY,
            _ => Duration::ZERO,
        };
        let writing = self.writing.get_or_insert_with(|| {
            let attempt = Attempt {
                run: run.clone(),
                output: output.clone(),
                pause,
            };
            Box::pin(attempt.write(self.room, self.settings))
        });
        let written = writing.await;
        self.writing = None;
        match written {
            Ok(slots_before) => {
                self.move_on();
                self.settings.other_slot_count(slots_before?)
            }
            Err(failure) if failure.kind == FailureKind::Transient => {
                self.failures = self.failures.saturating_add(1);
                self.last_failure = Some(failure.clone());
                if self.failures == QUIET_FAILURES {
                    self.warn(failure)
                } else {
                    None
                }
            }
            Err(failure) => {
                self.move_on();
                self.warn(failure)
            }
        }
    }

    /// Writes what is left, before we exit.
    pub async fn finish(&mut self, limit: Duration) -> Vec<Report> {
        let mut reports = vec![];
        let the_rest = async {
            while !self.unwritten.is_empty() {
                reports.extend(self.work().await);
            }
        };
        let _ = timeout(limit, the_rest).await;
        self.writing = None;
        if !self.unwritten.is_empty() {
            let failure = self.last_failure.take();
            reports.extend(
                self.warn(
                    failure.unwrap_or(Failure::transient("the store did not answer in time")),
                ),
            );
        }
        reports
    }

    fn move_on(&mut self) {
        self.unwritten.pop_front();
        self.failures = 0;
        self.last_failure = None;
    }

    fn warn(&mut self, failure: Failure) -> Option<Report> {
        let has_warned = std::mem::replace(&mut self.has_warned, true);
        (!has_warned).then_some(Report::HistoryFailed(failure))
    }
}

impl Attempt {
    /// Gives the number of slots of the room's last run, if this run is new to the ledger.
    async fn write(self, room: &Room, settings: &Settings) -> Answer<Option<u8>> {
        if !self.pause.is_zero() {
            sleep(self.pause).await;
        }
        let schedule = settings.rounds.as_ref().and_then(WatchedSchedule::of);
        let editing = room.edit(Part::Ledger, async |found| {
            let draft = Draft::open(&found.text, &room.name).map_err(|error| {
                Failure::unusable(format!("{error:#}; 'lead-exec forget' clears it"))
            })?;
            let before = draft.before.slots_before(&self.run);
            Ok((draft.with_run(&self.run, schedule.clone()), before))
        });
        let slots_before = within(LONGEST_REQUEST, editing).await?;
        // The run's end comes first, as it seems to have vanished until that is written.
        if let Some(output) = &self.output {
            within(LONGEST_REQUEST, room.keep_output(&self.run, output)).await?;
        }
        Ok(slots_before)
    }
}
