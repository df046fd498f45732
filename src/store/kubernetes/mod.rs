//! Kubernetes, where a room is a Lease object.

mod access;
mod address;
mod api;
mod audit;
mod changes;
mod client;
mod kubeconfig;
mod lease;
mod listing;
mod object;
mod plugin;

pub use address::Address;

use super::backend::{Backend, Bid, Changes, Lease, Page, Reading, Stored};
use super::names::{self, Part};
use crate::core::failure::Answer;
use crate::core::lease::Capabilities;
use crate::net::Credentials;
use anyhow::Result;
use api::{Api, Writer};
use async_trait::async_trait;
use lease::{CONFLICTS, ObjectLease, keeps_changing};
use serde_json::json;
use std::rc::Rc;
use std::time::Duration;

pub struct Kubernetes {
    api: Rc<Api>,
}

impl Kubernetes {
    pub fn new(address: &Address, credentials: Credentials) -> Result<Self> {
        let api = Api::new(address, credentials)?;
        Ok(Self { api: Rc::new(api) })
    }
}

/// The Lease and the annotation that hold a record. The controls are on the room's own Lease, so a
/// win sees them. The ledger has a Lease to itself, so that it does not ride on each renewal.
fn place_of(room: &str, record: Part) -> (String, &'static str) {
    match record {
        Part::Controls => (names::for_kubernetes(room, Part::Slot(0)), object::CONTROLS),
        _ => (names::for_kubernetes(room, record), object::LEDGER),
    }
}

#[async_trait(?Send)]
impl Backend for Kubernetes {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            clock_step: Duration::from_secs(1),
            ..Capabilities::usual("Kubernetes")
        }
    }

    fn lease(self: Rc<Self>, bid: Bid) -> Box<dyn Lease> {
        Box::new(ObjectLease::new(Rc::clone(&self.api), bid))
    }

    /// A record's text is its version too, as the object's own changes with each renewal.
    async fn read(&self, room: &str, record: Part) -> Answer<Stored> {
        let (name, annotation) = place_of(room, record);
        let (found, at) = self.api.look(&name).await?;
        let text = found
            .map(|object| object.annotation(annotation).to_owned())
            .unwrap_or_default();
        Ok(Stored {
            version: (!text.is_empty()).then(|| text.clone()),
            reading: Reading { text, at },
        })
    }

    async fn write(
        &self,
        room: &str,
        record: Part,
        over: Option<&str>,
        text: &str,
    ) -> Answer<bool> {
        let (name, annotation) = place_of(room, record);
        for _ in 0..CONFLICTS {
            let found = match self.api.get(&name).await?.0 {
                Some(object) => Some(object),
                None => self.api.create(&name, json!({})).await?,
            };
            let Some(mut object) = found else { continue };
            if object.annotation(annotation) != over.unwrap_or_default() {
                return Ok(false);
            }
            object.annotate(annotation, Some(text.to_owned()));
            object.show_room(room);
            let written = self.api.update(&name, &object, Writer::Onlooker).await?;
            if written.is_some() {
                return Ok(true);
            }
        }
        Err(keeps_changing())
    }

    fn changes(self: Rc<Self>, room: &str, slots: u8) -> Changes {
        changes::changes(Rc::clone(&self.api), room.to_owned(), slots)
    }

    async fn list(&self, after: Option<&str>) -> Answer<Page> {
        listing::page(&self.api, after).await
    }

    async fn audit(&self, room: &str) -> Answer<Vec<String>> {
        audit::audit(&self.api, room).await
    }
}
