//! Kubernetes, where a room is a Lease object.

mod access;
mod address;
mod api;
mod changes;
mod client;
mod kubeconfig;
mod object;
mod plugin;

pub use address::Address;

use super::names::{self, Part};
use super::traits::{Changes, Key, Page, Store};
use crate::core::entry::{Entry, Epoch, Expected, Read, Version, Write, Written};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::Capabilities;
use crate::core::time::WallTime;
use crate::net::Credentials;
use anyhow::Result;
use api::{Api, Writer};
use async_trait::async_trait;
use object::{CONTROLS, OUTPUT, Object, SLOT_OF};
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

/// The controls are on the room's own Lease, so a win sees them. The ledger has a Lease to itself,
/// so that it does not ride on each renewal.
fn lease_name(key: Key) -> String {
    match key.part {
        Part::Controls => names::for_kubernetes(key.room, Part::Slot(0)),
        part => names::for_kubernetes(key.room, part),
    }
}

fn entry_of(part: Part, lease: &Object) -> Entry {
    let text = lease.annotation(object::annotation_of(part)).to_owned();
    let mut entry = Entry::record(Version::new(lease.clone()), text);
    if !part.is_record() {
        entry.term = lease.term();
        entry.holder = lease.holder();
    }
    entry
}

fn read_of(part: Part, lease: Option<&Object>, at: Option<WallTime>) -> Read {
    let Some(lease) = lease else {
        return Read {
            at,
            ..Read::default()
        };
    };
    // A Lease that was deleted and made again has lost its holder, and has another uid.
    let epoch = Epoch {
        id: lease.uid().to_owned(),
        age: None,
        longest_ttl: Duration::ZERO,
    };
    Read {
        entry: Some(entry_of(part, lease)),
        at,
        epoch: Some(epoch),
        controls: (part == Part::Slot(0)).then(|| lease.annotation(CONTROLS).to_owned()),
    }
}

#[async_trait(?Send)]
impl Store for Kubernetes {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            clock_step: Duration::from_secs(1),
            ..Capabilities::usual("Kubernetes")
        }
    }

    async fn get(&self, key: Key<'_>) -> Answer<Read> {
        let (lease, at) = self.api.look(&lease_name(key)).await?;
        Ok(read_of(key.part, lease.as_ref(), at))
    }

    async fn put(&self, key: Key<'_>, expected: Expected<'_>, write: &Write) -> Answer<Written> {
        let name = lease_name(key);
        let labels = match key.part {
            Part::Slot(1..) => json!({SLOT_OF: names::hashed(key.room)}),
            Part::Output => json!({OUTPUT: "true"}),
            _ => json!({}),
        };
        // A term is the version that the win replaces, so a new Lease is first made vacant.
        let found = match expected.version::<Object>() {
            Some(lease) => Some(lease.clone()),
            None => self.api.create(&name, labels).await?,
        };
        let Some(mut lease) = found else {
            return Ok(Written::Conflict);
        };
        lease.show_room(key.room);
        lease.apply(key.part, write)?;
        let writer = if key.part.is_record() {
            Writer::Onlooker
        } else {
            Writer::Candidate
        };
        let Some(written) = self.api.update(&name, &lease, writer).await? else {
            return Ok(Written::Conflict);
        };
        if !written.has_same_holder(&lease) {
            return Err(Failure::unusable(
                "the Kubernetes API did not keep the Lease as written; check its admission webhooks",
            ));
        }
        Ok(Written::Done(
            read_of(key.part, Some(&written), self.api.time()).into(),
        ))
    }

    async fn list(&self, after: Option<&str>) -> Answer<Page> {
        let (leases, next) = self.api.list(after).await?;
        let mut page = Page {
            items: vec![],
            at: self.api.time(),
            next,
        };
        for lease in leases {
            let Some((mut room, part)) = names::parse(lease.name()) else {
                continue;
            };
            if names::hashed(lease.room()) == room.hashed {
                room.plain = Some(lease.room().to_owned());
            }
            // Only a Lease that we have won once has a term. The others are other programs'.
            if part == Part::Ledger || lease.term().is_some() {
                page.add(&room, part, entry_of(part, &lease));
            }
            if !lease.annotation(CONTROLS).is_empty() {
                page.add(&room, Part::Controls, entry_of(Part::Controls, &lease));
            }
        }
        Ok(page)
    }

    fn watch(self: Rc<Self>, room: &str, parts: &[Part]) -> Changes {
        changes::changes(Rc::clone(&self.api), room.to_owned(), parts.to_vec())
    }

    async fn start_stamps(&self, key: Key<'_>, read: &Read) {
        let lease = read.expected().version::<Object>();
        let is_unstamped = |lease: &&Object| lease.last_written().is_none() && read.at.is_some();
        if let Some(mut lease) = lease.filter(is_unstamped).cloned() {
            lease.start_stamps(read.at);
            // If this fails, the next candidate tries again.
            let _ = self
                .api
                .update(&lease_name(key), &lease, Writer::Onlooker)
                .await;
        }
    }

    /// The rights that we lack in this namespace, by the API server's own word.
    async fn audit(&self, room: &str) -> Answer<Vec<String>> {
        let lease = names::for_kubernetes(room, Part::Slot(0));
        let ledger = names::for_kubernetes(room, Part::Ledger);
        let exists = self.api.look(&lease).await?.0.is_some();
        let without_create = if exists {
            "no Lease can be made for a new room, a slot or the history"
        } else {
            "the room's Lease cannot be made"
        };
        // A Role may be limited to some names, so the room's own are asked for.
        let needs = [
            ("create", None, without_create),
            ("update", Some(&lease), "the room cannot be won"),
            ("watch", Some(&lease), "standbys must poll"),
            ("get", Some(&ledger), "the history cannot be read"),
            ("update", Some(&ledger), "runs leave no history"),
            ("list", None, "'lead-exec list' cannot work"),
        ];
        let mut findings = vec![];
        for (verb, name, effect) in needs {
            if self.api.allows(verb, name.map(String::as_str)).await? == Some(false) {
                let of_lease = name.map(|name| format!(", for the Lease {name}"));
                let cure = self.api.cure_for_lacking(verb);
                findings.push(format!("{effect}; {cure}{}", of_lease.unwrap_or_default()));
            }
        }
        Ok(findings)
    }
}
