//! The one connection to the server that is kept, and how a new one is set up.

use super::connection::{Connection, DEADLOCK, DUPLICATE_KEY, Error, NO_SUCH_TABLE, Reply};
use super::login::Connector;
use crate::core::failure::Failure;
use crate::store::warnings::Warnings;
use std::cell::Cell;

/// The short waits keep a statement that we have given up on from lingering behind a lock. One
/// for a table's lock must end while its error can still say why the lease is lost.
const SET_UP: &str = "\
SET SESSION autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', \
  innodb_lock_wait_timeout = 2, lock_wait_timeout = 1";
/// The session's, since Percona's cluster has no global `wsrep_on`.
const REPLICATION_SETTINGS: &str = "\
SHOW VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', 'wsrep_on', \
  'group_replication_single_primary_mode')";
const GALERA_FRESH_READS: &str = "SET SESSION wsrep_sync_wait = 3";
const GROUP_FRESH_READS: &str = "SET SESSION group_replication_consistency = 'BEFORE'";

pub struct Server {
    pub connector: Connector,
    /// Taken out while in use, so that a request that is dropped takes its connection with it.
    idle: Cell<Option<Connection>>,
    /// Several servers take writes, each by its own clock.
    pub is_multi_primary: Cell<bool>,
    pub warnings: Warnings,
}

impl Server {
    pub fn new(connector: Connector) -> Self {
        Self {
            connector,
            idle: Cell::default(),
            is_multi_primary: Cell::default(),
            warnings: Warnings::default(),
        }
    }

    async fn connection(&self) -> Result<Connection, Error> {
        if let Some(mut idle) = self.idle.take()
            && idle.socket.is_usable()
        {
            return Ok(idle);
        }
        let mut connection = self.connector.connect().await?;
        connection.query(SET_UP).await?;
        let settings = connection.query(REPLICATION_SETTINGS).await?.settings();
        let is = |name: &str, value: &str| settings.get(name).is_some_and(|found| found == value);
        // By default, a member of a cluster may answer a read before it has applied every write.
        let is_galera = is("wsrep_on", "ON");
        if is_galera {
            connection.query(GALERA_FRESH_READS).await?;
        }
        let is_group = is("group_replication_single_primary_mode", "OFF");
        if is_group {
            connection.query(GROUP_FRESH_READS).await?;
        }
        self.is_multi_primary.set(is_galera || is_group);
        // A replica would run our statements again, find itself read-only, and write nothing.
        if is("log_bin", "ON") && is("binlog_format", "STATEMENT") {
            self.warnings.add(
                "under binlog_format=STATEMENT, replicas get no lease, receipt or pause, so a \
                 failover forgets them all; set it to ROW or MIXED"
                    .to_owned(),
            );
        }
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

    pub fn explain(&self, error: Error) -> Failure {
        error.explain(&self.connector.server)
    }

    /// The next connection may find a new primary.
    pub fn disconnect(&self) {
        self.idle.take();
    }

    pub async fn close(&self) {
        if let Some(connection) = self.idle.take() {
            connection.quit().await;
        }
    }
}
