//! The one connection that a process keeps, and whose turn it is to use it.

use super::connect::Connector;
use super::connection::Connection;
use crate::core::failure::Answer;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared, WeakShared};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OwnedMutexGuard;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

/// A connection that is stuck on another's statement for this long gets a successor.
pub const TIMEOUT: Duration = Duration::from_millis(500);
/// What a renewal waits in place of [`TIMEOUT`].
pub const SHORT_TIMEOUT: Duration = Duration::from_millis(50);

type Connecting = LocalBoxFuture<'static, Answer<()>>;

pub struct Turns {
    pub connector: Connector,
    connection: RefCell<Option<Rc<Connection>>>,
    /// The newest attempt to connect, and when it began. It ends with the last who waits for it.
    attempt: RefCell<Option<(WeakShared<Connecting>, Instant)>>,
    cancels: RefCell<Vec<JoinHandle<()>>>,
}

/// The sole use of a connection. Unless it is ended, its statement is cancelled.
pub struct Turn<'a> {
    turns: &'a Turns,
    pub connection: Rc<Connection>,
    is_ended: bool,
    _guard: OwnedMutexGuard<()>,
}

impl Turns {
    pub fn new(connector: Connector) -> Rc<Self> {
        Rc::new(Self {
            connector,
            connection: RefCell::default(),
            attempt: RefCell::default(),
            cancels: RefCell::default(),
        })
    }

    /// The connection, which another may be using.
    pub async fn connection(self: &Rc<Self>, limit: Duration) -> Answer<Rc<Connection>> {
        if !self
            .current()
            .is_some_and(|connection| connection.is_open())
        {
            self.connect(limit).await?;
        }
        Ok(self.current().expect("each success leaves a connection"))
    }

    pub async fn take(self: &Rc<Self>, limit: Duration) -> Answer<Turn<'_>> {
        loop {
            let connection = self.connection(limit).await?;
            let taken = connection.turns_taken.get();
            match timeout(limit, Arc::clone(&connection.turn).lock_owned()).await {
                // If even a new connection is closed, the statement's failure will say so.
                Ok(guard) if connection.is_open() || connection.turns_taken.get() == 0 => {
                    connection.turns_taken.update(|taken| taken + 1);
                    return Ok(Turn {
                        turns: self,
                        connection,
                        is_ended: false,
                        _guard: guard,
                    });
                }
                Err(_) if connection.turns_taken.get() == taken && self.is_current(&connection) => {
                    self.connect(limit).await?;
                }
                Ok(_) | Err(_) => {}
            }
        }
    }

    /// Waits until the statements of dropped turns have ended.
    pub async fn finish_cancels(&self) {
        for cancel in self.cancels.take() {
            let _ = cancel.await;
        }
    }

    fn current(&self) -> Option<Rc<Connection>> {
        self.connection.borrow().clone()
    }

    fn is_current(&self, connection: &Rc<Connection>) -> bool {
        self.current()
            .is_some_and(|current| Rc::ptr_eq(&current, connection))
    }

    /// Joins an attempt that is younger than `limit`, or begins one.
    fn connect(self: &Rc<Self>, limit: Duration) -> Shared<Connecting> {
        if let Some((attempt, began)) = &*self.attempt.borrow()
            && began.elapsed() < limit
            && let Some(attempt) = attempt.upgrade()
        {
            return attempt;
        }
        let turns = Rc::clone(self);
        let attempt = async move {
            let connected = turns.connector.connect().await;
            turns.attempt.take();
            turns.connection.replace(Some(Rc::new(connected?)));
            Ok(())
        };
        let attempt = attempt.boxed_local().shared();
        let weak = attempt.downgrade();
        self.attempt
            .replace(weak.map(|weak| (weak, Instant::now())));
        attempt
    }
}

impl Turn<'_> {
    /// After a failure the connection goes: a new one may find the new primary.
    pub fn end<T>(mut self, answer: Answer<T>) -> Answer<T> {
        self.is_ended = true;
        answer.inspect_err(|_| self.connection.close())
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if !self.is_ended {
            let mut cancels = self.turns.cancels.borrow_mut();
            cancels.retain(|cancel| !cancel.is_finished());
            cancels.extend(self.connection.abandon());
        }
    }
}
