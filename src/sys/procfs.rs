//! Processes as `/proc` shows them.

use super::pid::Pid;
use super::signals::Deliver;
use crate::core::signal::Signal;
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::Path;

/// A pid as `/proc` shows it. It differs from a `Pid` if `/proc` belongs to an outer pid namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcPid(i32);

impl ProcPid {
    pub fn ours() -> Option<Self> {
        Self::parse(fs::read_link("/proc/self").ok()?.to_str()?)
    }

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok().map(Self)
    }
}

/// `/proc`, opened for one walk of our descendants.
pub struct Procfs {
    pub us: Process,
    /// How many pid namespaces ours lies below that of `/proc`.
    depth: usize,
    /// The children of every process, on kernels that were built without `CONFIG_PROC_CHILDREN`.
    scanned: Option<HashMap<ProcPid, Vec<ProcPid>>>,
}

impl Procfs {
    pub fn open() -> Option<Self> {
        let us = Process::open(ProcPid::ours()?)?;
        let depth = match us.namespace_pids() {
            Some(pids) => pids.len().checked_sub(1)?,
            None if us.id.0 == Pid::ours().number() => 0,
            None => return None,
        };
        let lists_children = Path::new("/proc/thread-self/children").exists();
        let scanned = (!lists_children).then(scan_for_children);
        Some(Self { us, depth, scanned })
    }

    pub fn pid_of(&self, id: ProcPid) -> Option<Pid> {
        match self.depth {
            0 => Pid::new(id.0),
            depth => Pid::new(*Process::open(id)?.namespace_pids()?.get(depth)?),
        }
    }

    pub fn children(&self, parent: &Process) -> Vec<ProcPid> {
        if let Some(scanned) = &self.scanned {
            return scanned.get(&parent.id).cloned().unwrap_or_default();
        }
        // Each thread has a list of its own.
        let mut children = vec![];
        for ProcPid(thread) in parent.threads() {
            let list = parent.read(&format!("task/{thread}/children"));
            children.extend(
                list.unwrap_or_default()
                    .split(' ')
                    .filter_map(ProcPid::parse),
            );
        }
        children
    }
}

fn ids_in(folder: &str) -> Vec<ProcPid> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    listing
        .filter_map(|file| ProcPid::parse(file.file_name().to_str()?))
        .collect()
}

fn scan_for_children() -> HashMap<ProcPid, Vec<ProcPid>> {
    let mut children = HashMap::<_, Vec<_>>::new();
    for process in ids_in("/proc").into_iter().filter_map(Process::open) {
        let siblings = children.entry(process.parent).or_default();
        siblings.push(process.id);
    }
    children
}

/// A process, held by its open folder in `/proc`, so that a reused pid is never taken for it.
pub struct Process {
    pub id: ProcPid,
    pub parent: ProcPid,
    has_threads: bool,
    folder: File,
}

impl Process {
    pub fn open(id: ProcPid) -> Option<Self> {
        let folder = File::open(format!("/proc/{}", id.0)).ok()?;
        let stat = read_at(&folder, "stat")?;
        // The line is `pid (name) state parent ...`, and a name can hold any byte.
        let (_, after_name) = stat.rsplit_once(") ")?;
        let mut fields = after_name.split(' ');
        let parent = ProcPid::parse(fields.nth(1)?)?;
        let thread_count = fields.nth(15)?;
        Some(Self {
            id,
            parent,
            has_threads: thread_count != "1",
            folder,
        })
    }

    /// Whether the process lives or is a zombie.
    pub fn exists(&self) -> bool {
        self.read("comm").is_some()
    }

    /// Signals the process through its folder, or by `pid` where the kernel cannot do that.
    pub fn signal(&self, signal: Signal, pid: Pid) {
        let fd = self.folder.as_raw_fd();
        let no_info = std::ptr::null::<libc::siginfo_t>();
        // SAFETY: the descriptor is open, and a null `info` is allowed. rustix's wrapper has no
        // safe way to name a real-time signal.
        let sent =
            unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd, signal.number(), no_info, 0) };
        // Kernels before 5.1 lack the call, and old container profiles forbid it.
        if matches!(Errno::result(sent), Err(Errno::ENOSYS | Errno::EPERM)) {
            signal.send(pid);
        }
    }

    fn threads(&self) -> Vec<ProcPid> {
        if self.has_threads {
            ids_in(&format!("/proc/{}/task", self.id.0))
        } else {
            vec![self.id]
        }
    }

    /// The process's pid in each namespace, from that of `/proc` inwards.
    fn namespace_pids(&self) -> Option<Vec<i32>> {
        let status = self.read("status")?;
        let pids = status
            .lines()
            .find_map(|line| line.strip_prefix("NSpid:"))?;
        pids.split_whitespace()
            .map(|pid| pid.parse().ok())
            .collect()
    }

    fn read(&self, name: &str) -> Option<String> {
        read_at(&self.folder, name)
    }
}

/// Reads a file in `folder`. `read_to_end` would first ask for a size that `/proc` does not know.
fn read_at(folder: &File, name: &str) -> Option<String> {
    let mut file = File::from(openat(folder, name, OFlag::O_CLOEXEC, Mode::empty()).ok()?);
    let mut bytes = vec![];
    let mut chunk = [0; 4096];
    loop {
        match file.read(&mut chunk).ok()? {
            0 => return Some(String::from_utf8_lossy(&bytes).into_owned()),
            length => bytes.extend_from_slice(&chunk[..length]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::{Command, Stdio};

    #[test]
    fn scanning_finds_a_child() {
        let us = ProcPid::ours().unwrap();
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let found = scan_for_children().remove(&us).unwrap();
        child.wait().unwrap();
        assert!(found.contains(&ProcPid(child.id() as i32)));
        assert!(!found.contains(&us));
    }
}
