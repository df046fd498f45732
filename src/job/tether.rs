//! How a run of `lead-exec cron` hears from the scheduler that started it.

use crate::core::cron::protocol::Order;
use crate::core::time::Moment;
use crate::sys::channel::{Channel, Incoming};
use crate::sys::clock;
use crate::sys::readable::Readable;
use std::io;
use std::time::Duration;

/// A run that is told to withdraw may only just have started, and gets this long to win.
const LAST_CHANCE: Duration = Duration::from_secs(2);

pub struct Tether {
    channel: Readable<Channel<(), Order>>,
    /// From then on the run quits as soon as it has no job.
    leave_at: Option<Moment>,
    /// The election is looking for a win.
    pub is_standing_by: bool,
}

impl Tether {
    pub fn new(channel: Channel<(), Order>) -> io::Result<Self> {
        Ok(Self {
            channel: Readable::new(channel)?,
            leave_at: None,
            is_standing_by: true,
        })
    }

    /// Whether the run must end now, with any job that it has.
    pub fn must_quit(&mut self) -> bool {
        while let Incoming::Message(order) = self.channel.source.receive() {
            match order {
                Order::Withdraw => _ = self.leave_at.get_or_insert(clock::now() + LAST_CHANCE),
                Order::Stop => return true,
            }
        }
        let is_due = |at: &mut Moment| self.is_standing_by && clock::now() >= *at;
        self.leave_at.take_if(is_due).is_some()
    }

    /// Waits until `must_quit` may have changed.
    pub async fn wait(&self) -> io::Result<()> {
        let left = match self.leave_at {
            Some(at) if self.is_standing_by => at - clock::now(),
            _ => Duration::MAX,
        };
        let woken = tokio::time::timeout(left, self.channel.wait_readable()).await;
        woken.unwrap_or(Ok(()))
    }
}
