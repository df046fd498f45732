//! Assembles an overview from the parts that a store keeps of a room.

use super::names;
use super::records::parse_controls;
use super::traits::Reading;
use crate::core::controls::Controls;
use crate::core::lease::Leader;
use crate::core::ledger::Ledger;
use crate::core::overview::{Contents, Overview};
use crate::core::receipts;
use crate::core::schedule::Schedule;
use crate::sys::clock;

/// A room's parts as the store has them.
#[derive(Default)]
pub struct Pieces {
    pub plain_name: Option<String>,
    pub leaders: Vec<Option<Leader>>,
    pub receipts: String,
    pub ledger: String,
    pub controls: Reading,
}

impl Pieces {
    pub fn add_leader(&mut self, slot: u8, leader: Option<Leader>) {
        let slot = usize::from(slot);
        self.leaders.resize(self.leaders.len().max(slot + 1), None);
        let contenders = self.leaders[slot].take().into_iter().chain(leader);
        self.leaders[slot] = contenders.min_by_key(|leader| leader.term);
    }

    pub fn assemble(mut self, hashed: &str, keeps_runs: bool) -> Overview {
        let mut damage = vec![];
        let receipts = receipts::parse(&self.receipts).unwrap_or_else(|failure| {
            damage.push(failure.message);
            vec![]
        });
        let mut ledger = Ledger::parse(&self.ledger).unwrap_or_else(|error| {
            damage.push(format!("{error:#}; 'lead-exec forget' clears it"));
            Ledger::default()
        });
        let controls = parse_controls(&self.controls).unwrap_or_else(|failure| {
            damage.push(failure.message);
            Controls::empty(clock::wall())
        });
        if let Some(declared) = controls
            .declaration
            .as_ref()
            .filter(|it| it.governs(&ledger))
        {
            ledger.schedule = Some(declared.schedule.clone());
        }
        let schedule = ledger.schedule.as_ref().and_then(|watched| {
            let explain = |error: &anyhow::Error| {
                damage.push(format!(
                    "its schedule cannot be watched from here: {error:#}"
                ))
            };
            Schedule::load(&watched.stored, clock::zone_or_hosts)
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
