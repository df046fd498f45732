//! Failover among the servers of one store.

use super::within;
use crate::core::failure::{Answer, FailureKind};
use std::cell::Cell;
use std::time::Duration;

/// With others to try, one server gets this long.
pub const TIMEOUT: Duration = Duration::from_millis(1500);

pub struct Rotation<Server> {
    /// Never empty.
    servers: Vec<Server>,
    /// The server to try first. It moves on before each try, and back after an answer, so a renewal
    /// that overlaps an unanswered request goes to another server.
    next: Cell<usize>,
}

impl<Server> Rotation<Server> {
    pub fn new(servers: Vec<Server>) -> Self {
        Self {
            servers,
            next: Cell::new(0),
        }
    }

    /// The server that answered last has proved to be the wrong one.
    pub fn move_on(&self) {
        self.next.set((self.next.get() + 1) % self.servers.len());
    }

    /// `attempt` must be safe to repeat.
    pub async fn on_any<T>(&self, attempt: impl AsyncFn(&Server) -> Answer<T>) -> Answer<T> {
        let first = self.next.get();
        let count = self.servers.len();
        let mut tried = 0;
        loop {
            let index = (first + tried) % count;
            tried += 1;
            self.next.set((index + 1) % count);
            let timeout = if tried < count {
                TIMEOUT
            } else {
                Duration::MAX
            };
            match within(timeout, attempt(&self.servers[index])).await {
                Err(failure) if failure.kind != FailureKind::Denied && tried < count => {}
                answer => return answer.inspect(|_| self.next.set(index)),
            }
        }
    }
}
