//! Reads all that there is to know of one room.

use super::Room;
use super::names::{self, Part};
use super::pieces::Pieces;
use super::records::parse_controls;
use super::traits::{Bid, Lease};
use crate::core::controls::MOST_SLOTS;
use crate::core::failure::{Answer, FailureKind};
use crate::core::overview::Overview;
use crate::net::within;
use std::rc::Rc;
use std::time::Duration;

/// Long enough for a run that has just ended to be written down.
pub const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

impl Room {
    /// A lease of this room that is only looked at.
    pub fn onlooker(&self, slot: u8) -> Box<dyn Lease> {
        let bid = Bid {
            part: Part::Slot(slot),
            ..Bid::onlooker(&self.name, &*self.store)
        };
        Rc::clone(&self.store).lease(bid)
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
        let keeps_data = self.store.capabilities().keeps_data();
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
