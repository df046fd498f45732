//! Every room's keys.
//!
//! Rooms share no prefix, so this walks all of etcd's keys. It fetches only the values that are
//! ours, since others, such as Kubernetes', can be huge.

use super::gateway::Gateway;
use super::layout::RECEIPTS_SUFFIX;
use super::wire::{KeyValue, Range, decode, encode};
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::core::lease::Leader;
use crate::core::note::Note;
use crate::net::LARGEST_PAGE;
use crate::store::names::{self, Part, RoomName};
use crate::store::traits::{Item, Page};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use std::time::Duration;

const KEYS_PER_PAGE: usize = 2000;
/// etcd's default limit on the steps of a transaction.
const READS_PER_CALL: usize = 128;

enum Kind {
    Place { slot: u8 },
    Receipts,
    Ledger,
    Controls,
}

pub async fn page(gateway: &Gateway, after: Option<&str>) -> Answer<Page> {
    // As the end of a range, a zero byte means "all the rest".
    let zero = encode("\0");
    let keys = json!({
        "key": after.unwrap_or(&zero),
        "range_end": zero,
        "keys_only": true,
        "limit": KEYS_PER_PAGE,
    });
    let range: Range = gateway
        .call_limited("kv/range", keys, LARGEST_PAGE)
        .await
        .map_err(name_the_right)?;
    let ours: Vec<_> = range
        .kvs
        .iter()
        .filter(|entry| classify(entry).is_some())
        .collect();
    let mut items = vec![];
    for batch in ours.chunks(READS_PER_CALL) {
        let keys: Vec<_> = batch
            .iter()
            .map(|entry| json!({"key": entry.key}))
            .collect();
        let snapshot = gateway.read_together(&keys, LARGEST_PAGE).await?;
        items.extend(snapshot.found.iter().flatten().filter_map(item));
    }
    let last = range.kvs.last().filter(|_| range.more);
    Ok(Page {
        items,
        at: gateway.time(),
        next: last.and_then(key_after),
    })
}

fn name_the_right(failure: Failure) -> Failure {
    if failure.kind != FailureKind::Denied || !failure.message.contains("permission denied") {
        return failure;
    }
    Failure::denied(
        "etcd denies this user a listing, which needs to read every key; \
         run: etcdctl role grant-permission ROLE --from-key read ''",
    )
}

fn key_after(entry: &KeyValue) -> Option<String> {
    let mut key = BASE64_STANDARD.decode(&entry.key).ok()?;
    key.push(0);
    Some(BASE64_STANDARD.encode(key))
}

/// `None` for another program's key.
fn classify(entry: &KeyValue) -> Option<(RoomName, Kind)> {
    let key = decode(&entry.key)?;
    if let Some((name, lease)) = key.split_once('/') {
        let is_place = !name.is_empty() && i64::from_str_radix(lease, 16).is_ok();
        return match names::parse_etcd(name).filter(|_| is_place)? {
            (room, Part::Slot(slot)) => Some((room, Kind::Place { slot })),
            _ => None,
        };
    }
    if let Some(name) = key.strip_suffix(RECEIPTS_SUFFIX) {
        return Some((names::parse(name)?.0, Kind::Receipts));
    }
    match names::parse_etcd(&key)? {
        (room, Part::Ledger) => Some((room, Kind::Ledger)),
        (room, Part::Controls) => Some((room, Kind::Controls)),
        _ => None,
    }
}

fn item(entry: &KeyValue) -> Option<(RoomName, Item)> {
    let (room, kind) = classify(entry)?;
    let item = match kind {
        Kind::Place { slot } => Item::Slot(slot, Some(candidate(entry)?)),
        Kind::Receipts => Item::Receipts(entry.text()),
        Kind::Ledger => Item::Ledger(entry.text()),
        Kind::Controls => Item::Controls(entry.text()),
    };
    Some((room, item))
}

/// Its remaining time would take a request for each room, so its whole TTL stands in.
fn candidate(entry: &KeyValue) -> Option<Leader> {
    let key = decode(&entry.key)?;
    // A key that only looks like a place in a queue is not named after its lease.
    key.strip_suffix(&format!("/{:x}", entry.lease.0))?;
    let note = Note::parse_or(&entry.text(), &key);
    let ttl = Duration::from_millis(note.ttl_ms.unwrap_or(0));
    Some(note.leader(Some(entry.create_revision.as_term()?), ttl))
}
