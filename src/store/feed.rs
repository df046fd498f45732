//! Keeps a stream of changes open from one wait to the next.

use super::backend::{Change, Changes};
use crate::core::failure::{Answer, Failure};
use crate::core::time::Moment;
use crate::sys::clock;
use futures_util::StreamExt;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::time::Duration;

/// A stream that has been silent for this long may have lost its connection, so it is replaced.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Feed {
    stream: RefCell<Option<Changes>>,
    heard_at: Cell<Option<Moment>>,
}

impl Feed {
    /// Dropping this loses no change. Only one call may wait at a time.
    pub async fn next(&self, open: impl FnOnce() -> Changes) -> Answer<Change> {
        let is_alive = self
            .heard_at
            .get()
            .is_some_and(|at| clock::now() - at < LONGEST_SILENCE);
        if !is_alive {
            self.heard_at.take();
            self.stream.replace(Some(open()));
        }
        let item = poll_fn(|context| match &mut *self.stream.borrow_mut() {
            Some(stream) => stream.poll_next_unpin(context),
            None => None.into(),
        });
        let change = item
            .await
            .unwrap_or_else(|| Err(Failure::passing("the store ended the watch")));
        match change {
            Ok(_) => self.heard_at.set(Some(clock::now())),
            Err(_) => self.close(),
        }
        change
    }

    pub fn close(&self) {
        self.heard_at.take();
        self.stream.take();
    }
}
