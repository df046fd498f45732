//! The one connection to the server that is kept, and what a new one finds out about the server.

use super::connection::{Connection, Error, Reply, literal};
use super::login::Connector;
use crate::core::failure::{Answer, Failure};
use std::cell::Cell;
use std::collections::HashMap;

/// The short waits keep a statement that we have given up on from lingering behind a lock. One
/// for a table's lock must end while its error can still say why the lease is lost.
const SET_UP: &str = "\
SET SESSION autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', \
  innodb_lock_wait_timeout = 2, lock_wait_timeout = 1";
/// Percona's cluster has `wsrep_on` only among the session's variables.
const SETTINGS: &str = "\
SHOW VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', 'sync_binlog', 'server_uuid', \
  'innodb_flush_log_at_trx_commit', 'wsrep_on', 'group_replication_single_primary_mode') \
  OR Variable_name LIKE 'rpl_semi_sync_%'";
const GALERA_FRESH_READS: &str = "SET SESSION wsrep_sync_wait = 3";
const GROUP_FRESH_READS: &str = "SET SESSION group_replication_consistency = 'BEFORE'";
const GALERA_ID: &str = "SHOW GLOBAL STATUS LIKE 'wsrep_cluster_state_uuid'";
/// The high bits of this are the second of the server's start. The time less the uptime jitters.
const START: &str = "SELECT 'start', UUID_SHORT() >> 24";
/// In a statement, this stands for the SQL that names the server's epoch.
pub const EPOCH: &str = "{epoch}";

/// The server's variables, as of a connection's start.
#[derive(Clone)]
pub struct Settings(HashMap<String, String>);

impl Settings {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.get(name) == Some(value)
    }

    pub fn is_mariadb(&self) -> bool {
        self.get("server_uuid").is_none()
    }

    fn is_galera(&self) -> bool {
        self.is("wsrep_on", "ON")
    }

    /// Several servers take writes, each by its own clock.
    pub fn is_multi_primary(&self) -> bool {
        self.is_galera() || self.is("group_replication_single_primary_mode", "OFF")
    }

    pub fn skips_flush(&self) -> bool {
        matches!(self.get("innodb_flush_log_at_trx_commit"), Some("0" | "2"))
    }

    pub fn skips_binlog_sync(&self) -> bool {
        self.is("log_bin", "ON") && !self.is("sync_binlog", "1")
    }
}

struct Open {
    connection: Connection,
    settings: Settings,
    /// What [`EPOCH`] stands for.
    epoch: String,
}

pub struct Server {
    pub connector: Connector,
    /// Taken out while in use, so that a request that is dropped takes its connection with it.
    idle: Cell<Option<Open>>,
}

impl Server {
    pub fn new(connector: Connector) -> Self {
        Self {
            connector,
            idle: Cell::default(),
        }
    }

    async fn open(&self) -> Result<Open, Error> {
        if let Some(mut idle) = self.idle.take()
            && idle.connection.socket.is_usable()
        {
            return Ok(idle);
        }
        let mut connection = self.connector.connect().await?;
        connection.query(SET_UP).await?;
        let settings = Settings(connection.query(SETTINGS).await?.settings());
        // By default, a member of a cluster may answer a read before it has applied every write.
        if settings.is_galera() {
            connection.query(GALERA_FRESH_READS).await?;
        } else if settings.is_multi_primary() {
            connection.query(GROUP_FRESH_READS).await?;
        }
        Ok(Open {
            epoch: epoch(&mut connection, &settings).await?,
            connection,
            settings,
        })
    }

    pub async fn settings(&self) -> Answer<Settings> {
        let open = self.open().await.map_err(|error| self.explain(error))?;
        let settings = open.settings.clone();
        self.idle.set(Some(open));
        Ok(settings)
    }

    pub async fn query(&self, sql: &str) -> Result<Reply, Error> {
        let mut open = self.open().await?;
        let reply = open
            .connection
            .query(&sql.replace(EPOCH, &open.epoch))
            .await;
        // After any other failure the connection goes: a new one may find the new primary.
        if reply.as_ref().err().is_none_or(Error::is_conflict) {
            self.idle.set(Some(open));
        }
        reply
    }

    /// `None` if the user has no right to see it, or the server does not know it.
    pub async fn ask(&self, sql: &str) -> Answer<Option<Reply>> {
        let mut open = self.open().await.map_err(|error| self.explain(error))?;
        let reply = match open.connection.query(sql).await {
            Ok(reply) => Some(reply),
            Err(Error::Refused { .. }) => None,
            Err(Error::Failed(failure)) => return Err(failure),
        };
        self.idle.set(Some(open));
        Ok(reply)
    }

    pub fn explain(&self, error: Error) -> Failure {
        error.explain(&self.connector.server)
    }

    /// The next connection may find a new primary.
    pub fn disconnect(&self) {
        self.idle.take();
    }

    pub async fn close(&self) {
        if let Some(open) = self.idle.take() {
            open.connection.quit().await;
        }
    }
}

/// A server's identity is asked for in each statement, as a router can move an open connection.
async fn epoch(connection: &mut Connection, settings: &Settings) -> Result<String, Error> {
    let mut value_of = async |sql| -> Result<String, Error> {
        let reply = connection.query(sql).await?;
        let value = reply.rows.first().and_then(|row| row.text(1));
        Ok(literal(value.unwrap_or_default()))
    };
    if settings.is_galera() {
        return value_of(GALERA_ID).await;
    }
    if settings.is_multi_primary() {
        return Ok("@@group_replication_group_name".to_owned());
    }
    // MariaDB's default id is 1 on every server.
    let identity = if settings.is_mariadb() {
        "@@server_id, @@hostname"
    } else {
        "@@server_uuid"
    };
    let start = if settings.skips_flush() || settings.skips_binlog_sync() {
        value_of(START).await?
    } else {
        "NULL".to_owned()
    };
    Ok(format!("CONCAT_WS(':', {identity}, {start})"))
}
