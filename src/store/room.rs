//! One room, as a candidate or a command sees it on any store.

use super::backend::{Backend, Bid, Lease};
use std::rc::Rc;

pub struct Room {
    pub name: String,
    pub backend: Rc<dyn Backend>,
    pub lease: Box<dyn Lease>,
}

impl Room {
    pub fn new(backend: Rc<dyn Backend>, bid: Bid) -> Self {
        Self {
            name: bid.room.clone(),
            lease: Rc::clone(&backend).lease(bid),
            backend,
        }
    }
}
