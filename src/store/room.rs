//! One room, as a candidate or a command sees it on any store.

use super::backend::{Backend, Bid, Lease};
use crate::core::rounds::Rounds;
use crate::core::settings::Settings;
use std::rc::Rc;

pub struct Room {
    pub name: String,
    pub backend: Rc<dyn Backend>,
    pub lease: Box<dyn Lease>,
}

impl Room {
    pub fn for_candidate(backend: Rc<dyn Backend>, settings: &Settings) -> Self {
        let bid = Bid {
            tick: settings.rounds.as_ref().map(Rounds::stored_tick),
            stay: settings.stay(),
            ..Bid::new(&settings.room, &settings.candidate, settings.timing.ttl)
        };
        Self::new(backend, bid)
    }

    pub fn new(backend: Rc<dyn Backend>, bid: Bid) -> Self {
        Self {
            name: bid.room.clone(),
            lease: Rc::clone(&backend).lease(bid),
            backend,
        }
    }
}
