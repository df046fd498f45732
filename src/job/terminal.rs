//! Job control. The job has a process group of its own, so the terminal must follow it.

use crate::sys::signals::Signal;
use crate::sys::tty::Tty;
use nix::sys::stat::{SFlag, fstat};
use nix::unistd::{Pid, getpgrp, getpid};
use std::io::{stderr, stdin, stdout};
use std::os::fd::AsFd;

pub struct Terminal {
    tty: Tty,
    /// The job should have the terminal whenever our caller gives it to us.
    job_wants_it: bool,
    job_has_it: bool,
}

impl Terminal {
    pub fn controlling() -> Option<Self> {
        Tty::controlling().map(|tty| Self { tty, job_wants_it: false, job_has_it: false })
    }

    pub fn has_hung_up(&self) -> bool {
        self.tty.has_hung_up()
    }

    pub fn is_with_job(&self) -> bool {
        self.job_has_it
    }

    /// Says whether a new job starts with the terminal. In a pipeline or a script others share
    /// our group and need Ctrl-C too, so there the job gets it only when it first needs it.
    pub fn offer_to_new_job(&mut self) -> bool {
        let is_pipe = |fd| {
            fstat(fd).is_ok_and(|file| {
                matches!(
                    SFlag::from_bits_truncate(file.st_mode) & SFlag::S_IFMT,
                    SFlag::S_IFIFO | SFlag::S_IFSOCK
                )
            })
        };
        let in_pipeline =
            [stdin().as_fd(), stdout().as_fd(), stderr().as_fd()].into_iter().any(is_pipe);
        self.job_wants_it = getpgrp() == getpid() && !in_pipeline;
        self.job_has_it = self.job_wants_it && self.tty.is_ours();
        self.job_has_it
    }

    pub fn take_back(&mut self) {
        if std::mem::take(&mut self.job_has_it) {
            self.tty.give_to(getpgrp());
        }
    }

    /// Another member of our pipeline, such as a pager, was stopped for using the terminal.
    pub fn return_to_pipeline(&mut self) {
        self.take_back();
        self.job_wants_it = false;
        Signal::CONT.send_to_group(getpgrp());
    }

    /// We were continued, by `fg` or `bg`.
    pub fn on_continued(&mut self, job: Pid) {
        if self.job_wants_it && self.tty.is_ours() {
            self.tty.give_to(job);
        }
        self.job_has_it = self.tty.belongs_to(job);
    }

    /// Shows our caller what happened to the job. Says whether the job should go on at once.
    pub fn on_job_suspended(&mut self, job: Pid, signal: Signal) -> bool {
        let needs_terminal = matches!(signal, Signal::TTIN | Signal::TTOU);
        self.job_wants_it |= needs_terminal;
        if signal == Signal::STOP && !self.job_has_it {
            return false;
        }
        if !(needs_terminal && self.tty.is_ours()) {
            // Had the job shared our group, the terminal would have stopped all of it.
            let whole_group = self.job_has_it || needs_terminal;
            let signal = if needs_terminal { signal } else { Signal::TSTP };
            self.take_back();
            if whole_group {
                signal.send_to_group(getpgrp());
            }
            // Renewals pause with us. The warden runs on, so the deadline holds.
            signal.suffer();
        }
        let in_foreground = self.tty.is_ours();
        self.on_continued(job);
        in_foreground
    }
}
