//! The embedded store: a SQLite file on this host.

use super::Database;
use super::sql::{Access, CREATE_TABLE, Dialect, Statement};
use super::{Topic, bells};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::Abilities;
use crate::store::backend::Changes;
use crate::sys::clock::HostClock;
use crate::sys::files::Identity;
use crate::sys::{clock, files};
use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, params_from_iter};
use serde_json::{Map, Value};
use std::cell::RefCell;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

/// "lexe", which marks the file as ours.
const APPLICATION_ID: i32 = 0x6c65_7865;
const FORMAT: i32 = 1;
const SIDE_FILES: [&str; 2] = ["-wal", "-shm"];

pub struct Sqlite {
    path: PathBuf,
    boot: String,
    clock: HostClock,
    open: RefCell<Option<Open>>,
}

struct Open {
    connection: Connection,
    files: [Option<Identity>; 3],
}

enum Trouble {
    /// Another process is in the middle of a write.
    Busy,
    Failed(Failure),
}

impl Sqlite {
    pub fn new(path: &Path) -> Result<Self> {
        // SQLite follows links to name its side files, and gives `file:` a meaning of its own.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        if let Some(kind) = path
            .ancestors()
            .find(|place| place.exists())
            .and_then(files::network_file_system)
        {
            bail!(
                "{} is on {kind}, where hosts would each elect a leader; use a local disk, or a network store",
                path.display()
            );
        }
        // Each name would get side files of its own, and so an election of its own.
        ensure!(
            !files::has_other_names(&path),
            "{} is hard-linked or mounted by itself; share its whole folder instead",
            path.display()
        );
        let boot = format!("'{}'", clock::boot_id()?);
        Ok(Self {
            path,
            boot,
            clock: HostClock::detect(),
            open: RefCell::default(),
        })
    }

    fn identities(&self) -> [Option<Identity>; 3] {
        ["", SIDE_FILES[0], SIDE_FILES[1]]
            .map(|suffix| Identity::at(&files::with_suffix(&self.path, suffix)))
    }

    fn attempt(&self, statement: &Statement, parameters: &[&str]) -> Result<Vec<Value>, Trouble> {
        let mut slot = self.open.borrow_mut();
        // A database that was deleted while open would go on granting renewals.
        slot.take_if(|open| open.files != self.identities());
        let open = match &mut *slot {
            Some(open) => open,
            None if statement.access != Access::Insert
                && self.path.try_exists().is_ok_and(|exists| !exists) =>
            {
                return Ok(vec![]);
            }
            None => slot.insert(Open {
                connection: self.connect()?,
                files: self.identities(),
            }),
        };
        let (now, wall) = (
            self.clock.millis(clock::now()).to_string(),
            clock::wall().0.to_string(),
        );
        let sql = Dialect {
            now: &now,
            wall: &wall,
            boot: &self.boot,
            notify: "",
        }
        .render(statement);
        run(&open.connection, &sql, parameters).map_err(|error| self.explain(&error))
    }

    fn connect(&self) -> Result<Connection, Trouble> {
        self.create_file().map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => Trouble::Busy,
            _ => self.unusable(error, "choose a writable file with --endpoint sqlite:PATH"),
        })?;
        let explain = |error| self.explain(&error);
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.path, flags).map_err(explain)?;
        match prepare(&connection).map_err(explain)? {
            (APPLICATION_ID, FORMAT) => Ok(connection),
            (APPLICATION_ID, format) => {
                Err(self.unusable(format!("it has format {format}"), "upgrade lead-exec"))
            }
            _ => Err(self.unusable(
                "it is another program's database",
                "choose another file with --endpoint sqlite:PATH",
            )),
        }
    }

    fn create_file(&self) -> io::Result<()> {
        if self.path.exists() {
            return Ok(());
        }
        let folder = files::folder_of(&self.path);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        let folder = File::open(folder)?;
        folder
            .try_lock()
            .map_err(|error: TryLockError| io::Error::from(error))?;
        if !self.path.exists() {
            // Those of a deleted database may still be in use, and must not be shared with it.
            for suffix in SIDE_FILES {
                let _ = fs::remove_file(files::with_suffix(&self.path, suffix));
            }
            File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .open(&self.path)?;
        }
        Ok(())
    }

    fn unusable(&self, cause: impl std::fmt::Display, cure: &str) -> Trouble {
        Trouble::Failed(Failure::unusable(format!(
            "cannot use the database {}: {cause}; {cure}",
            self.path.display()
        )))
    }

    fn explain(&self, error: &rusqlite::Error) -> Trouble {
        let cure = match error.sqlite_error_code() {
            Some(
                ErrorCode::DatabaseBusy
                | ErrorCode::DatabaseLocked
                | ErrorCode::FileLockingProtocolFailed,
            ) => {
                return Trouble::Busy;
            }
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
                "free some space on its disk, and check the disk"
            }
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                "make it and its folder writable, or choose another file with --endpoint sqlite:PATH"
            }
            _ => "if the path is right, stop its users and delete it; it will be made anew",
        };
        let cause = match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
            _ => error.to_string(),
        };
        self.unusable(cause, cure)
    }
}

/// Sets up the connection, and an empty file too. Gives the file's application id and format.
fn prepare(connection: &Connection) -> rusqlite::Result<(i32, i32)> {
    // SQLite's own waiting would block the thread that handles signals.
    connection.busy_timeout(Duration::ZERO)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let number = |query: &str| connection.query_row(query, [], |row| row.get::<_, i32>(0));
    if number("PRAGMA schema_version")? == 0 {
        connection.execute_batch(&format!(
            "PRAGMA page_size = 1024; BEGIN IMMEDIATE; {CREATE_TABLE} WITHOUT ROWID; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; COMMIT"
        ))?;
    }
    let marks = (
        number("PRAGMA application_id")?,
        number("PRAGMA user_version")?,
    );
    if marks == (APPLICATION_ID, FORMAT) {
        // No commit waits for the disk, and a power cut cannot corrupt the file. It may undo the last
        // commits, but a reboot ends every lease anyway. The log is kept short, as each start reads it.
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 64; SELECT 1 FROM lead_exec_leases LIMIT 0")?;
    }
    Ok(marks)
}

fn run(connection: &Connection, sql: &str, parameters: &[&str]) -> rusqlite::Result<Vec<Value>> {
    let mut statement = connection.prepare(sql)?;
    let names: Vec<String> = statement.column_names().map(Into::into).collect();
    let mut rows = statement.query(params_from_iter(parameters))?;
    let mut found = vec![];
    // The commit, and so its failure, comes only with the step after the last row.
    while let Some(row) = rows.next()? {
        let mut object = Map::new();
        for (index, name) in names.iter().enumerate() {
            let value = match row.get_ref(index)? {
                ValueRef::Integer(number) => number.into(),
                ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
                ValueRef::Null | ValueRef::Real(_) | ValueRef::Blob(_) => Value::Null,
            };
            object.insert(name.clone(), value);
        }
        found.push(object.into());
    }
    Ok(found)
}

#[async_trait(?Send)]
impl Database for Sqlite {
    fn abilities(&self) -> Abilities {
        Abilities::usual("the embedded store")
    }

    async fn query(&self, statement: &Statement, parameters: &[&str]) -> Answer<Vec<Value>> {
        let mut longest_pause_ms = 1;
        let rows = loop {
            match self.attempt(statement, parameters) {
                Ok(rows) => break rows,
                Err(Trouble::Failed(failure)) => return Err(failure),
                Err(Trouble::Busy) => {
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(0..=longest_pause_ms)))
                        .await
                }
            }
            longest_pause_ms = (longest_pause_ms * 2).min(50);
        };
        if statement.notifies && !rows.is_empty() {
            bells::ring(&self.path, parameters[0]);
        }
        Ok(rows)
    }

    fn changes(self: Rc<Self>, topic: Topic) -> Changes {
        bells::changes(self.path.clone(), topic)
    }
}
