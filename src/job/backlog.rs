//! Orders that wait for room in the warden's channel, as when it hangs or signals flood in.

use super::protocol::{Order, ToWarden};
use crate::core::time::Moment;
use crate::sys::channel::SendError;
use std::collections::VecDeque;
use std::time::Duration;

/// A warden that takes no order to stop for this long must be killed, which kills the job.
const TIMEOUT: Duration = Duration::from_millis(250);

/// A queue that holds no order twice, and so stays short.
#[derive(Default)]
pub struct Backlog {
    orders: VecDeque<Order>,
    stop_waits_since: Option<Moment>,
}

impl Backlog {
    pub fn push(&mut self, now: Moment, order: Order) {
        let is_outdated = |old: &Order| match (old, order) {
            (Order::Extend(_), Order::Extend(_)) => true,
            _ => *old == order,
        };
        self.orders.retain(|old| !is_outdated(old));
        self.orders.push_back(order);
        if let Order::Stop(_) = order {
            self.stop_waits_since.get_or_insert(now);
        }
    }

    /// Sends as many orders as there is room for.
    pub fn flush(&mut self, channel: &ToWarden) -> Result<(), SendError> {
        while let Some(order) = self.orders.front() {
            channel.send(order)?;
            self.orders.pop_front();
        }
        self.stop_waits_since = None;
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.orders.is_empty()
    }

    pub fn is_stop_overdue(&self, now: Moment) -> bool {
        let has_stop = self
            .orders
            .iter()
            .any(|order| matches!(order, Order::Stop(_)));
        has_stop
            && self
                .stop_waits_since
                .is_some_and(|since| now - since >= TIMEOUT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::job::StopReason;
    use crate::core::signal::Signal;
    use crate::sys::channel::Incoming;

    #[test]
    fn orders_wait_for_room_and_a_stop_only_so_long() {
        let (channel, warden) = ToWarden::pair().unwrap();
        let reload = Order::SignalMain(Signal::HUP);
        let stop = Order::Stop(StopReason::LeaseLost);
        while channel.send(&reload).is_ok() {}

        let now = Moment::after_boot(Duration::ZERO);
        let mut backlog = Backlog::default();
        for order in [reload, stop, reload, Order::Terminate] {
            backlog.push(now, order);
        }
        assert_eq!(backlog.flush(&channel), Err(SendError::NoRoom));
        assert!(!backlog.is_stop_overdue(now));
        assert!(backlog.is_stop_overdue(now + TIMEOUT));

        while let Incoming::Message(_) = warden.receive() {}
        assert_eq!(backlog.flush(&channel), Ok(()));
        for expected in [stop, reload, Order::Terminate] {
            assert!(matches!(warden.receive(), Incoming::Message(order) if order == expected));
        }
        assert!(!backlog.is_stop_overdue(now + TIMEOUT));
    }
}
