//! The settings of a server that weaken the promise, and those that break it.

use super::connection::{DUMP_CURE, Row};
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
/// Each lists the sources, with the column that says whether the receiver runs. The next column
/// says it of the applier. They need the right SLAVE MONITOR, or REPLICATION CLIENT.
const MARIADB_SOURCES: (&str, usize) = ("SHOW ALL SLAVES STATUS", 12);
const MYSQL_SOURCES: (&str, usize) = ("SHOW REPLICA STATUS", 10);
/// Any user may see this. It counts the appliers that run.
const MARIADB_APPLIERS: &str = "SHOW GLOBAL STATUS LIKE 'Slaves_running'";

pub const REPLICATING: &str = "this server is replicating from another, which elects a leader of \
    its own, and our writes would stop that replication; name the primary";
/// A replica would run our statements again, find itself read-only, and write nothing.
pub const BY_STATEMENTS: &str = "under binlog_format=STATEMENT, replicas get no lease, receipt or \
    pause, so a failover forgets them all; set it to ROW or MIXED";

/// `None` if the user may not see that.
pub async fn is_replicating(server: &Server) -> Answer<Option<bool>> {
    let is_mariadb = server.settings().await?.is_mariadb();
    let (sql, receiver) = if is_mariadb {
        MARIADB_SOURCES
    } else {
        MYSQL_SOURCES
    };
    // A receiver that is only trying to connect may be left over from a fail-over.
    let is_followed =
        |row: &Row| row.text(receiver) == Some("Yes") || row.text(receiver + 1) != Some("No");
    match server.ask(sql).await? {
        Some(sources) => Ok(Some(sources.rows.iter().any(is_followed))),
        None if is_mariadb => {
            let appliers = server.ask(MARIADB_APPLIERS).await?;
            Ok(appliers.map(|count| count.rows.iter().any(|row| row.text(1) != Some("0"))))
        }
        None => Ok(None),
    }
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
