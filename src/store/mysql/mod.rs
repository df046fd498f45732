//! MySQL and MariaDB, where a lease is a row, and so is a record.
//!
//! Every statement asks whether the server is read-only, so nothing is ever won on, or read from,
//! a replica or a primary that has stepped down.

mod audit;
mod connection;
mod login;
mod sql;
mod table;
mod url;

pub use sql::CREATE_TABLE;
pub use url::MySqlUrl;

use super::backend::{Backend, Bid, Changes, Item, Lease, Page, Reading, Stored};
use super::names::{self, Part};
use super::note::Note;
use super::polling;
use super::timed::{Outcome, State, TimedLease, TimedStore};
use crate::core::failure::Answer;
use crate::core::lease::{Capabilities, Term};
use crate::core::time::millis;
use crate::net::Credentials;
use anyhow::Result;
use async_trait::async_trait;
use login::Connector;
use sql::Tenure;
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;
use table::{Snapshot, Table};

/// Leaves time for a hand-over within a second.
const POLL_INTERVAL: Duration = Duration::from_millis(750);
const ROWS_PER_PAGE: usize = 500;
/// How often the room may change hands between our read and our write.
const RACES: usize = 8;

pub struct MySql {
    table: Table,
    has_warned: Cell<bool>,
}

fn row_name(room: &str, part: Part) -> String {
    names::map(room, part, room.len() <= sql::LONGEST_NAME)
}

/// A lease's row, and its room's controls.
struct View {
    name: String,
    controls_name: String,
    snapshot: Snapshot,
}

impl View {
    fn state(&self, token: Option<&str>) -> State {
        let Some(entry) = self.snapshot.get(&self.name) else {
            return State::Absent;
        };
        match entry.leader(self.snapshot.at) {
            Some(leader) if token == Some(&entry.token) => State::Ours(leader),
            Some(leader) => State::Held(leader),
            None => State::Vacant,
        }
    }

    fn outcome(&self, state: State) -> Outcome {
        let controls = Reading {
            text: self.snapshot.text(&self.controls_name),
            at: Some(self.snapshot.at),
        };
        Outcome {
            state,
            controls: Some(controls),
        }
    }
}

impl MySql {
    pub fn new(url: &MySqlUrl, credentials: Credentials) -> Result<Self> {
        Ok(Self {
            table: Table::new(Connector::new(url, credentials)?),
            has_warned: Cell::default(),
        })
    }

    async fn view(&self, bid: &Bid) -> Answer<View> {
        let name = row_name(&bid.room, bid.part);
        let controls_name = row_name(&bid.room, Part::Controls);
        let snapshot = self.table.read(&[&name, &controls_name]).await?;
        Ok(View {
            name,
            controls_name,
            snapshot,
        })
    }

    /// Whether a write that is conditional on `view` took effect.
    async fn take(&self, bid: &Bid, token: &str, view: &View) -> Answer<bool> {
        let last_term = view.snapshot.get(&view.name).map(|entry| entry.term);
        let next = last_term.map_or(0, |term| term.0.saturating_add(1));
        let tenure = Tenure {
            // At least the time, so that a lost or restored row does not hand out a used term.
            term: Term(next.max(view.snapshot.at.0)),
            token,
            holder: &Note::of(bid).to_json(),
            ttl_ms: millis(bid.ttl),
        };
        match last_term {
            Some(last) => {
                let statement = sql::take_over(&view.name, last, &tenure);
                self.table.update(&statement).await
            }
            None => {
                let statement = sql::insert_lease(&view.name, &tenure);
                self.table.insert(&statement).await
            }
        }
    }

    /// Reads back after a write, which also brings controls that are no older than a grant.
    async fn after_write(&self, bid: &Bid, token: &str, is_written: bool) -> Answer<Outcome> {
        let view = self.view(bid).await?;
        let state = match (view.state(Some(token)), view.snapshot.get(&view.name)) {
            (State::Ours(_), Some(entry)) if is_written => State::Granted(entry.term),
            (state, _) => state,
        };
        Ok(view.outcome(state))
    }

    /// A write that found no row may have met a read-only server, which is no answer.
    async fn confirmed(&self, is_written: bool) -> Answer<bool> {
        if !is_written {
            self.table.check_primary().await?;
        }
        Ok(is_written)
    }
}

#[async_trait(?Send)]
impl TimedStore for MySql {
    async fn look(&self, bid: &Bid, token: Option<&str>) -> Answer<Outcome> {
        let view = self.view(bid).await?;
        Ok(view.outcome(view.state(token)))
    }

    async fn acquire(&self, bid: &Bid, token: &str) -> Answer<Outcome> {
        let mut races = 0;
        loop {
            let view = self.view(bid).await?;
            match view.state(Some(token)) {
                State::Ours(_) => return self.renew(bid, token).await,
                State::Vacant | State::Absent if races < RACES => races += 1,
                state => return Ok(view.outcome(state)),
            }
            if self.take(bid, token, &view).await? {
                return self.after_write(bid, token, true).await;
            }
        }
    }

    async fn renew(&self, bid: &Bid, token: &str) -> Answer<Outcome> {
        let statement = sql::renew(&row_name(&bid.room, bid.part), token, millis(bid.ttl));
        let is_written = self.table.update(&statement).await?;
        self.after_write(bid, token, is_written).await
    }

    async fn release(&self, bid: &Bid, token: &str) -> Answer<()> {
        let statement = sql::release(&row_name(&bid.room, bid.part), token);
        let is_written = self.table.update(&statement).await?;
        self.confirmed(is_written).await.map(drop)
    }

    async fn receipts(&self, bid: &Bid) -> Answer<String> {
        let name = row_name(&bid.room, bid.part);
        Ok(self.table.read(&[&name]).await?.text(&name))
    }

    async fn set_receipts(&self, bid: &Bid, token: &str, text: &str) -> Answer<bool> {
        let statement = sql::set_receipts(&row_name(&bid.room, bid.part), token, text);
        self.confirmed(self.table.update(&statement).await?).await
    }
}

#[async_trait(?Send)]
impl Backend for MySql {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            notifies: false,
            ..Capabilities::usual("MySQL")
        }
    }

    fn lease(self: Rc<Self>, bid: Bid) -> Box<dyn Lease> {
        Box::new(TimedLease::new(self, bid))
    }

    async fn read(&self, room: &str, record: Part) -> Answer<Stored> {
        let name = row_name(room, record);
        let snapshot = self.table.read(&[&name]).await?;
        Ok(Stored {
            version: snapshot.get(&name).map(|entry| entry.term.to_string()),
            reading: Reading {
                text: snapshot.text(&name),
                at: Some(snapshot.at),
            },
        })
    }

    async fn write(
        &self,
        room: &str,
        record: Part,
        over: Option<&str>,
        text: &str,
    ) -> Answer<bool> {
        let name = row_name(room, record);
        let is_written = match over.map(str::parse) {
            None => self.table.insert(&sql::insert_record(&name, text)).await?,
            Some(Ok(version)) => {
                let statement = sql::update_record(&name, version, text);
                self.table.update(&statement).await?
            }
            Some(Err(_)) => false,
        };
        self.confirmed(is_written).await
    }

    fn changes(self: Rc<Self>, _room: &str, slots: u8) -> Changes {
        polling::changes(POLL_INTERVAL, slots)
    }

    async fn list(&self, after: Option<&str>) -> Answer<Page> {
        let statement = sql::select_page(after.unwrap_or_default(), ROWS_PER_PAGE);
        let Snapshot { at, entries } = self.table.select(&statement).await?;
        let last = entries.get(ROWS_PER_PAGE - 1);
        let mut page = Page {
            items: vec![],
            at: Some(at),
            next: last.map(|entry| entry.name.clone()),
        };
        for entry in entries {
            let Some((room, part)) = names::parse(&entry.name) else {
                continue;
            };
            let mut add = |item| page.items.push((room.clone(), item));
            if let Part::Slot(slot) = part {
                add(Item::Slot(slot, entry.leader(at)));
            }
            match part {
                Part::Slot(0) => add(Item::Receipts(entry.text)),
                Part::Ledger => add(Item::Ledger(entry.text)),
                Part::Controls => add(Item::Controls(entry.text)),
                _ => {}
            }
        }
        Ok(page)
    }

    async fn audit(&self, _room: &str) -> Answer<Vec<String>> {
        audit::findings(&self.table).await
    }

    fn take_warnings(&self) -> Vec<String> {
        if !self.table.logs_statements.get() || self.has_warned.replace(true) {
            return vec![];
        }
        vec![
            "under binlog_format=STATEMENT, replicas get no lease, receipt or pause, so a failover \
             forgets them all; set it to ROW or MIXED"
                .to_owned(),
        ]
    }

    async fn close(&self) {
        self.table.close().await;
    }
}
