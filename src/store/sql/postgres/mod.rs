//! PostgreSQL. Every statement is unnamed, commits by itself and goes in one message, so it works
//! through a pooler, and a frozen client holds no lock.

mod cancel;
mod checks;
mod connect;
mod connection;
mod encryption;
mod endpoint;
mod errors;
mod listener;
mod password;
mod server;
mod table;
mod turns;

pub use endpoint::PostgresUrl;

use super::statements::{Purpose, Statement};
use super::table::{Database, Row};
use crate::core::entry::{Expected, Read, Write, Written};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::Capabilities;
use crate::net::Credentials;
use crate::store::hazards::{Warnings, refusal};
use crate::store::names::Part;
use crate::store::traits::{Changes, Key, Page, Store};
use anyhow::Result;
use async_trait::async_trait;
use connect::Connector;
use connection::Connection;
use serde_json::Value;
use std::cell::RefCell;
use std::rc::Rc;
use table::Table;
use tokio_postgres::Error;
use turns::Turns;

pub struct Postgres {
    turns: Rc<Turns>,
    /// As the endpoint names it.
    named_table: Table,
    /// The named table, or the one that was found in a schema outside the `search_path`.
    table: RefCell<Table>,
    accepts_loss: bool,
    warnings: Rc<Warnings>,
    has_several_servers: bool,
    difference_from_psql: Option<String>,
}

impl Postgres {
    pub fn new(url: &PostgresUrl, credentials: Credentials) -> Result<Self> {
        let warnings = Rc::default();
        Ok(Self {
            turns: Turns::new(Connector::new(url, credentials, Rc::clone(&warnings))?),
            named_table: url.table.clone(),
            table: url.table.clone().into(),
            accepts_loss: url.accepts_loss,
            warnings,
            has_several_servers: url.servers.len() > 1,
            difference_from_psql: url.difference.clone(),
        })
    }

    fn table(&self) -> Table {
        self.table.borrow().clone()
    }

    async fn execute(&self, connection: &Connection, statement: &Statement) -> Answer<Vec<Value>> {
        if statement.purpose == Purpose::Win && self.named_table.schema.is_some() {
            let name = &statement.parameters[0];
            checks::ensure_default_table_is_vacant(
                connection,
                &self.named_table,
                name,
                &self.warnings,
            )
            .await?;
        }
        let tells_epoch = checks::tells_epoch(connection).await?;
        let run = async || {
            let (sql, parameters) = self.table().render(statement, tells_epoch);
            connection.run(&sql, &parameters).await
        };
        let lacks_table =
            |answer: &Result<_, Error>| answer.as_ref().is_err_and(errors::lacks_table);
        let tried = self.table();
        let mut answer = run().await;
        if lacks_table(&answer) && self.find_table(connection).await? != tried {
            answer = run().await;
        }
        if lacks_table(&answer) && !statement.inserts {
            if statement.purpose.is_read() {
                checks::ensure_creatable(connection, &self.named_table).await?;
            }
            return Ok(vec![]);
        }
        if lacks_table(&answer) {
            let created = self.create_table(connection).await;
            // Another may have made it meanwhile.
            answer = run().await;
            if answer.is_err() {
                created?;
            }
        }
        let rows = answer.map_err(|error| self.explain(connection, &error))?;
        if connection.has_skipped_a_replica() {
            return Err(Failure::transient(format!(
                "{} stopped waiting for its synchronous replica, so a failover could forget our \
                 write; check that replica",
                connection.server
            )));
        }
        Ok(rows)
    }

    /// One endpoint must mean one election, whatever each role's `search_path` is.
    async fn find_table(&self, connection: &Connection) -> Answer<Table> {
        if self.named_table.schema.is_some() {
            return Ok(self.table());
        }
        let found = checks::table_elsewhere(connection).await?;
        let table = found.unwrap_or_else(|| self.named_table.clone());
        self.table.replace(table.clone());
        Ok(table)
    }

    async fn require_logged_table(&self, connection: &Connection) -> Answer<()> {
        if connection.is_table_logged.get() {
            return Ok(());
        }
        let mut is_unlogged = checks::is_unlogged(connection, &self.table()).await?;
        if is_unlogged.is_none() {
            let table = self.find_table(connection).await?;
            is_unlogged = checks::is_unlogged(connection, &table).await?;
        }
        if is_unlogged == Some(true) {
            return Err(refusal(&checks::unlogged(&self.table())));
        }
        connection.is_table_logged.set(true);
        Ok(())
    }

    async fn create_table(&self, connection: &Connection) -> Answer<()> {
        let has_schema = checks::ensure_creatable(connection, &self.named_table).await?;
        let sql = self.named_table.creation(!has_schema);
        let created = connection.client.batch_execute(&sql).await;
        created.map_err(|error| self.explain(connection, &error))
    }

    fn explain(&self, connection: &Connection, error: &Error) -> Failure {
        if errors::is_read_only(error) {
            self.turns.connector.move_on();
        }
        errors::explain(&connection.server, error)
    }
}

impl Database for Postgres {
    async fn run(&self, statement: &Statement) -> Answer<Vec<Row>> {
        let timeout = match statement.purpose {
            Purpose::Renew => turns::SHORT_TIMEOUT,
            _ => turns::TIMEOUT,
        };
        let turn = self.turns.take(timeout).await?;
        let answer = self.execute(&turn.connection, statement).await;
        let mut rows = Row::from_json(turn.end(answer)?)?;
        // A statement sees the controls as of its start, which can be before a pause that comes
        // before its win.
        if let (Purpose::Win, Some(row)) = (statement.purpose, rows.first_mut()) {
            row.controls = None;
        }
        Ok(rows)
    }
}

#[async_trait(?Send)]
impl Store for Postgres {
    fn capabilities(&self) -> Capabilities {
        Capabilities::usual("PostgreSQL")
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
        listener::changes(Rc::clone(&self.turns), room, parts)
    }

    async fn audit(&self, _room: &str) -> Answer<Vec<String>> {
        let turn = self.turns.take(turns::TIMEOUT).await?;
        let findings =
            checks::audit(&turn.connection, &self.table(), self.has_several_servers).await;
        let mut findings = turn.end(findings)?;
        findings.extend(self.difference_from_psql.clone());
        Ok(findings)
    }

    async fn require_safe(&self, _part: Part) -> Answer<()> {
        if self.accepts_loss {
            return Ok(());
        }
        let turn = self.turns.take(turns::TIMEOUT).await?;
        let answer = self.require_logged_table(&turn.connection).await;
        turn.end(answer)
    }

    fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }

    async fn close(&self) {
        self.turns.finish_cancels().await;
    }
}
