//! Makes the candidate a subreaper, so that it inherits and can kill the job if the warden dies.

use crate::core::exit::Exit;
use crate::sys::pid::Pid;
use crate::sys::process::{self, Reaped};
use crate::sys::tree;
use std::io;

pub struct Reaper {
    /// Children that we inherited across `exec`. They are not the job's.
    bystanders: Vec<Pid>,
    is_childless: bool,
}

impl Reaper {
    /// Call it before the first fork, so that every child that it finds is a bystander.
    pub fn open() -> io::Result<Self> {
        process::adopt_orphans()?;
        let mut reaper = Self {
            bystanders: vec![],
            is_childless: false,
        };
        while reaper.reap().is_some() {}
        if !reaper.is_childless {
            reaper.bystanders = tree::own_children().unwrap_or_default();
        }
        Ok(reaper)
    }

    /// Reaps one child that has ended. As PID 1, that may be anybody's orphan.
    pub fn reap(&mut self) -> Option<(Pid, Exit)> {
        loop {
            let reaped = process::reap();
            self.is_childless = matches!(reaped, Reaped::NoChildren);
            match reaped {
                Reaped::Ended(pid, status) => {
                    self.bystanders.retain(|bystander| *bystander != pid);
                    return Some((pid, status));
                }
                Reaped::Stopped(..) => {}
                Reaped::NothingYet | Reaped::NoChildren => return None,
            }
        }
    }

    /// Sends SIGKILL once to each process of the job that the tripwires have left.
    pub fn kill_job(&self, keepers: &[Pid]) {
        tree::kill_descendants(&[&self.bystanders, keepers].concat());
    }

    /// Whether only bystanders and `keepers` are left. Call it right after reaping.
    pub fn is_job_gone(&self, keepers: &[Pid]) -> bool {
        self.is_childless || tree::has_only_children(&[&self.bystanders, keepers].concat())
    }
}
