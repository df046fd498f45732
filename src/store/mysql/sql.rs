//! The table, which is a stored format, and every statement on it.
//!
//! Each write is one conditional statement that commits by itself, so a frozen client holds
//! no lock.

use crate::core::lease::Term;
use crate::core::text::hex;
use std::fmt;

/// The columns are binary, so that no collation makes two names equal.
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
pub const LONGEST_NAME: usize = 255;

/// The short waits keep a statement that we have given up on from lingering behind a lock.
pub const SET_UP: &str = "\
SET SESSION autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', \
  innodb_lock_wait_timeout = 2, lock_wait_timeout = 2";

pub const REPLICATION_SETTINGS: &str = "\
SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', 'wsrep_on', \
  'group_replication_single_primary_mode')";
pub const GALERA_FRESH_READS: &str = "SET SESSION wsrep_sync_wait = 3";
pub const GROUP_FRESH_READS: &str = "SET SESSION group_replication_consistency = 'BEFORE'";

/// Milliseconds since 1970 at the statement's start. `UNIX_TIMESTAMP(NOW())` goes through the
/// session's zone, and is an hour off when summer time ends.
const NOW: &str = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)";

/// `read_only` does not stop an administrator, so each statement asks. MariaDB 12 spells it out.
const WRITABLE: &str = "(CAST(@@global.read_only AS BINARY) IN ('0', 'OFF') \
  AND NOT @@global.innodb_read_only)";

/// Text as a literal that no SQL mode or character set can read in another way.
struct Bytes<'a>(&'a str);

impl fmt::Display for Bytes<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "X'{}'", hex(self.0.as_bytes()))
    }
}

/// The first comparison uses the key. The second is exact even if someone made the column text.
fn is_row(name: &str) -> String {
    let name = Bytes(name);
    format!("room = {name} AND CAST(room AS BINARY) = {name} AND format = 1 AND {WRITABLE}")
}

/// Whether the server takes writes, and its clock.
pub fn status() -> String {
    format!("SELECT {WRITABLE}, {NOW}")
}

/// The columns of [`status`], then those of each row that fits. With none, one row ends in nulls.
fn select(condition: &str) -> String {
    format!(
        "{}, room, format, term, token, holder, expires_ms, receipts \
         FROM (SELECT 1) AS one LEFT JOIN lead_exec_leases ON {condition}",
        status()
    )
}

pub fn select_rows(names: &[&str]) -> String {
    let names: Vec<_> = names.iter().map(|name| Bytes(name).to_string()).collect();
    select(&format!("room IN ({})", names.join(", ")))
}

/// It has no row of nulls, as that join would sort the whole table for each page.
pub fn select_page(after: &str, count: usize) -> String {
    format!(
        "{}, room, format, term, token, holder, expires_ms, receipts \
         FROM lead_exec_leases WHERE room > {} ORDER BY room LIMIT {count}",
        status(),
        Bytes(after)
    )
}

pub struct Tenure<'a> {
    pub term: Term,
    pub token: &'a str,
    pub holder: &'a str,
    pub ttl_ms: u64,
}

fn insert(name: &str, values: &str) -> String {
    format!(
        "INSERT INTO lead_exec_leases (room, format, term, token, holder, expires_ms, receipts) \
         SELECT {}, 1, {values} FROM DUAL WHERE {WRITABLE}",
        Bytes(name)
    )
}

pub fn insert_lease(name: &str, tenure: &Tenure) -> String {
    let Tenure { term, ttl_ms, .. } = tenure;
    let token = Bytes(tenure.token);
    let holder = Bytes(tenure.holder);
    insert(
        name,
        &format!("{term}, {token}, {holder}, {NOW} + {ttl_ms}, ''"),
    )
}

/// Only if nobody has won since `last_term`, so that the new term is the highest.
pub fn take_over(name: &str, last_term: Term, tenure: &Tenure) -> String {
    let Tenure { term, ttl_ms, .. } = tenure;
    format!(
        "UPDATE lead_exec_leases \
         SET term = {term}, token = {}, holder = {}, expires_ms = {NOW} + {ttl_ms} \
         WHERE {} AND term = {last_term} AND expires_ms <= {NOW}",
        Bytes(tenure.token),
        Bytes(tenure.holder),
        is_row(name)
    )
}

/// Of two renewals behind a lock, the older may come last. It must not shorten the lease.
pub fn renew(name: &str, token: &str, ttl_ms: u64) -> String {
    format!(
        "UPDATE lead_exec_leases SET expires_ms = GREATEST(expires_ms, {NOW} + {ttl_ms}) \
         WHERE {} AND token = {} AND expires_ms > {NOW}",
        is_row(name),
        Bytes(token)
    )
}

/// The row stays, because it holds the term.
pub fn release(name: &str, token: &str) -> String {
    format!(
        "UPDATE lead_exec_leases SET token = '', holder = '', expires_ms = 0 \
         WHERE {} AND token = {}",
        is_row(name),
        Bytes(token)
    )
}

pub fn set_receipts(name: &str, token: &str, text: &str) -> String {
    format!(
        "UPDATE lead_exec_leases SET receipts = {} WHERE {} AND token = {}",
        Bytes(text),
        is_row(name),
        Bytes(token)
    )
}

/// A record's text is in `receipts`, and its version in `term`.
pub fn insert_record(name: &str, text: &str) -> String {
    insert(name, &format!("{NOW}, '', '', 0, {}", Bytes(text)))
}

pub fn update_record(name: &str, version: u64, text: &str) -> String {
    format!(
        "UPDATE lead_exec_leases SET term = term + 1, receipts = {} WHERE {} AND term = {version}",
        Bytes(text),
        is_row(name)
    )
}
