//! S3 and services like it, where a lease is an object that is only ever written on a condition.

mod address;
mod bucket;
mod credentials;
mod document;
mod issuers;
mod profiles;
mod proof;
mod settings;
mod signature;
mod xml;

pub use address::S3Address;

use super::feed;
use super::names::Part;
use super::traits::{Changes, Key, Page, Store};
use crate::core::entry::{Expected, Read, Write, Written};
use crate::core::failure::Answer;
use crate::core::lease::Capabilities;
use crate::net::{Credentials, is_loopback};
use anyhow::Result;
use async_trait::async_trait;
use bucket::{Bucket, Put};
use document::{Document, ObjectVersion};
use futures_util::{StreamExt, TryStreamExt, stream};
use proof::Proof;
use std::rc::Rc;
use std::time::Duration;

/// Each look is billed.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// A listing has no bodies, so each object is read.
const READS_AT_ONCE: usize = 16;

pub struct S3 {
    address: S3Address,
    bucket: Bucket,
    proof: Proof,
}

impl S3 {
    pub fn new(address: &S3Address, credentials: Credentials) -> Result<Self> {
        Ok(Self {
            address: address.clone(),
            bucket: Bucket::new(address, credentials)?,
            proof: Proof::new(address.proof_key()),
        })
    }
}

#[async_trait(?Send)]
impl Store for S3 {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            notifies: false,
            poll_interval: Duration::from_secs(1),
            clock_step: Duration::from_secs(1),
            ..Capabilities::usual("S3")
        }
    }

    async fn get(&self, key: Key<'_>) -> Answer<Read> {
        let name = self.address.key(key.room, key.part);
        let fetched = self.bucket.get(&name).await?;
        let mut read = Read {
            at: fetched.store_time,
            ..Read::default()
        };
        if let Some(object) = fetched.object {
            let document = if key.part.is_record() {
                Document::parse_record(&name, &object)?
            } else {
                Document::parse(&name, &object)?
            };
            read.entry = Some(document.into_entry(object.etag, object.written_at));
        }
        Ok(read)
    }

    async fn put(&self, key: Key<'_>, expected: Expected<'_>, write: &Write) -> Answer<Written> {
        self.proof.prove(&self.bucket).await?;
        let over = expected.version::<ObjectVersion>();
        let mut document = over.map(|over| over.document.clone()).unwrap_or_default();
        document.apply(write);
        let name = self.address.key(key.room, key.part);
        let etag = over.map(|over| over.etag.as_str());
        let Put::Written(etag) = self.bucket.put(&name, etag, &document.stamped()).await? else {
            return Ok(Written::Conflict);
        };
        let after = Read {
            entry: Some(document.into_entry(etag, None)),
            ..Read::default()
        };
        Ok(Written::Done(after.into()))
    }

    async fn list(&self, after: Option<&str>) -> Answer<Page> {
        let listing = self.bucket.list(&self.address.prefix, after).await?;
        let mut page = Page {
            items: vec![],
            at: listing.store_time,
            next: listing.next,
        };
        let ours = listing
            .keys
            .iter()
            .filter_map(|name| Some((name, self.address.parse_key(name)?)));
        let get = async |(name, part): (&String, _)| {
            Answer::Ok((name.clone(), part, self.bucket.get(name).await?))
        };
        let mut reads = stream::iter(ours).map(get).buffer_unordered(READS_AT_ONCE);
        while let Some((name, (room, part), fetched)) = reads.try_next().await? {
            if let Some(object) = fetched.object {
                let document = Document::parse(&name, &object).unwrap_or_else(Document::damaged);
                page.add(
                    &room,
                    part,
                    document.into_entry(object.etag, object.written_at),
                );
            }
        }
        Ok(page)
    }

    fn watch(self: Rc<Self>, _room: &str, parts: &[Part]) -> Changes {
        feed::polling(POLL_INTERVAL, parts)
    }

    /// Even a standby proves it, so that it is refused at once, and takes over quickly.
    async fn require_safe(&self, _part: Part) -> Answer<()> {
        self.proof.prove(&self.bucket).await
    }

    async fn audit(&self, _room: &str) -> Answer<Vec<String>> {
        self.proof.prove(&self.bucket).await?;
        let mut findings = self.proof.findings(&self.bucket).await?;
        let base = self.bucket.base();
        if base.scheme() == "http" && !base.host_str().is_some_and(is_loopback) {
            findings.push(format!(
                "{base} is reached without TLS, so anyone on the path can forge a win; use https"
            ));
        }
        Ok(findings)
    }
}
