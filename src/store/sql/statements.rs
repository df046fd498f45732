//! The table, which is a stored format, and every statement on it.
//!
//! Each write is one conditional statement that commits by itself, so a frozen client holds no
//! lock. Words in braces are the database's [`Dialect`], and users' text is always a parameter.

use crate::core::entry::Write;
use crate::core::time::millis;

pub const TABLE: &str = "lead_exec_leases";
/// MySQL has its own, without `boot`.
pub const CREATE_TABLE: &str = "\
CREATE TABLE IF NOT EXISTS lead_exec_leases (
  room       TEXT NOT NULL PRIMARY KEY,
  format     BIGINT NOT NULL,
  term       BIGINT NOT NULL,
  token      TEXT NOT NULL,
  holder     TEXT NOT NULL,
  boot       TEXT NOT NULL,
  expires_ms BIGINT NOT NULL,
  receipts   TEXT NOT NULL
)";

/// The fields of a `Row`, in its order. Each statement gives the first few lists.
const OF_SERVER: &str = "{wall} AS wall_ms, {epoch} AS epoch";
const OF_LEASE: &str = "room, format, term, token, holder, expires_ms, \
    CASE WHEN {is_this_boot} THEN expires_ms - {now} ELSE 0 END AS remaining_ms";
const CONTROLS: &str =
    "COALESCE((SELECT c.receipts FROM lead_exec_leases AS c WHERE c.room = ?2), '') AS controls";
/// The record of the server's epoch. No room can have this name.
pub const EPOCH_ROW: &str = "lxh-epoch";

pub struct Statement {
    sql: String,
    /// The first is the name of a row.
    pub parameters: Vec<String>,
    pub purpose: Purpose,
    /// Only such a statement creates a missing table. To the others it is an empty one.
    pub inserts: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Read,
    /// A read of many rows.
    Page,
    Win,
    Renew,
    Release,
    Receipts,
    Controls,
    /// The ledger or the epoch's record. To lose such a write breaks no promise.
    History,
}

impl Purpose {
    pub fn is_read(self) -> bool {
        matches!(self, Self::Read | Self::Page)
    }
}

/// What a write compares. A record counts its versions in `term`.
#[derive(Clone)]
pub struct RowVersion {
    pub term: u64,
    pub token: String,
    pub expires_ms: i64,
}

/// The names of a row and of its room's controls.
pub type Names<'a> = [&'a str; 2];

impl Statement {
    fn new(purpose: Purpose, sql: String, parameters: &[&str]) -> Self {
        Self {
            sql,
            parameters: parameters.iter().copied().map(str::to_owned).collect(),
            purpose,
            inserts: false,
        }
    }

    /// It has a row even for a name that has none, for the sake of the clock.
    pub fn get(names: Names) -> Self {
        let sql = format!(
            "SELECT {OF_SERVER}, {OF_LEASE}, receipts, {CONTROLS}, \
             COALESCE((SELECT e.receipts FROM {TABLE} AS e WHERE e.room = '{EPOCH_ROW}'), \
               (SELECT '' FROM {TABLE} AS any_row LIMIT 1)) AS epoch_record \
             FROM (SELECT 1) AS one LEFT JOIN {TABLE} ON room = ?1"
        );
        Self::new(Purpose::Read, sql, &names)
    }

    /// What is left of `get` in a database that has no table yet.
    pub fn clock() -> Self {
        Self::new(Purpose::Read, format!("SELECT {OF_SERVER}"), &[])
    }

    pub fn list(after: &str, count: usize) -> Self {
        let sql = format!(
            "SELECT {OF_SERVER}, {OF_LEASE}, receipts \
             FROM {TABLE} WHERE room > ?1 AND room NOT LIKE 'lxh-%-output' \
             ORDER BY room LIMIT {count}"
        );
        Self::new(Purpose::Page, sql, &[after])
    }

    /// It changes one row or none.
    pub fn put(names: Names, over: Option<&RowVersion>, write: &Write, purpose: Purpose) -> Self {
        let mut statement = Self::new(purpose, String::new(), &names);
        let values = statement.values(write);
        statement.inserts = over.is_none();
        statement.sql = match over {
            Some(version) => statement.update(&values, version),
            None => insert(&values),
        };
        statement
    }

    fn bind(&mut self, text: &str) -> String {
        self.parameters.push(text.to_owned());
        format!("?{}", self.parameters.len())
    }

    /// The columns that `write` sets, each with its SQL.
    fn values(&mut self, write: &Write) -> Vec<(&'static str, String)> {
        let expiry = |ttl| ("expires_ms", format!("{{now}} + {}", millis(ttl)));
        match write {
            Write::Win {
                term,
                token,
                note,
                ttl,
            } => vec![
                ("term", term.to_string()),
                ("token", self.bind(token)),
                ("holder", self.bind(&note.to_json())),
                expiry(*ttl),
            ],
            Write::Renew { ttl } => vec![expiry(*ttl)],
            Write::Release => vec![
                ("token", "''".to_owned()),
                ("holder", "''".to_owned()),
                ("expires_ms", "0".to_owned()),
            ],
            Write::Text(text) => vec![("receipts", self.bind(text))],
        }
    }

    fn update(&mut self, values: &[(&str, String)], over: &RowVersion) -> String {
        let assign = |(column, value): &(&str, String)| format!("{column} = {value}");
        let assignments = values.iter().map(assign).collect::<Vec<_>>().join(", ");
        let more = match self.purpose {
            Purpose::Win => "{set_boot}",
            // At least the time, so that a version that a crash has undone is not given out again.
            Purpose::Controls | Purpose::History => {
                ", term = CASE WHEN term < {wall} THEN {wall} ELSE term + 1 END"
            }
            _ => "",
        };
        let token = self.bind(&over.token);
        let RowVersion {
            term, expires_ms, ..
        } = over;
        format!(
            "UPDATE {TABLE} SET {assignments}{more} \
             WHERE room = ?1 AND format = 1 AND term = {term} AND token = {token} \
             AND expires_ms = {expires_ms} AND {{is_writable}}"
        )
    }

    pub fn render(&self, dialect: &Dialect) -> String {
        let mut sql = self.sql.clone();
        if dialect.has_returning && !self.purpose.is_read() {
            if self.inserts {
                sql += " ON CONFLICT (room) DO NOTHING";
            }
            sql += &format!(" RETURNING {OF_SERVER}, {OF_LEASE}, {CONTROLS}");
        }
        let with_boot = |sql: &str| dialect.boot.map(|boot| sql.replace("{boot}", boot));
        let is_this_boot = with_boot("boot = {boot}");
        sql.replace("{is_this_boot}", is_this_boot.as_deref().unwrap_or("TRUE"))
            .replace(
                "{set_boot}",
                &with_boot(", boot = {boot}").unwrap_or_default(),
            )
            .replace("{boot_column}", &with_boot(", boot").unwrap_or_default())
            .replace("{boot_value}", &with_boot(", {boot}").unwrap_or_default())
            .replace("{now}", dialect.now)
            .replace("{wall}", dialect.wall)
            .replace("{epoch}", dialect.epoch)
            .replace("{is_writable}", dialect.is_writable)
    }
}

fn insert(values: &[(&str, String)]) -> String {
    let defaults = [
        ("term", "{wall}"),
        ("token", "''"),
        ("holder", "''"),
        ("expires_ms", "0"),
        ("receipts", "''"),
    ];
    let value = |(column, default)| {
        let given = values.iter().find(|(name, _)| *name == column);
        given.map_or(default, |(_, value)| value.as_str())
    };
    let columns = defaults.map(|(column, _)| column).join(", ");
    let values = defaults.map(value).join(", ");
    format!(
        "INSERT INTO {TABLE} (room, format, {columns}{{boot_column}}) \
         SELECT ?1, 1, {values}{{boot_value}} FROM (SELECT 1) AS one WHERE {{is_writable}}"
    )
}

/// How a database differs. The texts are SQL expressions, none of them from a user.
pub struct Dialect<'a> {
    /// The clock of expiry, in ms.
    pub now: &'a str,
    /// Milliseconds since 1970.
    pub wall: &'a str,
    /// Names the history that the server is on. It is null if the server cannot tell.
    pub epoch: &'a str,
    /// Names the origin of `now`: a lease from another one is over. `None` without such a column.
    pub boot: Option<&'a str>,
    /// The condition of every write, for a server that does not refuse by itself when read-only.
    pub is_writable: &'a str,
    /// Each write then ends in a `RETURNING` list, which the database may lengthen.
    pub has_returning: bool,
}

impl<'a> Dialect<'a> {
    /// That of a server whose wall clock is `now`.
    pub const fn by_clock(now: &'a str) -> Self {
        Self {
            now,
            wall: now,
            epoch: "NULL",
            boot: Some("''"),
            is_writable: "TRUE",
            has_returning: true,
        }
    }
}
