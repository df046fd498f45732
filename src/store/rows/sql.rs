//! The table, which is a stored format, and every statement on it.
//!
//! In them, `{now}`, `{wall}`, `{boot}` and `{resigned}` are the database's [`Dialect`]. The first
//! parameter is always the row's name. Each write ends in a `RETURNING` list, which a database may
//! lengthen.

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

pub struct Statement {
    sql: &'static str,
    pub access: Access,
    /// If it returns a row, those who wait for the room must hear of it.
    pub notifies: bool,
    /// What it writes must outlast a power cut, which on the embedded store a lease need not.
    pub is_lasting: bool,
    pub purpose: Purpose,
}

/// Tells apart the statements that some database treats in a way of their own.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Acquire,
    Renew,
    Release,
    /// Nothing that is promised rests on it.
    Ledger,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    /// A read of many rows.
    Page,
    Update,
    /// Only this creates a missing table. To the others it is an empty one.
    Insert,
}

/// A new term is at least the time in ms, so a lost or restored row does not hand out a used one.
///
/// It must not fetch the controls, as `RENEW` does: it would see them as of its start, which can be
/// before a pause that comes before its win.
pub const ACQUIRE: Statement = Statement {
    access: Access::Insert,
    notifies: true,
    is_lasting: false,
    purpose: Purpose::Acquire,
    sql: "\
INSERT INTO lead_exec_leases AS l (room, format, term, token, holder, boot, expires_ms, receipts)
VALUES (?1, 1, {wall}, ?2, ?3, {boot}, {now} + CAST(?4 AS BIGINT), '')
ON CONFLICT (room) DO UPDATE SET
  term = CASE WHEN l.token = ?2 AND l.boot = {boot} AND l.expires_ms > {now} THEN l.term
              WHEN l.term < excluded.term THEN excluded.term ELSE l.term + 1 END,
  token = ?2, holder = ?3, boot = {boot}, expires_ms = {now} + CAST(?4 AS BIGINT)
WHERE l.format = 1 AND (l.token = ?2 OR l.boot <> {boot} OR l.expires_ms <= {now})
RETURNING term",
};

pub const RENEW: Statement = Statement {
    access: Access::Update,
    notifies: false,
    is_lasting: false,
    purpose: Purpose::Renew,
    sql: "\
UPDATE lead_exec_leases SET expires_ms = {now} + CAST(?3 AS BIGINT)
WHERE room = ?1 AND token = ?2 AND boot = {boot} AND expires_ms > {now}
RETURNING term, {wall} AS wall_ms,
  COALESCE((SELECT c.receipts FROM lead_exec_leases AS c WHERE c.room = ?4), '') AS controls",
};

/// The row stays, because it holds the term.
pub const RELEASE: Statement = Statement {
    access: Access::Update,
    notifies: true,
    is_lasting: false,
    purpose: Purpose::Release,
    sql: "\
UPDATE lead_exec_leases SET token = '', holder = '', expires_ms = {resigned}
WHERE room = ?1 AND token = ?2
RETURNING term",
};

pub const LOOK: Statement = Statement {
    access: Access::Read,
    notifies: false,
    is_lasting: false,
    purpose: Purpose::Other,
    sql: "\
SELECT format, term, holder,
  CASE WHEN boot = {boot} THEN expires_ms - {now} ELSE 0 END AS remaining_ms,
  {wall} AS wall_ms,
  COALESCE((SELECT c.receipts FROM lead_exec_leases AS c WHERE c.room = ?2), '') AS controls
FROM lead_exec_leases WHERE room = ?1",
};

pub const FIND_RESIGNED: Statement = Statement {
    sql: "SELECT term FROM lead_exec_leases WHERE room = ?1 AND token = ''",
    ..LOOK
};

pub const READ_RECEIPTS: Statement = Statement {
    access: Access::Read,
    notifies: false,
    is_lasting: false,
    purpose: Purpose::Other,
    sql: "SELECT receipts FROM lead_exec_leases WHERE room = ?1",
};

pub const WRITE_RECEIPTS: Statement = Statement {
    access: Access::Update,
    notifies: false,
    is_lasting: true,
    purpose: Purpose::Other,
    sql: "UPDATE lead_exec_leases SET receipts = ?3 WHERE room = ?1 AND token = ?2 RETURNING term",
};

/// A record's text is in `receipts`, and its version in `term`. There is a row even without a
/// record, for the sake of the clock.
pub const READ_RECORD: Statement = Statement {
    access: Access::Read,
    notifies: false,
    is_lasting: false,
    purpose: Purpose::Other,
    sql: "\
SELECT l.term AS version, l.receipts AS text, {wall} AS wall_ms
FROM (SELECT 1) AS one LEFT JOIN lead_exec_leases AS l ON l.room = ?1",
};

/// The same answer, from a database that has no table yet.
pub const READ_CLOCK: Statement = Statement {
    sql: "SELECT CAST(?1 AS TEXT) AS room, {wall} AS wall_ms",
    ..READ_RECORD
};

pub const WRITE_RECORD: Statement = Statement {
    access: Access::Insert,
    notifies: false,
    is_lasting: false,
    purpose: Purpose::Ledger,
    sql: "\
INSERT INTO lead_exec_leases AS l (room, format, term, token, holder, boot, expires_ms, receipts)
VALUES (?1, 1, {wall}, '', '', '', 0, ?3)
ON CONFLICT (room) DO UPDATE SET term = l.term + 1, receipts = ?3
WHERE l.term = CAST(?2 AS BIGINT)
RETURNING term",
};

/// The version may have been read hours ago. So a row that is gone stays gone, and a version that a
/// crash has undone is not given out again.
pub const REWRITE_LEDGER: Statement = Statement {
    access: Access::Update,
    sql: "\
UPDATE lead_exec_leases
SET term = CASE WHEN term < {wall} THEN {wall} ELSE term + 1 END, receipts = ?3
WHERE room = ?1 AND term = CAST(?2 AS BIGINT)
RETURNING term",
    ..WRITE_RECORD
};

pub const WRITE_CONTROLS: Statement = Statement {
    notifies: true,
    is_lasting: true,
    purpose: Purpose::Other,
    ..WRITE_RECORD
};

pub const LIST: Statement = Statement {
    access: Access::Page,
    notifies: false,
    is_lasting: false,
    purpose: Purpose::Other,
    sql: "\
SELECT room, term, holder, receipts, {wall} AS wall_ms,
  CASE WHEN boot = {boot} THEN expires_ms - {now} ELSE 0 END AS remaining_ms
FROM lead_exec_leases WHERE room > ?1 ORDER BY room LIMIT CAST(?2 AS BIGINT)",
};

/// SQL expressions, none of them from a user.
pub struct Dialect<'a> {
    /// The clock of expiry, in ms.
    pub now: &'a str,
    /// Milliseconds since 1970.
    pub wall: &'a str,
    /// Names the epoch of `now`. A lease from another one is over.
    pub boot: &'a str,
    /// The expiry that a resign leaves: zero or less.
    pub resigned: &'a str,
}

impl Dialect<'_> {
    pub fn render(&self, statement: &Statement) -> String {
        statement
            .sql
            .replace("{now}", self.now)
            .replace("{wall}", self.wall)
            .replace("{boot}", self.boot)
            .replace("{resigned}", self.resigned)
    }
}
