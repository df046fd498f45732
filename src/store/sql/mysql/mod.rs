//! MySQL and MariaDB.
//!
//! Every statement asks whether the server is read-only, so nothing is ever won on, or read from,
//! a replica or a primary that has stepped down.

mod audit;
mod connection;
mod login;
mod server;
mod url;

pub use url::MySqlUrl;

use super::statements::{Dialect, Purpose, Statement};
use super::table::{self, Database, Row};
use crate::core::entry::{Expected, Read, Write, Written};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::Capabilities;
use crate::core::time::WallTime;
use crate::net::Credentials;
use crate::store::feed;
use crate::store::hazards::refusal;
use crate::store::names::{self, Part};
use crate::store::traits::{Changes, Key, Page, Store};
use anyhow::Result;
use async_trait::async_trait;
use connection::{NO_SUCH_TABLE, literal};
use login::Connector;
use server::Server;
use std::rc::Rc;
use std::str::FromStr;
use std::time::Duration;

/// A stored format. The columns are binary, so that no collation makes two names equal.
pub const CREATE_TABLE: &str = "\
CREATE TABLE IF NOT EXISTS lead_exec_leases (
  room       VARBINARY(255) NOT NULL PRIMARY KEY,
  format     BIGINT NOT NULL,
  term       BIGINT NOT NULL,
  token      VARBINARY(64) NOT NULL,
  holder     BLOB NOT NULL,
  expires_ms BIGINT NOT NULL,
  receipts   MEDIUMBLOB NOT NULL
) ENGINE=InnoDB";
const LONGEST_NAME: usize = 255;

const DIALECT: Dialect = Dialect {
    epoch: server::EPOCH,
    boot: None,
    // `read_only` does not stop an administrator. MariaDB 12 spells its value out.
    is_writable: "(CAST(@@global.read_only AS BINARY) IN ('0', 'OFF') \
                  AND NOT @@global.innodb_read_only)",
    has_returning: false,
    // `UNIX_TIMESTAMP(NOW())` goes through the session's zone, and is an hour off when summer time
    // ends.
    ..Dialect::by_clock("(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)")
};

/// Leaves time for a hand-over within a second.
const POLL_INTERVAL: Duration = Duration::from_millis(750);

pub struct MySql {
    server: Server,
    accepts_loss: bool,
}

impl MySql {
    pub fn new(url: &MySqlUrl, credentials: Credentials) -> Result<Self> {
        Ok(Self {
            server: Server::new(Connector::new(url, credentials)?),
            accepts_loss: url.accepts_loss,
        })
    }

    /// Refuses a replica. It is asked before each write, as a server can become a replica under an
    /// open connection.
    async fn require_own_history(&self) -> Answer<()> {
        if self.accepts_loss || audit::is_replicating(&self.server).await? != Some(true) {
            return Ok(());
        }
        // A replica that is read-only is merely not the primary yet, which may pass.
        self.select(&Statement::clock()).await?;
        self.server.disconnect();
        Err(refusal(audit::REPLICATING))
    }

    async fn select(&self, statement: &Statement) -> Answer<Vec<Row>> {
        let is_writable = format!("SELECT {},", DIALECT.is_writable);
        let sql = render(statement).replacen("SELECT", &is_writable, 1);
        let rows = match self.server.query(&sql).await {
            Ok(reply) => reply.rows,
            Err(error) if error.is(NO_SUCH_TABLE) => vec![],
            Err(error) => return Err(self.server.explain(error)),
        };
        if rows.iter().any(|row| row.text(0) != Some("1")) {
            self.server.disconnect();
            let server = &self.server.connector.server;
            return Err(Failure::transient(format!(
                "{server} is read-only; name the primary"
            )));
        }
        rows.iter().map(typed).collect()
    }

    /// Runs a write, and says whether its conditions held.
    async fn change(&self, statement: &Statement) -> Answer<bool> {
        self.require_own_history().await?;
        let sql = render(statement);
        let mut reply = self.server.query(&sql).await;
        // Only now, because without the right to create it fails even if the table exists.
        if statement.inserts && reply.as_ref().is_err_and(|error| error.is(NO_SUCH_TABLE)) {
            let created = self.server.query(CREATE_TABLE).await;
            created.map_err(|error| self.server.explain(error))?;
            reply = self.server.query(&sql).await;
        }
        match reply {
            Ok(reply) => Ok(reply.matched > 0),
            Err(error) if error.is_conflict() => Ok(false),
            Err(error) => Err(self.server.explain(error)),
        }
    }
}

fn render(statement: &Statement) -> String {
    let mut sql = statement.render(&DIALECT);
    for (number, text) in (1..).zip(&statement.parameters) {
        sql = sql.replace(&format!("?{number}"), &literal(text));
    }
    sql
}

/// The first column says whether the server takes writes. The statement's own follow.
fn typed(row: &connection::Row) -> Answer<Row> {
    fn field<T: FromStr>(row: &connection::Row, column: usize) -> Answer<Option<T>> {
        let parsed = row.text(column).map(str::parse).transpose();
        parsed.map_err(|_| table::malformed())
    }
    Ok(Row {
        wall_ms: field(row, 1)?.map(WallTime),
        epoch: field(row, 2)?,
        room: field(row, 3)?,
        format: field(row, 4)?,
        term: field(row, 5)?,
        token: field(row, 6)?,
        holder: field(row, 7)?,
        expires_ms: field(row, 8)?,
        remaining_ms: field(row, 9)?,
        receipts: field(row, 10)?,
        controls: field(row, 11)?,
        epoch_record: field(row, 12)?,
    })
}

impl Database for MySql {
    fn refresh_epoch(&self) {
        self.server.disconnect();
    }

    async fn run(&self, statement: &Statement) -> Answer<Vec<Row>> {
        if statement.purpose.is_read() {
            return self.select(statement).await;
        }
        if !self.change(statement).await? {
            return Ok(vec![]);
        }
        // With no `RETURNING`, only a read tells the new expiry.
        match (statement.purpose, &statement.parameters[..]) {
            (Purpose::Win | Purpose::Renew, [name, controls, ..]) => {
                self.select(&Statement::get([name, controls])).await
            }
            _ => Ok(vec![Row::default()]),
        }
    }

    fn row_name(&self, key: Key) -> String {
        names::map(key.room, key.part, key.room.len() <= LONGEST_NAME)
    }
}

#[async_trait(?Send)]
impl Store for MySql {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            notifies: false,
            ..Capabilities::usual("MySQL")
        }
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

    fn watch(self: Rc<Self>, _room: &str, parts: &[Part]) -> Changes {
        feed::polling(POLL_INTERVAL, parts)
    }

    async fn audit(&self, _room: &str) -> Answer<Vec<String>> {
        self.select(&Statement::clock()).await?;
        audit::findings(&self.server).await
    }

    async fn require_safe(&self, _part: Part) -> Answer<()> {
        if !self.accepts_loss && audit::logs_statements(&self.server.settings().await?) {
            return Err(refusal(audit::BY_STATEMENTS));
        }
        self.require_own_history().await
    }

    async fn close(&self) {
        self.server.close().await;
    }
}
