//! Turns the candidate's signals into orders for the warden, and keeps Ctrl-C working.

use super::protocol::Order;
use super::terminal::Terminal;
use crate::core::exit::Exit;
use crate::core::job::Outcome;
use crate::core::signal::routing::{Arrival, Route, TerminalState};
use crate::core::signal::{Signal, SignalSet};
use crate::sys::inherited;
use crate::sys::pid::{Group, Pid};
use crate::sys::signals::{Deliver, Received};

pub struct Relay {
    terminal: Option<Terminal>,
    /// The signals that the current job has been passed.
    relayed: SignalSet,
    /// A Ctrl-C that our own group missed, because the job had the terminal.
    missed_interrupt: Option<Signal>,
}

impl Relay {
    pub fn new() -> Self {
        Self {
            terminal: Terminal::controlling(),
            relayed: SignalSet::default(),
            missed_interrupt: None,
        }
    }

    pub fn arrival(&self, received: Received) -> Arrival {
        let terminal = self.terminal.as_ref();
        Arrival {
            signal: received.signal,
            from_kernel: received.from_kernel,
            is_ignored: inherited::is_ignored(received.signal),
            terminal: terminal.map_or(TerminalState::Absent, Terminal::state),
        }
    }

    /// The order that passes a signal on to the job, if the signal is meant for the job.
    pub fn pass_on(&mut self, arrival: Arrival) -> Option<Order> {
        let signal = arrival.signal;
        let order = match arrival.route() {
            Route::Main => Order::SignalMain(signal),
            Route::Terminate => Order::Terminate,
            Route::Group => Order::SignalGroup(signal),
            Route::Resume => {
                self.terminal.iter_mut().for_each(Terminal::on_continued);
                Order::SignalGroup(signal)
            }
            Route::ReturnTerminal => {
                self.terminal.as_mut()?.return_to_pipeline();
                return None;
            }
        };
        self.relayed = self.relayed.with(signal);
        Some(order)
    }

    /// Says whether the new job starts with the terminal.
    pub fn before_start(&mut self) -> bool {
        self.relayed = SignalSet::default();
        let terminal = self.terminal.as_mut();
        terminal.is_some_and(Terminal::offer_to_new_job)
    }

    pub fn on_started(&mut self, main: Pid) {
        if let Some(terminal) = &mut self.terminal {
            terminal.job = Some(Group::led_by(main));
        }
    }

    /// Gives the signals that the job's group needs now.
    pub fn on_suspended(&mut self, signal: Signal) -> &'static [Signal] {
        match &mut self.terminal {
            Some(terminal) => terminal.on_job_suspended(signal),
            None => &[],
        }
    }

    /// Gives the signal, if the job ended of a Ctrl-C that only it saw.
    pub fn on_gone(&mut self, outcome: &Outcome) -> Option<Signal> {
        let terminal = self.terminal.as_mut()?;
        let missed = interrupt_in(outcome)
            .filter(|signal| terminal.is_with_job() && !self.relayed.contains(*signal));
        terminal.take_back();
        self.missed_interrupt = missed.or(self.missed_interrupt);
        missed
    }

    /// Lets the script around us see a Ctrl-C that it missed.
    pub fn close(mut self) {
        self.terminal.iter_mut().for_each(Terminal::take_back);
        if let Some(signal) = self.missed_interrupt {
            signal.send_to_group(Group::ours());
        }
    }
}

fn interrupt_in(outcome: &Outcome) -> Option<Signal> {
    let Outcome::Ran {
        status,
        stopped: None,
    } = outcome
    else {
        return None;
    };
    // A job that traps Ctrl-C exits 130 by convention.
    let is_cause = |signal: &Signal| Exit::Signal(*signal).code() == status.code();
    [Signal::INT, Signal::QUIT].into_iter().find(is_cause)
}
