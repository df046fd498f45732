//! A lease as one row.

use super::queue::Queue;
use super::sql::{self, Statement};
use super::{Rows, Topic};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::{Campaign, Grant, Leader, Renewal, Term};
use crate::core::time::{Moment, WallTime, millis};
use crate::store::backend::{Change, Reading};
use crate::store::claim::Claim;
use crate::store::feed::Feed;
use crate::store::names::Part;
use crate::store::note::Note;
use crate::store::piggyback::Piggyback;
use crate::store::{Bid, Lease, names};
use crate::sys::clock;
use async_trait::async_trait;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::cell::{Cell, RefCell};
use std::cmp::Ordering;
use std::rc::Rc;
use std::time::Duration;

#[derive(Deserialize)]
struct Written {
    term: Term,
    #[serde(flatten)]
    extra: Extra,
}

/// What some statements fetch on the side.
#[derive(Deserialize)]
struct Extra {
    controls: Option<String>,
    wall_ms: Option<WallTime>,
}

impl Extra {
    fn controls(self) -> Option<Reading> {
        Some(Reading {
            text: self.controls?,
            at: self.wall_ms,
        })
    }
}

#[derive(Deserialize)]
struct Looked {
    format: u64,
    term: Term,
    holder: String,
    remaining_ms: i64,
    #[serde(flatten)]
    extra: Extra,
}

#[derive(Deserialize)]
struct Kept {
    receipts: String,
}

/// What a change tells a standby without a look.
enum News {
    /// It has seen that, or something later.
    Stale,
    Leader(Option<Leader>),
    Unclear,
}

pub struct RowLease {
    rows: Rc<Rows>,
    bid: Bid,
    name: String,
    controls_name: String,
    controls: Piggyback,
    feed: Feed,
    queue: Rc<Queue>,
    /// The feed was opened for a leader of release 0.1.
    hears_old_release: Cell<bool>,
    claim: Claim,
    /// While someone leads, a standby only reads: a write would lock the leader's row.
    seen: RefCell<Option<Leader>>,
    /// That of the last leader that we saw, even if the room has been vacant since.
    last_term: Cell<Option<Term>>,
    /// A row that vanished is waited out until then, as its leader does not know yet.
    vanished_until: Cell<Option<Moment>>,
}

impl RowLease {
    pub fn new(rows: Rc<Rows>, bid: Bid) -> Self {
        let name = names::for_rows(&bid.room, bid.part);
        Self {
            rows,
            queue: Rc::new(Queue {
                name: name.clone(),
                ..Queue::default()
            }),
            name,
            controls_name: names::for_rows(&bid.room, Part::Controls),
            controls: Piggyback::default(),
            feed: Feed::default(),
            hears_old_release: Cell::default(),
            bid,
            claim: Claim::default(),
            seen: RefCell::default(),
            last_term: Cell::default(),
            vanished_until: Cell::default(),
        }
    }

    async fn row<Row: DeserializeOwned>(
        &self,
        statement: &Statement,
        more: &[&str],
    ) -> Answer<Option<Row>> {
        let parameters = [&[self.name.as_str()], more].concat();
        Ok(self.rows.query(statement, &parameters).await?.pop())
    }

    async fn grant(&self, statement: &Statement, more: &[&str]) -> Answer<Option<Grant>> {
        let counted_from = clock::now();
        let Some(Written { term, extra }) = self.row(statement, more).await? else {
            return Ok(None);
        };
        self.controls.put(Some(term), extra.controls());
        // A leader has no use for news of the lease.
        self.feed.close();
        let ttl = Duration::from_millis(millis(self.bid.ttl));
        Ok(Some(Grant {
            term,
            ttl,
            counted_from,
        }))
    }

    fn ttl_ms(&self) -> String {
        millis(self.bid.ttl).to_string()
    }

    fn leader_in(&self, row: Looked) -> Answer<Option<Leader>> {
        if row.format != 1 {
            return Err(Failure::unusable(format!(
                "the room's row has format {}; upgrade lead-exec",
                row.format
            )));
        }
        self.controls.put(None, row.extra.controls());
        self.vanished_until.take();
        let Ok(remaining_ms @ 1..) = u64::try_from(row.remaining_ms) else {
            return Ok(None);
        };
        let remaining = Duration::from_millis(remaining_ms);
        let note = Note::parse_or(&row.holder, &row.holder);
        Ok(Some(Leader {
            retry_after: self.retry_after(self.next_look(row.term, remaining)),
            ..note.leader(Some(row.term), remaining)
        }))
    }

    /// A new winner may give the room straight back, as when it is being handed over to another.
    /// Where nothing would tell us of that, we look once more.
    fn next_look(&self, term: Term, remaining: Duration) -> Duration {
        let capabilities = self.rows.database.capabilities();
        let last_term = self.last_term.replace(Some(term));
        if capabilities.notifies || last_term.is_none_or(|last| last == term) {
            return remaining;
        }
        remaining.min(capabilities.poll_interval)
    }

    fn retry_after(&self, remaining: Duration) -> Duration {
        let pause = self.rows.database.rate_limit_pause();
        remaining.max(pause) + self.queue.delay.get()
    }

    /// Takes what came with the last change.
    fn news(&self) -> News {
        let announcement = self.queue.announcement.take();
        let seen_term = self.seen.borrow().as_ref().and_then(|leader| leader.term);
        let Some((announced, seen_term)) = announcement.zip(seen_term) else {
            return News::Unclear;
        };
        match (announced.term.cmp(&seen_term), announced.is_win()) {
            (Ordering::Less, _) | (Ordering::Equal, true) => News::Stale,
            (_, false) => News::Leader(None),
            (Ordering::Greater, true) => match announced.winner() {
                // Anyone can send a notification, so none keeps us away for longer than our TTL.
                Some(winner) => News::Leader(Some(Leader {
                    retry_after: self.retry_after(winner.remaining.min(self.bid.ttl)),
                    ..winner
                })),
                None => News::Unclear,
            },
        }
    }

    fn vanished_leader(&self) -> Option<Leader> {
        let leader = self.seen.borrow().clone()?;
        let now = clock::now();
        let until = self
            .vanished_until
            .get()
            .unwrap_or(now + leader.ttl.unwrap_or(self.bid.ttl).max(leader.remaining));
        self.vanished_until.set(Some(until));
        (now < until).then(|| Leader {
            remaining: until - now,
            retry_after: until - now,
            ..leader
        })
    }
}

#[async_trait(?Send)]
impl Lease for RowLease {
    async fn campaign(&self) -> Answer<Campaign> {
        let mut may_be_held = self.seen.borrow().is_some();
        // The room can change hands between our two statements, so go round.
        for _ in 0..8 {
            if may_be_held && let Some(leader) = self.leader().await? {
                return Ok(Campaign::Held(leader));
            }
            let token = self.claim.for_bid();
            let note = Note::of(&self.bid).to_json();
            let parameters = [token.as_str(), &note, &self.ttl_ms()];
            if let Some(grant) = self.grant(&sql::ACQUIRE, &parameters).await? {
                return Ok(Campaign::Won(grant));
            }
            may_be_held = true;
        }
        Err(Failure::passing(
            "the room is vacant at each look, yet cannot be won",
        ))
    }

    async fn renew(&self) -> Answer<Renewal> {
        let Some(token) = self.claim.token() else {
            return Ok(Renewal::Lost);
        };
        let parameters = [token.as_str(), &self.ttl_ms(), &self.controls_name];
        let grant = self.grant(&sql::RENEW, &parameters).await?;
        Ok(grant.map_or(Renewal::Lost, Renewal::Renewed))
    }

    async fn resign(&self) -> Answer<()> {
        let token = self.claim.for_resigning();
        // If the last word was that another leads, there is nothing of ours to release.
        let may_hold = self.seen.borrow().is_none();
        if let Some(token) = token.filter(|_| may_hold) {
            self.row::<Written>(&sql::RELEASE, &[&token]).await?;
        }
        Ok(())
    }

    async fn leader(&self) -> Answer<Option<Leader>> {
        let row: Option<Looked> = self.row(&sql::LOOK, &[&self.controls_name]).await?;
        let leader = match row {
            None => self.vanished_leader(),
            Some(row) => self.leader_in(row)?,
        };
        self.seen.replace(leader.clone());
        Ok(leader)
    }

    async fn watch(&self) -> Answer<Option<Leader>> {
        // Before a leader is seen, the next one may be of any release.
        let hears_old_release = self
            .seen
            .borrow()
            .as_ref()
            .is_none_or(|leader| leader.ttl.is_none());
        if self.hears_old_release.replace(hears_old_release) != hears_old_release {
            self.feed.close();
        }
        let slots = match self.bid.part {
            Part::Slot(slot) => slot + 1,
            _ => 1,
        };
        // One who only looks on would take a standby's place.
        let is_candidate = self.bid.stay != Some(Duration::ZERO);
        let topic = Topic {
            room: self.bid.room.clone(),
            slots,
            hears_old_release,
            queue: is_candidate.then(|| Rc::clone(&self.queue)),
        };
        let open = || Rc::clone(&self.rows.database).changes(topic.clone());
        loop {
            if self.feed.next(open).await? == Change::Controls {
                continue;
            }
            match self.news() {
                News::Stale => {}
                News::Leader(leader) => {
                    self.seen.replace(leader.clone());
                    self.vanished_until.take();
                    return Ok(leader);
                }
                News::Unclear => return self.leader().await,
            }
        }
    }

    fn take_controls(&self, won: Option<Term>) -> Option<Reading> {
        self.controls.take(won)
    }

    async fn receipts(&self) -> Answer<String> {
        let kept: Option<Kept> = self.row(&sql::READ_RECEIPTS, &[]).await?;
        Ok(kept.map(|kept| kept.receipts).unwrap_or_default())
    }

    async fn set_receipts(&self, text: &str) -> Answer<bool> {
        let Some(token) = self.claim.token() else {
            return Ok(false);
        };
        let written: Option<Written> = self.row(&sql::WRITE_RECEIPTS, &[&token, text]).await?;
        Ok(written.is_some())
    }
}
