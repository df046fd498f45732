//! The candidate's children: the warden, the hooks' keepers, and the processes of a job whose
//! warden has died.

use super::hooks::Hooks;
use super::on_stop::{OnStop, OnStopNews};
use super::program::Plan;
use super::protocol::{Order, Start};
use super::reaper::Reaper;
use super::runner::SWEEP_TIMEOUT;
use super::warden_handle::WardenHandle;
use crate::core::job::Progress;
use crate::core::signal::Signal;
use crate::sys::pid::Pid;
use crate::sys::signals::{Deliver, Inbox};
use crate::sys::{clock, process};
use anyhow::{Result, ensure};
use std::os::fd::AsFd;

pub struct Children {
    pub reaper: Reaper,
    /// `None` from a warden's death until the next job.
    pub warden: Option<WardenHandle>,
    pub hooks: Hooks,
    /// The current job's `--on-stop`. The warden runs it, unless the warden dies.
    pub on_stop: OnStop,
}

impl Children {
    pub fn with_warden(plan: &Plan) -> Result<Self> {
        let reaper = Reaper::open()?;
        Ok(Self {
            reaper,
            warden: Some(WardenHandle::fork(plan)?),
            hooks: Hooks::default(),
            on_stop: OnStop::default(),
        })
    }

    /// Has the warden start a job. If that warden has died, a new one is forked.
    pub fn start_job(&mut self, plan: &Plan, start: Start) -> Result<()> {
        self.on_stop = OnStop::new(plan, start.win);
        let order = Order::Start(start);
        if !self.order(order) {
            self.warden = None;
            self.warden = Some(WardenHandle::fork(plan)?);
            ensure!(self.order(order), "the new warden takes no orders");
        }
        Ok(())
    }

    /// Gives the warden an order, and says whether there is a warden to take it.
    pub fn order(&mut self, order: Order) -> bool {
        let warden = self.warden.as_mut();
        warden.is_some_and(|warden| warden.order(order))
    }

    /// Reaps every child that has ended. Gives the failure of `--on-stop`, if that was one of them.
    pub fn reap(&mut self) -> Option<Progress> {
        let mut failure = None;
        while let Some((pid, status)) = self.reaper.reap() {
            self.hooks.on_reaped(pid);
            let news = self.on_stop.on_reaped(pid, status);
            failure = failure.or(news.and_then(OnStopNews::into_failure));
            if let Some(warden) = &mut self.warden {
                warden.on_reaped(pid);
            }
        }
        failure
    }

    /// The keepers of all hooks and of `--on-stop`, which must not be killed with the job.
    pub fn keepers(&self) -> Vec<Pid> {
        let mut keepers = self.hooks.keepers();
        keepers.extend(self.on_stop.keeper());
        keepers
    }

    /// Cancels every hook, and kills the keepers that have not cleaned up in time.
    pub fn end_hooks(&mut self, inbox: &Inbox) {
        self.hooks.cancel_all();
        let give_up_at = clock::now() + SWEEP_TIMEOUT;
        while !self.hooks.keepers().is_empty() && clock::now() < give_up_at {
            process::wait_for_input(&[inbox.as_fd()], Some(give_up_at - clock::now()));
            while inbox.next().is_some() {}
            self.reap();
        }
        for keeper in self.hooks.keepers() {
            Signal::KILL.send(keeper);
        }
    }
}
