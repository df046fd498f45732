//! Where a signal that the candidate receives must go, for the job to see what it would see alone.

use super::Signal;

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub signal: Signal,
    /// Sent by the kernel, as a terminal's signals are, and not by `kill`.
    pub from_kernel: bool,
    /// Our caller asked, as `nohup` does, that the signal have no effect.
    pub is_ignored: bool,
    pub terminal: TerminalState,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TerminalState {
    Absent,
    HungUp,
    WithJob,
    /// The terminal is with our own group, or with somebody else's.
    Elsewhere,
}

/// What a signal does while a job runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// To the job's main process.
    Main,
    /// An operator's TERM: to the main process, after which the rest may drain.
    Terminate,
    /// To the job's process group.
    Group,
    /// `fg` or `bg`: to the group, which first gets the terminal if it should have it.
    Resume,
    /// Another member of our pipeline needs the terminal that the job has.
    ReturnTerminal,
}

impl Arrival {
    pub fn route(self) -> Route {
        let wants_terminal = matches!(self.signal, Signal::TTIN | Signal::TTOU);
        let is_for_foreground = Signal::JOB_CONTROL.contains(&self.signal)
            || matches!(self.signal, Signal::INT | Signal::QUIT | Signal::WINCH);
        if self.from_kernel && wants_terminal && self.terminal == TerminalState::WithJob {
            Route::ReturnTerminal
        } else if self.signal == Signal::CONT && self.terminal != TerminalState::Absent {
            Route::Resume
        } else if (self.from_kernel && is_for_foreground) || self.is_hang_up() {
            Route::Group
        } else if self.signal == Signal::TERM && !self.is_ignored {
            Route::Terminate
        } else {
            Route::Main
        }
    }

    /// Whether the operator wants lead-exec to end.
    pub fn quits(self) -> bool {
        let is_request = matches!(self.signal, Signal::TERM | Signal::INT | Signal::QUIT);
        !self.is_ignored && (is_request || self.is_hang_up())
    }

    /// Whether the signal begins a stop, as TERM does. QUIT does not: a job may answer it with a
    /// thread dump.
    pub fn interrupts(self) -> bool {
        !self.is_ignored && (self.signal == Signal::INT || self.is_hang_up())
    }

    /// Whether the signal suspends a candidate that has no job.
    pub fn suspends_standby(self) -> bool {
        !self.is_ignored && Signal::JOB_CONTROL.contains(&self.signal)
    }

    /// Whether the signal is a terminal's hang-up. Any other HUP asks for a reload.
    fn is_hang_up(self) -> bool {
        self.signal == Signal::HUP
            && match self.terminal {
                TerminalState::Absent => false,
                TerminalState::HungUp => true,
                TerminalState::WithJob | TerminalState::Elsewhere => self.from_kernel,
            }
    }
}

#[cfg(test)]
mod tests {
    use super::TerminalState::*;
    use super::*;

    fn sent(signal: Signal, terminal: TerminalState) -> Arrival {
        Arrival {
            signal,
            from_kernel: false,
            is_ignored: false,
            terminal,
        }
    }

    fn typed(signal: Signal, terminal: TerminalState) -> Arrival {
        Arrival {
            from_kernel: true,
            ..sent(signal, terminal)
        }
    }

    #[test]
    fn the_terminal_reaches_the_group_and_kill_the_main_process() {
        for signal in [Signal::INT, Signal::QUIT, Signal::TSTP, Signal::WINCH] {
            assert_eq!(typed(signal, Elsewhere).route(), Route::Group);
            assert_eq!(sent(signal, Elsewhere).route(), Route::Main);
        }
    }

    #[test]
    fn a_hup_is_a_reload_unless_the_terminal_is_gone() {
        for reload in [sent(Signal::HUP, WithJob), typed(Signal::HUP, Absent)] {
            assert_eq!(reload.route(), Route::Main);
            assert!(!reload.quits());
        }
        for hang_up in [sent(Signal::HUP, HungUp), typed(Signal::HUP, WithJob)] {
            assert_eq!(hang_up.route(), Route::Group);
            assert!(hang_up.quits());
        }
    }

    #[test]
    fn term_and_int_begin_a_stop_but_quit_does_not() {
        assert_eq!(sent(Signal::TERM, Absent).route(), Route::Terminate);
        assert!(sent(Signal::INT, Absent).interrupts());
        assert!(sent(Signal::HUP, HungUp).interrupts());
        assert!(!sent(Signal::QUIT, Absent).interrupts());
    }

    #[test]
    fn job_control_moves_the_terminal() {
        assert_eq!(typed(Signal::TTIN, WithJob).route(), Route::ReturnTerminal);
        assert_eq!(typed(Signal::TTIN, Elsewhere).route(), Route::Group);
        assert_eq!(sent(Signal::CONT, Elsewhere).route(), Route::Resume);
        assert_eq!(sent(Signal::CONT, Absent).route(), Route::Main);
    }

    #[test]
    fn what_the_caller_ignores_is_only_passed_on() {
        let ignored = |signal| Arrival {
            is_ignored: true,
            ..sent(signal, Absent)
        };
        assert_eq!(ignored(Signal::TERM).route(), Route::Main);
        assert!(!ignored(Signal::TERM).quits());
        assert!(!ignored(Signal::TSTP).suspends_standby());
        assert!(sent(Signal::TSTP, Absent).suspends_standby());
    }
}
