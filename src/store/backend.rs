//! What a store must write: a [`Backend`] and its [`Lease`].
//!
//! Both only store. What the stored text means is decided above them, once for all stores.
//!
//! Any call may be dropped before it answers, and calls may overlap. A failure means "outcome
//! unknown": only a well-formed answer is a win or a loss.

use super::names::{self, Part, RoomName};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::{Campaign, Capabilities, Leader, Renewal, Term};
use crate::core::time::WallTime;
use async_trait::async_trait;
use futures_util::stream::LocalBoxStream;
use std::rc::Rc;
use std::time::Duration;

/// One connection to a store. Many leases share it.
#[async_trait(?Send)]
pub trait Backend {
    fn capabilities(&self) -> Capabilities;

    /// Sends nothing yet.
    fn lease(self: Rc<Self>, bid: Bid) -> Box<dyn Lease>;

    /// Must see every write that was acknowledged before it began.
    async fn read(&self, room: &str, record: Part) -> Answer<Stored>;

    /// Compares and swaps: `false` if the record's version is no longer `over`.
    async fn write(&self, room: &str, record: Part, over: Option<&str>, text: &str)
    -> Answer<bool>;

    /// News of the room's controls and of its first `slots` leases, over as few connections as the
    /// store allows. The first item is [`Change::Unknown`], once nothing later can be missed.
    ///
    /// A store that cannot notify yields `Unknown` at its own pace. With no `slots` it stays silent,
    /// as a leader reads the controls at each renewal anyway.
    fn changes(self: Rc<Self>, room: &str, slots: u8) -> Changes;

    /// Before a chore, or our exit: waits up to 2 s while the store is busy with hand-overs.
    async fn give_way(&self) {}

    /// How long the last run in `slot` may still be giving way, before it writes down its end.
    async fn history_delay(&self, _room: &str, _slot: u8) -> Answer<Duration> {
        Ok(Duration::ZERO)
    }

    /// What all rooms hold, a page at a time and in any order. `after` is the last page's `next`.
    /// A store that keeps no data leaves this out.
    async fn list(&self, _after: Option<&str>) -> Answer<Page> {
        Err(keeps_no_data())
    }

    async fn new_room(&self) -> Answer<String> {
        Ok(names::random_token())
    }

    /// For `doctor`: what would weaken the promise on this store as it is set up, each with its cure.
    async fn audit(&self, _room: &str) -> Answer<Vec<String>> {
        Ok(vec![])
    }

    /// What it has come across since the last call, and every user must be told. Each is given once.
    fn take_warnings(&self) -> Vec<String> {
        vec![]
    }

    /// Before we exit: ends what dropped calls have left running in the store. It gets a second.
    async fn close(&self) {}
}

/// One bid for one room. It keeps the secret that proves ownership to itself.
#[async_trait(?Send)]
pub trait Lease {
    async fn campaign(&self) -> Answer<Campaign>;

    async fn renew(&self) -> Answer<Renewal>;

    /// Gives up whatever this holds or queues for. The next campaign is a new bid.
    async fn resign(&self) -> Answer<()>;

    /// Only reads.
    async fn leader(&self) -> Answer<Option<Leader>>;

    /// Waits for news of the room. `None` means that a campaign may now succeed. An expiry need
    /// not be noticed, since callers also look again after [`Leader::retry_after`].
    async fn watch(&self) -> Answer<Option<Leader>>;

    /// While we lead: waits for a reason to renew early, to see if the lease is still ours.
    async fn renewal_needed(&self) {
        std::future::pending().await
    }

    /// The room's controls, if they came with the last answer, which saves a request.
    ///
    /// With `won`, they must be no older than that win. Without, they came with news of a leader.
    fn take_controls(&self, _won: Option<Term>) -> Option<Reading> {
        None
    }

    /// The text that is kept with the lease from holder to holder, or an empty one.
    /// A store that keeps no data leaves out this and the next.
    async fn receipts(&self) -> Answer<String> {
        Err(keeps_no_data())
    }

    /// Replaces that text. `false` if the lease has passed to another.
    async fn set_receipts(&self, _text: &str) -> Answer<bool> {
        Err(keeps_no_data())
    }
}

pub fn keeps_no_data() -> Failure {
    Failure::unusable("this store keeps no data; use another store")
}

/// Who asks for which room, and on what terms.
#[derive(Clone, Debug)]
pub struct Bid {
    pub room: String,
    /// Which of the room's leases.
    pub part: Part,
    /// Of how many slots the candidate would take any. Goes into the leader's note.
    pub slots: u8,
    pub candidate: String,
    pub ttl: Duration,
    /// Goes into the leader's note.
    pub tick: Option<WallTime>,
    /// How long the candidate will wait for the room, if not for ever.
    pub stay: Option<Duration>,
}

impl Bid {
    /// For the room's own lease, by a candidate that waits for ever.
    pub fn new(room: &str, candidate: &str, ttl: Duration) -> Self {
        Self {
            room: room.to_owned(),
            part: Part::Slot(0),
            slots: 1,
            candidate: candidate.to_owned(),
            ttl,
            tick: None,
            stay: None,
        }
    }

    /// For a command that looks once, and never campaigns.
    pub fn onlooker(room: &str, backend: &dyn Backend) -> Self {
        Self {
            stay: Some(Duration::ZERO),
            ..Self::new(room, "", backend.capabilities().default_ttl)
        }
    }

    /// For stores that count in seconds. Rounding up never shortens the window for renewals.
    pub fn ttl_seconds(&self) -> u64 {
        self.ttl.as_secs() + u64::from(self.ttl.subsec_nanos() > 0)
    }
}

/// A record as it was read.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    pub reading: Reading,
    /// Means something only to the backend. `None` if there is no such record.
    pub version: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// Empty if there is no such record.
    pub text: String,
    /// The store's clock, if it showed it.
    pub at: Option<WallTime>,
}

/// It is not used again after a failure.
pub type Changes = LocalBoxStream<'static, Answer<Change>>;

/// What is worth another look.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Slot(u8),
    Controls,
    Unknown,
}

#[derive(Default)]
pub struct Page {
    pub items: Vec<(RoomName, Item)>,
    /// The store's clock, if it showed it.
    pub at: Option<WallTime>,
    /// `None` on the last page.
    pub next: Option<String>,
}

/// A piece of a room. A room's pieces may be on different pages.
pub enum Item {
    /// A lease that has been used, and who holds it now. Of several for one slot, the lowest term
    /// leads.
    Slot(u8, Option<Leader>),
    Receipts(String),
    Ledger(String),
    Controls(String),
}
