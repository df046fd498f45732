//! Where the table is, and the statements on it as PostgreSQL needs them.

use super::{batch, interest};
use crate::store::names::{self, Part};
use crate::store::rows::sql::{Access, CREATE_TABLE, Dialect, Purpose, Statement};
use anyhow::{Result, ensure};

pub const NAME: &str = "lead_exec_leases";
/// Release 0.1 tells of all rooms on this one, with the row's name as the payload.
pub const OLD_CHANNEL: &str = "lead_exec";

/// `now()` would stand still while the statement waits for a lock.
pub const NOW: &str = "CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS BIGINT)";
const DIALECT: Dialect = Dialect {
    now: NOW,
    wall: NOW,
    boot: "''",
    resigned: batch::RESIGNED,
};

/// True on a primary. On a replica it fails as a write does, even if the query finds no row.
pub const ON_PRIMARY: &str =
    "(SELECT CASE WHEN pg_is_in_recovery() THEN txid_current() END) IS NULL";

/// These settings last for the statement's own commit, so a pooler cannot lose them. The second
/// lets us hear if the wait for a synchronous replica is cancelled.
const DURABLY: &str = ",
  set_config('synchronous_commit',
    replace(current_setting('synchronous_commit'), 'off', 'on'), true) AS commit_level,
  set_config('client_min_messages', 'warning', true) AS message_level";
const HASTILY: &str = ", set_config('synchronous_commit', 'off', true) AS commit_level";
const PERSISTENCE: &str =
    ", (SELECT relpersistence <> 'p' FROM pg_class WHERE oid = l.tableoid) AS is_unlogged";

/// See `Announcement`. A payload may have 8,000 bytes.
pub const PAYLOAD: &str = r"concat_ws(chr(10), room, tableoid, term, left(holder, 1200))";

/// Racing `CREATE TABLE IF NOT EXISTS` statements fail without a lock. The key is "lexe".
const LOCK_FOR_CREATING: &str = "SELECT pg_advisory_xact_lock(1818589285)";

#[derive(Clone, Debug)]
pub struct Table {
    /// Quoted for SQL. Without one, `search_path` decides.
    pub schema: Option<String>,
}

impl Table {
    /// As in SQL, the case of `schema` counts only between double quotes.
    pub fn new(schema: Option<&str>) -> Result<Self> {
        let Some(typed) = schema.map(str::trim) else {
            return Ok(Self { schema: None });
        };
        let quoted = typed
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'));
        let name = quoted.map_or_else(|| typed.to_ascii_lowercase(), str::to_owned);
        ensure!(
            (1..=63).contains(&name.len()) && !name.contains(char::is_control),
            "lease_schema must be one line of 1 to 63 bytes"
        );
        ensure!(
            !name.starts_with("pg_"),
            "lease_schema cannot begin with pg_, which PostgreSQL keeps for itself"
        );
        Ok(Self {
            schema: Some(format!("\"{}\"", name.replace('"', "\"\""))),
        })
    }

    pub fn name(&self) -> String {
        match &self.schema {
            Some(schema) => format!("{schema}.{NAME}"),
            None => NAME.to_owned(),
        }
    }

    pub fn render(&self, statement: &Statement, parameters: &[&str]) -> Rendered {
        let sql = DIALECT.render(statement).replace('?', "$");
        let sql = sql.replace(NAME, &self.name());
        let read = || format!("SELECT * FROM ({sql}) AS found WHERE {ON_PRIMARY}");
        let sql = match (statement.access, statement.purpose) {
            (Access::Read, _) => read(),
            (Access::Page, _) => read() + " ORDER BY room",
            (_, Purpose::Ledger) => sql + HASTILY,
            (_, Purpose::Acquire) => sql + DURABLY + PERSISTENCE,
            (_, Purpose::Release) => sql + DURABLY + &batch::columns_of_a_resign(),
            (_, Purpose::Renew | Purpose::Other) => sql + DURABLY,
        };
        let mut rendered = Rendered { sql, more: vec![] };
        if statement.notifies {
            rendered.add_notifications(statement.purpose, parameters);
        }
        rendered
    }

    /// Without the right to create it, this fails even for a schema or a table that exists.
    pub fn creation(&self, with_schema: bool) -> String {
        let schema = self.schema.as_ref().filter(|_| with_schema);
        let schema = schema.map(|schema| format!("CREATE SCHEMA IF NOT EXISTS {schema}"));
        let table = CREATE_TABLE.replace(NAME, &self.name());
        format!(
            "{LOCK_FOR_CREATING}; {}; {table}",
            schema.unwrap_or_default()
        )
    }
}

pub struct Rendered {
    pub sql: String,
    /// These follow the statement's own parameters.
    pub more: Vec<String>,
}

impl Rendered {
    fn add_notifications(&mut self, purpose: Purpose, parameters: &[&str]) {
        let name = parameters[0];
        let channel = channel_of(name);
        let next = parameters.len() + 1;
        let mut notify = format!("pg_notify(${next}, {PAYLOAD})");
        if matches!(names::parse(name), Some((_, Part::Slot(0)))) {
            notify += &format!(", pg_notify('{OLD_CHANNEL}', room)");
        }
        self.more.push(channel.clone());
        let is_wanted = match purpose {
            Purpose::Acquire => {
                self.more.push(interest::key_of(&channel).to_string());
                let key = format!("CAST(${} AS BIGINT)", next + 1);
                format!("NOT pg_try_advisory_xact_lock({key})")
            }
            Purpose::Release => "expires_ms = 0".to_owned(),
            Purpose::Renew | Purpose::Ledger | Purpose::Other => "true".to_owned(),
        };
        self.sql += &format!(", CASE WHEN {is_wanted} THEN concat({notify}) END AS notified");
    }
}

/// The channel of the room that the row `name` belongs to: the room's hashed name.
fn channel_of(name: &str) -> String {
    let hashed = names::hashed(name);
    match name.get(..hashed.len()) {
        Some(start) if name.starts_with("lxh-") => start.to_owned(),
        _ => hashed,
    }
}
