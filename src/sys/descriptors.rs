//! Our file descriptors: their limit, the standard streams, and closing them after a fork.

use nix::sys::stat::{SFlag, fstat};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::OnceLock;

/// The limit that we were started with, once we have raised it.
static CALLERS_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// Raises our limit on open descriptors as far as we may, and gives it. Programs that we start
/// still get our caller's.
pub fn raise_limit() -> u64 {
    let limit = getrlimit(Resource::Nofile);
    if limit.current != limit.maximum {
        CALLERS_LIMIT.get_or_init(|| limit);
        let current = limit.maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Gives a child that is about to exec our caller's limit.
pub(super) fn restore_limit() {
    if let Some(limit) = CALLERS_LIMIT.get() {
        let _ = setrlimit(Resource::Nofile, *limit);
    }
}

/// Whether the limits leave room for `count` more descriptors.
pub fn can_open(count: usize) -> bool {
    let trials: io::Result<Vec<_>> = (0..count).map(|_| File::open("/proc/self")).collect();
    trials.is_ok()
}

/// `/dev/null`, or a closed pipe in a root that has no `/dev`.
pub fn empty_input() -> io::Result<OwnedFd> {
    match File::open("/dev/null") {
        Ok(null) => Ok(null.into()),
        Err(_) => Ok(io::pipe()?.0.into()),
    }
}

/// Puts `new` in the place of a standard stream, and gives what was there.
pub fn replace_stream(stream: impl AsFd, new: impl AsFd) -> io::Result<OwnedFd> {
    let old = stream.as_fd().try_clone_to_owned()?;
    // SAFETY: both descriptors are open, and the stream's number stays open for whoever uses it.
    let result = unsafe { libc::dup2(new.as_fd().as_raw_fd(), stream.as_fd().as_raw_fd()) };
    nix::errno::Errno::result(result)?;
    Ok(old)
}

/// Writes without the lock that `eprintln!` takes, on which a forked helper could hang.
pub fn write_to_stderr(text: &str) {
    let _ = nix::unistd::write(io::stderr().as_fd(), text.as_bytes());
}

/// Whether any of our standard streams is a pipe or a socket.
pub fn is_in_pipeline() -> bool {
    let is_pipe = |stream: BorrowedFd| {
        let Ok(file) = fstat(stream) else {
            return false;
        };
        let kind = SFlag::from_bits_truncate(file.st_mode) & SFlag::S_IFMT;
        kind == SFlag::S_IFIFO || kind == SFlag::S_IFSOCK
    };
    is_pipe(io::stdin().as_fd()) || is_pipe(io::stdout().as_fd()) || is_pipe(io::stderr().as_fd())
}

/// Closes what this program opened, except `keep`. What it inherited stays open, and is told
/// apart by not being marked close-on-exec.
///
/// # Safety
/// Whatever owns those descriptors must never be used or dropped again.
pub(super) unsafe fn close_our_own_but(keep: RawFd) {
    let open: Vec<RawFd> = match fs::read_dir("/proc/self/fd") {
        Ok(entries) => entries
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .collect(),
        Err(_) => {
            let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            (0..limit.min(1 << 16) as RawFd).collect()
        }
    };
    for fd in open.into_iter().filter(|fd| *fd != keep) {
        // SAFETY: neither call touches memory, and the caller vouches for the owners.
        unsafe {
            if libc::fcntl(fd, libc::F_GETFD) == libc::FD_CLOEXEC {
                libc::close(fd);
            }
        }
    }
}
