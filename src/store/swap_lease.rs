//! The lease of every store that compares and swaps.
//!
//! Each write replaces exactly the version that was read or last written. So a win over an expired
//! lease fails if that was renewed meanwhile, and a write that arrives late does nothing.
//! `core/sightings.rs` decides when a lease may be won.

use super::feed::Feed;
use super::names::{Part, random_token};
use super::piggyback::Piggyback;
use super::traits::{Bid, Key, Lease, Reading, Store};
use crate::core::entry::{Expected, Read, Version, Write, Written};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::{Campaign, Grant, Leader, Renewal, Term};
use crate::core::sightings::Sightings;
use crate::core::time::{Moment, millis};
use crate::sys::clock;
use async_trait::async_trait;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

/// A write is tried this often if the entry keeps changing under it.
const CONFLICTS: usize = 8;

impl dyn Store {
    /// Sends nothing yet.
    pub fn lease(self: Rc<Self>, bid: Bid) -> Box<dyn Lease> {
        let native = self.native_lease(&bid);
        native.unwrap_or_else(|| Box::new(SwapLease::new(self, bid, clock::now)))
    }
}

pub struct SwapLease {
    store: Rc<dyn Store>,
    bid: Bid,
    clock: Box<dyn Fn() -> Moment>,
    token: String,
    state: RefCell<State>,
    controls: Piggyback,
    feed: Feed,
}

struct State {
    sightings: Sightings,
    /// We have sent a win, and have not resigned or seen another lead since.
    may_hold: bool,
    /// The term of our lease, and when its last grant runs out.
    held: Option<(Term, Moment)>,
    /// What our last write has left. It spares the next write a read.
    written: Option<Version>,
    /// The term of the last leader that we told of.
    told_of: Option<Term>,
}

impl SwapLease {
    pub fn new(store: Rc<dyn Store>, bid: Bid, clock: impl Fn() -> Moment + 'static) -> Self {
        let state = State {
            sightings: Sightings::new(bid.ttl, bid.stay),
            may_hold: false,
            held: None,
            written: None,
            told_of: None,
        };
        Self {
            store,
            bid,
            clock: Box::new(clock),
            token: random_token(),
            state: state.into(),
            controls: Piggyback::default(),
            feed: Feed::default(),
        }
    }

    fn key(&self) -> Key<'_> {
        Key::new(&self.bid.room, self.bid.part)
    }

    fn now(&self) -> Moment {
        (self.clock)()
    }

    /// Only a standby looks, so its answers come one at a time and in order.
    async fn look(&self) -> Answer<Read> {
        let read = self.store.get(self.key()).await?;
        self.state.borrow_mut().sightings.on_read(&read, self.now());
        self.keep_controls(None, &read);
        Ok(read)
    }

    fn keep_controls(&self, won: Option<Term>, read: &Read) {
        let text = read.controls.clone();
        let controls = text.map(|text| Reading { text, at: read.at });
        self.controls.put(won, controls);
    }

    /// Says when to look at `leader` again.
    fn paced(&self, mut leader: Leader) -> Leader {
        let store = self.store.capabilities();
        let before = std::mem::replace(&mut self.state.borrow_mut().told_of, leader.term);
        // A new winner may give the room straight back, as when it is being handed over to another.
        // Where nothing would tell us of that, we look once more.
        if !store.notifies && before.is_some() && before != leader.term {
            leader.retry_after = leader.retry_after.min(store.poll_interval);
        }
        leader.retry_after = leader.retry_after.max(self.store.rate_limit_pause());
        leader
    }

    /// `None` if the room has changed since `read`, or the store has moved to another epoch.
    async fn try_to_win(&self, read: &Read) -> Answer<Option<Grant>> {
        let win = Write::Win {
            term: self.state.borrow().sightings.next_term(read.at),
            token: self.token.clone(),
            note: self.bid.note(),
            ttl: self.bid.ttl,
        };
        self.state.borrow_mut().may_hold = true;
        let counted_from = self.now();
        let Some(after) = self.put(read.expected(), &win).await? else {
            return Ok(None);
        };
        // The next epoch may have forgotten a lease that was won after our read.
        let epoch = |read: &Read| read.epoch.as_ref().map(|epoch| epoch.id.clone());
        let is_same_epoch = read.epoch.is_none() || epoch(read) == epoch(&after);
        let term = self.our_term(&after).filter(|_| is_same_epoch);
        Ok(term.map(|term| self.grant(term, counted_from, &after)))
    }

    fn our_term(&self, read: &Read) -> Option<Term> {
        read.term().filter(|_| read.is_held_by(&self.token))
    }

    fn grant(&self, term: Term, counted_from: Moment, after: &Read) -> Grant {
        let ttl = Duration::from_millis(millis(self.bid.ttl));
        let mut state = self.state.borrow_mut();
        state.held = state.held.max(Some((term, counted_from + ttl)));
        state.sightings.on_grant(after, self.now());
        self.keep_controls(Some(term), after);
        Grant {
            term,
            ttl,
            counted_from,
        }
    }

    /// The store would renew an expired lease without a word, though `pause` may have seen it vacant.
    fn unexpired_term(&self) -> Option<Term> {
        let (term, until) = self.state.borrow().held?;
        (self.now() < until).then_some(term)
    }

    /// `None` after a conflict.
    async fn put(&self, expected: Expected<'_>, write: &Write) -> Answer<Option<Box<Read>>> {
        let Written::Done(after) = self.store.put(self.key(), expected, write).await? else {
            return Ok(None);
        };
        let ours = after
            .entry
            .as_ref()
            .filter(|_| after.is_held_by(&self.token));
        self.state.borrow_mut().written = ours.map(|entry| entry.version.clone());
        Ok(Some(after))
    }

    /// Changes the entry that bears our token. `None` if it bears another.
    ///
    /// A conflict is no loss: a write of ours whose reply was lost causes one, and so does a new
    /// label on a Kubernetes Lease.
    async fn change_ours(&self, write: &Write) -> Answer<Option<Box<Read>>> {
        let written = self.state.borrow().written.clone();
        if let Some(version) = &written
            && let Some(after) = self.put(Expected::Version(version), write).await?
        {
            return Ok(Some(after));
        }
        for _ in 0..CONFLICTS {
            let read = self.store.get(self.key()).await?;
            if !read.is_held_by(&self.token) {
                return Ok(None);
            }
            if let Some(after) = self.put(read.expected(), write).await? {
                return Ok(Some(after));
            }
        }
        Err(keeps_changing())
    }
}

fn keeps_changing() -> Failure {
    Failure::transient(
        "the lease keeps changing under our writes; check the store's set-up with doctor",
    )
}

#[async_trait(?Send)]
impl Lease for SwapLease {
    async fn campaign(&self) -> Answer<Campaign> {
        self.state.borrow_mut().held = None;
        for _ in 0..CONFLICTS {
            let read = self.look().await?;
            let rival = self.state.borrow().sightings.rival(&self.token, self.now());
            if let Some(leader) = rival {
                if self.bid.stay.is_some() {
                    self.store.start_stamps(self.key(), &read).await;
                }
                self.state.borrow_mut().may_hold &= leader.is_forgotten;
                return Ok(Campaign::Held(self.paced(leader)));
            }
            if let Some(grant) = self.try_to_win(&read).await? {
                // A leader has no use for news of the lease.
                self.feed.close();
                return Ok(Campaign::Won(grant));
            }
        }
        Err(keeps_changing())
    }

    async fn renew(&self) -> Answer<Renewal> {
        let counted_from = self.now();
        if self.unexpired_term().is_none() {
            return Ok(Renewal::Lost);
        }
        let renewal = Write::Renew { ttl: self.bid.ttl };
        let Some(after) = self.change_ours(&renewal).await? else {
            return Ok(Renewal::Lost);
        };
        Ok(match self.unexpired_term() {
            Some(term) if self.our_term(&after) == Some(term) => {
                Renewal::Renewed(self.grant(term, counted_from, &after))
            }
            _ => Renewal::Lost,
        })
    }

    async fn resign(&self) -> Answer<()> {
        self.state.borrow_mut().held = None;
        if self.state.borrow().may_hold {
            self.change_ours(&Write::Release).await?;
            self.state.borrow_mut().may_hold = false;
        }
        Ok(())
    }

    async fn leader(&self) -> Answer<Option<Leader>> {
        self.look().await?;
        let leader = self.state.borrow().sightings.leader(self.now());
        Ok(leader.map(|leader| self.paced(leader)))
    }

    async fn watch(&self) -> Answer<Option<Leader>> {
        let parts = [self.bid.part, Part::Controls];
        self.feed.next(&self.store, &self.bid.room, &parts).await?;
        self.leader().await
    }

    fn take_controls(&self, won: Option<Term>) -> Option<Reading> {
        self.controls.take(won)
    }

    async fn receipts(&self) -> Answer<String> {
        Ok(self.store.get(self.key()).await?.text().to_owned())
    }

    async fn set_receipts(&self, text: &str) -> Answer<bool> {
        let receipts = Write::Text(text.to_owned());
        Ok(self.change_ours(&receipts).await?.is_some())
    }
}
