//! The ids of processes and process groups, in our own pid namespace.

use rustix::io::Errno;
use rustix::process;
use serde::{Deserialize, Serialize};

/// Always positive, so a signal to it never hits a group or everybody.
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

    /// For what `fork` or `clone` gave the parent.
    pub(super) fn of_child(child: nix::unistd::Pid) -> Self {
        Self::new(child.as_raw()).expect("a child's pid is positive")
    }

    pub fn ours() -> Self {
        Self(process::getpid().as_raw_pid())
    }

    /// `None` if it is outside our namespace.
    pub fn parent() -> Option<Self> {
        Self::new(nix::unistd::getppid().as_raw())
    }

    pub fn is_init(self) -> bool {
        self.0 == 1
    }

    /// Also if it is a zombie, or not ours to signal.
    pub fn exists(self) -> bool {
        process::test_kill_process(self.typed()) != Err(Errno::SRCH)
    }

    /// `None` if it has been reaped.
    pub fn group(self) -> Option<Group> {
        let group = nix::unistd::getpgid(Some(nix::unistd::Pid::from_raw(self.0)));
        group.ok().map(|group| Group(group.as_raw()))
    }

    pub(super) fn number(self) -> i32 {
        self.0
    }

    pub(super) fn typed(self) -> process::Pid {
        process::Pid::from_raw(self.0).expect("it is positive")
    }
}

/// Every group that was founded outside our namespace has the number 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Group(pub(super) i32);

impl Group {
    pub fn ours() -> Self {
        Self(nix::unistd::getpgrp().as_raw())
    }

    pub fn led_by(leader: Pid) -> Self {
        Self(leader.0)
    }

    /// The process that founded it, which may have ended.
    pub fn leader(self) -> Option<Pid> {
        Pid::new(self.0)
    }

    pub fn is_empty(self) -> bool {
        // To `kill`, group 1 means everybody.
        let leader = self.leader().filter(|leader| !leader.is_init());
        leader.is_some_and(|pid| process::test_kill_process_group(pid.typed()) == Err(Errno::SRCH))
    }
}
