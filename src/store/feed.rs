//! Streams of changes: keeping one open from one wait to the next, and making one up by polling.

use super::names::Part;
use super::traits::{Change, Changes, Store};
use crate::core::failure::{Answer, Failure};
use crate::core::time::Moment;
use crate::sys::clock;
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// A stream that has been silent for this long may have lost its connection, so it is replaced.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// The stream, and when it was opened or last spoke.
#[derive(Default)]
pub struct Feed(RefCell<Option<(Changes, Moment)>>);

impl Feed {
    /// Waits for news of `parts`, and gives all that has come, so that one look can serve it.
    /// Dropping this loses none. Only one call may wait at a time.
    pub async fn next(
        &self,
        store: &Rc<dyn Store>,
        room: &str,
        parts: &[Part],
    ) -> Answer<Vec<Change>> {
        let mut changes = vec![self.change(store, room, parts).await?];
        while let Some(change) = self.change(store, room, parts).now_or_never() {
            changes.push(change?);
        }
        Ok(changes)
    }

    async fn change(&self, store: &Rc<dyn Store>, room: &str, parts: &[Part]) -> Answer<Change> {
        loop {
            let open = || (Rc::clone(store).watch(room, parts), clock::now());
            let heard_at = self.0.borrow_mut().get_or_insert_with(open).1;
            match timeout(heard_at + LONGEST_SILENCE - clock::now(), self.item()).await {
                Ok(Ok(Change::Of(part))) if !parts.contains(&part) => {}
                Ok(change) => return change.inspect_err(|_| self.close()),
                Err(_) => self.close(),
            }
        }
    }

    async fn item(&self) -> Answer<Change> {
        let item = poll_fn(|context| match &mut *self.0.borrow_mut() {
            Some((stream, heard_at)) => stream.poll_next_unpin(context).map(|item| {
                *heard_at = clock::now();
                item
            }),
            None => None.into(),
        });
        let ended = || Err(Failure::transient("the store ended the watch"));
        item.await.unwrap_or_else(ended)
    }

    pub fn is_open(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub fn close(&self) {
        self.0.take();
    }
}

/// As [`Store::watch`], from `news` that can no longer miss anything.
pub fn opened(news: impl Stream<Item = Answer<Change>> + 'static) -> Changes {
    Box::pin(stream::iter([Ok(Change::Unknown)]).chain(news))
}

/// As [`opened`], from a request that subscribes to the news.
pub fn opening<S>(request: impl Future<Output = Answer<S>> + 'static) -> Changes
where
    S: Stream<Item = Answer<Change>> + 'static,
{
    Box::pin(stream::once(request).map_ok(opened).try_flatten())
}

/// As [`Store::watch`], for a store that cannot notify. The controls alone are not worth polling,
/// as a leader reads them at each renewal.
pub fn polling(interval: Duration, parts: &[Part]) -> Changes {
    if parts == [Part::Controls] {
        return opened(stream::pending());
    }
    let ticks = stream::repeat(interval).then(async |interval| {
        // Up to a tenth less, so that standbys drift apart.
        sleep(interval.mul_f64(1.0 - fastrand::f64() / 10.0)).await;
        Ok(Change::Unknown)
    });
    opened(ticks)
}
