//! Keeps credentials at hand, and replaces them well before they end.

use super::issuers::{NONE_FOUND, issue};
use super::settings::Settings;
use super::signature::Keys;
use super::source::Source;
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::core::time::Moment;
use crate::net::within;
use crate::sys::clock;
use std::cell::RefCell;
use std::time::Duration;

/// Credentials are replaced this long before their end, or halfway there if that is later.
const LEAD: Duration = Duration::from_secs(300);
/// A file may have been rotated.
const REREAD_AFTER: Duration = Duration::from_secs(60);
/// While the old credentials work, a renewal waits no longer than this for new ones.
const TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(10);

struct Held {
    keys: Keys,
    refresh_at: Moment,
    ends_at: Option<Moment>,
}

pub struct Keyring {
    source: Option<Source>,
    settings: Settings,
    held: RefCell<Option<Held>>,
}

impl Keyring {
    pub fn new(source: Option<Source>, settings: Settings) -> Self {
        Self {
            source,
            settings,
            held: RefCell::default(),
        }
    }

    pub async fn keys(&self) -> Answer<Keys> {
        let now = clock::now();
        let mut usable = None;
        if let Some(held) = &mut *self.held.borrow_mut()
            && held.ends_at.is_none_or(|end| now < end)
        {
            if now < held.refresh_at {
                return Ok(held.keys.clone());
            }
            // Requests that overlap this one, or follow a failure, go on with what we have.
            held.refresh_at = now + RETRY_AFTER;
            usable = Some(held.keys.clone());
        }
        match usable {
            Some(old) => Ok(within(TIMEOUT, self.refresh()).await.unwrap_or(old)),
            None => self.refresh().await,
        }
    }

    async fn refresh(&self) -> Answer<Keys> {
        let source = self.source.as_ref();
        let source = source.ok_or_else(|| Failure::denied(NONE_FOUND))?;
        let asked_at = clock::now();
        let issued = issue(source, &self.settings).await.map_err(|mut failure| {
            // An instance service that has answered before is only down.
            if matches!(source, Source::Instance(_)) && self.held.borrow().is_some() {
                failure.kind = FailureKind::Transient;
            }
            failure
        })?;
        let fresh_for = |lifetime: Duration| lifetime - LEAD.min(lifetime / 2);
        self.held.replace(Some(Held {
            keys: issued.keys.clone(),
            refresh_at: asked_at + issued.lifetime.map_or(REREAD_AFTER, fresh_for),
            ends_at: issued.lifetime.map(|lifetime| asked_at + lifetime),
        }));
        Ok(issued.keys)
    }

    /// The service has refused them, so the next request asks the source again.
    pub fn distrust(&self) {
        if let Some(held) = &mut *self.held.borrow_mut() {
            held.refresh_at = clock::now();
        }
    }
}
