//! S3 and services like it, where a lease is an object that is only ever written on a condition.

mod address;
mod bucket;
mod document;
mod issuers;
mod keyring;
mod lease;
mod listing;
mod profile;
mod proof;
mod settings;
mod signature;
mod source;
mod xml;

pub use address::S3Address;

use super::backend::{Backend, Bid, Changes, Lease, Page, Stored};
use super::names::Part;
use super::polling;
use crate::core::failure::{Answer, Failure};
use crate::core::lease::Capabilities;
use crate::net::{Credentials, is_loopback};
use anyhow::Result;
use async_trait::async_trait;
use bucket::{Bucket, Put};
use document::Document;
use keyring::Keyring;
use lease::ObjectLease;
use settings::Settings;
use source::Source;
use std::rc::Rc;
use std::time::Duration;
use tokio::sync::OnceCell;

/// Each look is billed.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub struct S3 {
    address: S3Address,
    bucket: Bucket,
    /// Set once the service has shown that it heeds the conditions of a write.
    proof: OnceCell<()>,
}

impl S3 {
    pub fn new(address: &S3Address, credentials: Credentials) -> Result<Self> {
        let profile = settings::profile_of(address)?;
        let settings = Settings::resolve(address, &profile, credentials.tls)?;
        let source = match credentials.token {
            Some(token) => Some(Source::Token(token)),
            None => Source::find(&profile, address.profile.is_some())?,
        };
        let keyring = Keyring::new(source, settings.clone());
        Ok(Self {
            address: address.clone(),
            bucket: Bucket::new(&address.bucket, settings, keyring)?,
            proof: OnceCell::new(),
        })
    }

    async fn prove_conditions(&self) -> Answer<()> {
        let prove = async || proof::prove(&self.bucket, &self.address.proof_key()).await;
        self.proof.get_or_try_init(prove).await.copied()
    }
}

/// A text that is not JSON. Those above us report it as damage, and can write over a record.
fn damaged_text(failure: Failure) -> String {
    failure.message
}

#[async_trait(?Send)]
impl Backend for S3 {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            notifies: false,
            poll_interval: Duration::from_secs(1),
            clock_step: Duration::from_secs(1),
            ..Capabilities::usual("S3")
        }
    }

    fn lease(self: Rc<Self>, bid: Bid) -> Box<dyn Lease> {
        Box::new(ObjectLease::new(self, bid))
    }

    async fn read(&self, room: &str, record: Part) -> Answer<Stored> {
        let key = self.address.key(room, record);
        let fetched = self.bucket.get(&key).await?;
        let mut stored = Stored::default();
        stored.reading.at = fetched.store_time;
        if let Some(object) = fetched.object {
            stored.reading.text = match Document::parse(&key, &object) {
                Ok(document) => document.text,
                Err(failure) if Document::is_newer(&object) => return Err(failure),
                Err(failure) => damaged_text(failure),
            };
            stored.version = Some(object.etag);
        }
        Ok(stored)
    }

    async fn write(
        &self,
        room: &str,
        record: Part,
        over: Option<&str>,
        text: &str,
    ) -> Answer<bool> {
        self.prove_conditions().await?;
        let mut document = Document::default();
        document.text = text.to_owned();
        let key = self.address.key(room, record);
        let put = self.bucket.put(&key, over, &document.stamped()).await?;
        Ok(matches!(put, Put::Written(_)))
    }

    fn changes(self: Rc<Self>, _room: &str, slots: u8) -> Changes {
        polling::changes(POLL_INTERVAL, slots)
    }

    async fn list(&self, after: Option<&str>) -> Answer<Page> {
        listing::page(self, after).await
    }

    async fn audit(&self, _room: &str) -> Answer<Vec<String>> {
        self.prove_conditions().await?;
        let mut findings = proof::findings(&self.bucket, &self.address.proof_key()).await?;
        let base = self.bucket.base();
        if base.scheme() == "http" && !base.host_str().is_some_and(is_loopback) {
            findings.push(format!(
                "{base} is reached without TLS, so anyone on the path can forge a win; use https"
            ));
        }
        Ok(findings)
    }
}
