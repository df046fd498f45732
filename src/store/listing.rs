//! Reads all that there is to know of every room in a store.

use super::overview::BETWEEN_LOOKS;
use super::pieces::Pieces;
use super::traits::{Item, Reading, Store};
use crate::core::failure::Answer;
use crate::core::overview::Overview;
use crate::net::within;
use std::collections::HashMap;
use std::time::Duration;

/// A page can be megabytes long.
const PAGE_TIMEOUT: Duration = Duration::from_secs(20);

/// Every room that is not forgotten, by name.
pub async fn list(store: &dyn Store) -> Answer<Vec<Overview>> {
    let rooms = read_sorted(store).await?;
    if !rooms.iter().any(Overview::has_just_vanished) {
        return Ok(rooms);
    }
    tokio::time::sleep(BETWEEN_LOOKS).await;
    Ok(merge_looks(rooms, read_sorted(store).await?))
}

/// The pages of a listing are not of one moment, so a run has vanished only if both looks say so.
fn merge_looks(first: Vec<Overview>, second: Vec<Overview>) -> Vec<Overview> {
    let mut first: HashMap<_, _> = first
        .into_iter()
        .map(|room| (room.name().to_owned(), room))
        .collect();
    let choose = |again: Overview| match first.remove(again.name()) {
        Some(before) if !before.has_just_vanished() => before,
        _ => again,
    };
    second.into_iter().map(choose).collect()
}

async fn read_sorted(store: &dyn Store) -> Answer<Vec<Overview>> {
    let mut rooms: Vec<_> = read_all(store).await?.collect();
    rooms.sort_by(|one, other| one.name().cmp(other.name()));
    Ok(rooms)
}

/// One look at every room that is not forgotten, in any order.
pub async fn read_all(store: &dyn Store) -> Answer<impl Iterator<Item = Overview>> {
    let mut rooms: HashMap<String, Pieces> = HashMap::new();
    let mut after = None;
    loop {
        let page = within(PAGE_TIMEOUT, store.list(after.as_deref())).await?;
        for (name, item) in page.items {
            let pieces = rooms.entry(name.hashed).or_default();
            pieces.plain_name = pieces.plain_name.take().or(name.plain);
            match item {
                Item::Slot(slot, leader) => pieces.add_leader(slot, leader),
                Item::Receipts(text) => pieces.receipts = text,
                Item::Ledger(text) => pieces.ledger = text,
                Item::Controls(text) => pieces.controls = Reading { text, at: page.at },
            }
        }
        after = page.next;
        if after.is_none() {
            break;
        }
    }
    let all = rooms
        .into_iter()
        .map(|(hashed, pieces)| pieces.assemble(&hashed, true));
    Ok(all.filter(|room| !room.is_forgotten()))
}
