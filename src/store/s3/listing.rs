//! The objects under the prefix, as the pieces of rooms. A listing has no bodies, so each is read.

use super::S3;
use super::document::Document;
use crate::core::failure::Answer;
use crate::store::backend::{Item, Page};
use crate::store::names::{Part, RoomName};
use crate::sys::clock;
use futures_util::{StreamExt, TryStreamExt, stream};
use std::time::Duration;

const READS_AT_ONCE: usize = 16;

pub async fn page(s3: &S3, after: Option<&str>) -> Answer<Page> {
    let listing = s3.bucket.list(&s3.address.prefix, after).await?;
    let reads = stream::iter(&listing.keys).map(|key| items_at(s3, key));
    Ok(Page {
        items: reads.buffer_unordered(READS_AT_ONCE).try_concat().await?,
        at: listing.store_time,
        next: listing.next,
    })
}

async fn items_at(s3: &S3, key: &str) -> Answer<Vec<(RoomName, Item)>> {
    let Some((room, part)) = s3.address.parse_key(key) else {
        return Ok(vec![]);
    };
    let fetched = s3.bucket.get(key).await?;
    let Some(object) = fetched.object else {
        return Ok(vec![]);
    };
    let document = Document::parse(key, &object);
    let mut items = vec![];
    if let (Part::Slot(slot), Ok(document)) = (part, &document) {
        // From one look, so by the service's time stamps.
        let now = clock::now();
        let sighting = document.sighting(&object, fetched.store_time);
        let end = sighting.map_or(now, |seen| seen.expires_at(now, Some(Duration::ZERO)));
        items.push(Item::Slot(slot, document.leader(now, end)));
    }
    let text = document.map_or_else(super::damaged_text, |document| document.text);
    match part {
        Part::Slot(0) => items.push(Item::Receipts(text)),
        Part::Ledger => items.push(Item::Ledger(text)),
        Part::Controls => items.push(Item::Controls(text)),
        _ => {}
    }
    Ok(items.into_iter().map(|item| (room.clone(), item)).collect())
}
