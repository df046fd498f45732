//! The election as one row of a table, for SQLite, Cloudflare D1 and PostgreSQL.
//!
//! Safety rests on single statements: each is one conditional write, judged by the database's
//! clock, and the row that it returns is the answer. A record is a row too, under a reserved name.

mod bells;
pub mod d1;
mod lease;
mod listing;
#[cfg(feature = "postgres")]
pub mod postgres;
pub mod queue;
pub mod sql;
pub mod sqlite;

use super::backend::{Backend, Bid, Change, Changes, Lease, Page, Reading, Stored};
use super::names::{self, Part};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::Capabilities;
use crate::core::time::WallTime;
use async_trait::async_trait;
use lease::RowLease;
use queue::Queue;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sql::Statement;
use std::rc::Rc;
use std::time::Duration;

#[async_trait(?Send)]
pub trait Database {
    fn capabilities(&self) -> Capabilities;

    /// Runs one statement and gives its rows as JSON objects.
    async fn query(&self, statement: &Statement, parameters: &[&str]) -> Answer<Vec<Value>>;

    /// As [`Backend::changes`].
    fn changes(self: Rc<Self>, topic: Topic) -> Changes;

    /// As [`Backend::give_way`].
    async fn give_way(&self) {}

    /// The longest from a resign until the end of its run is written down, if that can give way.
    fn history_delay(&self) -> Duration {
        Duration::ZERO
    }

    /// As [`Backend::audit`].
    async fn audit(&self) -> Answer<Vec<String>> {
        Ok(vec![])
    }

    /// As [`Backend::take_warnings`].
    fn take_warnings(&self) -> Vec<String> {
        vec![]
    }

    /// As [`Backend::close`].
    async fn close(&self) {}

    /// How long a standby should hold back, to leave requests for the leaders.
    fn rate_limit_pause(&self) -> Duration {
        Duration::ZERO
    }
}

/// What a waiter wants to hear of.
#[derive(Clone)]
pub struct Topic {
    pub room: String,
    pub slots: u8,
    /// The leader is of release 0.1, which announces its resign only to all rooms at once.
    pub hears_old_release: bool,
    /// For a standby that waits for one lease. A database may leave it alone.
    pub queue: Option<Rc<Queue>>,
}

impl Topic {
    /// What a write to the row `name` means to this waiter.
    pub fn change_of(&self, name: &str) -> Option<Change> {
        let (room, part) = names::parse(name)?;
        match part {
            _ if room.hashed != names::hashed(&self.room) => None,
            Part::Slot(slot) if slot < self.slots => Some(Change::Slot(slot)),
            Part::Controls => Some(Change::Controls),
            _ => None,
        }
    }
}

pub struct Rows {
    database: Rc<dyn Database>,
}

#[derive(Deserialize)]
struct RecordRow {
    version: Option<u64>,
    text: Option<String>,
    wall_ms: WallTime,
}

impl Rows {
    pub fn new(database: impl Database + 'static) -> Self {
        Self {
            database: Rc::new(database),
        }
    }

    async fn query<Row: DeserializeOwned>(
        &self,
        statement: &Statement,
        parameters: &[&str],
    ) -> Answer<Vec<Row>> {
        let rows = self.database.query(statement, parameters).await?;
        serde_json::from_value(rows.into()).map_err(|_| {
            Failure::unusable(
                "the table lead_exec_leases holds a malformed row; repair it or drop the table",
            )
        })
    }
}

#[async_trait(?Send)]
impl Backend for Rows {
    fn capabilities(&self) -> Capabilities {
        self.database.capabilities()
    }

    fn lease(self: Rc<Self>, bid: Bid) -> Box<dyn Lease> {
        Box::new(RowLease::new(self, bid))
    }

    async fn read(&self, room: &str, record: Part) -> Answer<Stored> {
        let name = names::for_rows(room, record);
        let mut rows: Vec<RecordRow> = self.query(&sql::READ_RECORD, &[&name]).await?;
        if rows.is_empty() {
            rows = self.query(&sql::READ_CLOCK, &[&name]).await?;
        }
        let Some(row) = rows.pop() else {
            return Ok(Stored::default());
        };
        Ok(Stored {
            reading: Reading {
                text: row.text.unwrap_or_default(),
                at: Some(row.wall_ms),
            },
            version: row.version.map(|version| version.to_string()),
        })
    }

    async fn write(
        &self,
        room: &str,
        record: Part,
        over: Option<&str>,
        text: &str,
    ) -> Answer<bool> {
        let name = names::for_rows(room, record);
        let statement = match record {
            Part::Controls => &sql::WRITE_CONTROLS,
            Part::Ledger if over.is_some() => &sql::REWRITE_LEDGER,
            _ => &sql::WRITE_RECORD,
        };
        let written = self
            .database
            .query(statement, &[&name, over.unwrap_or("-1"), text])
            .await?;
        Ok(!written.is_empty())
    }

    fn changes(self: Rc<Self>, room: &str, slots: u8) -> Changes {
        let topic = Topic {
            room: room.to_owned(),
            slots,
            hears_old_release: false,
            queue: None,
        };
        Rc::clone(&self.database).changes(topic)
    }

    async fn give_way(&self) {
        self.database.give_way().await;
    }

    async fn history_delay(&self, room: &str, slot: u8) -> Answer<Duration> {
        let delay = self.database.history_delay();
        if delay.is_zero() {
            return Ok(delay);
        }
        // A host that has died has not resigned, so nobody is kept waiting for its history.
        let name = names::for_rows(room, Part::Slot(slot));
        let resigned = self.database.query(&sql::FIND_RESIGNED, &[&name]).await?;
        Ok(if resigned.is_empty() {
            Duration::ZERO
        } else {
            delay
        })
    }

    async fn list(&self, after: Option<&str>) -> Answer<Page> {
        listing::page(self, after).await
    }

    async fn audit(&self, _room: &str) -> Answer<Vec<String>> {
        self.database.audit().await
    }

    fn take_warnings(&self) -> Vec<String> {
        self.database.take_warnings()
    }

    async fn close(&self) {
        self.database.close().await;
    }
}
