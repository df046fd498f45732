//! How waiters on the embedded store hear of a change: each room has an empty file that is touched.

use crate::core::failure::Failure;
use crate::store::feed;
use crate::store::names::{self, Part};
use crate::store::traits::{Change, Changes};
use crate::sys::files::bell::{self, Listener};
use crate::sys::files::{self, folder_of, with_suffix};
use futures_util::stream;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// For standbys beyond the user's limit of inotify instances.
const POLL_INTERVAL: Duration = Duration::from_millis(400);

fn bell_of(database: &Path, hashed_room: &str) -> PathBuf {
    with_suffix(database, "-bells").join(hashed_room)
}

/// Tells of a write to the row `name`. A room that nobody has waited for has no bell.
pub fn ring(database: &Path, name: &str) {
    if let Some((room, _)) = names::parse(name) {
        bell::ring(&bell_of(database, &room.hashed));
    }
}

pub fn changes(database: &Path, room: &str, parts: &[Part]) -> Changes {
    let bell = bell_of(database, &names::hashed(room));
    let database = database.to_owned();
    // Again after each ring, since the ring may have been the file's deletion.
    let subscribe = move |listener| subscribe(listener, &bell, &database);
    let Ok(listener) = Listener::new().and_then(&subscribe) else {
        return feed::polling(POLL_INTERVAL, parts);
    };
    let rings = stream::try_unfold((listener, subscribe), async |(listener, subscribe)| {
        listener.wait().await.map_err(Failure::transient)?;
        let listener = subscribe(listener).map_err(Failure::transient)?;
        Ok(Some((Change::Unknown, (listener, subscribe))))
    });
    feed::opened(rings)
}

fn subscribe(listener: Listener, bell: &Path, database: &Path) -> io::Result<Listener> {
    if !bell.exists() {
        create(bell, database)?;
    }
    listener.listen_to(bell)?;
    Ok(listener)
}

/// Whoever may write the database must be able to ring the bell.
fn create(bell: &Path, database: &Path) -> io::Result<()> {
    let like_database = database.metadata()?;
    let like_folder = folder_of(database).metadata()?;
    if fs::create_dir(folder_of(bell)).is_ok() {
        files::copy_rights(&like_folder, &File::open(folder_of(bell))?)?;
    }
    match File::create_new(bell) {
        Ok(file) => files::copy_rights(&like_database, &file),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}
