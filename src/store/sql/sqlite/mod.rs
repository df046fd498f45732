//! The embedded store: a SQLite file on this host.

mod bells;
mod errors;
mod file;

use super::statements::{Dialect, Purpose, Statement};
use super::table::{Database, Row};
use crate::core::entry::{Expected, Read, Write, Written};
use crate::core::failure::Answer;
use crate::core::lease::Capabilities;
use crate::store::names::Part;
use crate::store::traits::{Changes, Key, Page, Store};
use crate::sys::clock::HostClock;
use crate::sys::{clock, files};
use anyhow::Result;
use async_trait::async_trait;
use errors::{Error, explain, may_lack_space};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, params_from_iter};
use serde_json::{Map, Value};
use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

/// With less free space than this, `doctor` warns.
const LOW_SPACE: u64 = 10 * 1024 * 1024;

pub struct Sqlite {
    path: PathBuf,
    boot: String,
    clock: HostClock,
    open: RefCell<Option<Open>>,
}

struct Open {
    connection: Connection,
    files: file::Identities,
}

impl Sqlite {
    pub fn new(path: &Path) -> Result<Self> {
        Ok(Self {
            path: file::resolve(path)?,
            boot: format!("'{}'", clock::boot_id()?),
            clock: HostClock::detect(),
            open: RefCell::default(),
        })
    }

    fn attempt(&self, statement: &Statement) -> Result<Vec<Value>, Error> {
        let mut slot = self.open.borrow_mut();
        // A database that was deleted while open would go on granting renewals.
        slot.take_if(|open| open.files != file::identities(&self.path));
        let is_absent = || self.path.try_exists().is_ok_and(|exists| !exists);
        let open = match &mut *slot {
            Some(open) => open,
            None if !statement.inserts && is_absent() => return Ok(vec![]),
            None => slot.insert(Open {
                connection: file::connect(&self.path)?,
                files: file::identities(&self.path),
            }),
        };
        let connection = &open.connection;
        let mut answer = self.execute(connection, statement);
        if answer.as_ref().is_err_and(may_lack_space) && checkpoint(connection).is_ok() {
            answer = self.execute(connection, statement);
        }
        // Nobody waits for a renewal, as they do for a win or a resign.
        if answer.is_ok() && statement.purpose == Purpose::Renew {
            let _ = self.claim_space(connection);
        }
        answer.map_err(|error| explain(&self.path, &error))
    }

    fn execute(
        &self,
        connection: &Connection,
        statement: &Statement,
    ) -> rusqlite::Result<Vec<Value>> {
        let dialect = Dialect {
            now: &self.clock.millis(clock::now()).to_string(),
            epoch: "NULL",
            wall: &clock::wall().0.to_string(),
            boot: Some(&self.boot),
            is_writable: "TRUE",
            has_returning: true,
        };
        let sql = statement.render(&dialect);
        let parameters = &statement.parameters;
        // A reboot ends every lease anyway, but a receipt or a pause must outlast a power cut.
        if !matches!(statement.purpose, Purpose::Receipts | Purpose::Controls) {
            return run(connection, &sql, parameters);
        }
        connection.execute_batch("PRAGMA synchronous = FULL")?;
        let answer = run(connection, &sql, parameters);
        connection.execute_batch("PRAGMA synchronous = NORMAL")?;
        answer
    }

    /// Gives new pages their place in the file now, so that a checkpoint will need no more space.
    fn claim_space(&self, connection: &Connection) -> rusqlite::Result<()> {
        let number = |query| connection.query_row(query, [], |row| row.get::<_, u32>(0));
        let pages = u64::from(number("PRAGMA page_count")?);
        let needed = pages * u64::from(number("PRAGMA page_size")?);
        if self.path.metadata().is_ok_and(|file| file.len() < needed) {
            checkpoint(connection)?;
        }
        Ok(())
    }
}

/// Empties the log into the file. The next write then reuses the space that the log already has.
fn checkpoint(connection: &Connection) -> rusqlite::Result<()> {
    connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))
}

fn run(connection: &Connection, sql: &str, parameters: &[String]) -> rusqlite::Result<Vec<Value>> {
    let mut statement = connection.prepare(sql)?;
    let names: Vec<String> = statement.column_names().map(Into::into).collect();
    let mut rows = statement.query(params_from_iter(parameters))?;
    let mut found = vec![];
    // The commit, and so its failure, comes only with the step after the last row.
    while let Some(row) = rows.next()? {
        let mut object = Map::new();
        for (index, name) in names.iter().enumerate() {
            let value = match row.get_ref(index)? {
                ValueRef::Integer(number) => number.into(),
                ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
                ValueRef::Null | ValueRef::Real(_) | ValueRef::Blob(_) => Value::Null,
            };
            object.insert(name.clone(), value);
        }
        found.push(object.into());
    }
    Ok(found)
}

impl Database for Sqlite {
    async fn run(&self, statement: &Statement) -> Answer<Vec<Row>> {
        let mut longest_pause_ms = 1;
        let rows = loop {
            match self.attempt(statement) {
                Ok(rows) => break rows,
                Err(Error::Failed(failure)) => return Err(failure),
                Err(Error::Busy) => {}
            }
            let pause_ms = fastrand::u64(0..=longest_pause_ms);
            tokio::time::sleep(Duration::from_millis(pause_ms)).await;
            longest_pause_ms = (longest_pause_ms * 2).min(50);
        };
        let is_news = matches!(
            statement.purpose,
            Purpose::Win | Purpose::Release | Purpose::Controls
        );
        if is_news && !rows.is_empty() {
            bells::ring(&self.path, &statement.parameters[0]);
        }
        Row::from_json(rows)
    }
}

#[async_trait(?Send)]
impl Store for Sqlite {
    fn capabilities(&self) -> Capabilities {
        Capabilities::usual("the embedded store")
    }

    async fn get(&self, key: Key<'_>) -> Answer<Read> {
        self.get_row(key).await
    }

    async fn put(&self, key: Key<'_>, expected: Expected<'_>, write: &Write) -> Answer<Written> {
        self.put_row(key, expected, write).await
    }

    async fn list(&self, after: Option<&str>) -> Answer<Page> {
        self.list_rows(after).await
    }

    fn watch(self: Rc<Self>, room: &str, parts: &[Part]) -> Changes {
        bells::changes(&self.path, room, parts)
    }

    async fn audit(&self, _room: &str) -> Answer<Vec<String>> {
        let place = file::nearest_existing(&self.path);
        let path = self.path.display();
        let mut findings = vec![];
        if files::is_in_memory(place) {
            findings.push(format!(
                "{path} is in memory, so a reboot forgets its receipts and pauses; \
                 choose a file on a disk with --endpoint sqlite:PATH"
            ));
        }
        if let Some(free @ ..LOW_SPACE) = files::free_space(place) {
            findings.push(format!(
                "{path} has only {} KiB free beside it, and no job starts on a full disk; \
                 free some space",
                free / 1024
            ));
        }
        Ok(findings)
    }
}
