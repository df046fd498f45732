//! Job control. The job has a process group of its own, so the terminal must follow it.

use crate::core::signal::Signal;
use crate::core::signal::routing::TerminalState;
use crate::sys::pid::{Group, Pid};
use crate::sys::signals::Deliver;
use crate::sys::tty::Tty;
use crate::sys::{descriptors, inherited};

pub struct Terminal {
    tty: Tty,
    /// The job's process group.
    pub job: Option<Group>,
    /// The job should have the terminal whenever our caller gives it to us.
    job_wants_it: bool,
    /// We have given the terminal to the job, and not taken it back.
    lent: bool,
    hung_up_on_job: bool,
}

impl Terminal {
    pub fn controlling() -> Option<Self> {
        Tty::controlling().map(|tty| Self {
            tty,
            job: None,
            job_wants_it: false,
            lent: false,
            hung_up_on_job: false,
        })
    }

    pub fn state(&self) -> TerminalState {
        if self.tty.has_hung_up() {
            TerminalState::HungUp
        } else if self.is_with_job() {
            TerminalState::WithJob
        } else {
            TerminalState::Elsewhere
        }
    }

    /// Whether the job has the terminal, or passed it to a group that has ended. `lent` does not
    /// tell, since a shell may have taken the terminal meanwhile.
    pub fn is_with_job(&self) -> bool {
        let is_jobs = |group: Group| Some(group) == self.job || group.is_empty();
        self.lent && self.tty.foreground().is_some_and(is_jobs)
    }

    /// Says whether a new job starts with the terminal. In a pipeline or a script others share
    /// our group and need Ctrl-C too, so there the job gets it only when it first needs it.
    pub fn offer_to_new_job(&mut self) -> bool {
        let is_alone =
            Group::ours() == Group::led_by(Pid::ours()) && !descriptors::is_in_pipeline();
        // We learn that the job needs the terminal when TTIN stops it. Inside a shell's `$(...)`
        // that signal is ignored, and the job would get an error.
        let cannot_ask = inherited::is_ignored(Signal::TTIN);
        self.job_wants_it = cannot_ask || is_alone;
        self.job = None;
        self.hung_up_on_job = false;
        self.lent = self.job_wants_it && self.tty.is_ours();
        self.lent
    }

    pub fn take_back(&mut self) {
        if self.is_with_job() {
            self.tty.give_to(Group::ours());
        }
        self.lent = false;
    }

    /// Takes the terminal back for a member of our pipeline, such as a pager, that was stopped for
    /// using it.
    pub fn return_to_pipeline(&mut self) {
        self.take_back();
        self.job_wants_it = false;
        Signal::CONT.send_to_group(Group::ours());
    }

    /// After `fg`, gives the terminal back to a job that wants it.
    pub fn on_continued(&mut self) {
        if let Some(job) = self.job.filter(|_| self.job_wants_it && self.tty.is_ours()) {
            self.tty.give_to(job);
            self.lent = true;
        }
    }

    /// Suspends us with the job, so that our caller sees it. Gives the signals that the job's group
    /// needs now.
    pub fn on_job_suspended(&mut self, signal: Signal) -> &'static [Signal] {
        let needs_terminal = matches!(signal, Signal::TTIN | Signal::TTOU);
        self.job_wants_it |= needs_terminal;
        if signal == Signal::STOP && !self.is_with_job() {
            return &[];
        }
        if !(needs_terminal && self.tty.is_ours()) {
            // Had the job shared our group, the terminal would have stopped all of it.
            let whole_group = self.is_with_job() || needs_terminal;
            let signal = if needs_terminal { signal } else { Signal::TSTP };
            self.take_back();
            if whole_group {
                signal.send_to_group(Group::ours());
            }
            // Renewals pause with us. The warden runs on, so the deadline holds.
            signal.raise();
            if Signal::CONT.is_pending() {
                return &[];
            }
        }
        // We did not stop. Without a shell above us, a job that waits for the terminal would wait,
        // and hold the lease, for ever. So hang up on it, as the kernel does on orphans.
        if needs_terminal && !self.tty.is_ours() {
            return if std::mem::replace(&mut self.hung_up_on_job, true) {
                &[Signal::KILL]
            } else {
                &[Signal::HUP, Signal::CONT]
            };
        }
        self.on_continued();
        &[Signal::CONT]
    }
}
