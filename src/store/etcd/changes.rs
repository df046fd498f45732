//! News of a room's controls and slots.

use super::gateway::{Gateway, Watch};
use super::layout::Layout;
use super::wire::{Event, decode, encode};
use crate::store::feed;
use crate::store::names::{self, ETCD_SEPARATOR, Part};
use crate::store::traits::{Change, Changes};
use futures_util::{TryStreamExt, stream};
use serde_json::{Value, json};
use std::rc::Rc;

pub fn changes(gateway: Rc<Gateway>, room: &str, parts: &[Part]) -> Changes {
    let ranges = ranges(room, parts);
    feed::opening(async move { gateway.watch(&ranges).await.map(follow) })
}

/// Other rooms' keys lie between the room's queue and its other parts, so those are two ranges.
fn ranges(room: &str, parts: &[Part]) -> Vec<Value> {
    let layout = Layout::new(room, Part::Slot(0));
    if parts == [Part::Controls] {
        return vec![layout.controls()];
    }
    let key = names::for_etcd(room, Part::Slot(0));
    let first = encode(&format!("{key}{ETCD_SEPARATOR}"));
    let end = encode(&format!("{key}{ETCD_SEPARATOR}~"));
    vec![layout.queue(), json!({"key": first, "range_end": end})]
}

fn follow(watch: Watch) -> Changes {
    let batches = stream::try_unfold(watch, |mut watch| async {
        let events = watch.next().await?;
        let changes: Vec<_> = events.iter().filter_map(change_of).map(Ok).collect();
        Ok(Some((stream::iter(changes), watch)))
    });
    Box::pin(batches.try_flatten())
}

/// In a slot's queue, only a deleted key is news.
fn change_of(event: &Event) -> Option<Change> {
    let key = decode(event.key())?;
    let name = key.split_once('/').map_or(key.as_str(), |(name, _)| name);
    match names::parse_etcd(name)?.1 {
        Part::Controls => Some(Change::Of(Part::Controls)),
        slot @ Part::Slot(_) => event.deleted_key().map(|_| Change::Of(slot)),
        _ => None,
    }
}
