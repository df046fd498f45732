//! The requests that a candidate makes of a room's queue.

use super::errors::Error;
use super::gateway::Gateway;
use super::layout::Layout;
use super::ticket::Ticket;
use super::wire::{self, Header, Int, KeyValue, Range, Snapshot, Txn, encode, read};
use crate::core::failure::{Answer, Failure};
use crate::core::note::Note;
use crate::net::LARGEST_REPLY;
use serde_json::{Value, json};
use std::rc::Rc;
use std::time::Duration;

/// How much of the head of the queue a standby follows without asking again.
const FRONT: usize = 32;

pub struct Queue {
    pub gateway: Rc<Gateway>,
    pub layout: Layout,
}

/// What a candidate sees, as of one revision.
pub struct Look {
    pub header: Header,
    /// `None` if its key is gone.
    pub place: Option<Int>,
    /// The oldest keys.
    pub front: Vec<KeyValue>,
    pub controls: Option<String>,
}

/// What a leader sees, as of one revision.
pub struct Proof {
    pub header: Header,
    pub has_its_key: bool,
    pub controls: Option<String>,
}

fn malformed() -> Failure {
    Failure::unusable("etcd sent a malformed reply; check the endpoint")
}

fn text_of(found: Vec<KeyValue>) -> String {
    found.first().map(KeyValue::text).unwrap_or_default()
}

impl Queue {
    /// Joins the queue first, with `note`, if the ticket has no place in it.
    pub async fn look(&self, ticket: Ticket, note: &Note) -> Answer<Look> {
        let ranges = [
            self.layout.place_of(ticket.lease),
            self.layout.oldest(FRONT),
            self.layout.controls(),
        ];
        let Snapshot { header, found } = match ticket.place {
            Some(_) => self.gateway.read_together(&ranges, LARGEST_REPLY).await?,
            None => self.join(ticket, note, &ranges).await?,
        };
        let mut found = found.into_iter();
        let ours = found.next().ok_or_else(malformed)?;
        Ok(Look {
            header,
            place: ours.first().map(|entry| entry.create_revision),
            front: found.next().ok_or_else(malformed)?,
            controls: found.next().map(text_of),
        })
    }

    async fn join(&self, ticket: Ticket, note: &Note, ranges: &[Value]) -> Answer<Snapshot> {
        let reads: Vec<_> = ranges.iter().map(read).collect();
        let mut put_and_reads = vec![self.layout.put(ticket.lease, note)];
        put_and_reads.extend(reads.iter().cloned());
        let join = json!({
            "compare": self.layout.created_at(ticket.lease, Int(0)),
            "success": put_and_reads,
            "failure": reads,
        });
        Ok(self.gateway.call::<Txn>("kv/txn", join).await?.into())
    }

    /// Only reads. A keepalive cannot do instead, as it succeeds even after the key was deleted.
    pub async fn prove(&self, lease: i64, place: Int) -> Answer<Proof> {
        let ranges = [self.layout.place_of(lease), self.layout.controls()];
        let Snapshot { header, found } = self.gateway.read_together(&ranges, LARGEST_REPLY).await?;
        let mut found = found.into_iter();
        let ours = found.next().ok_or_else(malformed)?;
        Ok(Proof {
            header,
            has_its_key: ours.first().map(|entry| entry.create_revision) == Some(place),
            controls: found.next().map(text_of),
        })
    }

    /// Replaces the note in a key that is still at `place`. `None` if etcd is too full for that.
    pub async fn announce(&self, lease: i64, place: Int, note: &Note) -> Answer<Option<Proof>> {
        let guarded = json!({
            "compare": self.layout.created_at(lease, place),
            "success": [self.layout.put(lease, note), read(&self.layout.controls())],
        });
        let writing = self.gateway.call_unless("kv/txn", guarded, Error::is_full);
        let Some(txn): Option<Txn> = writing.await? else {
            return Ok(None);
        };
        let has_its_key = txn.succeeded;
        let Snapshot { header, mut found } = txn.into();
        Ok(Some(Proof {
            header,
            has_its_key,
            controls: found.pop().map(text_of),
        }))
    }

    /// What one who has no place sees. Its `front` is only the head.
    pub async fn glance(&self) -> Answer<Look> {
        let ranges = [self.layout.oldest(1), self.layout.controls()];
        let Snapshot { header, found } = self.gateway.read_together(&ranges, LARGEST_REPLY).await?;
        let mut found = found.into_iter();
        Ok(Look {
            header,
            place: None,
            front: found.next().ok_or_else(malformed)?,
            controls: found.next().map(text_of),
        })
    }

    /// `None` for a key that has no lease.
    pub async fn remaining(&self, entry: &KeyValue) -> Answer<Option<Duration>> {
        if entry.lease == Int(0) {
            return Ok(None);
        }
        let request = json!({"ID": entry.lease.to_string()});
        let lease: wire::Lease = self.gateway.call("lease/timetolive", request).await?;
        // etcd rounds down.
        Ok(Some(
            lease.ttl().unwrap_or_default() + Duration::from_secs(1),
        ))
    }

    pub async fn receipts(&self) -> Answer<String> {
        let key = json!({"key": self.layout.receipts_key()});
        let range: Range = self.gateway.call("kv/range", key).await?;
        Ok(text_of(range.kvs))
    }

    /// `false` if the lease's key is no longer at `place`.
    pub async fn set_receipts(&self, lease: i64, place: Int, text: &str) -> Answer<bool> {
        let put = json!({"key": self.layout.receipts_key(), "value": encode(text)});
        let guarded = json!({
            "compare": self.layout.created_at(lease, place),
            "success": [{"request_put": put}],
        });
        let txn: Txn = self.gateway.call("kv/txn", guarded).await?;
        Ok(txn.succeeded)
    }
}
