//! The election as one row of a table, for SQLite, Cloudflare D1 and PostgreSQL.
//!
//! Safety rests on single statements: each is one conditional write, judged by the database's
//! clock, and the row that it returns is the answer. The table is a stored format.

pub mod d1;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "postgres")]
pub mod postgres_url;
pub mod sqlite;

use super::names::Claim;
use super::{Bid, Note, Store, names};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::{Campaign, Grant, Leader, Renewal, Term};
use crate::core::receipts;
use crate::core::receipts::Receipt;
use crate::core::time::{Moment, millis};
use crate::sys::clock;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;
use std::cell::{Cell, RefCell};
use std::time::Duration;

pub const CREATE_TABLE: &str = "\
CREATE TABLE IF NOT EXISTS lead_exec_leases (
  room       TEXT NOT NULL PRIMARY KEY,
  format     BIGINT NOT NULL,
  term       BIGINT NOT NULL,
  token      TEXT NOT NULL,
  holder     TEXT NOT NULL,
  boot       TEXT NOT NULL,
  expires_ms BIGINT NOT NULL,
  receipts   TEXT NOT NULL
)";

// In these, `{now}`, `{wall}`, `{boot}` and `{notify}` are the database's [`Dialect`].

/// A new term is at least the time in ms, so a lost or restored row does not hand out a used one.
const ACQUIRE: &str = "\
INSERT INTO lead_exec_leases AS l (room, format, term, token, holder, boot, expires_ms, receipts)
VALUES (?1, 1, {wall}, ?2, ?3, {boot}, {now} + CAST(?4 AS BIGINT), '')
ON CONFLICT (room) DO UPDATE SET
  term = CASE WHEN l.token = ?2 AND l.boot = {boot} AND l.expires_ms > {now} THEN l.term
              WHEN l.term < excluded.term THEN excluded.term ELSE l.term + 1 END,
  token = ?2, holder = ?3, boot = {boot}, expires_ms = {now} + CAST(?4 AS BIGINT)
WHERE l.format = 1 AND (l.token = ?2 OR l.boot <> {boot} OR l.expires_ms <= {now})
RETURNING term{notify}";

const RENEW: &str = "\
UPDATE lead_exec_leases SET expires_ms = {now} + CAST(?3 AS BIGINT)
WHERE room = ?1 AND token = ?2 AND boot = {boot} AND expires_ms > {now}
RETURNING term";

/// The row stays, because it holds the term.
const RELEASE: &str = "\
UPDATE lead_exec_leases SET token = '', holder = '', expires_ms = 0
WHERE room = ?1 AND token = ?2
RETURNING term{notify}";

const LOOK: &str = "\
SELECT format, term, holder, CASE WHEN boot = {boot} THEN expires_ms - {now} ELSE 0 END AS remaining_ms
FROM lead_exec_leases WHERE room = ?1";

const READ_RECEIPTS: &str = "SELECT receipts FROM lead_exec_leases WHERE room = ?1";

const WRITE_RECEIPTS: &str =
    "UPDATE lead_exec_leases SET receipts = ?3 WHERE room = ?1 AND token = ?2 RETURNING term";

/// SQL expressions, none of them from a user.
pub struct Dialect<'a> {
    /// The clock of expiry, in ms.
    now: &'a str,
    /// Milliseconds since 1970.
    wall: &'a str,
    /// Names the epoch of `now`. A lease from another one is over.
    boot: &'a str,
    /// An extra result column that tells listeners of a change, or nothing.
    notify: &'a str,
}

impl Dialect<'_> {
    fn render(&self, sql: &str) -> String {
        sql.replace("{now}", self.now)
            .replace("{wall}", self.wall)
            .replace("{boot}", self.boot)
            .replace("{notify}", self.notify)
    }
}

#[async_trait(?Send)]
pub trait Database {
    /// Runs one statement and gives its row, if any, as a JSON object. A missing table is `None`
    /// too, unless the statement is an INSERT, which creates it.
    async fn query(&self, sql: &'static str, parameters: &[&str]) -> Answer<Option<Value>>;

    /// Waits until the room's row may have changed hands.
    async fn changed(&self, room: &str) -> Answer<()>;

    /// How long a standby should hold back, to leave requests for the leaders.
    fn rate_limit_pause(&self) -> Duration {
        Duration::ZERO
    }
}

fn inserts(sql: &str) -> bool {
    sql.starts_with("INSERT")
}

fn changes_hands(sql: &str) -> bool {
    sql.ends_with("{notify}")
}

#[derive(Deserialize)]
struct Written {
    term: Term,
}

#[derive(Deserialize)]
struct Looked {
    format: u64,
    term: Term,
    holder: String,
    remaining_ms: i64,
}

#[derive(Deserialize)]
struct Kept {
    receipts: String,
}

pub struct Rows<D> {
    database: D,
    bid: Bid,
    room: String,
    claim: Claim,
    /// While someone leads, a standby only reads: a write would lock the leader's row.
    seen: RefCell<Option<Leader>>,
    /// A row that vanished is waited out until then, as its leader does not know yet.
    vanished_until: Cell<Option<Moment>>,
}

impl<D: Database> Rows<D> {
    pub fn new(database: D, bid: Bid) -> Self {
        let room = names::for_rows(&bid.room);
        Self {
            database,
            bid,
            room,
            claim: Claim::default(),
            seen: RefCell::default(),
            vanished_until: Cell::default(),
        }
    }

    async fn row<Row: for<'a> Deserialize<'a>>(
        &self,
        sql: &'static str,
        more: &[&str],
    ) -> Answer<Option<Row>> {
        let row = self
            .database
            .query(sql, &[&[self.room.as_str()], more].concat())
            .await?;
        let malformed = |_| {
            Failure::unusable(
                "the table lead_exec_leases holds a malformed row; repair it or drop the table",
            )
        };
        row.map(serde_json::from_value)
            .transpose()
            .map_err(malformed)
    }

    async fn grant(&self, sql: &'static str, more: &[&str]) -> Answer<Option<Grant>> {
        let ttl_ms = millis(self.bid.ttl);
        let counted_from = clock::now();
        let written: Option<Written> = self
            .row(sql, &[more, &[&ttl_ms.to_string()]].concat())
            .await?;
        Ok(written.map(|Written { term }| Grant {
            term,
            ttl: Duration::from_millis(ttl_ms),
            counted_from,
        }))
    }

    fn vanished_leader(&self) -> Option<Leader> {
        let leader = self.seen.borrow().clone()?;
        let now = clock::now();
        let until = self
            .vanished_until
            .get()
            .unwrap_or(now + self.bid.ttl.max(leader.remaining));
        self.vanished_until.set(Some(until));
        (now < until).then(|| Leader {
            remaining: until - now,
            retry_after: until - now,
            ..leader
        })
    }
}

#[async_trait(?Send)]
impl<D: Database> Store for Rows<D> {
    async fn campaign(&self) -> Answer<Campaign> {
        let mut may_be_held = self.seen.borrow().is_some();
        // The room can change hands between our two statements, so go round.
        for _ in 0..8 {
            if may_be_held && let Some(leader) = self.leader().await? {
                return Ok(Campaign::Held(leader));
            }
            if let Some(grant) = self
                .grant(
                    ACQUIRE,
                    &[&self.claim.for_bid(), &Note::of(&self.bid).to_json()],
                )
                .await?
            {
                return Ok(Campaign::Won(grant));
            }
            may_be_held = true;
        }
        Err(Failure::passing(
            "the room is vacant at each look, yet cannot be won",
        ))
    }

    async fn renew(&self) -> Answer<Renewal> {
        let Some(token) = self.claim.token() else {
            return Ok(Renewal::Lost);
        };
        Ok(self
            .grant(RENEW, &[&token])
            .await?
            .map_or(Renewal::Lost, Renewal::Renewed))
    }

    async fn resign(&self) -> Answer<()> {
        // If the last word was that another leads, there is nothing of ours to release.
        let Some(token) = self
            .claim
            .for_resigning()
            .filter(|_| self.seen.borrow().is_none())
        else {
            return Ok(());
        };
        self.row::<Written>(RELEASE, &[&token]).await.map(drop)
    }

    async fn leader(&self) -> Answer<Option<Leader>> {
        let leader = match self.row::<Looked>(LOOK, &[]).await? {
            None => self.vanished_leader(),
            Some(Looked {
                format: 1,
                term,
                holder,
                remaining_ms,
            }) => {
                self.vanished_until.take();
                let remaining = u64::try_from(remaining_ms)
                    .ok()
                    .filter(|ms| *ms > 0)
                    .map(Duration::from_millis);
                remaining.map(|remaining| Leader {
                    retry_after: remaining.max(self.database.rate_limit_pause()),
                    ..Note::parse_or(&holder, &holder).leader(Some(term), remaining)
                })
            }
            Some(Looked { format, .. }) => {
                return Err(Failure::unusable(format!(
                    "the room's row has format {format}; upgrade lead-exec"
                )));
            }
        };
        self.seen.replace(leader.clone());
        Ok(leader)
    }

    async fn watch(&self) -> Answer<Option<Leader>> {
        self.database.changed(&self.room).await?;
        self.leader().await
    }

    async fn receipts(&self) -> Answer<Vec<Receipt>> {
        let kept: Option<Kept> = self.row(READ_RECEIPTS, &[]).await?;
        kept.map_or(Ok(vec![]), |kept| receipts::parse(&kept.receipts))
    }

    async fn record(&self, receipt: &Receipt) -> Answer<()> {
        let token = self.claim.token().ok_or_else(receipts::lease_is_gone)?;
        let list = receipts::appended(self.receipts().await?, receipt);
        let written: Option<Written> = self.row(WRITE_RECEIPTS, &[&token, &list]).await?;
        written.map(drop).ok_or_else(receipts::lease_is_gone)
    }
}
