//! The one connection that a process keeps, and whose turn it is to use it.

use super::connect::Connector;
use super::session::Session;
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
/// The same for a renewal.
pub const SHORT_TIMEOUT: Duration = Duration::from_millis(50);

type Connecting = LocalBoxFuture<'static, Answer<()>>;

pub struct Line {
    pub connector: Connector,
    session: RefCell<Option<Rc<Session>>>,
    /// The newest attempt to connect, and when it began. It ends with the last who waits for it.
    attempt: RefCell<Option<(WeakShared<Connecting>, Instant)>>,
    cancels: RefCell<Vec<JoinHandle<()>>>,
}

/// The sole use of a session. Unless it is ended, its statement is cancelled.
pub struct Turn<'a> {
    line: &'a Line,
    pub session: Rc<Session>,
    is_ended: bool,
    _guard: OwnedMutexGuard<()>,
}

impl Line {
    pub fn new(connector: Connector) -> Rc<Self> {
        Rc::new(Self {
            connector,
            session: RefCell::default(),
            attempt: RefCell::default(),
            cancels: RefCell::default(),
        })
    }

    /// The session, which another may be using.
    pub async fn session(self: &Rc<Self>, patience: Duration) -> Answer<Rc<Session>> {
        if !self.current().is_some_and(|session| session.is_open()) {
            self.connect(patience).await?;
        }
        Ok(self.current().expect("each success leaves a session"))
    }

    pub async fn take_turn(self: &Rc<Self>, patience: Duration) -> Answer<Turn<'_>> {
        loop {
            let session = self.session(patience).await?;
            let taken = session.turns_taken.get();
            match timeout(patience, Arc::clone(&session.turn).lock_owned()).await {
                // If even a new session is closed, the statement's failure will say so.
                Ok(guard) if session.is_open() || session.turns_taken.get() == 0 => {
                    session.turns_taken.update(|taken| taken + 1);
                    return Ok(Turn {
                        line: self,
                        session,
                        is_ended: false,
                        _guard: guard,
                    });
                }
                Err(_) if session.turns_taken.get() == taken && self.is_current(&session) => {
                    self.connect(patience).await?;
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

    fn current(&self) -> Option<Rc<Session>> {
        self.session.borrow().clone()
    }

    fn is_current(&self, session: &Rc<Session>) -> bool {
        self.current()
            .is_some_and(|current| Rc::ptr_eq(&current, session))
    }

    /// Joins an attempt that is younger than `patience`, or begins one.
    fn connect(self: &Rc<Self>, patience: Duration) -> Shared<Connecting> {
        if let Some((attempt, began)) = &*self.attempt.borrow()
            && began.elapsed() < patience
            && let Some(attempt) = attempt.upgrade()
        {
            return attempt;
        }
        let line = Rc::clone(self);
        let attempt = async move {
            let connected = line.connector.connect().await;
            line.attempt.take();
            line.session.replace(Some(Rc::new(connected?)));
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
        answer.inspect_err(|_| self.session.close())
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if !self.is_ended {
            let mut cancels = self.line.cancels.borrow_mut();
            cancels.retain(|cancel| !cancel.is_finished());
            cancels.extend(self.session.abandon());
        }
    }
}
