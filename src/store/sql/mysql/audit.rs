//! The settings of a server that weaken the promise.

use super::connection::{DUMP_CURE, Error, Reply};
use super::server::Server;
use super::url::TlsMode;
use crate::core::failure::Answer;

const SETTINGS: &str = "\
SHOW GLOBAL VARIABLES WHERE Variable_name IN ('innodb_flush_log_at_trx_commit', 'log_bin', \
  'sync_binlog') OR Variable_name LIKE 'rpl_semi_sync_%'";
/// After its timeout, semi-synchronous replication goes on without any replica.
const NEVER_MS: u64 = 24 * 3600 * 1000;
const ENGINE: &str = "\
SELECT engine FROM information_schema.tables \
WHERE table_schema = DATABASE() AND table_name = 'lead_exec_leases'";
const OTHER_TABLES: &str = "\
SELECT 1 FROM information_schema.tables \
WHERE table_schema = DATABASE() AND table_name <> 'lead_exec_leases' LIMIT 1";
const REPLICAS: &str = "\
SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'";
/// No one spelling works on all versions.
const SOURCES: [&str; 2] = ["SHOW REPLICA STATUS", "SHOW SLAVE STATUS"];

/// What the user has no right to see is passed over.
async fn ask(server: &Server, sql: &str) -> Answer<Reply> {
    match server.query(sql).await {
        Ok(reply) => Ok(reply),
        Err(Error::Refused { .. }) => Ok(Reply::default()),
        Err(Error::Failed(failure)) => Err(failure),
    }
}

pub async fn findings(server: &Server) -> Answer<Vec<String>> {
    let settings = ask(server, SETTINGS).await?.settings();
    let of_dumps = format!(
        "this database has other tables, and a lock on them all stops every leader. {DUMP_CURE}"
    );
    let mut findings = vec![];

    let flushing = settings.get("innodb_flush_log_at_trx_commit");
    if flushing.is_some_and(|value| value == "0" || value == "2") {
        findings.push(
            "a crash of the server can forget the newest leases; set \
             innodb_flush_log_at_trx_commit=1",
        );
    }
    let is = |name: &str, value: &str| settings.get(name).is_some_and(|found| found == value);
    if is("log_bin", "ON") && !is("sync_binlog", "1") {
        findings.push("a power cut can undo the newest leases; set sync_binlog=1");
    }
    if let Some(row) = ask(server, ENGINE).await?.rows.first()
        && row.text(0).is_some_and(|engine| engine != "InnoDB")
    {
        findings.push(
            "the table is not InnoDB, so a crash can forget leases; run ALTER TABLE \
             lead_exec_leases ENGINE=InnoDB",
        );
    }
    if !ask(server, OTHER_TABLES).await?.rows.is_empty() {
        findings.push(&of_dumps);
    }
    let waits_for_replica = ["master", "source"].iter().any(|role| {
        let timeout = settings.get(&format!("rpl_semi_sync_{role}_timeout"));
        let timeout = timeout.and_then(|ms| ms.parse().ok());
        is(&format!("rpl_semi_sync_{role}_enabled"), "ON") && timeout >= Some(NEVER_MS)
    });
    if !waits_for_replica && !ask(server, REPLICAS).await?.rows.is_empty() {
        findings.push(
            "a failover to a replica that lags forgets the newest leases; use semi-synchronous \
             replication with a timeout of a day or more, or fence the job's writes",
        );
    }
    for sql in SOURCES {
        if !ask(server, sql).await?.rows.is_empty() {
            findings.push(
                "this server is a replica that takes writes, so its source can elect another \
                 leader; name the primary, and set read_only here",
            );
            break;
        }
    }
    if server.is_multi_primary.get() {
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
