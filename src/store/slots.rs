//! `--slots`: a lease that is any one of several.
//!
//! Each slot is an election of its own. We bid for one slot at a time, and
//! only for one that looked vacant, so we never stand in a queue.

use super::feed::Feed;
use super::names::Part;
use super::traits::{Bid, Change, Lease, Reading, Store};
use crate::core::failure::Answer;
use crate::core::lease::{Campaign, Leader, Renewal, Term};
use crate::core::time::Moment;
use crate::sys::clock;
use async_trait::async_trait;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub struct Slots {
    store: Rc<dyn Store>,
    room: String,
    slots: Vec<Slot>,
    /// The slot of our last bid.
    chosen: Rc<Cell<u8>>,
    /// That bid may have won, so it must be settled before another is made.
    is_bidding: Cell<bool>,
    feed: Feed,
}

struct Slot {
    number: u8,
    lease: Box<dyn Lease>,
    /// Who held it, and when it needs another look. News of a change ends that sooner.
    held: RefCell<Option<(Leader, Moment)>>,
}

impl Slot {
    async fn leader(&self) -> Answer<Option<Leader>> {
        let now = clock::now();
        if let Some((leader, look_at)) = self.held.borrow().clone().filter(|(_, at)| now < *at) {
            return Ok(Some(Leader {
                retry_after: look_at - now,
                ..leader
            }));
        }
        let leader = self.lease.leader().await?;
        self.remember(leader.as_ref());
        Ok(leader)
    }

    fn remember(&self, leader: Option<&Leader>) {
        let held = leader.map(|leader| (leader.clone(), clock::now() + leader.retry_after));
        self.held.replace(held);
    }
}

impl Slots {
    pub fn new(store: Rc<dyn Store>, bid: Bid, chosen: Rc<Cell<u8>>) -> Self {
        let slot = |number| Slot {
            number,
            lease: Rc::clone(&store).lease(Bid {
                part: Part::Slot(number),
                ..bid.clone()
            }),
            held: RefCell::default(),
        };
        let slots = (0..bid.slots).map(slot).collect();
        Self {
            store,
            room: bid.room,
            slots,
            chosen,
            is_bidding: Cell::default(),
            feed: Feed::default(),
        }
    }

    fn chosen(&self) -> &Slot {
        &self.slots[usize::from(self.chosen.get())]
    }

    async fn bid_for(&self, slot: &Slot) -> Answer<Campaign> {
        self.chosen.set(slot.number);
        self.is_bidding.set(true);
        let campaign = slot.lease.campaign().await?;
        match &campaign {
            Campaign::Won(_) => {
                self.feed.close();
                self.forget_leaders();
            }
            Campaign::Held(leader) => {
                self.resign().await?;
                slot.remember(Some(leader));
            }
        }
        Ok(campaign)
    }

    fn forget_leaders(&self) {
        for slot in &self.slots {
            slot.remember(None);
        }
    }
}

/// The lowest slot's leader stands for all, and the next look is due when any slot's is.
fn summary(leaders: Vec<Leader>) -> Option<Leader> {
    let retry_after = leaders.iter().map(|leader| leader.retry_after).min()?;
    let first = leaders.into_iter().next()?;
    Some(Leader {
        retry_after,
        ..first
    })
}

#[async_trait(?Send)]
impl Lease for Slots {
    async fn campaign(&self) -> Answer<Campaign> {
        if self.is_bidding.get()
            && let won @ Campaign::Won(_) = self.bid_for(self.chosen()).await?
        {
            return Ok(won);
        }
        // Our last slot is where a rollback would show, as we know the others less well.
        if self.chosen.get() > 0
            && let Some(forgotten) = self.chosen().leader().await?.filter(|it| it.is_forgotten)
        {
            return Ok(Campaign::Held(forgotten));
        }
        let mut leaders = vec![];
        for slot in &self.slots {
            let campaign = match slot.leader().await? {
                Some(leader) => Campaign::Held(leader),
                None => self.bid_for(slot).await?,
            };
            match campaign {
                Campaign::Held(leader) if !leader.is_forgotten => leaders.push(leader),
                // A store that has gone back may have forgotten the other slots' leases too.
                Campaign::Held(_) | Campaign::Won(_) => return Ok(campaign),
            }
        }
        Ok(Campaign::Held(
            summary(leaders).expect("there is more than one slot"),
        ))
    }

    async fn renew(&self) -> Answer<Renewal> {
        self.chosen().lease.renew().await
    }

    async fn resign(&self) -> Answer<()> {
        if self.is_bidding.get() {
            self.chosen().lease.resign().await?;
            self.is_bidding.set(false);
        }
        Ok(())
    }

    /// `None` if any slot is vacant.
    async fn leader(&self) -> Answer<Option<Leader>> {
        let mut leaders = vec![];
        for slot in &self.slots {
            let Some(leader) = slot.leader().await? else {
                return Ok(None);
            };
            if leader.is_forgotten {
                return Ok(Some(leader));
            }
            leaders.push(leader);
        }
        Ok(summary(leaders))
    }

    async fn watch(&self) -> Answer<Option<Leader>> {
        let slots = self.slots.iter().map(|slot| Part::Slot(slot.number));
        let parts: Vec<_> = slots.chain([Part::Controls]).collect();
        let changes = self.feed.next(&self.store, &self.room, &parts).await;
        for change in changes.inspect_err(|_| self.forget_leaders())? {
            match change {
                Change::Of(Part::Slot(number)) => self.slots[usize::from(number)].remember(None),
                // A look at the first slot brings the controls along.
                Change::Of(_) => self.slots[0].remember(None),
                Change::Unknown => self.forget_leaders(),
            }
        }
        self.leader().await
    }

    async fn renewal_needed(&self) {
        self.chosen().lease.renewal_needed().await;
    }

    fn take_controls(&self, won: Option<Term>) -> Option<Reading> {
        let slot = won.map_or(&self.slots[0], |_| self.chosen());
        slot.lease.take_controls(won)
    }
}
