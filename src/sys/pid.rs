//! The ids of processes and process groups, in our own pid namespace.

use rustix::io::Errno;
use rustix::process;
use serde::{Deserialize, Serialize};

/// A process id. It is always positive, so a signal to it never hits a group or every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "i32")]
pub struct Pid(i32);

impl TryFrom<i32> for Pid {
    type Error = &'static str;

    fn try_from(number: i32) -> Result<Self, Self::Error> {
        Self::new(number).ok_or("a pid must be positive")
    }
}

impl Pid {
    pub(super) fn new(number: i32) -> Option<Self> {
        (number > 0).then_some(Self(number))
    }

    /// The pid that `fork` or `clone` returned to the parent.
    pub(super) fn of_child(child: nix::unistd::Pid) -> Self {
        Self::new(child.as_raw()).expect("a child's pid is positive")
    }

    pub fn ours() -> Self {
        Self(process::getpid().as_raw_pid())
    }

    /// Our parent, or `None` if it is outside our namespace.
    pub fn parent() -> Option<Self> {
        Self::new(nix::unistd::getppid().as_raw())
    }

    pub fn is_init(self) -> bool {
        self.0 == 1
    }

    /// Whether the process exists, even as a zombie or as one that we may not signal.
    pub fn exists(self) -> bool {
        process::test_kill_process(self.to_rustix()) != Err(Errno::SRCH)
    }

    /// The process's group, or `None` if the process has been reaped.
    pub fn group(self) -> Option<Group> {
        let group = nix::unistd::getpgid(Some(nix::unistd::Pid::from_raw(self.0)));
        group.ok().map(|group| Group(group.as_raw()))
    }

    pub(super) fn number(self) -> i32 {
        self.0
    }

    pub(super) fn to_rustix(self) -> process::Pid {
        process::Pid::from_raw(self.0).expect("it is positive")
    }
}

/// A process group. Every group that was founded outside our namespace has the number 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Group(pub(super) i32);

impl Group {
    pub fn ours() -> Self {
        Self(nix::unistd::getpgrp().as_raw())
    }

    pub fn led_by(leader: Pid) -> Self {
        Self(leader.0)
    }

    /// The process that founded the group, which may have ended.
    pub fn leader(self) -> Option<Pid> {
        Pid::new(self.0)
    }

    pub fn is_empty(self) -> bool {
        // To `kill`, group 1 means every process.
        let leader = self.leader().filter(|leader| !leader.is_init());
        leader.is_some_and(|pid| {
            process::test_kill_process_group(pid.to_rustix()) == Err(Errno::SRCH)
        })
    }
}
