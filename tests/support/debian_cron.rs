//! Debian's cron, unpacked and never installed, as that would start it on the machine.

use super::harness::{Command, Room};
use super::servers::cache;
use super::{output_of, repository};
use std::path::PathBuf;
use std::sync::LazyLock;

static PACKAGE: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = cache().join("cron");
    if !folder.exists() {
        let draft = tempfile::tempdir_in(cache()).unwrap();
        let script = "apt-get download cron && dpkg-deb -x cron_*.deb unpacked";
        output_of(Command::new("sh").args(["-c", script]).current_dir(&draft));
        std::fs::rename(draft.path().join("unpacked"), &folder).unwrap();
    }
    folder
});

/// Runs the room's `file` as root's crontab.
pub fn daemon(room: &Room, file: &str) -> Command {
    let mut command = room.program(repository("tests/support/debian-cron.sh").to_str().unwrap());
    command.arg(&*PACKAGE).arg(room.path(file));
    command
}

/// Whether `crontab -n` accepts the room's `file`.
pub fn accepts(room: &Room, file: &str) -> bool {
    daemon(room, file)
        .arg("-n")
        .output()
        .unwrap()
        .status
        .success()
}
