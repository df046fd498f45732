//! Keeps a credential at hand, and fetches the next one on the side, so that no renewal waits.

use crate::core::failure::{Answer, Failure};
use crate::core::time::{Moment, brief};
use crate::sys::clock;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, LocalBoxFuture, Shared};
use std::cell::RefCell;
use std::time::Duration;

/// A request waits this long for a credential, and then blames its source, not the store. The fetch
/// runs on.
const TIMEOUT: Duration = Duration::from_secs(4);
/// While the old credential works, a fetch that failed is repeated after at most this.
const RETRY_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Issued<T> {
    credential: T,
    replace_at: Option<Moment>,
    ends_at: Option<Moment>,
}

impl<T> Issued<T> {
    /// With no `lifetime`, it is kept until it is refused.
    pub fn new(credential: T, lifetime: Option<Duration>) -> Self {
        let now = clock::now();
        Self {
            credential,
            replace_at: lifetime.map(|lifetime| now + (lifetime - lifetime / 4)),
            ends_at: lifetime.map(|lifetime| now + lifetime),
        }
    }

    /// For a credential that does not end, but whose file may be rotated.
    pub fn replaced_after(mut self, span: Duration) -> Self {
        self.replace_at.get_or_insert(clock::now() + span);
        self
    }
}

type Fetch<T> = Shared<LocalBoxFuture<'static, Answer<Issued<T>>>>;

pub struct CredentialCache<T> {
    /// Names the source in messages.
    source: String,
    fetch: Box<dyn Fn() -> BoxFuture<'static, Answer<Issued<T>>>>,
    cached: RefCell<Option<Issued<T>>>,
    /// A task of its own, so that it outlives a request that is dropped.
    running: RefCell<Option<Fetch<T>>>,
}

impl<T: Clone + PartialEq + Send + 'static> CredentialCache<T> {
    pub fn new<F>(source: &str, fetch: impl Fn() -> F + 'static) -> Self
    where
        F: Future<Output = Answer<Issued<T>>> + Send + 'static,
    {
        Self {
            source: source.to_owned(),
            fetch: Box::new(move || fetch().boxed()),
            cached: RefCell::default(),
            running: RefCell::default(),
        }
    }

    pub async fn current(&self) -> Answer<T> {
        self.collect();
        let now = clock::now();
        if let Some(cached) = &mut *self.cached.borrow_mut()
            && cached.ends_at.is_none_or(|end| now < end)
        {
            if cached.replace_at.is_some_and(|due| now >= due) {
                let left = cached.ends_at.map_or(Duration::MAX, |end| end - now);
                cached.replace_at = Some(now + RETRY_AFTER.min(left / 3));
                drop(self.start());
            }
            return Ok(cached.credential.clone());
        }
        let answer = tokio::time::timeout(TIMEOUT, self.start()).await;
        self.collect();
        let issued = answer.map_err(|_| too_slow(&self.source, TIMEOUT))??;
        Ok(issued.credential)
    }

    /// Forgets a credential that the store has refused, so that the next request fetches another.
    pub fn on_refused(&self, refused: &T) {
        let mut cached = self.cached.borrow_mut();
        cached.take_if(|cached| cached.credential == *refused);
    }

    /// Takes the result of a fetch that has ended.
    fn collect(&self) {
        let mut running = self.running.borrow_mut();
        let Some(answer) = running.clone().and_then(FutureExt::now_or_never) else {
            return;
        };
        *running = None;
        if let Ok(issued) = answer {
            self.cached.replace(Some(issued));
        }
    }

    /// Starts a fetch unless one is running.
    fn start(&self) -> Fetch<T> {
        let spawn = || {
            let task = tokio::spawn((self.fetch)());
            let answer = async { task.await.map_err(Failure::transient)? };
            answer.boxed_local().shared()
        };
        self.running.borrow_mut().get_or_insert_with(spawn).clone()
    }
}

pub fn too_slow(source: &str, limit: Duration) -> Failure {
    Failure::transient(format!(
        "{source} did not answer within {}; if it waits for a login, log in first",
        brief(limit)
    ))
}
