//! What a store must write: a [`Store`]. Only one that cannot compare and swap adds a [`Lease`].
//!
//! Both only store. What the stored text means is decided above them, once for all stores.
//!
//! Any call may be dropped before it answers, and calls may overlap. A failure means "outcome
//! unknown": only a well-formed answer is a win or a loss.

use super::names::{self, Part, RoomName};
use crate::core::entry::{Entry, Expected, Read, Write, Written};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::{Campaign, Capabilities, Leader, Renewal, Term};
use crate::core::note::Note;
use crate::core::rounds::Rounds;
use crate::core::settings::Settings;
use crate::core::sightings::Sightings;
use crate::core::time::{WallTime, millis};
use crate::sys::clock;
use async_trait::async_trait;
use futures_util::stream::{self, LocalBoxStream};
use std::rc::Rc;
use std::time::Duration;

/// One connection to a store. Many leases share it.
#[async_trait(?Send)]
pub trait Store {
    fn capabilities(&self) -> Capabilities;

    /// Must see every write that was acknowledged before it began.
    async fn get(&self, key: Key<'_>) -> Answer<Read>;

    /// Compares and swaps. An entry's version changes with each renewal, and so must a record's
    /// with each write.
    async fn put(&self, key: Key<'_>, expected: Expected<'_>, write: &Write) -> Answer<Written>;

    /// What all rooms hold, a page at a time and in any order. `after` is the last page's `next`.
    async fn list(&self, after: Option<&str>) -> Answer<Page>;

    /// News of these parts of a room, and perhaps of others. The first item is
    /// [`Change::Unknown`], once nothing later can be missed.
    ///
    /// With no news, a standby looks when the lease would end, and a leader at each renewal.
    fn watch(self: Rc<Self>, _room: &str, _parts: &[Part]) -> Changes {
        Box::pin(stream::pending())
    }

    /// For `doctor`: what would weaken the promise on this store as it is set up, each with its cure.
    async fn audit(&self, _room: &str) -> Answer<Vec<String>> {
        Ok(vec![])
    }

    /// Before a campaign or a pause: fails, with the cure, if the store as it is set up could lose
    /// or double `part` in a way that no wait makes up for.
    async fn require_safe(&self, _part: Part) -> Answer<()> {
        Ok(())
    }

    /// The store's own lease, in place of the one that is built on `get` and `put`.
    fn native_lease(&self, _bid: &Bid) -> Option<Box<dyn Lease>> {
        None
    }

    /// Has the store stamp a held lease with its time, if `read` shows none, so that candidates who
    /// cannot stay will know when it is over.
    async fn start_stamps(&self, _key: Key<'_>, _read: &Read) {}

    /// How long a standby should hold back, to leave requests for the leaders.
    fn rate_limit_pause(&self) -> Duration {
        Duration::ZERO
    }

    async fn new_room(&self) -> Answer<String> {
        Ok(names::random_token())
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

    /// Gives up whatever this holds or queues for.
    async fn resign(&self) -> Answer<()>;

    /// Never campaigns.
    async fn leader(&self) -> Answer<Option<Leader>>;

    /// Waits for news of the lease or the controls. `None` means that a campaign may now succeed.
    /// An expiry need not be noticed, since callers also look again after [`Leader::retry_after`].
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

/// For a store with a native lease, which is asked to `put` nothing but records.
pub fn only_text(write: &Write) -> &str {
    match write {
        Write::Text(text) => text,
        _ => unreachable!("a native lease makes its own writes"),
    }
}

/// Names one entry.
#[derive(Clone, Copy, Debug)]
pub struct Key<'a> {
    pub room: &'a str,
    pub part: Part,
}

impl<'a> Key<'a> {
    pub fn new(room: &'a str, part: Part) -> Self {
        Self { room, part }
    }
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

    /// The bid of a run.
    pub fn of(settings: &Settings) -> Self {
        Self {
            tick: settings.rounds.as_ref().map(Rounds::stored_tick),
            stay: settings.stay(),
            slots: settings.slot_count(),
            ..Self::new(&settings.room, &settings.candidate, settings.timing.ttl)
        }
    }

    /// For a command that looks once, and never campaigns.
    pub fn onlooker(room: &str, store: &dyn Store) -> Self {
        Self {
            stay: Some(Duration::ZERO),
            ..Self::new(room, "", store.capabilities().default_ttl)
        }
    }

    /// For a win at this moment.
    pub fn note(&self) -> Note {
        Note {
            id: self.candidate.clone(),
            since: Some(clock::wall()),
            tick: self.tick,
            ttl_ms: Some(millis(self.ttl)),
            slots: (self.slots > 1).then_some(self.slots),
            bid: None,
        }
    }
}

/// A record as it was read.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// Empty if there is no such record.
    pub text: String,
    /// The store's clock, if it showed it.
    pub at: Option<WallTime>,
}

impl From<&Read> for Reading {
    fn from(read: &Read) -> Self {
        Self {
            text: read.text().to_owned(),
            at: read.at,
        }
    }
}

/// It is not used again after a failure.
pub type Changes = LocalBoxStream<'static, Answer<Change>>;

/// What is worth another look.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Of(Part),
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

impl Page {
    /// Set `at` first.
    pub fn add(&mut self, room: &RoomName, part: Part, entry: Entry) {
        let text = entry.text.clone();
        let mut add = |item| self.items.push((room.clone(), item));
        if let Part::Slot(slot) = part {
            let read = Read {
                entry: Some(entry),
                at: self.at,
                ..Read::default()
            };
            let leader = Sightings::at_a_glance(&read, clock::now());
            add(Item::Slot(slot, leader));
        }
        match part {
            Part::Slot(0) => add(Item::Receipts(text)),
            Part::Ledger => add(Item::Ledger(text)),
            Part::Controls => add(Item::Controls(text)),
            Part::Slot(_) | Part::Probe | Part::Output | Part::Receipt(_) => {}
        }
    }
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
