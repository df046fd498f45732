//! Notices when the crontab has been changed, however it is saved, renamed or linked into place.

use crate::core::time::Moment;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(500);
/// A file that has not changed for this long is taken to be whole.
const STILL: Duration = Duration::from_secs(2);

/// A file's inode, size and time of change. `None` if it is missing.
type Stamp = Option<(u64, u64, i64, i64)>;

pub struct FileWatch {
    path: PathBuf,
    seen: Stamp,
    /// When we saw a change that has not been read.
    changed_at: Option<Moment>,
    pub poll_at: Moment,
}

fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

impl FileWatch {
    /// Call it before the file is first read.
    pub fn new(path: &Path, now: Moment) -> Self {
        Self {
            path: path.to_owned(),
            seen: stamp(path),
            changed_at: None,
            poll_at: now + POLL,
        }
    }

    /// Whether the file should be read again now.
    pub fn has_settled(&mut self, now: Moment) -> bool {
        if now < self.poll_at {
            return false;
        }
        self.poll_at = now + POLL;
        let stamp = stamp(&self.path);
        if std::mem::replace(&mut self.seen, stamp) != stamp {
            self.changed_at = Some(now);
        }
        self.changed_at.take_if(|at| now >= *at + STILL).is_some()
    }

    /// The file is about to be read for another reason.
    pub fn reset(&mut self) {
        self.seen = stamp(&self.path);
        self.changed_at = None;
    }
}
