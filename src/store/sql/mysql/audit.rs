//! The settings of a server that weaken the promise, and those that break it.

use super::connection::DUMP_CURE;
use super::server::{Server, Settings};
use super::url::TlsMode;
use crate::core::failure::Answer;

/// After its timeout, semi-synchronous replication goes on without any replica.
const NEVER_MS: u64 = 24 * 3600 * 1000;
const OTHER_ENGINE: &str = "\
SELECT 1 FROM information_schema.tables \
WHERE table_schema = DATABASE() AND table_name = 'lead_exec_leases' AND engine <> 'InnoDB'";
const OTHER_TABLES: &str = "\
SELECT 1 FROM information_schema.tables \
WHERE table_schema = DATABASE() AND table_name <> 'lead_exec_leases' LIMIT 1";
const REPLICAS: &str = "\
SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'";
/// Any user may see this. It counts the sources that are being followed.
const MARIADB_SOURCES: &str = "SHOW GLOBAL STATUS LIKE 'Slaves_running'";
/// This needs the right REPLICATION CLIENT. Its twelfth column says whether the applier runs.
const MYSQL_SOURCES: &str = "SHOW REPLICA STATUS";

pub const REPLICATING: &str = "this server is replicating from another, which elects a leader of \
    its own, and our writes would stop that replication; name the primary";
/// A replica would run our statements again, find itself read-only, and write nothing.
pub const BY_STATEMENTS: &str = "under binlog_format=STATEMENT, replicas get no lease, receipt or \
    pause, so a failover forgets them all; set it to ROW or MIXED";

/// `None` if the user may not see that.
pub async fn is_replicating(server: &Server) -> Answer<Option<bool>> {
    let (sql, column, idle) = if server.settings().await?.is_mariadb() {
        (MARIADB_SOURCES, 1, "0")
    } else {
        (MYSQL_SOURCES, 11, "No")
    };
    let sources = server.ask(sql).await?;
    Ok(sources.map(|sources| {
        sources
            .rows
            .iter()
            .any(|row| row.text(column) != Some(idle))
    }))
}

pub fn logs_statements(settings: &Settings) -> bool {
    settings.is("log_bin", "ON") && settings.is("binlog_format", "STATEMENT")
}

fn waits_for_replica(settings: &Settings) -> bool {
    ["master", "source"].iter().any(|role| {
        let timeout = settings.get(&format!("rpl_semi_sync_{role}_timeout"));
        let timeout = timeout.and_then(|ms| ms.parse().ok());
        settings.is(&format!("rpl_semi_sync_{role}_enabled"), "ON") && timeout >= Some(NEVER_MS)
    })
}

pub async fn findings(server: &Server) -> Answer<Vec<String>> {
    let settings = server.settings().await?;
    let has_rows = async |sql| {
        let reply = server.ask(sql).await?;
        Answer::Ok(reply.is_some_and(|reply| !reply.rows.is_empty()))
    };
    let of_dumps = format!(
        "this database has other tables, and a lock on them all stops every leader. {DUMP_CURE}"
    );
    let mut findings = vec![];
    if settings.skips_flush() {
        findings.push(
            "a crash of the server can forget the newest receipts and pauses; set \
             innodb_flush_log_at_trx_commit=1",
        );
    }
    if settings.skips_binlog_sync() {
        findings.push("a power cut can undo the newest receipts and pauses; set sync_binlog=1");
    }
    if has_rows(OTHER_ENGINE).await? {
        findings.push(
            "the table is not InnoDB, so a crash can forget leases; run ALTER TABLE \
             lead_exec_leases ENGINE=InnoDB",
        );
    }
    if has_rows(OTHER_TABLES).await? {
        findings.push(&of_dumps);
    }
    if !waits_for_replica(&settings) && has_rows(REPLICAS).await? {
        findings.push(
            "a failover to a replica that lags forgets the newest receipts and pauses; use \
             semi-synchronous replication with a timeout of a day or more",
        );
    }
    findings.extend(logs_statements(&settings).then_some(BY_STATEMENTS));
    match is_replicating(server).await? {
        Some(false) => {}
        Some(true) => findings.push(REPLICATING),
        None => findings.push(
            "this user cannot see whether the server is a replica that takes writes, which would \
             elect a second leader; grant it REPLICATION CLIENT, or set read_only on every replica",
        ),
    }
    if settings.is_multi_primary() {
        findings.push(
            "each member of this cluster ends leases by its own clock; send all candidates to one \
             member, or keep the members' clocks within 0.1 s",
        );
    }
    if server.connector.mode < TlsMode::VerifyCa && !server.connector.address.is_local() {
        findings.push(
            "the server's certificate is not checked, so anyone on the path can pose as it; set \
             ssl-mode=VERIFY_IDENTITY",
        );
    }
    Ok(findings.into_iter().map(str::to_owned).collect())
}
