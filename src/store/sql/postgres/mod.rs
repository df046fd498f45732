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
mod socket;
mod table;
mod turns;

pub use endpoint::PostgresUrl;

use super::statements::{Purpose, Statement};
use super::table::{Database, Row};
use crate::core::entry::{Expected, Read, Write, Written};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::Capabilities;
use crate::net::Credentials;
use crate::store::names::Part;
use crate::store::traits::{Changes, Key, Page, Store};
use crate::store::warnings::Warnings;
use anyhow::Result;
use async_trait::async_trait;
use connect::Connector;
use connection::Connection;
use serde_json::Value;
use std::rc::Rc;
use table::Table;
use tokio_postgres::Error;
use turns::Turns;

pub struct Postgres {
    turns: Rc<Turns>,
    table: Table,
    warnings: Rc<Warnings>,
    has_several_servers: bool,
    difference_from_psql: Option<String>,
}

impl Postgres {
    pub fn new(url: &PostgresUrl, credentials: Credentials) -> Result<Self> {
        let warnings = Rc::default();
        Ok(Self {
            turns: Turns::new(Connector::new(url, credentials, Rc::clone(&warnings))?),
            table: url.table.clone(),
            warnings,
            has_several_servers: url.servers.len() > 1,
            difference_from_psql: url.difference.clone(),
        })
    }

    async fn execute(&self, connection: &Connection, statement: &Statement) -> Answer<Vec<Value>> {
        if statement.purpose == Purpose::Win && self.table.schema.is_some() {
            let name = &statement.parameters[0];
            checks::ensure_default_table_is_vacant(connection, &self.table, name, &self.warnings)
                .await?;
        }
        let (sql, parameters) = self.table.render(statement);
        let run = || connection.run(&sql, &parameters);
        let answer = match run().await {
            Err(error) if errors::lacks_table(&error) && statement.inserts => {
                let created = self.create_table(connection).await;
                // Another may have made it meanwhile.
                let answer = run().await;
                if answer.is_err() {
                    created?;
                }
                answer
            }
            Err(error) if errors::lacks_table(&error) => {
                if statement.purpose.is_read() {
                    checks::ensure_creatable(connection, &self.table).await?;
                }
                Ok(vec![])
            }
            answer => answer,
        };
        let rows = answer.map_err(|error| self.explain(connection, &error))?;
        if connection.has_skipped_a_replica() {
            return Err(Failure::passing(format!(
                "{} stopped waiting for its synchronous replica, so a failover could forget our \
                 write; check that replica",
                connection.server
            )));
        }
        if rows.first().is_some_and(|row| row["is_unlogged"] == true) {
            self.warnings.add(checks::unlogged(&self.table));
        }
        Ok(rows)
    }

    async fn create_table(&self, connection: &Connection) -> Answer<()> {
        let has_schema = checks::ensure_creatable(connection, &self.table).await?;
        let sql = self.table.creation(!has_schema);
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
        let findings = checks::audit(&turn.connection, &self.table, self.has_several_servers).await;
        let mut findings = turn.end(findings)?;
        findings.extend(self.difference_from_psql.clone());
        Ok(findings)
    }

    fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }

    async fn close(&self) {
        self.turns.finish_cancels().await;
    }
}
