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

/// A pid as `/proc` counts, which is not ours if it was mounted for an outer pid namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry(i32);

impl Entry {
    pub fn ours() -> Option<Self> {
        Self::parse(fs::read_link("/proc/self").ok()?.to_str()?)
    }

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok().map(Self)
    }
}

/// One look at `/proc`.
pub struct View {
    pub us: Process,
    /// How many pid namespaces ours lies below that of `/proc`.
    depth: usize,
    /// Everybody's children, on kernels that were built without `CONFIG_PROC_CHILDREN`.
    scanned: Option<HashMap<Entry, Vec<Entry>>>,
}

impl View {
    pub fn open() -> Option<Self> {
        let us = Process::open(Entry::ours()?)?;
        let depth = match us.namespace_pids() {
            Some(pids) => pids.len().checked_sub(1)?,
            None if us.entry.0 == Pid::ours().number() => 0,
            None => return None,
        };
        let lists_children = Path::new("/proc/thread-self/children").exists();
        let scanned = (!lists_children).then(scan_for_children);
        Some(Self { us, depth, scanned })
    }

    pub fn pid_of(&self, entry: Entry) -> Option<Pid> {
        match self.depth {
            0 => Pid::new(entry.0),
            depth => Pid::new(*Process::open(entry)?.namespace_pids()?.get(depth)?),
        }
    }

    pub fn children(&self, parent: &Process) -> Vec<Entry> {
        if let Some(scanned) = &self.scanned {
            return scanned.get(&parent.entry).cloned().unwrap_or_default();
        }
        // Each thread has a list of its own.
        let mut children = vec![];
        for Entry(thread) in parent.threads() {
            let list = parent.read(&format!("task/{thread}/children"));
            children.extend(list.unwrap_or_default().split(' ').filter_map(Entry::parse));
        }
        children
    }
}

fn entries_in(folder: &str) -> Vec<Entry> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    listing
        .filter_map(|file| Entry::parse(file.file_name().to_str()?))
        .collect()
}

fn scan_for_children() -> HashMap<Entry, Vec<Entry>> {
    let mut children = HashMap::<_, Vec<_>>::new();
    for process in entries_in("/proc").into_iter().filter_map(Process::open) {
        let siblings = children.entry(process.parent).or_default();
        siblings.push(process.entry);
    }
    children
}

/// Its open folder keeps naming this process, even if the pid is reused.
pub struct Process {
    pub entry: Entry,
    pub parent: Entry,
    has_threads: bool,
    folder: File,
}

impl Process {
    pub fn open(entry: Entry) -> Option<Self> {
        let folder = File::open(format!("/proc/{}", entry.0)).ok()?;
        let stat = read_at(&folder, "stat")?;
        // The line is `pid (name) state parent ...`, and a name can hold any byte.
        let (_, after_name) = stat.rsplit_once(") ")?;
        let mut fields = after_name.split(' ');
        let parent = Entry::parse(fields.nth(1)?)?;
        let thread_count = fields.nth(15)?;
        Some(Self {
            entry,
            parent,
            has_threads: thread_count != "1",
            folder,
        })
    }

    /// Also if it is a zombie.
    pub fn exists(&self) -> bool {
        self.read("comm").is_some()
    }

    /// `pid` must be its own. That is used only where the kernel cannot signal by the folder.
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

    fn threads(&self) -> Vec<Entry> {
        if self.has_threads {
            entries_in(&format!("/proc/{}/task", self.entry.0))
        } else {
            vec![self.entry]
        }
    }

    /// From the namespace of `/proc` inwards.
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

/// `read_to_end` would first ask for the size, which `/proc` does not know.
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
        let us = Entry::ours().unwrap();
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let found = scan_for_children().remove(&us).unwrap();
        child.wait().unwrap();
        assert!(found.contains(&Entry(child.id() as i32)));
        assert!(!found.contains(&us));
    }
}
