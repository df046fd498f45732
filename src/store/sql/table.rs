//! `get`, `put` and `list` on the table, for every database that can run a [`Statement`].

use super::statements::{EPOCH_ROW, Names, Purpose, RowVersion, Statement};
use crate::core::entry::{Entry, Epoch, Expected, Expiry, Holder, Read, Version, Write, Written};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::Term;
use crate::core::note::Note;
use crate::core::time::WallTime;
use crate::store::names::{self, Part};
use crate::store::traits::{Key, Page};
use crate::sys::clock;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::time::Duration;

const ROWS_PER_PAGE: usize = 500;

pub trait Database {
    /// Gives the rows of a read, or the row that a write has changed. A missing table gives none.
    async fn run(&self, statement: &Statement) -> Answer<Vec<Row>>;

    fn row_name(&self, key: Key) -> String {
        names::for_rows(key.room, key.part)
    }

    /// Forgets what an open connection has learnt of the epoch. Two connections that named it
    /// differently would each renew its record, and so the wait, for ever.
    fn refresh_epoch(&self) {}

    async fn get_row(&self, key: Key<'_>) -> Answer<Read> {
        let name = self.row_name(key);
        let controls = self.row_name(Key::new(key.room, Part::Controls));
        let row = fetch(self, [&name, &controls]).await?;
        // Without the right to write, or until this succeeds, a new epoch just stays new.
        if row.lacks_epoch_record() {
            let _ = record_epoch(self).await;
        }
        row.into_read(&name)
    }

    async fn put_row(
        &self,
        key: Key<'_>,
        expected: Expected<'_>,
        write: &Write,
    ) -> Answer<Written> {
        let name = self.row_name(key);
        let controls = self.row_name(Key::new(key.room, Part::Controls));
        let purpose = match (write, key.part) {
            (Write::Win { .. }, _) => Purpose::Win,
            (Write::Renew { .. }, _) => Purpose::Renew,
            (Write::Release, _) => Purpose::Release,
            (Write::Text(_), Part::Controls) => Purpose::Controls,
            (Write::Text(_), Part::Ledger | Part::Output) => Purpose::History,
            (Write::Text(_), _) => Purpose::Receipts,
        };
        let statement = Statement::put([&name, &controls], expected.version(), write, purpose);
        let row = self.run(&statement).await?.pop();
        Ok(row.map(|row| row.into_read(&name)).transpose()?.into())
    }

    async fn list_rows(&self, after: Option<&str>) -> Answer<Page> {
        let statement = Statement::list(after.unwrap_or_default(), ROWS_PER_PAGE);
        let rows = self.run(&statement).await?;
        let mut page = Page {
            items: vec![],
            at: rows.last().and_then(|row| row.wall_ms),
            next: rows.get(ROWS_PER_PAGE - 1).and_then(|row| row.room.clone()),
        };
        for row in rows {
            if let Some((room, part)) = row.room.as_deref().and_then(names::parse) {
                page.add(&room, part, row.into_entry()?);
            }
        }
        Ok(page)
    }
}

async fn fetch(database: &(impl Database + ?Sized), names: Names<'_>) -> Answer<Row> {
    if let Some(row) = database.run(&Statement::get(names)).await?.pop() {
        return Ok(row);
    }
    // Only the embedded store gives no row even here, and its clock is ours.
    let row = database.run(&Statement::clock()).await?.pop();
    Ok(row.unwrap_or_else(|| Row {
        wall_ms: Some(clock::wall()),
        ..Row::default()
    }))
}

/// Writes down since when the server's epoch has been seen, unless another has just done so.
async fn record_epoch(database: &(impl Database + ?Sized)) -> Answer<()> {
    database.refresh_epoch();
    let names = [EPOCH_ROW; 2];
    let row = fetch(database, names).await?;
    let Some(epoch) = row.epoch().filter(|_| row.lacks_epoch_record()) else {
        return Ok(());
    };
    let record = EpochRecord {
        epoch: epoch.id,
        since: epoch.age.and(row.wall_ms),
    };
    let write = Write::Text(serde_json::json!(record).to_string());
    let read = row.into_read(EPOCH_ROW)?;
    let statement = Statement::put(names, read.expected().version(), &write, Purpose::History);
    database.run(&statement).await.map(drop)
}

/// A stored format.
#[derive(Deserialize, Serialize)]
struct EpochRecord {
    epoch: String,
    /// `None` for the first epoch, before which there was no lease to forget.
    since: Option<WallTime>,
}

/// What any statement gives. A column that is null or left out is `None`.
#[derive(Default, Deserialize)]
pub struct Row {
    pub wall_ms: Option<WallTime>,
    pub epoch: Option<String>,
    pub room: Option<String>,
    pub format: Option<u64>,
    pub term: Option<u64>,
    pub token: Option<String>,
    pub holder: Option<String>,
    pub expires_ms: Option<i64>,
    pub remaining_ms: Option<i64>,
    pub receipts: Option<String>,
    pub controls: Option<String>,
    /// Empty if there is none, and `None` if the table has no rows at all.
    pub epoch_record: Option<String>,
}

impl Row {
    /// Each object has a row's columns by name.
    pub fn from_json(objects: Vec<Value>) -> Answer<Vec<Self>> {
        serde_json::from_value(objects.into()).map_err(|_| malformed())
    }

    /// The record of this very epoch. A time that lies ahead means that the clock has gone back.
    fn own_epoch_record(&self) -> Option<EpochRecord> {
        let record: EpochRecord = serde_json::from_str(self.epoch_record.as_ref()?).ok()?;
        (Some(&record.epoch) == self.epoch.as_ref() && record.since <= self.wall_ms)
            .then_some(record)
    }

    /// An empty table may be about to be filled from a dump, which a row of ours would fail.
    fn lacks_epoch_record(&self) -> bool {
        self.epoch.is_some() && self.epoch_record.is_some() && self.own_epoch_record().is_none()
    }

    fn epoch(&self) -> Option<Epoch> {
        let follows_another = self
            .epoch_record
            .as_ref()
            .is_some_and(|text| !text.is_empty());
        let age = match self.own_epoch_record() {
            Some(record) => record
                .since
                .zip(self.wall_ms)
                .map(|(since, now)| now.since(since)),
            None => follows_another.then_some(Duration::ZERO),
        };
        Some(Epoch {
            id: self.epoch.clone()?,
            age,
            longest_ttl: Duration::ZERO,
        })
    }

    fn into_read(mut self, name: &str) -> Answer<Read> {
        if self.room.as_ref().is_some_and(|room| room != name) {
            return Err(Failure::unusable(
                "the table lead_exec_leases takes two room names for one; run ALTER TABLE \
                 lead_exec_leases MODIFY room VARBINARY(255) NOT NULL",
            ));
        }
        let mut read = Read {
            at: self.wall_ms,
            epoch: self.epoch(),
            controls: self.controls.take(),
            entry: None,
        };
        match self.format {
            None => {}
            Some(1) => read.entry = Some(self.into_entry()?),
            Some(format) => {
                return Err(Failure::unusable(format!(
                    "the room's row has format {format}; upgrade lead-exec"
                )));
            }
        }
        Ok(read)
    }

    fn into_entry(self) -> Answer<Entry> {
        let version = RowVersion {
            term: self.term.ok_or_else(malformed)?,
            token: self.token.unwrap_or_default(),
            expires_ms: self.expires_ms.unwrap_or_default(),
        };
        let remaining_ms = self.remaining_ms.ok_or_else(malformed)?;
        let note = self.holder.unwrap_or_default();
        let is_held = !version.token.is_empty() || remaining_ms > 0;
        let holder = is_held.then(|| Holder {
            token: Some(version.token.clone()),
            note: Note::parse_or(&note, &note),
            expiry: Expiry::Timed {
                at_ms: version.expires_ms,
                remaining: Duration::from_millis(remaining_ms.try_into().unwrap_or(0)),
            },
        });
        Ok(Entry {
            term: Some(Term(version.term)),
            version: Version::new(version),
            holder,
            text: self.receipts.unwrap_or_default(),
        })
    }
}

pub fn malformed() -> Failure {
    Failure::unusable(
        "the table lead_exec_leases holds a malformed row; repair it or drop the table",
    )
}
