//! The namespace's Leases, as the pieces of rooms.

use super::api::Api;
use super::object::{CONTROLS, LEDGER, Object};
use crate::core::expiry::Sighting;
use crate::core::failure::Answer;
use crate::core::lease::Leader;
use crate::core::time::WallTime;
use crate::store::backend::{Item, Page};
use crate::store::names::{self, Part};
use crate::sys::clock;
use std::time::Duration;

pub async fn page(api: &Api, after: Option<&str>) -> Answer<Page> {
    let (objects, next) = api.list(after).await?;
    let at = api.time();
    let mut items = vec![];
    for object in objects {
        let Some((mut room, part)) = names::parse(object.name()) else {
            continue;
        };
        if names::hashed(object.room()) == room.hashed {
            room.plain = Some(object.room().to_owned());
        }
        let mut add = |item| items.push((room.clone(), item));
        match part {
            Part::Ledger => add(Item::Ledger(object.annotation(LEDGER).to_owned())),
            // Only a Lease that we have won once has a term. The others are other programs'.
            Part::Slot(slot) if object.term().is_some() => {
                add(Item::Slot(slot, leader(&object, at)));
                if slot == 0 {
                    add(Item::Receipts(object.receipts().to_owned()));
                }
            }
            _ => {}
        }
        if !object.annotation(CONTROLS).is_empty() {
            add(Item::Controls(object.annotation(CONTROLS).to_owned()));
        }
    }
    Ok(Page { items, at, next })
}

/// From one look, so by the server's time stamps.
fn leader(object: &Object, store_time: Option<WallTime>) -> Option<Leader> {
    let sighting = Sighting {
        duration: object.duration(Duration::ZERO)?,
        unchanged: None,
        written_at: object.last_written(),
        store_time,
    };
    let now = clock::now();
    let remaining = sighting.expires_at(now, Some(Duration::ZERO)) - now;
    (!remaining.is_zero()).then(|| object.leader(remaining))
}
