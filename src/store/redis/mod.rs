//! Redis and Valkey, where a lease is a hash that one script reads and writes.
//!
//! A server that has restarted or been promoted may have forgotten a lease whose holder still
//! works. So every free room counts as held until the longest TTL has passed.

mod changes;
mod connection;
mod info;
mod primary;
mod script;
mod sentinels;
mod url;

pub use url::RedisUrl;

use super::backend::{Backend, Bid, Changes, Item, Lease, Page, Reading, Stored};
use super::names::{self, Part};
use super::note::Note;
use super::timed::{Outcome, State, TimedLease, TimedStore};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::{Capabilities, Leader};
use crate::core::time::{brief, millis};
use crate::net::Credentials;
use anyhow::Result;
use async_trait::async_trait;
use primary::Primary;
use script::{Action, Call, Entry, Reply, Request};
use std::rc::Rc;
use std::time::Duration;

/// As `ACL SETUSER` takes them.
pub const RIGHTS: &str = "~lead-exec:* &lead-exec:* +eval +time +info +hmget +hset +scan \
                          +publish +subscribe +select +wait";

pub struct Redis {
    primary: Primary,
    max_ttl: Duration,
}

impl Redis {
    pub fn new(url: &RedisUrl, credentials: Credentials) -> Result<Self> {
        Ok(Self {
            primary: Primary::new(url, credentials)?,
            max_ttl: url.max_ttl,
        })
    }

    async fn run(&self, call: Call<'_>) -> Answer<Reply> {
        let request = Request {
            action: call.action,
            token: call.token,
            ttl_ms: millis(call.ttl),
            max_ttl_ms: millis(self.max_ttl),
            channel: script::channel(call.room),
            nonce: names::random_token(),
            replicated: self.primary.needs_replicas(),
        };
        let command = [
            "EVAL",
            script::SOURCE,
            "3",
            script::SERVER_KEY,
            &script::key(call.room, call.part),
            &script::key(call.room, Part::Controls),
            &serde_json::json!(request).to_string(),
            call.text,
        ];
        let json = self.primary.eval(&command).await?;
        let reply: Reply = serde_json::from_str(&json).map_err(|_| {
            Failure::unusable("a key that begins with lead-exec: is malformed; repair or delete it")
        })?;
        match &reply.entry {
            Some(Entry { format, .. }) if *format != 1 => Err(Failure::unusable(format!(
                "the room's key has format {format}; upgrade lead-exec"
            ))),
            _ => Ok(reply),
        }
    }

    /// Stands for whoever may hold a lease that the server has forgotten.
    fn forgotten_leader(&self, reply: &Reply) -> Option<Leader> {
        let warning = format!(
            "Redis has been started, promoted or flushed, and may have forgotten a lease; no room \
             can be won until {} (?max_ttl=) after that",
            brief(self.max_ttl)
        );
        if reply.unsure_ms == 0 {
            self.primary.warnings.forget(&warning);
            return None;
        }
        self.primary.warnings.add(warning);
        let note = Note {
            id: "a holder that Redis may have forgotten".to_owned(),
            ttl_ms: Some(millis(self.max_ttl)),
            ..Note::default()
        };
        Some(note.leader(None, Duration::from_millis(reply.unsure_ms)))
    }

    fn leader(&self, reply: &Reply, entry: Option<&Entry>) -> Option<Leader> {
        let Some(leader) = entry.and_then(Entry::leader) else {
            return self.forgotten_leader(reply);
        };
        if let Some(ttl) = leader.ttl.filter(|ttl| *ttl > self.max_ttl) {
            self.primary.warnings.add(format!(
                "another candidate has a TTL of {}, which we would not wait out after a restart \
                 of Redis; give all candidates the same ?max_ttl=",
                brief(ttl)
            ));
        }
        Some(leader)
    }

    async fn on_lease(&self, action: Action, bid: &Bid, token: Option<&str>) -> Answer<Outcome> {
        let call = Call {
            token,
            ttl: bid.ttl,
            text: &Note::of(bid).to_json(),
            ..Call::new(action, &bid.room, bid.part)
        };
        let reply = self.run(call).await?;
        let entry = reply.entry.as_ref();
        let is_ours = |entry: &Entry| token == Some(&entry.token) && entry.leader().is_some();
        let state = match (entry, self.leader(&reply, entry)) {
            (Some(entry), _) if reply.written => State::Granted(entry.term()),
            (Some(entry), Some(leader)) if is_ours(entry) => State::Ours(leader),
            (_, Some(leader)) => State::Held(leader),
            (Some(_), None) => State::Vacant,
            (None, None) => State::Absent,
        };
        let controls = Reading {
            at: Some(reply.at()),
            text: reply.controls,
        };
        Ok(Outcome {
            state,
            controls: Some(controls),
        })
    }
}

#[async_trait(?Send)]
impl TimedStore for Redis {
    async fn look(&self, bid: &Bid, token: Option<&str>) -> Answer<Outcome> {
        self.on_lease(Action::Read, bid, token).await
    }

    async fn acquire(&self, bid: &Bid, token: &str) -> Answer<Outcome> {
        if bid.ttl > self.max_ttl {
            return Err(Failure::unusable(format!(
                "a TTL of {} is over the endpoint's ?max_ttl=; raise that for all candidates",
                brief(bid.ttl)
            )));
        }
        self.on_lease(Action::Acquire, bid, Some(token)).await
    }

    async fn renew(&self, bid: &Bid, token: &str) -> Answer<Outcome> {
        self.on_lease(Action::Renew, bid, Some(token)).await
    }

    async fn release(&self, bid: &Bid, token: &str) -> Answer<()> {
        let call = Call {
            token: Some(token),
            ..Call::new(Action::Release, &bid.room, bid.part)
        };
        self.run(call).await.map(drop)
    }

    async fn receipts(&self, bid: &Bid) -> Answer<String> {
        Ok(self.read(&bid.room, bid.part).await?.reading.text)
    }

    async fn set_receipts(&self, bid: &Bid, token: &str, text: &str) -> Answer<bool> {
        let call = Call {
            token: Some(token),
            text,
            ..Call::new(Action::SetReceipts, &bid.room, bid.part)
        };
        Ok(self.run(call).await?.written)
    }
}

#[async_trait(?Send)]
impl Backend for Redis {
    fn capabilities(&self) -> Capabilities {
        let usual = Capabilities::usual("Redis");
        Capabilities {
            default_ttl: usual.default_ttl.min(self.max_ttl),
            longest_ttl: self.max_ttl,
            ttl_cure: Some("lower it, or raise the endpoint's ?max_ttl= for all candidates"),
            ..usual
        }
    }

    fn lease(self: Rc<Self>, bid: Bid) -> Box<dyn Lease> {
        Box::new(TimedLease::new(self, bid))
    }

    async fn read(&self, room: &str, record: Part) -> Answer<Stored> {
        let reply = self.run(Call::new(Action::Read, room, record)).await?;
        let mut stored = Stored::default();
        stored.reading.at = Some(reply.at());
        if let Some(entry) = reply.entry {
            stored.reading.text = entry.text;
            stored.version = Some(entry.token);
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
        let call = Call {
            token: over,
            text,
            ..Call::new(Action::WriteRecord, room, record)
        };
        Ok(self.run(call).await?.written)
    }

    fn changes(self: Rc<Self>, room: &str, slots: u8) -> Changes {
        changes::changes(self, room, slots)
    }

    async fn list(&self, after: Option<&str>) -> Answer<Page> {
        let call = Call {
            text: after.unwrap_or("0"),
            ..Call::new(Action::List, "", Part::Slot(0))
        };
        let reply = self.run(call).await?;
        let mut page = Page {
            items: vec![],
            at: Some(reply.at()),
            next: reply.cursor.clone().filter(|cursor| cursor != "0"),
        };
        for entry in &reply.entries {
            let Some((room, part)) = script::parse_key(&entry.key) else {
                continue;
            };
            let mut add = |item| page.items.push((room.clone(), item));
            if let Part::Slot(slot) = part {
                add(Item::Slot(slot, self.leader(&reply, Some(entry))));
            }
            match part {
                Part::Slot(0) => add(Item::Receipts(entry.text.clone())),
                Part::Ledger => add(Item::Ledger(entry.text.clone())),
                Part::Controls => add(Item::Controls(entry.text.clone())),
                _ => {}
            }
        }
        Ok(page)
    }

    async fn audit(&self, _room: &str) -> Answer<Vec<String>> {
        let primary = &self.primary;
        let session = primary.connect().await?;
        let mut findings = session
            .info
            .findings(primary.replicas, primary.has_sentinels());
        if primary.is_exposed(&session) {
            findings.push(
                "Redis is reached without TLS, so anyone on the path can take the lease; use \
                 rediss://"
                    .to_owned(),
            );
        }
        Ok(findings)
    }

    fn take_warnings(&self) -> Vec<String> {
        self.primary.warnings.take()
    }
}
