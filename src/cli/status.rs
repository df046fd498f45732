//! `lead-exec status`: reads a room, and never campaigns.

use super::options::Status;
use super::settings::StoreConfig;
use super::{PATIENCE, block_on, complain, print, settings};
use crate::core::exit::{Exit, Fatal};
use crate::core::failure::Answer;
use crate::core::lease::Leader;
use crate::core::receipts::Receipt;
use crate::core::report::Report;
use crate::core::text::{json_line, printable};
use crate::core::time::{WallTime, brief, millis};
use crate::net::within;
use crate::store::Room;
use crate::sys::clock;
use serde_json::{Value, json};
use std::time::Duration;

const SCHEMA_VERSION: u32 = 1;
/// How often a vacant room is looked at, for a store that cannot notify.
const VACANT_POLL: Duration = Duration::from_secs(15);

struct View {
    room: String,
    at: WallTime,
    leader: Option<Leader>,
    /// `None` if the store keeps no record.
    runs: Option<Vec<Receipt>>,
}

pub fn run(options: Status) -> Result<Exit, Fatal> {
    let store_config = StoreConfig::resolve(&options.connection).map_err(Fatal::usage)?;
    let room = settings::room(&options.room).map_err(Fatal::usage)?;
    let store = store_config.visit(&room).map_err(Fatal::usage)?;
    if let (Some(_), Some(lifetime)) = (options.max_age, store.backend.abilities().retention) {
        let lifetime = brief(lifetime);
        return Err(Fatal::usage(format!(
            "--max-age needs a record of runs, and this store forgets them after {lifetime}; use another store"
        )));
    }
    if store_config.is_default {
        complain(&Report::NoEndpoint.message(&room));
    }
    block_on(async move {
        let view = within(PATIENCE, View::read(&store, &room)).await?;
        if options.watch {
            return follow(&store, view, options.json).await;
        }
        print(&if options.json {
            json_line(&view.json())
        } else {
            view.table()
        })?;
        match options.max_age {
            Some(max_age) => view.judge_age(max_age),
            None if view.leader.is_some() => Ok(Exit::SUCCESS),
            None => Ok(Exit::NO),
        }
    })
}

/// Outlasts outages, with one line for each.
async fn follow(store: &Room, mut view: View, json: bool) -> Result<Exit, Fatal> {
    let (mut shown, mut failing) = (None, false);
    loop {
        let gist = view.gist();
        if shown.as_ref() != Some(&gist) {
            print(&if json {
                json_line(&view.json())
            } else {
                printable(&format!("{} {gist}", view.at)) + "\n"
            })?;
            shown = Some(gist);
        }
        let look_in = view.leader.as_ref().map_or(VACANT_POLL, |leader| {
            leader.retry_after.max(Duration::from_millis(50))
        });
        let next = match tokio::time::timeout(look_in, store.lease.watch()).await {
            Ok(Ok(leader)) => within(PATIENCE, View::with(store, &view.room, leader)).await,
            unwatched => {
                if unwatched.is_ok() {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                within(PATIENCE, View::read(store, &view.room)).await
            }
        };
        let was_failing = std::mem::replace(&mut failing, next.is_err());
        match next {
            Ok(next) => view = next,
            Err(failure) => {
                if !was_failing {
                    complain(&Report::Unreachable(failure.message).message(&view.room));
                }
                tokio::time::sleep(
                    failure
                        .retry_after
                        .unwrap_or_default()
                        .max(Duration::from_secs(1)),
                )
                .await;
            }
        }
    }
}

impl View {
    async fn read(store: &Room, room: &str) -> Answer<Self> {
        Self::with(store, room, store.lease.leader().await?).await
    }

    async fn with(store: &Room, room: &str, leader: Option<Leader>) -> Answer<Self> {
        let at = clock::wall();
        let runs = if store.backend.abilities().retention.is_none() {
            Some(store.all_receipts().await?)
        } else {
            None
        };
        Ok(Self {
            room: room.to_owned(),
            at,
            leader,
            runs,
        })
    }

    fn last_run(&self) -> Option<&Receipt> {
        self.runs.as_ref()?.last()
    }

    fn last_success(&self) -> Option<&Receipt> {
        self.runs.as_ref()?.iter().rfind(|run| run.status == 0)
    }

    fn judge_age(&self, max_age: Duration) -> Result<Exit, Fatal> {
        let cause = match self.last_success().map(|run| self.at.since(run.finished())) {
            Some(age) if age <= max_age => return Ok(Exit::SUCCESS),
            Some(age) => {
                format!(
                    "the last successful run ended {} ago, and --max-age is {}",
                    brief(age),
                    brief(max_age)
                )
            }
            None => "no successful run is recorded; only runs with --once-per are".to_owned(),
        };
        Err(Fatal::new(Exit::NO, cause))
    }

    /// All that a renewal does not change.
    fn gist(&self) -> String {
        let leader = self
            .leader
            .as_ref()
            .map_or("vacant".to_owned(), |leader| format!("{leader} leads"));
        self.last_run()
            .map_or(leader.clone(), |run| format!("{leader}; last run by {run}"))
    }

    fn table(&self) -> String {
        let mut rows = vec![("room", self.room.clone())];
        match &self.leader {
            None => rows.push(("leader", "none".to_owned())),
            Some(leader) => {
                rows.push(("leader", leader.id.clone()));
                rows.extend(leader.term.map(|term| ("term", term.to_string())));
                rows.extend(leader.since.map(|since| {
                    (
                        "since",
                        format!("{since} ({} ago)", brief(self.at.since(since))),
                    )
                }));
                rows.push((
                    "expires",
                    format!(
                        "{} (in {}, unless renewed)",
                        self.at + leader.remaining,
                        brief(leader.remaining)
                    ),
                ));
                rows.push(("retry after", brief(leader.retry_after)));
            }
        }
        let no_run = if self.runs.is_some() {
            "none recorded (--once-per records runs)"
        } else {
            "not kept by this store"
        };
        rows.push((
            "last run",
            self.last_run()
                .map_or(no_run.to_owned(), Receipt::to_string),
        ));
        rows.extend(
            self.last_success()
                .filter(|run| Some(*run) != self.last_run())
                .map(|run| ("last success", run.to_string())),
        );
        rows.iter()
            .map(|(label, value)| format!("{label:<13}{}\n", printable(value)))
            .collect()
    }

    fn json(&self) -> Value {
        let run = |run: &Receipt| {
            json!({
                "candidate": run.candidate,
                "term": run.term,
                "tick": run.tick.to_string(),
                "started_at": run.started.to_string(),
                "duration_ms": run.duration_ms,
                "status": run.status,
            })
        };
        let leader = self.leader.as_ref();
        json!({
            "schema_version": SCHEMA_VERSION,
            "time": self.at.to_string(),
            "room": self.room,
            "leader": leader.map(|leader| &leader.id),
            "term": leader.and_then(|leader| leader.term),
            "since": leader.and_then(|leader| Some(leader.since?.to_string())),
            "expires_at": leader.map(|leader| (self.at + leader.remaining).to_string()),
            "retry_after_ms": leader.map_or(0, |leader| millis(leader.retry_after)),
            "keeps_runs": self.runs.is_some(),
            "last_run": self.last_run().map(run),
            "last_success": self.last_success().map(run),
        })
    }
}
