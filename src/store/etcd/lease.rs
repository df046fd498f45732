//! A lease as a place in a queue.
//!
//! Each candidate puts `ROOM/<lease id>` under a lease of its own. The oldest key leads, and its
//! create revision is the term. Standbys so form a queue, and a hand-over takes a single write.

use super::errors::CURE_FOR_FULL;
use super::gateway::{Gateway, Watch};
use super::layout::Layout;
use super::queue::{Look, Proof, Queue};
use super::ticket::Ticket;
use super::wire::{Event, Int, KeyValue, decode};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::{Campaign, Grant, Leader, Renewal, Term};
use crate::core::note::Note;
use crate::core::rollback::RollbackWait;
use crate::core::time::whole_seconds;
use crate::net::within;
use crate::store::feed::LONGEST_SILENCE;
use crate::store::piggyback::Piggyback;
use crate::store::traits::Reading;
use crate::store::{Bid, Lease, SETTLE};
use crate::sys::clock;
use async_trait::async_trait;
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

pub struct QueueLease {
    queue: Queue,
    bid: Bid,
    ticket: Cell<Option<Ticket>>,
    /// The oldest keys as of `revision`, less those that the watch saw deleted since.
    front: RefCell<Vec<KeyValue>>,
    revision: Cell<Int>,
    controls: Piggyback,
    rollback: RefCell<RollbackWait>,
    /// Taken out while in use, so that dropping a silent watch closes it.
    watch: Cell<Option<Watch>>,
}

fn key_was_deleted() -> Failure {
    Failure::transient("our key in etcd was deleted")
}

impl QueueLease {
    pub fn new(gateway: Rc<Gateway>, bid: Bid) -> Self {
        let layout = Layout::new(&bid.room, bid.part);
        Self {
            queue: Queue { gateway, layout },
            rollback: RollbackWait::new(bid.ttl).into(),
            bid,
            ticket: Cell::default(),
            front: RefCell::default(),
            revision: Cell::default(),
            controls: Piggyback::default(),
            watch: Cell::default(),
        }
    }

    fn live_ticket(&self) -> Option<Ticket> {
        self.ticket.get().filter(|ticket| !ticket.spent)
    }

    fn placed_ticket(&self) -> Option<(Ticket, Int)> {
        let ticket = self.live_ticket()?;
        Some((ticket, ticket.place?))
    }

    /// If our key has gone before its time, the leader's may have been deleted with it.
    fn lose_place(&self, mut ticket: Ticket) {
        if ticket.is_unexpired() {
            self.rollback.borrow_mut().on_rollback(clock::now());
        }
        ticket.place = None;
        self.ticket.set(Some(ticket));
        self.front.take();
    }

    /// Keeps our ticket alive or takes a new one, and looks at the queue with it.
    async fn look(&self) -> Answer<(Ticket, Look)> {
        let gateway = &self.queue.gateway;
        let mut note = self.bid.note();
        note.since = None;
        if let Some(ticket) = self.live_ticket()
            && let Some(kept) = ticket.keep_alive(gateway).await?
        {
            let look = self.queue.look(ticket, &note).await?;
            return Ok((kept.confirm(&look.header)?, look));
        }
        // Only a restore, or a fault of etcd's, ends a lease before its time. The leader's is
        // then as likely to be gone.
        if self.live_ticket().is_some_and(Ticket::is_unexpired) {
            self.rollback.borrow_mut().on_rollback(clock::now());
        }
        let ticket = Ticket::take(gateway, whole_seconds(self.bid.ttl)).await?;
        self.ticket.set(Some(ticket));
        Ok((ticket, self.queue.look(ticket, &note).await?))
    }

    /// Our grant, if nobody is ahead of us.
    fn turn(&self, ticket: Ticket) -> Option<Grant> {
        let front = self.front.borrow();
        let head = front.first()?;
        let is_ours = head.key == self.queue.layout.key(ticket.lease)
            && Some(head.create_revision) == ticket.place;
        ticket
            .grant()
            .filter(|_| is_ours && self.forgotten_leader().is_none())
    }

    /// A revision only ever rises, unless the cluster is restored from a snapshot.
    fn note_revision(&self, revision: Int) {
        if revision < self.revision.replace(revision) {
            self.rollback.borrow_mut().on_rollback(clock::now());
        }
    }

    fn forgotten_leader(&self) -> Option<Leader> {
        let leader = self.rollback.borrow().leader(clock::now())?;
        Some(self.with_upkeep(leader))
    }

    /// Our own place in the queue needs its lease kept alive, and each campaign does that.
    fn with_upkeep(&self, mut leader: Leader) -> Leader {
        if let Some(ticket) = self.live_ticket() {
            leader.retry_after = leader.remaining.min(ticket.upkeep_in());
        }
        leader
    }

    /// A turn that we waited for comes without a write, so even when etcd is full. A round must not
    /// start then: with no receipt, every standby would run it again.
    async fn take_turn(&self, mut ticket: Ticket, grant: Grant) -> Answer<Campaign> {
        let Some(place) = ticket.place.filter(|_| self.bid.tick.is_some()) else {
            return Ok(Campaign::Won(grant));
        };
        let note = self.bid.note();
        let Some(proof) = self.queue.announce(ticket.lease, place, &note).await? else {
            let message = format!("a receipt could not be written; {CURE_FOR_FULL}");
            return Err(Failure::transient(message));
        };
        if !proof.has_its_key {
            self.lose_place(ticket);
            return Err(key_was_deleted());
        }
        ticket.unannounced = false;
        self.ticket.set(Some(ticket));
        self.keep_controls(Some(grant), proof.controls);
        Ok(Campaign::Won(grant))
    }

    /// The first renewal also stores since when we lead, but no lease is lost for want of that.
    async fn prove(&self, ticket: Ticket, place: Int) -> Answer<Proof> {
        let note = self.bid.note();
        if ticket.unannounced
            && let Some(proof) = self.queue.announce(ticket.lease, place, &note).await?
        {
            return Ok(proof);
        }
        self.queue.prove(ticket.lease, place).await
    }

    fn keep_controls(&self, won: Option<Grant>, text: Option<String>) {
        let at = self.queue.gateway.time();
        let controls = text.map(|text| Reading { text, at });
        self.controls.put(won.map(|grant| grant.term), controls);
    }

    async fn leader_at(&self, head: &KeyValue) -> Answer<Leader> {
        let remaining = self.queue.remaining(head).await?;
        Ok(self.describe(head, remaining.unwrap_or(self.bid.ttl)))
    }

    fn describe(&self, head: &KeyValue, remaining: Duration) -> Leader {
        let note = Note::parse_or(&head.text(), &decode(&head.key).unwrap_or_default());
        self.rollback
            .borrow_mut()
            .on_ttl(note.ttl().unwrap_or(remaining));
        self.with_upkeep(note.leader(head.create_revision.as_term(), remaining))
    }

    /// Who leads, unless we do. The answer brings the controls along.
    async fn rival(&self) -> Answer<Option<Leader>> {
        let ours = self.live_ticket().and_then(Ticket::grant).map(|it| it.term);
        let is_other = |leader: &Leader| ours.is_none() || leader.term != ours;
        Ok(self.leader().await?.filter(is_other))
    }

    /// The same without a request, which the whole queue would make at each hand-over.
    fn rival_in_front(&self, ticket: Ticket) -> Option<Leader> {
        let ours = self.queue.layout.key(ticket.lease);
        let front = self.front.borrow();
        let head = front.first().filter(|head| head.key != ours)?;
        Some(self.describe(head, ticket.ttl))
    }

    /// `range`, from just after our last look.
    fn for_watch(&self, mut range: Value) -> Value {
        let next_revision = self.revision.get().0.saturating_add(1);
        range["start_revision"] = next_revision.to_string().into();
        range
    }

    /// One who queues cares only for those who leave.
    fn keys_to_watch(&self, range: Value) -> Value {
        let mut range = self.for_watch(range);
        if self.live_ticket().is_some() {
            range["filters"] = json!(["NOPUT"]);
        }
        range
    }

    /// Drops those who have left from the front. Says whether its head may have changed.
    fn advance(&self, ticket: Ticket, events: &[Event]) -> bool {
        let has_left = |key: &str| events.iter().any(|event| event.deleted_key() == Some(key));
        if has_left(&self.queue.layout.key(ticket.lease)) {
            self.lose_place(ticket);
            return true;
        }
        let mut front = self.front.borrow_mut();
        let has_new_head = front.first().is_none_or(|head| has_left(&head.key));
        front.retain(|entry| !has_left(&entry.key));
        has_new_head
    }
}

#[async_trait(?Send)]
impl Lease for QueueLease {
    async fn campaign(&self) -> Answer<Campaign> {
        if let Some(ticket) = self.live_ticket()
            && !ticket.upkeep_in().is_zero()
            && let Some(grant) = self.turn(ticket)
        {
            return self.take_turn(ticket, grant).await;
        }
        self.watch.take();
        let (mut ticket, look) = self.look().await?;
        let was_queued = ticket.place.is_some();
        if was_queued && look.place.is_none() {
            self.lose_place(ticket);
        }
        ticket.place = look.place;
        let head = look.front.first().cloned();
        self.ticket.set(Some(ticket));
        self.front.replace(look.front);
        self.note_revision(look.header.revision);
        let won = self.turn(ticket);
        self.keep_controls(won, look.controls);
        match (won, head.filter(|_| ticket.place.is_some())) {
            (Some(grant), _) if was_queued => self.take_turn(ticket, grant).await,
            (Some(grant), _) => Ok(Campaign::Won(grant)),
            (None, _) if let Some(leader) = self.forgotten_leader() => Ok(Campaign::Held(leader)),
            (None, Some(head)) => Ok(Campaign::Held(self.leader_at(&head).await?)),
            (None, None) => Err(key_was_deleted()),
        }
    }

    async fn renew(&self) -> Answer<Renewal> {
        let Some((ticket, place)) = self.placed_ticket() else {
            return Ok(Renewal::Lost);
        };
        let Some(kept) = ticket.keep_alive(&self.queue.gateway).await? else {
            return Ok(Renewal::Lost);
        };
        let proof = self.prove(ticket, place).await?;
        let mut ticket = kept.confirm(&proof.header)?;
        if !proof.has_its_key {
            return Ok(Renewal::Lost);
        }
        ticket.unannounced = false;
        self.ticket.set(Some(ticket));
        self.revision.set(proof.header.revision);
        self.keep_controls(ticket.grant(), proof.controls);
        Ok(ticket.grant().map_or(Renewal::Lost, Renewal::Renewed))
    }

    async fn resign(&self) -> Answer<()> {
        let Some(mut ticket) = self.ticket.get() else {
            return Ok(());
        };
        ticket.spent = true;
        self.ticket.set(Some(ticket));
        ticket.revoke(&self.queue.gateway).await?;
        self.ticket.take();
        Ok(())
    }

    async fn leader(&self) -> Answer<Option<Leader>> {
        let look = self.queue.glance().await?;
        self.note_revision(look.header.revision);
        self.keep_controls(None, look.controls);
        match look.front.first() {
            Some(head) => self.leader_at(head).await.map(Some),
            None => Ok(self.forgotten_leader()),
        }
    }

    async fn watch(&self) -> Answer<Option<Leader>> {
        let Queue { gateway, layout } = &self.queue;
        let mut watch = match self.watch.take() {
            Some(watch) => watch,
            None => {
                let queue = self.keys_to_watch(layout.queue());
                let controls = self.for_watch(layout.controls());
                gateway.watch(&[queue, controls]).await?
            }
        };
        loop {
            let events = watch.next().await?;
            let ticket = self.live_ticket();
            let has_new_head = ticket.is_none_or(|ticket| self.advance(ticket, &events));
            let has_new_controls = events.iter().any(|it| it.key() == layout.controls_key);
            if has_new_head || has_new_controls {
                self.watch.set(Some(watch));
                return match ticket.filter(|_| !has_new_controls) {
                    Some(ticket) => Ok(self.rival_in_front(ticket)),
                    None => self.rival().await,
                };
            }
        }
    }

    /// Before 3.4.31 and 3.5.13 a lease can end early, so the leader watches its own key.
    async fn renewal_needed(&self) {
        let Some(ticket) = self.live_ticket() else {
            return;
        };
        tokio::time::sleep(SETTLE).await;
        self.watch.take();
        if ticket.unannounced {
            return;
        }
        loop {
            let ours = [self.keys_to_watch(self.queue.layout.place_of(ticket.lease))];
            let change = async { self.queue.gateway.watch(&ours).await?.next().await };
            if within(LONGEST_SILENCE, change).await.is_ok() {
                return;
            }
            tokio::time::sleep(self.bid.ttl / 3).await;
        }
    }

    fn take_controls(&self, won: Option<Term>) -> Option<Reading> {
        self.controls.take(won)
    }

    async fn receipts(&self) -> Answer<String> {
        self.queue.receipts().await
    }

    async fn set_receipts(&self, text: &str) -> Answer<bool> {
        match self.placed_ticket() {
            Some((ticket, place)) => self.queue.set_receipts(ticket.lease, place, text).await,
            None => Ok(false),
        }
    }
}
