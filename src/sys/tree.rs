//! Finds and signals our descendants through `/proc`.
//!
//! We are a child subreaper, so a descendant cannot leave the tree: when its parent dies it
//! becomes our child. One pass can miss a process that is being born; callers repeat until
//! `waitpid` finds no child.

use super::signals::Deliver;
use crate::core::signal::Signal;
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, getpid};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::Path;

/// Our pid as `/proc` counts, which differs if it was mounted for another pid namespace.
fn own_pid() -> Option<Pid> {
    parse_pid(fs::read_link("/proc/self").ok()?.to_str()?)
}

fn parse_pid(text: &str) -> Option<Pid> {
    text.parse().ok().map(Pid::from_raw)
}

pub fn is_visible() -> bool {
    own_pid().is_some()
}

pub fn own_children() -> Vec<Pid> {
    own_pid().map(children).unwrap_or_default()
}

/// Sends `signals` to each descendant, except those of `spared`, without waiting for any to die.
pub fn signal_descendants(signals: &[Signal], spared: &[Pid]) {
    let Some(us) = own_pid() else { return };
    let mut family = HashSet::from([us]);
    let own_children = children(us);
    let mut unvisited = own_children.clone();
    while let Some(pid) = unvisited.pop() {
        if spared.contains(&pid) || family.contains(&pid) {
            continue;
        }
        let Some((parent, process)) =
            Process::open(pid).and_then(|process| Some((process.parent()?, process)))
        else {
            // `hidepid` hides some processes. Our own child's pid cannot be reused until we reap it,
            // and its children become ours when it dies.
            if us == getpid() && own_children.contains(&pid) {
                signals.iter().for_each(|signal| signal.send(pid));
            }
            continue;
        };
        // The pid may have been reused since it was listed; the open directory cannot be.
        if !family.contains(&parent) {
            continue;
        }
        family.insert(pid);
        // A kill comes before the listing, to end the forking. A stop signal comes after it, so
        // that the clean-up commands that it sets off are not hit.
        let (before, after) = if signals == [Signal::KILL] {
            (signals, &[][..])
        } else {
            (&[][..], signals)
        };
        before.iter().for_each(|signal| process.signal(*signal));
        unvisited.extend(children(pid));
        after.iter().for_each(|signal| process.signal(*signal));
    }
}

fn children(parent: Pid) -> Vec<Pid> {
    if !Path::new("/proc/thread-self/children").exists() {
        return children_by_scanning(parent);
    }
    // Each thread has a list of its own.
    let threads = fs::read_dir(format!("/proc/{parent}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists
        .flat_map(|list| list.split(' ').filter_map(parse_pid).collect::<Vec<_>>())
        .collect()
}

/// For kernels built without `CONFIG_PROC_CHILDREN`.
fn children_by_scanning(parent: Pid) -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| parse_pid(entry.file_name().to_str()?))
        .filter(|pid| Process::open(*pid).and_then(|process| process.parent()) == Some(parent))
        .collect()
}

struct Process {
    pid: Pid,
    directory: File,
}

impl Process {
    fn open(pid: Pid) -> Option<Self> {
        let directory = File::open(format!("/proc/{pid}")).ok()?;
        Some(Self { pid, directory })
    }

    fn parent(&self) -> Option<Pid> {
        let stat = openat(&self.directory, "stat", OFlag::O_CLOEXEC, Mode::empty()).ok()?;
        let mut line = [0; 256];
        let length = File::from(stat).read(&mut line).ok()?;
        // The line is `pid (name) state parent ...`, and a name can hold any byte.
        let after_name = line[..length].rsplit(|byte| *byte == b')').next()?;
        parse_pid(str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?)
    }

    fn signal(&self, signal: Signal) {
        let (fd, no_info) = (
            self.directory.as_raw_fd(),
            std::ptr::null::<libc::siginfo_t>(),
        );
        // SAFETY: the descriptor is open, and a null `info` is allowed.
        let sent =
            unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd, signal.number(), no_info, 0) };
        // Kernels before 5.1 lack the call, and old container profiles forbid it.
        let refused = matches!(Errno::result(sent), Err(Errno::ENOSYS | Errno::EPERM));
        if refused && own_pid() == Some(getpid()) {
            signal.send(self.pid);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::{Command, Stdio};

    #[test]
    fn scanning_finds_a_child() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let found = children_by_scanning(own_pid().unwrap());
        child.wait().unwrap();
        assert!(found.contains(&Pid::from_raw(child.id() as i32)));
        assert!(!found.contains(&getpid()));
    }
}
