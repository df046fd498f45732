//! Files that several processes share.

pub mod bell;
mod file_system;

pub use file_system::{free_space, is_in_memory, network_file_system};

use nix::sys::memfd::{MFdFlags, memfd_create};
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

/// Tells a file from another that later takes its name.
#[derive(Clone, Copy, PartialEq)]
pub struct Identity(u64, u64);

impl Identity {
    pub fn at(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::from)
    }
}

impl From<&Metadata> for Identity {
    fn from(file: &Metadata) -> Self {
        Self(file.dev(), file.ino())
    }
}

pub fn is_still_at(file: &File, path: &Path) -> io::Result<bool> {
    Ok(Identity::at(path) == Some(Identity::from(&file.metadata()?)))
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// The executable file that a shell with this `PATH` would run for `name`.
pub fn find_program(name: &str, path: &str) -> Option<PathBuf> {
    let is_program = |file: Metadata| file.is_file() && file.mode() & 0o111 != 0;
    let mut candidates = path.split(':').map(|folder| Path::new(folder).join(name));
    candidates.find(|file| file.metadata().is_ok_and(is_program))
}

/// A file without a name, which holds `contents` even on a read-only host.
pub fn in_memory(contents: &[u8]) -> io::Result<File> {
    let file = File::from(memfd_create(c"lead-exec", MFdFlags::MFD_CLOEXEC)?);
    file.write_all_at(contents, 0)?;
    Ok(file)
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Gives `file` the owner, group and mode of `old`, as far as we may.
pub fn copy_rights(old: &Metadata, file: &File) -> io::Result<()> {
    // Only root can set the owner, but any member of the group can set the group.
    let _ = fchown(file, Some(old.uid()), Some(old.gid()))
        .or_else(|_| fchown(file, None, Some(old.gid())));
    file.set_permissions(old.permissions())
}

/// The next contents of a file, written beside it and locked before anyone can see them.
pub struct Draft {
    pub file: File,
    name: TemporaryName,
}

struct TemporaryName(PathBuf);

impl Drop for TemporaryName {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Draft {
    pub fn beside(path: &Path, contents: &str) -> io::Result<Self> {
        let name = with_suffix(path, &format!(".{:08x}.tmp", fastrand::u32(..)));
        let mut file = File::create_new(&name)?;
        let name = TemporaryName(name);
        if let Ok(old) = fs::metadata(path) {
            copy_rights(&old, &file)?;
        }
        file.lock()?;
        file.write_all(contents.as_bytes())?;
        Ok(Self { file, name })
    }

    /// Renames the draft to `path`. The lock lasts as long as the returned file.
    pub fn replace(self, path: &Path) -> io::Result<File> {
        fs::rename(&self.name.0, path).map(|()| self.file)
    }

    /// As `replace`, but fails if `path` exists.
    pub fn create(self, path: &Path) -> io::Result<File> {
        fs::hard_link(&self.name.0, path).map(|()| self.file)
    }
}

/// Whether `path` is a hard link, or a file that is a mount point, as with `docker -v FILE:FILE`.
pub fn has_other_names(path: &Path) -> bool {
    let mount_of = |path: &Path| {
        // Closing an `O_PATH` descriptor drops none of this process's locks on the file.
        let handle = File::options()
            .read(true)
            .custom_flags(libc::O_PATH)
            .open(path)
            .ok()?;
        let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", handle.as_raw_fd())).ok()?;
        info.lines()
            .find(|line| line.starts_with("mnt_id:"))
            .map(str::to_owned)
    };
    path.metadata().is_ok_and(|file| {
        file.is_file() && (file.nlink() > 1 || mount_of(path) != mount_of(folder_of(path)))
    })
}

/// Opens a file for appending. On a named pipe that nobody reads, this fails and does not hang.
pub fn open_for_appending(path: &Path) -> io::Result<File> {
    File::options()
        .append(true)
        .create(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
}
