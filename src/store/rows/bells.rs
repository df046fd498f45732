//! How waiters on the embedded store hear of a change: each room has an empty file that is touched.
//!
//! Release 0.1 touches, and listens to, the database file itself. So we touch that too, and listen
//! to it when that release leads.

use super::Topic;
use crate::core::failure::{Answer, Failure};
use crate::store::backend::{Change, Changes};
use crate::store::names::{self, Part};
use crate::sys::files::bell::{self, Listener};
use crate::sys::files::{self, folder_of, with_suffix};
use futures_util::stream;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// For standbys beyond the user's limit of inotify instances.
const POLL_MS: std::ops::Range<u64> = 200..400;

fn bell_of(database: &Path, hashed_room: &str) -> PathBuf {
    with_suffix(database, "-bells").join(hashed_room)
}

/// Tells of a write to the row `name`. A room that nobody has waited for has no bell.
pub fn ring(database: &Path, name: &str) {
    let Some((room, part)) = names::parse(name) else {
        return;
    };
    bell::ring(&bell_of(database, &room.hashed));
    if part == Part::Slot(0) {
        bell::ring(database);
    }
}

pub fn changes(database: PathBuf, topic: Topic) -> Changes {
    let waiter = Waiter {
        database,
        topic,
        listener: None,
    };
    Box::pin(stream::try_unfold(waiter, |mut waiter| async {
        waiter.wait().await?;
        Ok(Some((Change::Unknown, waiter)))
    }))
}

struct Waiter {
    database: PathBuf,
    topic: Topic,
    listener: Option<Listener>,
}

impl Waiter {
    async fn wait(&mut self) -> Answer<()> {
        let listener = match self.listener.take() {
            Some(listener) => {
                listener.wait().await.map_err(Failure::passing)?;
                Ok(listener)
            }
            None => Listener::new(),
        };
        // Again after each ring, since the ring may have been a file's deletion.
        self.listener = listener.and_then(|listener| self.subscribe(listener)).ok();
        match self.listener {
            Some(_) => {}
            None if self.topic.slots == 0 => std::future::pending().await,
            None => tokio::time::sleep(Duration::from_millis(fastrand::u64(POLL_MS))).await,
        }
        Ok(())
    }

    fn subscribe(&self, listener: Listener) -> io::Result<Listener> {
        let bell = bell_of(&self.database, &names::hashed(&self.topic.room));
        if !bell.exists() {
            self.create(&bell)?;
        }
        listener.listen_to(&bell)?;
        if self.topic.hears_old_release {
            listener.listen_to(&self.database)?;
        }
        Ok(listener)
    }

    /// Whoever may write the database must be able to ring the bell.
    fn create(&self, bell: &Path) -> io::Result<()> {
        let like_database = self.database.metadata()?;
        let like_folder = folder_of(&self.database).metadata()?;
        if fs::create_dir(folder_of(bell)).is_ok() {
            files::copy_rights(&like_folder, &File::open(folder_of(bell))?)?;
        }
        match File::create_new(bell) {
            Ok(file) => files::copy_rights(&like_database, &file),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            Err(error) => Err(error),
        }
    }
}
