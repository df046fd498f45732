//! PostgreSQL. Every statement is unnamed, commits by itself and goes in one message, so it works
//! through a pooler, and a frozen client holds no lock.

mod batch;
mod cancel;
mod checks;
mod connect;
mod encryption;
mod endpoint;
mod errors;
mod follower;
mod interest;
mod line;
mod listener;
mod password;
mod rush;
mod seat;
mod session;
mod socket;
mod table;
mod waiter;
mod warnings;

pub use endpoint::PostgresUrl;

use super::sql::{Access, Purpose, Statement};
use super::{Database, Topic};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::Capabilities;
use crate::net::Credentials;
use crate::store::backend::Changes;
use anyhow::Result;
use async_trait::async_trait;
use batch::Announcing;
use connect::Connector;
use follower::Follower;
use line::Line;
use rush::Rush;
use serde_json::Value;
use session::Session;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use table::{Rendered, Table};
use tokio_postgres::Error;
use warnings::Warnings;

pub struct Postgres {
    line: Rc<Line>,
    table: Table,
    warnings: Rc<Warnings>,
    /// That of our last resign that needed it.
    announcing: RefCell<Option<Announcing>>,
    rush: Rc<Rush>,
    has_several_servers: bool,
    difference_from_psql: Option<String>,
}

impl Postgres {
    pub fn new(url: &PostgresUrl, credentials: Credentials) -> Result<Self> {
        let warnings = Rc::default();
        Ok(Self {
            line: Line::new(Connector::new(url, credentials, Rc::clone(&warnings))?),
            table: url.table.clone(),
            warnings,
            announcing: RefCell::default(),
            rush: Rc::default(),
            has_several_servers: url.servers.len() > 1,
            difference_from_psql: url.difference.clone(),
        })
    }

    async fn execute(
        &self,
        session: &Session,
        statement: &Statement,
        parameters: &[&str],
    ) -> Answer<Vec<Value>> {
        let name = parameters[0];
        if statement.purpose == Purpose::Acquire && self.table.schema.is_some() {
            checks::ensure_default_table_is_vacant(session, &self.table, name, &self.warnings)
                .await?;
        }
        let Rendered { sql, more } = self.table.render(statement, parameters);
        let mut parameters = parameters.to_vec();
        parameters.extend(more.iter().map(String::as_str));
        // A resign's announcement may come before its answer does.
        let notices = (statement.purpose == Purpose::Release).then(|| session.subscribe());
        let run = async || session.wire.run(&sql, &parameters).await;
        let answer = match (run().await, statement.access) {
            (Err(error), Access::Insert) if errors::lacks_table(&error) => {
                let created = self.create_table(session).await;
                // Another may have made it meanwhile.
                let answer = run().await;
                if answer.is_err() {
                    created?;
                }
                answer
            }
            (Err(error), Access::Read | Access::Page) if errors::lacks_table(&error) => {
                checks::ensure_creatable(session, &self.table).await?;
                Ok(vec![])
            }
            (Err(error), Access::Update) if errors::lacks_table(&error) => Ok(vec![]),
            (answer, _) => answer,
        };
        let rows = answer.map_err(|error| self.explain(session, &error))?;
        if session.wire.is_unreplicated.swap(false, Relaxed) {
            return Err(Failure::passing(format!(
                "{} stopped waiting for its synchronous replica, so a failover could forget our \
                 write; check that replica",
                session.server
            )));
        }
        if rows.first().is_some_and(|row| row["is_unlogged"] == true) {
            self.warnings.add(checks::unlogged(&self.table));
        }
        // A resign that finds no row may be the second try, after one that left a mark.
        let may_have_mark = rows.first().is_none_or(|row| row["is_put_off"] == true);
        if let Some(notices) = notices
            && may_have_mark
        {
            let awaited = rows.first().and_then(|row| row["awaited"].as_str());
            let follower = awaited.map(|awaited| Follower::new(awaited, notices));
            let announcing = Announcing::begin(&session.wire, &self.table, follower);
            self.announcing.replace(Some(announcing));
        }
        Ok(rows)
    }

    async fn create_table(&self, session: &Session) -> Answer<()> {
        let has_schema = checks::ensure_creatable(session, &self.table).await?;
        let sql = self.table.creation(!has_schema);
        let created = session.wire.client.batch_execute(&sql).await;
        created.map_err(|error| self.explain(session, &error))
    }

    fn explain(&self, session: &Session, error: &Error) -> Failure {
        if errors::is_read_only(error) {
            self.line.connector.move_on();
        }
        errors::explain(&session.server, error)
    }
}

#[async_trait(?Send)]
impl Database for Postgres {
    fn capabilities(&self) -> Capabilities {
        Capabilities::usual("PostgreSQL")
    }

    async fn query(&self, statement: &Statement, parameters: &[&str]) -> Answer<Vec<Value>> {
        let patience = match statement.purpose {
            Purpose::Renew => line::SHORT_TIMEOUT,
            Purpose::Acquire | Purpose::Release | Purpose::Ledger | Purpose::Other => line::TIMEOUT,
        };
        let turn = self.line.take_turn(patience).await?;
        let answer = self.execute(&turn.session, statement, parameters).await;
        turn.end(answer)
    }

    fn changes(self: Rc<Self>, topic: Topic) -> Changes {
        let rush = Rc::clone(&self.rush);
        waiter::changes(Rc::clone(&self.line), self.table.name(), topic, rush)
    }

    async fn give_way(&self) {
        let announcing = self.announcing.borrow().clone();
        let rush = self.rush.remaining();
        if !rush.is_zero() {
            tokio::time::sleep(rush).await;
        }
        if let Some(announcing) = announcing {
            announcing.give_way().await;
        }
    }

    fn history_delay(&self) -> Duration {
        // All who have paused then write at once.
        batch::LONGEST_PAUSE + Duration::from_secs(1)
    }

    async fn audit(&self) -> Answer<Vec<String>> {
        let turn = self.line.take_turn(line::TIMEOUT).await?;
        let findings = checks::audit(&turn.session, &self.table, self.has_several_servers).await;
        let mut findings = turn.end(findings)?;
        findings.extend(self.difference_from_psql.clone());
        Ok(findings)
    }

    fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }

    async fn close(&self) {
        if let Some(announcing) = self.announcing.take() {
            announcing.finish().await;
        }
        self.line.finish_cancels().await;
    }
}
