//! Finding, making and opening the database file.

use super::errors::{CHOOSE_ANOTHER, Error, explain, explain_creation, unusable};
use crate::store::sql::statements::CREATE_TABLE;
use crate::sys::files::{self, Identity};
use anyhow::{Result, bail, ensure};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// "lexe", which marks the file as ours.
const APPLICATION_ID: i32 = 0x6c65_7865;
const FORMAT: i32 = 1;
const SIDE_FILES: [&str; 2] = ["-wal", "-shm"];

/// The absolute path, unless two elections could be held in that file.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    // SQLite follows links to name its side files, and gives `file:` a meaning of its own.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    if let Some(kind) = files::network_file_system(nearest_existing(&path)) {
        bail!(
            "{} is on {kind}, where hosts would each elect a leader; \
             use a local disk, or a network store",
            path.display()
        );
    }
    // Each name would get side files of its own, and so an election of its own.
    ensure!(
        !files::has_other_names(&path),
        "{} is hard-linked or mounted by itself; share its whole folder instead",
        path.display()
    );
    Ok(path)
}

/// The file, or the folder that it will be made under.
pub fn nearest_existing(path: &Path) -> &Path {
    let found = path.ancestors().find(|place| place.exists());
    found.unwrap_or(path)
}

/// The identities of the database and its side files.
pub type Identities = [Option<Identity>; 3];

pub fn identities(path: &Path) -> Identities {
    let suffixes = ["", SIDE_FILES[0], SIDE_FILES[1]];
    suffixes.map(|suffix| Identity::at(&files::with_suffix(path, suffix)))
}

/// Makes the file if there is none.
pub fn connect(path: &Path) -> Result<Connection, Error> {
    create(path).map_err(|error| explain_creation(path, &error))?;
    let explain = |error| explain(path, &error);
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags).map_err(explain)?;
    match prepare(&connection).map_err(explain)? {
        (APPLICATION_ID, FORMAT) => Ok(connection),
        (APPLICATION_ID, format) => {
            let cause = format!("it has format {format}");
            Err(unusable(path, cause, "upgrade lead-exec"))
        }
        _ => {
            let cause = "it is another program's database";
            Err(unusable(path, cause, CHOOSE_ANOTHER))
        }
    }
}

fn create(path: &Path) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    let folder = files::folder_of(path);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let folder = File::open(folder)?;
    folder.try_lock()?;
    if !path.exists() {
        // A deleted database's side files may still be in use, so the new one must not share them.
        for suffix in SIDE_FILES {
            let _ = fs::remove_file(files::with_suffix(path, suffix));
        }
        File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(path)?;
    }
    Ok(())
}

/// Sets up the connection, and an empty file too. Gives the file's application id and format.
fn prepare(connection: &Connection) -> rusqlite::Result<(i32, i32)> {
    // SQLite's own waiting would block the thread that handles signals.
    connection.busy_timeout(Duration::ZERO)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let number = |query: &str| connection.query_row(query, [], |row| row.get::<_, i32>(0));
    if number("PRAGMA schema_version")? == 0 {
        // The dropped table leaves free pages, which the first rooms can use on a full disk.
        connection.execute_batch(&format!(
            "PRAGMA page_size = 1024;
             BEGIN IMMEDIATE;
             {CREATE_TABLE} WITHOUT ROWID;
             CREATE TABLE spare (bytes);
             INSERT INTO spare VALUES (zeroblob(12000));
             DROP TABLE spare;
             PRAGMA application_id = {APPLICATION_ID};
             PRAGMA user_version = {FORMAT};
             COMMIT"
        ))?;
    }
    let application_id = number("PRAGMA application_id")?;
    let format = number("PRAGMA user_version")?;
    if application_id == APPLICATION_ID && format == FORMAT {
        // A commit does not wait for the disk. A power cut may undo it, but cannot corrupt the
        // file. The log is kept short, as each start reads it.
        connection.execute_batch(
            "PRAGMA journal_mode = WAL;
             PRAGMA synchronous = NORMAL;
             PRAGMA wal_autocheckpoint = 64;
             SELECT 1 FROM lead_exec_leases LIMIT 0",
        )?;
    }
    Ok((application_id, format))
}
