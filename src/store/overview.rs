//! Reads all that there is to know of a room, or of every room.

use super::Room;
use super::names::{self, Part};
use super::records::parse_controls;
use super::traits::{Bid, Item, Lease, Reading, Store};
use crate::core::controls::{Controls, MOST_SLOTS};
use crate::core::failure::{Answer, FailureKind};
use crate::core::lease::Leader;
use crate::core::ledger::Ledger;
use crate::core::overview::{Contents, Overview};
use crate::core::receipts;
use crate::core::schedule::Schedule;
use crate::net::within;
use crate::sys::clock;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

/// Long enough for a run that has just ended to be written down.
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

/// A room's parts as the store has them.
#[derive(Default)]
struct Pieces {
    plain_name: Option<String>,
    leaders: Vec<Option<Leader>>,
    receipts: String,
    ledger: String,
    controls: Reading,
}

impl Room {
    /// A lease of this room that is only looked at.
    pub fn onlooker(&self, slot: u8) -> Box<dyn Lease> {
        let bid = Bid {
            part: Part::Slot(slot),
            ..Bid::onlooker(&self.name, &*self.backend)
        };
        Rc::clone(&self.backend).lease(bid)
    }

    /// Looks again if a run seems to have vanished, as its end may be about to be written down.
    /// Each look gets `timeout`.
    pub async fn overview(&self, timeout: Duration) -> Answer<Overview> {
        let overview = within(timeout, self.glance()).await?;
        if !overview.has_just_vanished() {
            return Ok(overview);
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
        within(timeout, self.glance()).await
    }

    /// One look, in which a run that has only just ended can seem to have vanished.
    pub async fn glance(&self) -> Answer<Overview> {
        let keeps_data = self.backend.capabilities().keeps_data();
        let mut pieces = Pieces {
            plain_name: Some(self.name.clone()),
            ..Pieces::default()
        };
        // The ledger comes before the leases, or a run that begins between the two would seem gone.
        if keeps_data {
            pieces.ledger = match self.read(Part::Ledger).await {
                Err(failure) if failure.kind == FailureKind::Denied => String::new(),
                ledger => ledger?.text,
            };
        }
        let first = self.lease.leader().await?;
        let mut slots = first
            .as_ref()
            .map_or(1, |leader| leader.slots.min(MOST_SLOTS));
        pieces.leaders.push(first);
        if keeps_data {
            pieces.controls = match self.lease.take_controls(None) {
                Some(controls) => controls,
                None => self.read(Part::Controls).await?,
            };
            slots =
                slots.max(parse_controls(&pieces.controls).map_or(1, |controls| controls.slots()));
            pieces.receipts = self.lease.receipts().await?;
        }
        for slot in 1..slots {
            pieces.leaders.push(self.onlooker(slot).leader().await?);
        }
        Ok(pieces.assemble(&names::hashed(&self.name), keeps_data))
    }
}

/// Every room that is not forgotten, by name. Each page gets `timeout`.
pub async fn list(backend: &dyn Store, timeout: Duration) -> Answer<Vec<Overview>> {
    let rooms = read_all(backend, timeout).await?;
    if !rooms.iter().any(Overview::has_just_vanished) {
        return Ok(rooms);
    }
    tokio::time::sleep(BETWEEN_LOOKS).await;
    Ok(merge_looks(rooms, read_all(backend, timeout).await?))
}

/// The pages are not of one moment either. So a run has vanished only if both looks say so.
fn merge_looks(first: Vec<Overview>, second: Vec<Overview>) -> Vec<Overview> {
    let mut first: HashMap<_, _> = first
        .into_iter()
        .map(|room| (room.name().to_owned(), room))
        .collect();
    let choose = |again: Overview| match first.remove(again.name()) {
        Some(before) if !before.has_just_vanished() => before,
        _ => again,
    };
    second.into_iter().map(choose).collect()
}

async fn read_all(backend: &dyn Store, timeout: Duration) -> Answer<Vec<Overview>> {
    let mut rooms: HashMap<String, Pieces> = HashMap::new();
    let mut after = None;
    loop {
        let page = within(timeout, backend.list(after.as_deref())).await?;
        for (name, item) in page.items {
            let pieces = rooms.entry(name.hashed).or_default();
            pieces.plain_name = pieces.plain_name.take().or(name.plain);
            match item {
                Item::Slot(slot, leader) => pieces.add_leader(slot, leader),
                Item::Receipts(text) => pieces.receipts = text,
                Item::Ledger(text) => pieces.ledger = text,
                Item::Controls(text) => pieces.controls = Reading { text, at: page.at },
            }
        }
        after = page.next;
        if after.is_none() {
            break;
        }
    }
    let all = rooms
        .into_iter()
        .map(|(hashed, pieces)| pieces.assemble(&hashed, true));
    let mut listed: Vec<_> = all.filter(|room| !room.is_forgotten()).collect();
    listed.sort_by(|one, other| one.name().cmp(other.name()));
    Ok(listed)
}

impl Pieces {
    fn add_leader(&mut self, slot: u8, leader: Option<Leader>) {
        let slot = usize::from(slot);
        self.leaders.resize(self.leaders.len().max(slot + 1), None);
        let contenders = self.leaders[slot].take().into_iter().chain(leader);
        self.leaders[slot] = contenders.min_by_key(|leader| leader.term);
    }

    fn assemble(mut self, hashed: &str, keeps_runs: bool) -> Overview {
        let mut damage = vec![];
        let receipts = receipts::parse(&self.receipts).unwrap_or_else(|failure| {
            damage.push(failure.message);
            vec![]
        });
        let ledger = Ledger::parse(&self.ledger).unwrap_or_else(|error| {
            damage.push(format!("{error:#}; 'lead-exec forget' clears it"));
            Ledger::default()
        });
        let controls = parse_controls(&self.controls).unwrap_or_else(|failure| {
            damage.push(failure.message);
            Controls::empty(clock::wall())
        });
        let schedule = ledger.schedule.as_ref().and_then(|watched| {
            let explain = |error: &anyhow::Error| {
                damage.push(format!(
                    "its schedule cannot be watched from here: {error:#}"
                ))
            };
            let zone = |name: Option<&str>| name.map_or_else(clock::host_zone, clock::zone);
            Schedule::load(&watched.stored, zone)
                .inspect_err(explain)
                .ok()
        });
        let is_true = |name: &&String| names::hashed(name) == hashed;
        let name = [&self.plain_name, &ledger.room, &controls.room]
            .into_iter()
            .flatten()
            .find(is_true);
        let name = name.map_or(hashed, String::as_str).to_owned();
        self.leaders
            .resize(self.leaders.len().max(controls.slots().into()), None);
        Overview::new(Contents {
            name,
            at: clock::wall(),
            keeps_runs,
            leaders: self.leaders,
            receipts,
            ledger,
            schedule,
            controls,
            damage,
        })
    }
}
