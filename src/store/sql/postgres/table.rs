//! Where the table is, and the statements on it as PostgreSQL needs them.

use crate::store::names;
use crate::store::sql::statements::{CREATE_TABLE, Dialect, Purpose, Statement, TABLE as NAME};
use anyhow::{Result, ensure};

/// `now()` would stand still while the statement waits for a lock.
pub const NOW: &str = "CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS BIGINT)";

/// A restore into a new cluster changes the system id, and a promotion the timeline. With
/// `fsync=off` a crash can lose commits, so each start is an epoch too.
pub const EPOCH: &str = "concat_ws(':', (pg_control_system()).system_identifier,
  left(pg_walfile_name(pg_current_wal_lsn()), 8),
  CASE WHEN current_setting('fsync') = 'off' THEN extract(epoch FROM pg_postmaster_start_time()) END)";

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

/// Racing `CREATE TABLE IF NOT EXISTS` statements fail without a lock. The key is "lexe".
const LOCK_FOR_CREATING: &str =
    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(1818589285)";
/// Every table of our name in the database, in whichever schema.
pub const ALL_TABLES: &str = "pg_class WHERE relname = 'lead_exec_leases' AND relkind IN ('r', 'p') AND relpersistence <> 't'";

#[derive(Clone, Debug, PartialEq)]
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
        Ok(Self::in_schema(&name))
    }

    pub fn in_schema(name: &str) -> Self {
        Self {
            schema: Some(format!("\"{}\"", name.replace('"', "\"\""))),
        }
    }

    pub fn name(&self) -> String {
        match &self.schema {
            Some(schema) => format!("{schema}.{NAME}"),
            None => NAME.to_owned(),
        }
    }

    /// The SQL and its parameters.
    pub fn render(&self, statement: &Statement, tells_epoch: bool) -> (String, Vec<String>) {
        let mut dialect = Dialect::by_clock(NOW);
        if tells_epoch {
            dialect.epoch = EPOCH;
        }
        let sql = statement.render(&dialect).replace('?', "$");
        let sql = sql.replace(NAME, &self.name());
        let mut parameters = statement.parameters.clone();
        let read = || format!("SELECT * FROM ({sql}) AS found WHERE {ON_PRIMARY}");
        let sql = match statement.purpose {
            Purpose::Read => read(),
            Purpose::Page => read() + " ORDER BY room",
            Purpose::History => sql + HASTILY,
            Purpose::Win | Purpose::Renew | Purpose::Receipts => sql + DURABLY,
            // Each notification wakes every listening backend of the database, so a win sends none.
            Purpose::Release | Purpose::Controls => {
                parameters.extend(names::parse(&parameters[0]).map(|(room, _)| room.hashed));
                let channel = parameters.len();
                format!("{sql}{DURABLY}, concat(pg_notify(${channel}, room)) AS notified")
            }
        };
        (sql, parameters)
    }

    /// Without the right to create it, this fails even for a schema or a table that exists.
    pub fn creation(&self, with_schema: bool) -> String {
        let schema = self.schema.as_ref().filter(|_| with_schema);
        let schema = schema.map(|schema| format!("CREATE SCHEMA IF NOT EXISTS {schema}"));
        let table = CREATE_TABLE.replace(NAME, &self.name());
        // Dividing by zero undoes it, if another role has just made a table in a schema of its own.
        let only_one = format!("SELECT 1 / CAST(count(*) = 1 AS INT) FROM {ALL_TABLES}");
        let steps = [
            Some(LOCK_FOR_CREATING.to_owned()),
            schema,
            Some(table),
            self.schema.is_none().then_some(only_one),
        ];
        steps.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}
