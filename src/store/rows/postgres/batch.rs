//! Announces resigns that come together in one transaction.
//!
//! For each transaction that notifies, PostgreSQL wakes every listening backend of the database. So
//! only a resign that is alone notifies by itself. One that meets another leaves a mark in its row.
//! The first of those then waits while more marks come, ten steps at most, and announces them all.
//! One that finds another leaving a mark is a `Follower`: it waits for that announcement.
//!
//! Safety does not rest on it: a standby that hears nothing looks when the lease would have ended.

use super::follower::Follower;
use super::rush;
use super::session::Wire;
use super::table::{OLD_CHANNEL, PAYLOAD, Table};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_postgres::Error;

/// Lock 1 of a table is held by whoever is about to notify. The mark is an expiry of -1.
pub const RESIGNED: &str =
    "CASE WHEN pg_try_advisory_xact_lock(CAST(tableoid AS INT), 1) THEN 0 ELSE -1 END";

/// What `table::channel_of` gives, for a row whose name only the server knows.
const CHANNEL: &str = "CASE WHEN room LIKE 'lxh-%' THEN left(room, 44) \
    ELSE 'lxh-' || left(encode(sha256(convert_to(room, 'UTF8')), 'hex'), 40) END";

/// Our history and our exit cost the server more than a hand-over does. So they wait this long for
/// each hand-over that is still to come.
const PAUSE_FOR_EACH_MARK: Duration = Duration::from_millis(100);
pub const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Lock 4 is held by a resign that is leaving a mark, and will then look for a gatherer.
pub fn columns_of_a_resign() -> String {
    format!(
        ", expires_ms < 0 AS is_put_off,
  CASE WHEN expires_ms = 0 THEN NULL
    WHEN NOT pg_try_advisory_xact_lock(CAST(tableoid AS INT), 4) THEN {PAYLOAD} END AS awaited"
    )
}

/// Sees to it that a resign that has left a mark is announced, by us or by another. It is a task of
/// its own, because other rooms may rely on it: the resign's time limit must not cancel it.
#[derive(Clone)]
pub struct Announcing {
    began: Instant,
    /// How many marks it found.
    marks: Shared<LocalBoxFuture<'static, Option<u64>>>,
}

impl Announcing {
    pub fn begin(wire: &Arc<Wire>, table: &Table, follower: Option<Follower>) -> Self {
        let task = tokio::spawn(announce(Arc::clone(wire), table.name(), follower));
        Self {
            began: Instant::now(),
            // The resign stands even if this fails.
            marks: async { task.await.ok()?.ok() }.boxed_local().shared(),
        }
    }

    pub async fn finish(self) {
        self.marks.await;
    }

    /// Also waits while the server should be left to the hand-overs.
    pub async fn give_way(self) {
        let Ok(Some(marks)) = timeout_at(self.began + LONGEST_PAUSE, self.marks).await else {
            return;
        };
        let pause = PAUSE_FOR_EACH_MARK.saturating_mul(marks.try_into().unwrap_or(u32::MAX));
        sleep_until(self.began + pause.min(LONGEST_PAUSE)).await;
    }
}

async fn announce(
    wire: Arc<Wire>,
    table: String,
    follower: Option<Follower>,
) -> Result<u64, Error> {
    if let Some(follower) = follower
        && let Some(marks) = follower.await_announcement().await
    {
        return Ok(marks);
    }
    let found = wire
        .run(&survey(&table), &[])
        .await?
        .pop()
        .unwrap_or_default();
    let marks = found["marks"].as_u64().unwrap_or_default();
    if marks == 0 || found["is_gathering"] == true {
        return Ok(marks);
    }
    let clearing = clearing(&table);
    let gathering = gathering(&table, &clearing);
    if wire.run(&gathering, &[]).await.is_err() {
        // The role may lack PL/pgSQL, or have a very short `statement_timeout`.
        wire.run(&clearing, &[]).await?;
    }
    Ok(marks)
}

/// It spares most of a crowd the loading of PL/pgSQL. To test lock 2 would take it for a moment, and
/// so pass for a gatherer, which is why a gatherer holds lock 3 as well.
fn survey(table: &str) -> String {
    format!(
        "SELECT count(*) AS marks,
  NOT pg_try_advisory_xact_lock_shared(CAST(min(tableoid) AS INT), 3) AS is_gathering
FROM {table} WHERE expires_ms = -1"
    )
}

/// Clears all marks, and notifies for each. A row that is locked is being won, or cleared.
fn clearing(table: &str) -> String {
    let marks = format!("(SELECT count(*) FROM {table} WHERE expires_ms = -1)");
    let notice = format!("concat_ws(chr(10), '{}', {marks})", rush::NOTICE);
    format!(
        "WITH cleared AS (
  UPDATE {table} SET expires_ms = 0
  WHERE room IN (SELECT room FROM {table} WHERE expires_ms = -1 FOR UPDATE SKIP LOCKED)
  RETURNING pg_notify({CHANNEL}, {notice}),
    pg_notify({CHANNEL}, {PAYLOAD}), pg_notify('{OLD_CHANNEL}', room))
SELECT count(*) AS count FROM cleared"
    )
}

/// Lock 2 is the gatherer's. It reads the marks only after it has let go, so whoever finds the lock
/// held after its own commit will be among them. Other rooms rely on it, so it all runs on the
/// server, where it goes on if we are frozen or killed, and it waits for no other room's row.
fn gathering(table: &str, clearing: &str) -> String {
    let program = format!(
        "DECLARE
  leases INT := (SELECT tableoid FROM {table} LIMIT 1);
  marks BIGINT := 0;
  marks_before BIGINT;
BEGIN
  COMMIT;
  SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
  IF pg_try_advisory_xact_lock(leases, 2) THEN
    FOR step IN 1..10 LOOP
      PERFORM pg_try_advisory_xact_lock(leases, 1), pg_try_advisory_xact_lock(leases, 3);
      PERFORM pg_sleep(0.03);
      marks_before := marks;
      marks := (SELECT count(*) FROM {table} WHERE expires_ms = -1);
      EXIT WHEN marks <= marks_before;
    END LOOP;
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL synchronous_commit = off;
    PERFORM pg_try_advisory_xact_lock(leases, 1);
    {clearing} INTO marks;
  END IF;
END"
    );
    // The name of the schema is the user's text.
    let escaped = program.replace('\\', r"\\").replace('\'', "''");
    format!("DO E'{escaped}'")
}
