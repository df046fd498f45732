//! Finds and signals our descendants.
//!
//! We are a child subreaper, so a descendant cannot leave the tree: when its parent dies it
//! becomes our child. One walk can miss a process that is being born; callers repeat until
//! `waitpid` finds no child.

use super::pid::{Group, Pid};
use super::process;
use super::procfs::{ProcPid, Process, Procfs};
use super::signals::Deliver;
use crate::core::signal::Signal;
use std::collections::HashSet;

/// Whether `/proc` is there to show our descendants.
pub fn is_visible() -> bool {
    ProcPid::ours().is_some()
}

/// The pids of our children, or `None` if `/proc` does not show them all.
pub fn own_children() -> Option<Vec<Pid>> {
    let procfs = Procfs::open()?;
    let children = procfs.children(&procfs.us);
    children.iter().map(|child| procfs.pid_of(*child)).collect()
}

/// Whether we have children, and can see that all of them are among `these`.
pub fn has_only_children(these: &[Pid]) -> bool {
    if these.is_empty() {
        return false;
    }
    let children = own_children().unwrap_or_default();
    !children.is_empty() && children.iter().all(|child| these.contains(child))
}

/// Sends SIGKILL to each descendant, except those of `spared`, without waiting for any to die.
pub fn kill_descendants(spared: &[Pid]) {
    let Some(mut walk) = Walk::begin() else {
        return;
    };
    while let Some(member) = walk.next_member(spared) {
        // A process is killed before its children are listed, so that it forks no more.
        member.signal(Signal::KILL);
        walk.descend(&member);
    }
}

/// A visit to each descendant, parents first. It may be paused between any two.
pub struct Walk {
    procfs: Procfs,
    family: HashSet<ProcPid>,
    unvisited: Vec<ProcPid>,
}

impl Walk {
    /// Gives `None` without `/proc`.
    pub fn begin() -> Option<Self> {
        let procfs = Procfs::open()?;
        Some(Self {
            family: HashSet::from([procfs.us.id]),
            unvisited: procfs.children(&procfs.us),
            procfs,
        })
    }

    /// The next descendant. Its children are visited only if it is passed to `descend`.
    pub fn next_member(&mut self, spared: &[Pid]) -> Option<Member> {
        loop {
            let id = self.unvisited.pop()?;
            let process = Process::open(id);
            let Some(pid) = self.procfs.pid_of(id) else {
                continue;
            };
            let is_descendant = match &process {
                // The pid may have been reused since it was listed.
                Some(process) => self.family.contains(&process.parent),
                // `hidepid` hides some processes. Their children become ours when they die.
                None => process::is_child(pid),
            };
            if is_descendant && !spared.contains(&pid) && self.family.insert(id) {
                return Some(Member { pid, process });
            }
        }
    }

    /// How many processes the walk has found, visited or not.
    pub fn count(&self) -> usize {
        self.family.len() - 1 + self.unvisited.len()
    }

    pub fn descend(&mut self, member: &Member) {
        if let Some(process) = &member.process {
            self.unvisited.extend(self.procfs.children(process));
        }
    }
}

pub struct Member {
    pub pid: Pid,
    /// `None` for a child of ours that `/proc` hides.
    process: Option<Process>,
}

impl Member {
    /// Whether the process is in `group`. False once it is reaped, even if its pid is reused.
    pub fn is_in(&self, group: Group) -> bool {
        self.pid.group() == Some(group) && self.process.as_ref().is_none_or(Process::exists)
    }

    pub fn signal(&self, signal: Signal) {
        match &self.process {
            Some(process) => process.signal(signal, self.pid),
            None => signal.send(self.pid),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::{Command, Stdio};

    #[test]
    fn a_member_is_not_mistaken_for_a_process_that_reuses_its_pid() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let mut walk = Walk::begin().unwrap();
        let mut members = std::iter::from_fn(|| walk.next_member(&[]));
        let is_child = |member: &Member| member.pid.number() == child.id() as i32;
        let mut member = members.find(is_child).unwrap();
        assert!(member.is_in(Group::ours()));

        child.wait().unwrap();
        member.pid = Pid::ours();
        assert!(!member.is_in(Group::ours()));
    }
}
