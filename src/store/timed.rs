//! A lease on a store whose own clock ends it, and which knows its holder by a token.

use super::backend::{Backend, Bid, Change, Lease, Reading};
use super::claim::Claim;
use super::feed::Feed;
use super::names::Part;
use super::piggyback::Piggyback;
use crate::core::failure::{Answer, Failure};
use crate::core::lease::{Campaign, Grant, Leader, Renewal, Term};
use crate::core::time::{Moment, millis};
use crate::sys::clock;
use async_trait::async_trait;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

/// Each of these is safe to repeat with the same token.
#[async_trait(?Send)]
pub trait TimedStore: Backend {
    /// Only reads.
    async fn look(&self, bid: &Bid, token: Option<&str>) -> Answer<Outcome>;

    /// Takes a vacant lease, or renews one that `token` holds.
    async fn acquire(&self, bid: &Bid, token: &str) -> Answer<Outcome>;

    /// Only a lease that `token` holds, and that is not over.
    async fn renew(&self, bid: &Bid, token: &str) -> Answer<Outcome>;

    async fn release(&self, bid: &Bid, token: &str) -> Answer<()>;

    async fn receipts(&self, bid: &Bid) -> Answer<String>;

    async fn set_receipts(&self, bid: &Bid, token: &str, text: &str) -> Answer<bool>;
}

pub struct Outcome {
    pub state: State,
    /// With a grant, they must be no older than it.
    pub controls: Option<Reading>,
}

pub enum State {
    /// This very request won or renewed it.
    Granted(Term),
    /// By the token that asked.
    Ours(Leader),
    Held(Leader),
    Vacant,
    /// Never used, or deleted.
    Absent,
}

pub struct TimedLease<Store> {
    store: Rc<Store>,
    bid: Bid,
    claim: Claim,
    controls: Piggyback,
    feed: Feed,
    /// The other candidate that led at the last look.
    rival: RefCell<Option<Leader>>,
    /// A lease that vanished is waited out until then, as its holder does not know yet.
    vanished_until: Cell<Option<Moment>>,
}

impl<Store: TimedStore> TimedLease<Store> {
    pub fn new(store: Rc<Store>, bid: Bid) -> Self {
        Self {
            store,
            bid,
            claim: Claim::default(),
            controls: Piggyback::default(),
            feed: Feed::default(),
            rival: RefCell::default(),
            vanished_until: Cell::default(),
        }
    }

    /// Takes note of an answer, and gives the state to go by.
    fn accept(&self, outcome: Outcome) -> State {
        let won = match outcome.state {
            State::Granted(term) => Some(term),
            _ => None,
        };
        self.controls.put(won, outcome.controls);
        let state = match outcome.state {
            State::Absent => self.vanished_rival().map_or(State::Absent, State::Held),
            state => {
                self.vanished_until.take();
                state
            }
        };
        self.rival.replace(match &state {
            State::Held(leader) => Some(leader.clone()),
            _ => None,
        });
        state
    }

    fn vanished_rival(&self) -> Option<Leader> {
        let rival = self.rival.borrow().clone()?;
        // Without a term, it stood for a forgotten lease, and the store has waited that out.
        rival.term?;
        let now = clock::now();
        let longest = rival.ttl.unwrap_or(self.bid.ttl).max(rival.remaining);
        let until = self.vanished_until.get().unwrap_or(now + longest);
        self.vanished_until.set(Some(until));
        (now < until).then(|| Leader {
            remaining: until - now,
            retry_after: until - now,
            ..rival
        })
    }

    async fn look(&self) -> Answer<State> {
        let token = self.claim.token();
        Ok(self.accept(self.store.look(&self.bid, token.as_deref()).await?))
    }

    fn grant(&self, term: Term, counted_from: Moment) -> Grant {
        Grant {
            term,
            ttl: Duration::from_millis(millis(self.bid.ttl)),
            counted_from,
        }
    }
}

#[async_trait(?Send)]
impl<Store: TimedStore + 'static> Lease for TimedLease<Store> {
    async fn campaign(&self) -> Answer<Campaign> {
        let has_rival = self.rival.borrow().is_some();
        if has_rival && let State::Held(leader) = self.look().await? {
            return Ok(Campaign::Held(leader));
        }
        let counted_from = clock::now();
        let outcome = self.store.acquire(&self.bid, &self.claim.for_bid()).await?;
        match self.accept(outcome) {
            State::Granted(term) => {
                // A leader has no use for news of the lease.
                self.feed.close();
                Ok(Campaign::Won(self.grant(term, counted_from)))
            }
            State::Held(leader) => Ok(Campaign::Held(leader)),
            State::Ours(_) | State::Vacant | State::Absent => Err(Failure::passing(
                "the room is free at each look, yet cannot be won",
            )),
        }
    }

    async fn renew(&self) -> Answer<Renewal> {
        let Some(token) = self.claim.token() else {
            return Ok(Renewal::Lost);
        };
        let counted_from = clock::now();
        match self.accept(self.store.renew(&self.bid, &token).await?) {
            State::Granted(term) => Ok(Renewal::Renewed(self.grant(term, counted_from))),
            State::Ours(_) => Err(Failure::passing("the store did not take the renewal")),
            State::Held(_) | State::Vacant | State::Absent => Ok(Renewal::Lost),
        }
    }

    async fn resign(&self) -> Answer<()> {
        let token = self.claim.for_resigning();
        // If the last word was that another leads, there is nothing of ours to release.
        let has_rival = self.rival.borrow().is_some();
        match token {
            Some(token) if !has_rival => self.store.release(&self.bid, &token).await,
            _ => Ok(()),
        }
    }

    async fn leader(&self) -> Answer<Option<Leader>> {
        Ok(match self.look().await? {
            State::Ours(leader) | State::Held(leader) => Some(leader),
            State::Granted(_) | State::Vacant | State::Absent => None,
        })
    }

    async fn watch(&self) -> Answer<Option<Leader>> {
        let slot = match self.bid.part {
            Part::Slot(slot) => slot,
            _ => 0,
        };
        let open = || Rc::clone(&self.store).changes(&self.bid.room, slot.saturating_add(1));
        let is_news = |change| change == Change::Unknown || change == Change::Slot(slot);
        while !is_news(self.feed.next(open).await?) {}
        self.leader().await
    }

    fn take_controls(&self, won: Option<Term>) -> Option<Reading> {
        self.controls.take(won)
    }

    async fn receipts(&self) -> Answer<String> {
        self.store.receipts(&self.bid).await
    }

    async fn set_receipts(&self, text: &str) -> Answer<bool> {
        match self.claim.token() {
            Some(token) => self.store.set_receipts(&self.bid, &token, text).await,
            None => Ok(false),
        }
    }
}
