//! OctoStore, where a room is an election and nothing outlives a lease.

mod api;
mod lease;

use super::backend::{Backend, Bid, Change, Changes, Lease, Reading, Stored};
use super::names::{self, Part};
use crate::core::failure::Answer;
use crate::core::lease::Capabilities;
use crate::net::Credentials;
use anyhow::Result;
use api::{Api, Election, Status};
use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use lease::ElectionLease;
use reqwest::Url;
use serde_json::json;
use std::rc::Rc;
use std::time::Duration;

const LONGEST_TTL: Duration = Duration::from_secs(300);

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
impl Backend for OctoStore {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            retention: Some(LONGEST_TTL),
            shortest_ttl: Duration::from_secs(5),
            longest_ttl: LONGEST_TTL,
            ..Capabilities::usual("OctoStore")
        }
    }

    fn lease(self: Rc<Self>, bid: Bid) -> Box<dyn Lease> {
        Box::new(ElectionLease::new(Rc::clone(&self.api), bid))
    }

    /// A record is the metadata of an unrenewed lease in a side room.
    async fn read(&self, room: &str, record: Part) -> Answer<Stored> {
        let side_room = names::for_octostore(room, record);
        let Some(holder) = self.api.status(&side_room).await?.leader else {
            return Ok(Stored::default());
        };
        Ok(Stored {
            reading: Reading {
                text: holder.metadata.unwrap_or_default(),
                at: None,
            },
            version: Some(holder.term.to_string()),
        })
    }

    /// Only creates: a record cannot be changed before it expires.
    async fn write(
        &self,
        room: &str,
        record: Part,
        _over: Option<&str>,
        text: &str,
    ) -> Answer<bool> {
        let side_room = names::for_octostore(room, record);
        let reply = self
            .api
            .campaign(&side_room, "lead-exec", LONGEST_TTL.as_secs(), text)
            .await?;
        match reply.parse()? {
            Election { leader: None, .. } => Err(reply.nonsense()),
            Election { status, .. } => Ok(status == Status::Leader),
        }
    }

    /// There are no controls here, and each slot takes a stream of its own.
    fn changes(self: Rc<Self>, room: &str, slots: u8) -> Changes {
        let follow = |slot| {
            let bid = Bid {
                part: Part::Slot(slot),
                ..Bid::new(room, "", LONGEST_TTL)
            };
            let onlooker = ElectionLease::new(Rc::clone(&self.api), bid);
            Box::pin(stream::try_unfold(onlooker, move |onlooker| async move {
                while onlooker.watch().await?.is_some() {}
                Ok(Some((Change::Slot(slot), onlooker)))
            }))
        };
        // A watch opens with the present state, so no vacancy is missed while they open.
        let vacancies = stream::select_all((0..slots).map(follow)).chain(stream::pending());
        Box::pin(stream::iter([Ok(Change::Unknown)]).chain(vacancies))
    }

    async fn new_room(&self) -> Answer<String> {
        for _ in 0..8 {
            let reply = self.api.call("", Some(&json!({}))).await?;
            match reply.value()["election_id"].as_str() {
                // It would look like an option on a command line.
                Some(id) if id.starts_with('-') => {}
                Some(id) if names::is_octostore_id(id) => return Ok(id.to_owned()),
                _ => return Err(reply.nonsense()),
            }
        }
        Ok(names::random_token())
    }
}
