//! OctoStore, where a room is an election and nothing outlives a lease.

mod api;
mod lease;

use super::feed;
use super::names::{self, Part};
use super::traits::{Bid, Change, Changes, Key, Lease, Page, Store, keeps_no_data, only_text};
use crate::core::entry::{Entry, Expected, Read, Version, Write, Written};
use crate::core::failure::Answer;
use crate::core::lease::Capabilities;
use crate::net::Credentials;
use anyhow::Result;
use api::{Api, Election, LONGEST_TTL, Status};
use async_trait::async_trait;
use futures_util::stream;
use lease::ElectionLease;
use reqwest::Url;
use serde_json::json;
use std::rc::Rc;
use std::time::Duration;

pub struct OctoStore {
    api: Rc<Api>,
}

impl OctoStore {
    pub fn new(url: &Url, credentials: Credentials) -> Result<Self> {
        let api = Api::new(url, credentials)?;
        Ok(Self { api: Rc::new(api) })
    }
}

#[async_trait(?Send)]
impl Store for OctoStore {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            retention: Some(LONGEST_TTL),
            shortest_ttl: Duration::from_secs(5),
            longest_ttl: LONGEST_TTL,
            ..Capabilities::usual("OctoStore")
        }
    }

    fn native_lease(&self, bid: &Bid) -> Option<Box<dyn Lease>> {
        Some(Box::new(ElectionLease::new(
            Rc::clone(&self.api),
            bid.clone(),
        )))
    }

    /// A record is the metadata of an unrenewed lease in a side room.
    async fn get(&self, key: Key<'_>) -> Answer<Read> {
        let side_room = names::for_octostore(key.room, key.part);
        let holder = self.api.status(&side_room).await?.leader;
        let text = holder.map(|holder| holder.metadata.unwrap_or_default());
        Ok(Read {
            entry: text.map(|text| Entry::record(Version::new(()), text)),
            ..Read::default()
        })
    }

    /// Only creates: a record cannot be changed before it expires.
    async fn put(&self, key: Key<'_>, _: Expected<'_>, write: &Write) -> Answer<Written> {
        let side_room = names::for_octostore(key.room, key.part);
        let ttl = LONGEST_TTL.as_secs();
        let reply = self
            .api
            .campaign(&side_room, "lead-exec", ttl, only_text(write))
            .await?;
        match reply.parse()? {
            Election { leader: None, .. } => Err(reply.unrecognized()),
            Election { status, .. } => Ok((status == Status::Leader).then(Read::default).into()),
        }
    }

    async fn list(&self, _after: Option<&str>) -> Answer<Page> {
        Err(keeps_no_data())
    }

    /// There are no controls here, and each slot takes a stream of its own.
    fn watch(self: Rc<Self>, room: &str, parts: &[Part]) -> Changes {
        let follow = |&part| {
            let bid = Bid {
                part,
                ..Bid::new(room, "", LONGEST_TTL)
            };
            let onlooker = ElectionLease::new(Rc::clone(&self.api), bid);
            Box::pin(stream::try_unfold(onlooker, move |onlooker| async move {
                while onlooker.watch().await?.is_some() {}
                Ok(Some((Change::Of(part), onlooker)))
            }))
        };
        // A watch opens with the present state, so no vacancy is missed while they open.
        let vacancies = stream::select_all(parts.iter().map(follow));
        feed::opened(vacancies)
    }

    async fn new_room(&self) -> Answer<String> {
        for _ in 0..8 {
            let reply = self.api.call("", Some(&json!({}))).await?;
            match reply.value()["election_id"].as_str() {
                // It would look like an option on a command line.
                Some(id) if id.starts_with('-') => {}
                Some(id) if names::is_octostore_id(id) => return Ok(id.to_owned()),
                _ => return Err(reply.unrecognized()),
            }
        }
        Ok(names::random_token())
    }
}
