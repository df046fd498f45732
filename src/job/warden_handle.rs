//! The candidate's handle on one warden, from its fork until it is reaped.

use super::backlog::Backlog;
use super::program::Plan;
use super::protocol::{Notice, Order, ToWarden};
use super::warden;
use crate::core::signal::Signal;
use crate::sys::channel::{Incoming, SendError};
use crate::sys::pid::Pid;
use crate::sys::readable::Readable;
use crate::sys::signals::Deliver;
use crate::sys::{clock, fork, process};
use anyhow::{Context, Result};
use std::time::Duration;

/// How soon orders that found no room are sent again.
const RETRY: Duration = Duration::from_millis(5);

pub struct WardenHandle {
    backlog: Backlog,
    channel: Readable<ToWarden>,
    /// `None` once the warden has been reaped.
    pid: Option<Pid>,
}

impl WardenHandle {
    pub fn fork(plan: &Plan) -> Result<Self> {
        let forked = fork::helper(c"lease-warden", plan, warden::run);
        let (pid, channel) = forked.context("cannot fork the warden")?;
        Ok(Self {
            channel: Readable::new(channel).context("cannot hear the warden")?,
            pid: Some(pid),
            backlog: Backlog::default(),
        })
    }

    /// Sends `order`, or queues it until there is room. Says whether the warden is still there.
    pub fn order(&mut self, order: Order) -> bool {
        self.backlog.push(clock::now(), order);
        self.flush()
    }

    /// Sends the orders that wait. Says whether the warden is still there.
    pub fn flush(&mut self) -> bool {
        if self.backlog.is_empty() {
            return true;
        }
        let flushed = self.backlog.flush(&self.channel.source);
        if self.backlog.is_stop_overdue(clock::now()) {
            self.signal(Signal::KILL);
        }
        // If someone stopped the warden, its timer would wake it only at the deadline.
        self.signal(Signal::CONT);
        flushed != Err(SendError::Closed)
    }

    pub fn receive(&self) -> Incoming<Notice> {
        match self.channel.source.receive() {
            // A job that hangs in its `exec` keeps a dead warden's channel open.
            Incoming::Nothing if self.pid.is_none() => Incoming::Closed,
            incoming => incoming,
        }
    }

    /// Waits until `receive` or `flush` may have something to do.
    pub async fn wait(&self) -> std::io::Result<()> {
        let readable = self.channel.wait_readable();
        if self.backlog.is_empty() {
            return readable.await;
        }
        tokio::time::timeout(RETRY, readable)
            .await
            .unwrap_or(Ok(()))
    }

    pub fn on_reaped(&mut self, pid: Pid) {
        self.pid.take_if(|warden| *warden == pid);
    }

    /// Ends a warden that has no job, and leaves no zombie behind.
    pub fn kill_and_reap(self) {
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
