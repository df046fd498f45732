//! etcd v3, with the key layout of `etcdctl lock`.

mod audit;
mod changes;
mod errors;
mod gateway;
mod layout;
mod lease;
mod listing;
mod queue;
mod session;
mod ticket;
mod wire;

use super::backend::{Backend, Bid, Changes, Lease, Page, Reading, Stored};
use super::names::{self, Part};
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
use wire::{Entry, Range, Txn, encode};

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
impl Backend for Etcd {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            clock_step: Duration::from_secs(1),
            ..Capabilities::usual("etcd")
        }
    }

    fn lease(self: Rc<Self>, bid: Bid) -> Box<dyn Lease> {
        Box::new(QueueLease::new(Rc::clone(&self.gateway), bid))
    }

    async fn read(&self, room: &str, record: Part) -> Answer<Stored> {
        let key = encode(&names::for_etcd(room, record));
        let range: Range = self.gateway.call("kv/range", json!({"key": key})).await?;
        let entry = range.kvs.first();
        Ok(Stored {
            reading: Reading {
                text: entry.map(Entry::text).unwrap_or_default(),
                at: self.gateway.time(),
            },
            version: entry.map(|entry| entry.mod_revision.to_string()),
        })
    }

    async fn write(
        &self,
        room: &str,
        record: Part,
        over: Option<&str>,
        text: &str,
    ) -> Answer<bool> {
        let key = encode(&names::for_etcd(room, record));
        // A key that does not exist compares as revision 0.
        let revision = over.unwrap_or("0");
        let swap = json!({
            "compare": [{"key": key, "target": "MOD", "result": "EQUAL", "mod_revision": revision}],
            "success": [{"request_put": {"key": key, "value": encode(text)}}],
        });
        let txn: Txn = self.gateway.call("kv/txn", swap).await?;
        Ok(txn.succeeded)
    }

    fn changes(self: Rc<Self>, room: &str, slots: u8) -> Changes {
        changes::changes(Rc::clone(&self.gateway), room, slots)
    }

    async fn list(&self, after: Option<&str>) -> Answer<Page> {
        listing::page(&self.gateway, after).await
    }

    async fn audit(&self, room: &str) -> Answer<Vec<String>> {
        audit::audit(&self.gateway, room, self.listed_members).await
    }
}
