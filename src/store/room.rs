//! One room, as a candidate or a command sees it on any store.

use super::feed::Feed;
use super::names::Part;
use super::slots::Slots;
use super::traits::{Bid, Key, Lease, Store};
use crate::core::settings::Settings;
use std::cell::Cell;
use std::rc::Rc;

pub struct Room {
    pub name: String,
    pub store: Rc<dyn Store>,
    pub lease: Box<dyn Lease>,
    pub(super) controls_feed: Feed,
    /// A write that failed may be on the primary alone, so finding its text there proves nothing.
    pub(super) has_unconfirmed_write: Cell<bool>,
    slot: Rc<Cell<u8>>,
}

impl Room {
    pub fn for_candidate(store: Rc<dyn Store>, settings: &Settings) -> Self {
        Self::new(store, Bid::of(settings))
    }

    pub fn new(store: Rc<dyn Store>, bid: Bid) -> Self {
        let name = bid.room.clone();
        let slot = Rc::default();
        let lease = match bid.slots {
            1 => Rc::clone(&store).lease(bid),
            _ => Box::new(Slots::new(Rc::clone(&store), bid, Rc::clone(&slot))),
        };
        Self {
            name,
            store,
            lease,
            controls_feed: Feed::default(),
            has_unconfirmed_write: Cell::default(),
            slot,
        }
    }

    pub fn key(&self, part: Part) -> Key<'_> {
        Key::new(&self.name, part)
    }

    /// The slot of our last campaign.
    pub fn slot(&self) -> u8 {
        self.slot.get()
    }
}
