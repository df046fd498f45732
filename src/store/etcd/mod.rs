//! etcd v3, with the key layout of `etcdctl lock`.

mod audit;
mod auth;
mod changes;
mod errors;
mod gateway;
mod layout;
mod lease;
mod listing;
mod queue;
mod ticket;
mod wire;

use super::names::{self, Part};
use super::traits::{Bid, Changes, Key, Lease, Page, Store, only_text};
use crate::core::entry::{Entry, Expected, Read, Version, Write, Written};
use crate::core::failure::Answer;
use crate::core::lease::Capabilities;
use crate::net::Credentials;
use anyhow::Result;
use async_trait::async_trait;
use gateway::Gateway;
use lease::QueueLease;
use reqwest::Url;
use serde_json::json;
use std::rc::Rc;
use std::time::Duration;
use wire::{Int, Range, Txn, encode};

pub struct Etcd {
    gateway: Rc<Gateway>,
    listed_members: usize,
}

impl Etcd {
    pub fn new(members: &[Url], user: Option<&str>, credentials: Credentials) -> Result<Self> {
        let gateway = Gateway::new(members, user, &credentials)?;
        Ok(Self {
            gateway: Rc::new(gateway),
            listed_members: members.len(),
        })
    }
}

#[async_trait(?Send)]
impl Store for Etcd {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            clock_step: Duration::from_secs(1),
            ..Capabilities::usual("etcd")
        }
    }

    fn native_lease(&self, bid: &Bid) -> Option<Box<dyn Lease>> {
        Some(Box::new(QueueLease::new(
            Rc::clone(&self.gateway),
            bid.clone(),
        )))
    }

    async fn get(&self, key: Key<'_>) -> Answer<Read> {
        let key = encode(&names::for_etcd(key.room, key.part));
        let range: Range = self.gateway.call("kv/range", json!({"key": key})).await?;
        let found = range.kvs.first();
        Ok(Read {
            entry: found.map(|found| Entry::record(Version::new(found.mod_revision), found.text())),
            at: self.gateway.time(),
            ..Read::default()
        })
    }

    async fn put(&self, key: Key<'_>, expected: Expected<'_>, write: &Write) -> Answer<Written> {
        let key = encode(&names::for_etcd(key.room, key.part));
        // A key that does not exist compares as revision 0.
        let revision = expected.version().map_or("0".to_owned(), Int::to_string);
        let swap = json!({
            "compare": [{"key": key, "target": "MOD", "result": "EQUAL", "mod_revision": revision}],
            "success": [{"request_put": {"key": key, "value": encode(only_text(write))}}],
        });
        let txn: Txn = self.gateway.call("kv/txn", swap).await?;
        Ok(txn.succeeded.then(Read::default).into())
    }

    fn watch(self: Rc<Self>, room: &str, parts: &[Part]) -> Changes {
        changes::changes(Rc::clone(&self.gateway), room, parts)
    }

    async fn list(&self, after: Option<&str>) -> Answer<Page> {
        listing::page(&self.gateway, after).await
    }

    async fn audit(&self, room: &str) -> Answer<Vec<String>> {
        audit::audit(&self.gateway, room, self.listed_members).await
    }
}
