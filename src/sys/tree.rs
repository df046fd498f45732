//! Finds and signals our descendants.
//!
//! We are a child subreaper, so a descendant cannot leave the tree: when its parent dies it
//! becomes our child. One walk can miss a process that is being born; callers repeat until
//! `waitpid` finds no child.

use super::pid::{Group, Pid};
use super::process;
use super::procfs::{Entry, Process, View};
use super::signals::Deliver;
use crate::core::signal::Signal;
use std::collections::HashSet;

pub fn is_visible() -> bool {
    Entry::ours().is_some()
}

/// `None` if they cannot all be told.
pub fn own_children() -> Option<Vec<Pid>> {
    let view = View::open()?;
    let children = view.children(&view.us);
    children.iter().map(|child| view.pid_of(*child)).collect()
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
        // The kill comes before the listing, to end the forking.
        member.signal(Signal::KILL);
        walk.descend(&member);
    }
}

/// A visit to each descendant, parents first. It may be paused between any two.
pub struct Walk {
    view: View,
    family: HashSet<Entry>,
    unvisited: Vec<Entry>,
}

impl Walk {
    /// `None` without `/proc`.
    pub fn begin() -> Option<Self> {
        let view = View::open()?;
        Some(Self {
            family: HashSet::from([view.us.entry]),
            unvisited: view.children(&view.us),
            view,
        })
    }

    /// Its children are visited only if it is passed to `descend`.
    pub fn next_member(&mut self, spared: &[Pid]) -> Option<Member> {
        loop {
            let entry = self.unvisited.pop()?;
            let process = Process::open(entry);
            let Some(pid) = self.view.pid_of(entry) else {
                continue;
            };
            let is_descendant = match &process {
                // The pid may have been reused since it was listed.
                Some(process) => self.family.contains(&process.parent),
                // `hidepid` hides some processes. Their children become ours when they die.
                None => process::is_child(pid),
            };
            if is_descendant && !spared.contains(&pid) && self.family.insert(entry) {
                return Some(Member { pid, process });
            }
        }
    }

    /// How many processes it has come across, visited or not.
    pub fn count(&self) -> usize {
        self.family.len() - 1 + self.unvisited.len()
    }

    pub fn descend(&mut self, member: &Member) {
        if let Some(process) = &member.process {
            self.unvisited.extend(self.view.children(process));
        }
    }
}

pub struct Member {
    pub pid: Pid,
    /// `None` for a child of ours that `/proc` hides.
    process: Option<Process>,
}

impl Member {
    /// False once it has been reaped, whoever has its pid now.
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
    fn a_member_is_not_mistaken_for_the_heir_of_its_pid() {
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
