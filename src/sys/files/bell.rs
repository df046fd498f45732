//! A file as a bell: touching it wakes the processes that listen to it.

use crate::sys::readable::Readable;
use nix::fcntl::AT_FDCWD;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use std::io;
use std::path::Path;

/// Touches the file by its path, since closing a descriptor would drop this process's locks on it.
/// Listeners also poll, so a failure only makes them slower.
pub fn ring(path: &Path) {
    let now = &TimeSpec::UTIME_NOW;
    let _ = utimensat(AT_FDCWD, path, now, now, UtimensatFlags::FollowSymlink);
}

pub struct Listener(Readable<Inotify>);

impl Listener {
    pub fn new() -> io::Result<Self> {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?;
        Readable::new(inotify).map(Self)
    }

    /// Watches the file that is now at `path`. Call it again if that file is replaced.
    pub fn listen_to(&self, path: &Path) -> io::Result<()> {
        self.0.source.add_watch(path, AddWatchFlags::IN_ATTRIB)?;
        Ok(())
    }

    pub async fn wait(&self) -> io::Result<()> {
        self.0.wait_readable().await?;
        while self.0.source.read_events().is_ok() {}
        Ok(())
    }
}
