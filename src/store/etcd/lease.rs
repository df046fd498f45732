//! A lease as a place in a queue.
//!
//! Each candidate puts `ROOM/<lease id>` under a lease of its own. The oldest key leads, and its
//! create revision is the term. Standbys so form a queue, and a hand-over takes a single write.

use super::gateway::{Gateway, Watch};
use super::layout::Layout;
use super::wire::{self, Entry, Int, Range, Streamed, Txn, decode, encode};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::{Campaign, Grant, Leader, Renewal, Term};
use crate::core::time::Moment;
use crate::store::backend::Reading;
use crate::store::note::Note;
use crate::store::piggyback::Piggyback;
use crate::store::{Bid, Lease, SETTLE};
use crate::sys::clock;
use async_trait::async_trait;
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

/// How much of the head of the queue a standby follows without asking again.
const FRONT: usize = 32;

pub struct QueueLease {
    gateway: Rc<Gateway>,
    bid: Bid,
    layout: Layout,
    ticket: Cell<Option<Ticket>>,
    front: RefCell<Front>,
    controls: Piggyback,
    /// Taken out while in use, so that dropping a silent watch closes it.
    watch: Cell<Option<Watch>>,
}

/// Our lease, and our place in the queue.
#[derive(Clone, Copy)]
struct Ticket {
    lease: i64,
    ttl: Duration,
    counted_from: Moment,
    /// Our key's create revision, once it is known.
    place: Option<Int>,
    /// Our key does not say yet since when we lead.
    unannounced: bool,
    /// We have asked for it to be revoked, which may still happen.
    spent: bool,
}

/// The oldest keys of the room as of `revision`, less those that the watch saw deleted since.
#[derive(Default)]
struct Front {
    entries: Vec<Entry>,
    revision: Int,
}

impl Ticket {
    fn grant(self) -> Option<Grant> {
        Some(Grant {
            term: term_of(self.place?)?,
            ttl: self.ttl,
            counted_from: self.counted_from,
        })
    }

    fn upkeep_in(self) -> Duration {
        self.counted_from + self.ttl / 3 - clock::now()
    }
}

fn term_of(revision: Int) -> Option<Term> {
    u64::try_from(revision.0)
        .ok()
        .filter(|term| *term > 0)
        .map(Term)
}

impl QueueLease {
    pub fn new(gateway: Rc<Gateway>, bid: Bid) -> Self {
        Self {
            gateway,
            layout: Layout::new(&bid.room, bid.part),
            bid,
            ticket: Cell::default(),
            front: RefCell::default(),
            controls: Piggyback::default(),
            watch: Cell::default(),
        }
    }

    fn live_ticket(&self) -> Option<Ticket> {
        self.ticket.get().filter(|ticket| !ticket.spent)
    }

    async fn take_ticket(&self) -> Answer<Ticket> {
        let counted_from = clock::now();
        let lease: wire::Lease = self
            .gateway
            .call("lease/grant", json!({"TTL": self.bid.ttl_seconds()}))
            .await?;
        let ttl = lease
            .ttl()
            .ok_or_else(|| Failure::unusable("etcd granted a lease without a TTL"))?;
        let ticket = Ticket {
            lease: lease.id.0,
            ttl,
            counted_from,
            place: None,
            unannounced: true,
            spent: false,
        };
        self.ticket.set(Some(ticket));
        Ok(ticket)
    }

    /// Renews the lease, then runs `txn`. `None` if the lease is gone.
    ///
    /// A keepalive alone proves nothing: a leader that has been voted out still grants it. It counts
    /// only if a quorum then answers `txn` in the same Raft term.
    async fn keep_alive(&self, ticket: Ticket, txn: Value) -> Answer<Option<(Ticket, Txn)>> {
        let counted_from = clock::now();
        let Streamed { result: lease } = self
            .gateway
            .call("lease/keepalive", json!({"ID": ticket.lease.to_string()}))
            .await?;
        let Some(ttl) = lease.ttl() else {
            return Ok(None);
        };
        let txn: Txn = self.gateway.call("kv/txn", txn).await?;
        if txn.header.raft_term != lease.header.raft_term {
            return Err(Failure::passing("etcd changed its leader during a renewal"));
        }
        Ok(Some((
            Ticket {
                ttl,
                counted_from,
                ..ticket
            },
            txn,
        )))
    }

    /// Reads our key, the front of the queue and the controls, after joining it if we are not in it.
    fn look(&self, ticket: Ticket) -> Value {
        let reads = [
            self.layout.get(ticket.lease),
            json!({"request_range": self.layout.oldest(FRONT)}),
            self.layout.get_controls(),
        ];
        if ticket.place.is_some() {
            return json!({"success": reads});
        }
        let join = [
            self.layout.put(
                ticket.lease,
                &Note {
                    since: None,
                    ..Note::of(&self.bid)
                },
            ),
            reads[0].clone(),
            reads[1].clone(),
            reads[2].clone(),
        ];
        json!({"compare": self.layout.created_at(ticket.lease, Int(0)), "success": join, "failure": reads})
    }

    /// Our grant, if nobody is ahead of us.
    fn turn(&self, ticket: Ticket) -> Option<Grant> {
        let front = self.front.borrow();
        let head = front.entries.first()?;
        ticket.grant().filter(|_| {
            head.key == self.layout.key(ticket.lease) && Some(head.create_revision) == ticket.place
        })
    }

    fn keep_controls(&self, won: Option<Grant>, found: Option<Vec<Entry>>) {
        let controls = found.map(|found| Reading {
            text: found.first().map(Entry::text).unwrap_or_default(),
            at: self.gateway.time(),
        });
        self.controls.put(won.map(|grant| grant.term), controls);
    }

    async fn remaining(&self, head: &Entry) -> Answer<Duration> {
        if head.lease == Int(0) {
            return Ok(self.bid.ttl);
        }
        let lease: wire::Lease = self
            .gateway
            .call("lease/timetolive", json!({"ID": head.lease.0.to_string()}))
            .await?;
        // etcd rounds down.
        Ok(lease.ttl().unwrap_or_default() + Duration::from_secs(1))
    }

    fn describe(&self, head: &Entry, remaining: Duration) -> Leader {
        let note = Note::parse_or(
            &decode(&head.value).unwrap_or_default(),
            &decode(&head.key).unwrap_or_default(),
        );
        // Our own place in the queue needs its lease kept alive, and each campaign does that.
        let retry_after = self
            .live_ticket()
            .map_or(remaining, |ticket| remaining.min(ticket.upkeep_in()));
        Leader {
            retry_after,
            ..note.leader(term_of(head.create_revision), remaining)
        }
    }

    async fn open_watch(&self, mut range: Value) -> Answer<Watch> {
        range["start_revision"] = self
            .front
            .borrow()
            .revision
            .0
            .saturating_add(1)
            .to_string()
            .into();
        // One who queues cares only for those who leave.
        if self.live_ticket().is_some() {
            range["filters"] = json!(["NOPUT"]);
        }
        self.gateway.watch(range).await
    }
}

#[async_trait(?Send)]
impl Lease for QueueLease {
    async fn campaign(&self) -> Answer<Campaign> {
        let old = self.live_ticket();
        if let Some(grant) = old
            .filter(|ticket| !ticket.upkeep_in().is_zero())
            .and_then(|ticket| self.turn(ticket))
        {
            return Ok(Campaign::Won(grant));
        }
        self.watch.take();
        let kept = match old {
            Some(ticket) => self.keep_alive(ticket, self.look(ticket)).await?,
            None => None,
        };
        let (ticket, txn) = match kept {
            Some(kept) => kept,
            None => {
                let ticket = self.take_ticket().await?;
                (
                    ticket,
                    self.gateway.call("kv/txn", self.look(ticket)).await?,
                )
            }
        };
        let mut reads = txn.reads();
        let (Some(ours), Some(entries)) = (reads.next(), reads.next()) else {
            return Err(Failure::unusable(
                "etcd sent a malformed reply; check the endpoint",
            ));
        };
        let ticket = Ticket {
            place: ours.first().map(|entry| entry.create_revision),
            ..ticket
        };
        let head = entries.first().filter(|_| ticket.place.is_some()).cloned();
        self.front.replace(Front {
            entries,
            revision: txn.header.revision,
        });
        self.ticket.set(Some(ticket));
        let won = self.turn(ticket);
        self.keep_controls(won, reads.next());
        match (won, head) {
            (Some(grant), _) => Ok(Campaign::Won(grant)),
            (None, Some(head)) => Ok(Campaign::Held(
                self.describe(&head, self.remaining(&head).await?),
            )),
            (None, None) => Err(Failure::passing("our key in etcd was deleted")),
        }
    }

    async fn renew(&self) -> Answer<Renewal> {
        let Some(
            ticket @ Ticket {
                place: Some(place), ..
            },
        ) = self.live_ticket()
        else {
            return Ok(Renewal::Lost);
        };
        // With nothing to do, a transaction would be answered without a quorum.
        let step = match ticket.unannounced {
            true => self.layout.put(ticket.lease, &Note::of(&self.bid)),
            false => self.layout.get(ticket.lease),
        };
        // A keepalive succeeds even after the key was deleted.
        let proof = json!({"compare": self.layout.created_at(ticket.lease, place), "success": [step, self.layout.get_controls()]});
        let Some((
            ticket,
            txn @ Txn {
                succeeded: true, ..
            },
        )) = self.keep_alive(ticket, proof).await?
        else {
            return Ok(Renewal::Lost);
        };
        self.ticket.set(Some(Ticket {
            unannounced: false,
            ..ticket
        }));
        self.front.borrow_mut().revision = txn.header.revision;
        self.keep_controls(ticket.grant(), txn.reads().last());
        Ok(ticket.grant().map_or(Renewal::Lost, Renewal::Renewed))
    }

    async fn resign(&self) -> Answer<()> {
        let Some(ticket) = self.ticket.get() else {
            return Ok(());
        };
        self.ticket.set(Some(Ticket {
            spent: true,
            ..ticket
        }));
        self.gateway.revoke(ticket.lease).await?;
        self.ticket.take();
        Ok(())
    }

    async fn leader(&self) -> Answer<Option<Leader>> {
        let Range { header, kvs, .. } =
            self.gateway.call("kv/range", self.layout.oldest(1)).await?;
        self.front.borrow_mut().revision = header.revision;
        let Some(head) = kvs.first() else {
            return Ok(None);
        };
        Ok(Some(self.describe(head, self.remaining(head).await?)))
    }

    async fn watch(&self) -> Answer<Option<Leader>> {
        let mut watch = match self.watch.take() {
            Some(watch) => watch,
            None => self.open_watch(self.layout.queue()).await?,
        };
        loop {
            let changes = watch.next().await?;
            let Some(ticket) = self.live_ticket() else {
                self.watch.set(Some(watch));
                return self.leader().await;
            };
            let ours = self.layout.key(ticket.lease);
            let is_deleted = |key: &str| {
                changes
                    .iter()
                    .any(|change| change.deleted_key() == Some(key))
            };
            let mut front = self.front.borrow_mut();
            let new_head = front
                .entries
                .first()
                .is_none_or(|head| is_deleted(&head.key));
            front.entries.retain(|entry| !is_deleted(&entry.key));
            if is_deleted(&ours) {
                front.entries.clear();
                self.ticket.set(Some(Ticket {
                    place: None,
                    ..ticket
                }));
            } else if !new_head {
                continue;
            }
            self.watch.set(Some(watch));
            // Asking for the new leader's time would make the whole queue call at each hand-over.
            return Ok(front
                .entries
                .first()
                .filter(|head| head.key != ours)
                .map(|head| self.describe(head, ticket.ttl)));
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
        let watch = self.open_watch(json!({"key": self.layout.key(ticket.lease)}));
        let change = async { watch.await?.next().await };
        if change.await.is_err() {
            // The next renewal opens a new watch.
            std::future::pending::<()>().await;
        }
    }

    fn take_controls(&self, won: Option<Term>) -> Option<Reading> {
        self.controls.take(won)
    }

    async fn receipts(&self) -> Answer<String> {
        let key = json!({"key": self.layout.receipts_key()});
        let range: Range = self.gateway.call("kv/range", key).await?;
        Ok(range.kvs.first().map(Entry::text).unwrap_or_default())
    }

    async fn set_receipts(&self, text: &str) -> Answer<bool> {
        let Some(Ticket {
            lease,
            place: Some(place),
            ..
        }) = self.live_ticket()
        else {
            return Ok(false);
        };
        let put =
            json!({"request_put": {"key": self.layout.receipts_key(), "value": encode(text)}});
        let guarded = json!({"compare": self.layout.created_at(lease, place), "success": [put]});
        let txn: Txn = self.gateway.call("kv/txn", guarded).await?;
        Ok(txn.succeeded)
    }
}
