//! The rows of the table, read and written over one connection that is kept.

use super::connection::{Connection, DEADLOCK, DUPLICATE_KEY, Error, NO_SUCH_TABLE, Reply, Row};
use super::login::Connector;
use super::sql;
use crate::core::failure::{Answer, Failure};
use crate::core::lease::{Leader, Term};
use crate::core::time::WallTime;
use crate::store::note::Note;
use std::cell::Cell;

pub struct Entry {
    pub name: String,
    pub format: u64,
    pub term: Term,
    pub token: String,
    holder: String,
    expires_at: WallTime,
    pub text: String,
}

impl Entry {
    fn parse(row: &Row) -> Answer<Self> {
        Ok(Self {
            name: row.get(2)?,
            format: row.get(3)?,
            term: Term(row.get(4)?),
            token: row.get(5)?,
            holder: row.get(6)?,
            expires_at: WallTime(row.get(7)?),
            text: row.get(8)?,
        })
    }

    pub fn leader(&self, now: WallTime) -> Option<Leader> {
        let note = Note::parse_or(&self.holder, &self.holder);
        (now < self.expires_at).then(|| note.leader(Some(self.term), self.expires_at.since(now)))
    }
}

/// What a server that takes writes held at one instant.
pub struct Snapshot {
    pub at: WallTime,
    pub entries: Vec<Entry>,
}

impl Snapshot {
    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name)
    }

    pub fn text(&self, name: &str) -> String {
        let text = self.get(name).map(|entry| entry.text.clone());
        text.unwrap_or_default()
    }
}

pub struct Table {
    pub connector: Connector,
    /// Taken out while in use, so that a request that is dropped takes its connection with it.
    idle: Cell<Option<Connection>>,
    /// Several servers take writes, each by its own clock.
    pub is_multi_primary: Cell<bool>,
    /// A replica would run our statements again, find itself read-only, and write nothing.
    pub logs_statements: Cell<bool>,
}

impl Table {
    pub fn new(connector: Connector) -> Self {
        Self {
            connector,
            idle: Cell::default(),
            is_multi_primary: Cell::default(),
            logs_statements: Cell::default(),
        }
    }

    async fn connection(&self) -> Result<Connection, Error> {
        if let Some(mut idle) = self.idle.take()
            && idle.socket.is_usable()
        {
            return Ok(idle);
        }
        let mut connection = self.connector.connect().await?;
        connection.query(sql::SET_UP).await?;
        let settings = connection
            .query(sql::REPLICATION_SETTINGS)
            .await?
            .settings()?;
        let is = |name: &str, value: &str| settings.get(name).is_some_and(|found| found == value);
        // By default, a member of a cluster may answer a read before it has applied every write.
        let is_galera = is("wsrep_on", "ON");
        if is_galera {
            connection.query(sql::GALERA_FRESH_READS).await?;
        }
        let is_group = is("group_replication_single_primary_mode", "OFF");
        if is_group {
            connection.query(sql::GROUP_FRESH_READS).await?;
        }
        self.is_multi_primary.set(is_galera || is_group);
        self.logs_statements
            .set(is("log_bin", "ON") && is("binlog_format", "STATEMENT"));
        Ok(connection)
    }

    pub async fn query(&self, sql: &str) -> Result<Reply, Error> {
        let mut connection = self.connection().await?;
        let reply = connection.query(sql).await;
        // After any other failure the connection goes: a new one may find the new primary.
        if let Ok(_)
        | Err(Error::Refused {
            code: NO_SUCH_TABLE | DUPLICATE_KEY | DEADLOCK,
            ..
        }) = reply
        {
            self.idle.set(Some(connection));
        }
        reply
    }

    fn explain(&self, error: Error) -> Failure {
        error.explain(&self.connector.server)
    }

    /// A missing table is an empty one.
    pub async fn select(&self, sql: &str) -> Answer<Snapshot> {
        let rows = match self.query(sql).await {
            Ok(reply) => reply.rows,
            Err(Error::Refused {
                code: NO_SUCH_TABLE,
                ..
            }) => vec![],
            Err(error) => return Err(self.explain(error)),
        };
        let at = match rows.first() {
            Some(row) => self.time_of_primary(row)?,
            None => self.check_primary().await?,
        };
        let found = rows.iter().filter(|row| !row.is_null(2));
        let entries = found.map(Entry::parse).collect::<Answer<_>>()?;
        Ok(Snapshot { at, entries })
    }

    pub async fn read(&self, names: &[&str]) -> Answer<Snapshot> {
        let snapshot = self.select(&sql::select_rows(names)).await?;
        for entry in &snapshot.entries {
            if !names.contains(&entry.name.as_str()) {
                return Err(Failure::unusable(
                    "the table lead_exec_leases takes two room names for one; run ALTER TABLE \
                     lead_exec_leases MODIFY room VARBINARY(255) NOT NULL",
                ));
            }
            if entry.format != 1 {
                return Err(Failure::unusable(format!(
                    "the room's row has format {}; upgrade lead-exec",
                    entry.format
                )));
            }
        }
        Ok(snapshot)
    }

    pub async fn check_primary(&self) -> Answer<WallTime> {
        let reply = self.query(&sql::status()).await;
        let rows = reply.map_err(|error| self.explain(error))?.rows;
        let row = rows.first();
        self.time_of_primary(row.ok_or_else(|| Failure::passing("the server gave no time"))?)
    }

    fn time_of_primary(&self, status: &Row) -> Answer<WallTime> {
        if status.get::<u8>(0)? == 1 {
            return status.get(1).map(WallTime);
        }
        self.idle.take();
        Err(Failure::passing(format!(
            "{} is read-only; name the primary",
            self.connector.server
        )))
    }

    /// Whether its conditions held.
    pub async fn update(&self, sql: &str) -> Answer<bool> {
        // A deadlock, which is also how a cluster reports a conflict, has undone the statement.
        for _ in 0..8 {
            match self.query(sql).await {
                Ok(reply) => return Ok(reply.matched > 0),
                Err(Error::Refused { code: DEADLOCK, .. }) => {}
                Err(Error::Refused {
                    code: NO_SUCH_TABLE,
                    ..
                }) => return Ok(false),
                Err(error) => return Err(self.explain(error)),
            }
        }
        Err(Failure::passing("the row keeps changing under our writes"))
    }

    /// Whether it made the row. Only this creates a missing table.
    pub async fn insert(&self, sql: &str) -> Answer<bool> {
        let mut reply = self.query(sql).await;
        if let Err(Error::Refused {
            code: NO_SUCH_TABLE,
            ..
        }) = reply
        {
            self.check_primary().await?;
            // Only now, because without the right to create it fails even if the table exists.
            let created = self.query(sql::CREATE_TABLE).await;
            created.map_err(|error| self.explain(error))?;
            reply = self.query(sql).await;
        }
        match reply {
            Ok(reply) => Ok(reply.matched > 0),
            Err(Error::Refused {
                code: DUPLICATE_KEY | DEADLOCK,
                ..
            }) => Ok(false),
            Err(error) => Err(self.explain(error)),
        }
    }

    pub async fn close(&self) {
        if let Some(connection) = self.idle.take() {
            connection.quit().await;
        }
    }
}
