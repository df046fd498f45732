//! What SQLite's errors mean.

use crate::core::failure::Failure;
use crate::sys::descriptors;
use rusqlite::ErrorCode;
use std::fmt::Display;
use std::io;
use std::path::Path;

pub const CHOOSE_ANOTHER: &str = "choose another file with --endpoint sqlite:PATH";
const FREE_SPACE: &str = "free some space on its disk, and check the disk";
const RAISE_LIMIT: &str = "raise the limit on open files (ulimit -n)";

pub enum Error {
    /// Another process is in the middle of a write.
    Busy,
    Failed(Failure),
}

pub fn unusable(path: &Path, cause: impl Display, cure: &str) -> Error {
    let path = path.display();
    let message = format!("cannot use the database {path}: {cause}; {cure}");
    Error::Failed(Failure::unusable(message))
}

/// SQLite says "full" only for ENOSPC, and "I/O error" for a quota.
pub fn may_lack_space(error: &rusqlite::Error) -> bool {
    let code = error.sqlite_error_code();
    matches!(code, Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
}

pub fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    let cure = match error.sqlite_error_code() {
        Some(
            ErrorCode::DatabaseBusy
            | ErrorCode::DatabaseLocked
            | ErrorCode::FileLockingProtocolFailed,
        ) => return Error::Busy,
        _ if may_lack_space(error) => FREE_SPACE,
        Some(ErrorCode::CannotOpen) if lacks_descriptors() => RAISE_LIMIT,
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
            &format!("make it and its folder writable, or {CHOOSE_ANOTHER}")
        }
        Some(ErrorCode::OutOfMemory) => "free some memory",
        _ => "if the path is right, stop its users and delete it; it will be made anew",
    };
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => unusable(path, msg, cure),
        _ => unusable(path, error, cure),
    }
}

pub fn explain_creation(path: &Path, error: &io::Error) -> Error {
    let cure = match error.kind() {
        io::ErrorKind::WouldBlock => return Error::Busy,
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => FREE_SPACE,
        _ if lacks_descriptors() => RAISE_LIMIT,
        _ => "choose a writable file with --endpoint sqlite:PATH",
    };
    unusable(path, error, cure)
}

/// SQLite does not say why it cannot open a file. It needs three: the database and its side files.
fn lacks_descriptors() -> bool {
    !descriptors::can_open(3)
}
