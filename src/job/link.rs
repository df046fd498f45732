//! The candidate's hold on one warden, from its fork until it is reaped.

use super::protocol::{Channel, Notice, Order, ToWarden};
use super::warden::{self, Plan};
use crate::core::signal::Signal;
use crate::sys::pid::Pid;
use crate::sys::readable::Readable;
use crate::sys::signals::Deliver;
use crate::sys::socket::Incoming;
use crate::sys::{fork, process};
use anyhow::{Context, Result};

pub struct Link {
    channel: Readable<ToWarden>,
    /// `None` once reaped.
    pid: Option<Pid>,
}

impl Link {
    pub fn fork(plan: &Plan) -> Result<Self> {
        let forked = fork::helper(c"lease-warden", plan, warden::run);
        let (pid, socket) = forked.context("cannot fork the warden")?;
        Ok(Self {
            channel: Readable::new(Channel::over(socket)).context("cannot hear the warden")?,
            pid: Some(pid),
        })
    }

    /// Says whether the warden was there to take it.
    pub fn order(&mut self, order: Order) -> bool {
        let is_sent = self.channel.source.send(&order).is_ok();
        // If someone stopped the warden, its timer would wake it only at the deadline.
        self.signal(Signal::CONT);
        is_sent
    }

    pub fn receive(&self) -> Incoming<Notice> {
        match self.channel.source.receive() {
            // A job that hangs in its `exec` keeps a dead warden's channel open.
            Incoming::Nothing if self.pid.is_none() => Incoming::Closed,
            incoming => incoming,
        }
    }

    pub async fn wait_for_notice(&self) -> std::io::Result<()> {
        self.channel.wait_readable().await
    }

    pub fn on_reaped(&mut self, pid: Pid) {
        self.pid.take_if(|warden| *warden == pid);
    }

    /// Sees out a warden that has no job, so that we leave no zombie behind.
    pub fn dismiss(self) {
        self.signal(Signal::KILL);
        if let Some(pid) = self.pid {
            process::wait_for(pid);
        }
    }

    fn signal(&self, signal: Signal) {
        if let Some(pid) = self.pid {
            signal.send(pid);
        }
    }
}
