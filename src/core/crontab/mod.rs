//! The jobs of a crontab, and what is stored of them. `core/cron` fires them.

pub mod declaration;
pub mod status;

use super::ledger::WatchedSchedule;
use super::schedule::Schedule;
use super::text::hex;
use super::time::{WallTime, millis};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;
use std::time::Duration;

/// One command of a crontab, with all its schedules.
#[derive(Clone, Debug)]
pub struct CronJob {
    pub room: String,
    /// The number of its first line in the file.
    pub line: usize,
    pub schedule: Schedule,
    /// The value of `--late`.
    pub late: Option<Duration>,
    pub task: Task,
}

/// What a job runs, and how. It may hold secrets, so it is never stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub command: String,
    pub variables: BTreeMap<String, String>,
    pub user: Option<String>,
    /// The words of its `# lead-exec:` comments.
    pub options: Vec<String>,
}

impl CronJob {
    pub fn watched_since(&self, since: WallTime) -> WatchedSchedule {
        WatchedSchedule {
            stored: self.schedule.to_stored(),
            late_ms: self.late.map(millis),
            since: Some(since),
        }
    }
}

/// Eight hex digits: too few to give away a password in `text`. Rooms are named by it, so it is a
/// stored format.
pub fn short_hash(text: &str) -> String {
    hex(&digest(&SHA256, text.as_bytes()).as_ref()[..4])
}

/// Equal for two hosts whose jobs are the same and fire at the same moments.
pub fn fingerprint<'a>(jobs: impl Iterator<Item = &'a CronJob>) -> String {
    // Zones are compared by their effect, on 1 January and 1 July 2024, as their names may differ.
    const SEASONS: [WallTime; 2] = [WallTime(1_704_067_200_000), WallTime(1_719_792_000_000)];
    let of_job = |job: &CronJob| {
        let stored = job.schedule.to_stored();
        let expressions: Vec<_> = stored.expressions().map(|one| &one.expression).collect();
        let firings = SEASONS.map(|day| job.schedule.after(day));
        short_hash(&json!([job.room, job.task, expressions, firings]).to_string())
    };
    short_hash(&jobs.map(of_job).collect::<String>())
}
