//! The processes of a scheduler's runs. Each is this program again, started for one firing.

use crate::core::cron::protocol::{Order, RunId};
use crate::core::exit::Exit;
use crate::sys::channel::Channel;
use crate::sys::pid::Pid;
use crate::sys::process::{self, Reaped};
use crate::sys::spawn::{Failure, Invocation, Setup, spawn};
use crate::sys::tripwire::Tripwire;
use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;

#[derive(Default)]
pub struct Runs(HashMap<Pid, Process>);

struct Process {
    id: RunId,
    orders: Channel<Order, ()>,
    /// Kills the run if we die, and its warden then stops the job.
    _tripwire: Tripwire,
}

impl Runs {
    /// The run finds its [`super::Tether`] on its standard input.
    pub fn start(&mut self, id: RunId, invocation: &Invocation) -> io::Result<()> {
        let tripwire = Tripwire::new()?;
        let (orders, theirs) = Channel::pair()?;
        let setup = Setup {
            variables: &[],
            tripwire: &tripwire,
            terminal: None,
            oom_score: None,
            streams: [Some(theirs.as_fd()), None, None],
        };
        let (pid, failure) = spawn(invocation, &setup)?;
        if let Some(Failure::Setup(error) | Failure::Exec(error)) = failure {
            return Err(error);
        }
        let process = Process {
            id,
            orders,
            _tripwire: tripwire,
        };
        self.0.insert(pid, process);
        Ok(())
    }

    pub fn order(&self, id: RunId, order: Order) {
        if let Some(process) = self.0.values().find(|process| process.id == id) {
            let _ = process.orders.send(&order);
        }
    }

    /// Gives a run that has ended. As PID 1, this also reaps everybody's orphans.
    pub fn reap(&mut self) -> Option<(RunId, Exit)> {
        loop {
            match process::reap() {
                Reaped::Ended(pid, exit) if let Some(process) = self.0.remove(&pid) => {
                    return Some((process.id, exit));
                }
                Reaped::Ended(..) | Reaped::Stopped(..) => {}
                Reaped::NothingYet | Reaped::NoChildren => return None,
            }
        }
    }
}
