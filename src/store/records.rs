//! Changing a room's records, by compare-and-swap.

use super::backend::{Changes, Reading, Stored};
use super::names::Part;
use super::{Room, SETTLE};
use crate::core::controls::{Amendment, Controls};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::Term;
use crate::sys::clock;
use futures_util::FutureExt;
use std::rc::Rc;
use std::time::Duration;

/// With 64 slots that end together, that many writers can meet.
const CONFLICTS: u64 = 40;

impl Room {
    pub async fn read(&self, record: Part) -> Answer<Reading> {
        Ok(self.backend.read(&self.name, record).await?.reading)
    }

    /// Spares the next edit of the ledger its read, unless another writes first.
    pub async fn read_ledger_ahead(&self) {
        let stored = self.backend.read(&self.name, Part::Ledger).await;
        self.ledger_read_ahead.set(stored.ok());
    }

    /// Shows `edit` the record until no other writer comes between. It gives the new text, and
    /// what to return. A text that is unchanged is not written.
    pub async fn edit<T>(
        &self,
        record: Part,
        edit: impl AsyncFn(&Reading) -> Answer<(String, T)>,
    ) -> Answer<T> {
        // What was read ahead may be stale, so nothing but a successful swap can come of it.
        if record == Part::Ledger
            && let Some(stored) = self.ledger_read_ahead.take()
            && let Ok((text, result)) = edit(&stored.reading).await
            && self.swap(record, &stored, &text).await?
        {
            return Ok(result);
        }
        for conflicts in 0..CONFLICTS {
            let stored = self.backend.read(&self.name, record).await?;
            let (text, result) = edit(&stored.reading).await?;
            if text == stored.reading.text || self.swap(record, &stored, &text).await? {
                return Ok(result);
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(0..=conflicts * 5))).await;
        }
        Err(Failure::passing(
            "the room's record keeps changing under our writes",
        ))
    }

    async fn swap(&self, record: Part, old: &Stored, text: &str) -> Answer<bool> {
        let version = old.version.as_deref();
        self.backend.write(&self.name, record, version, text).await
    }

    pub async fn controls(&self) -> Answer<Controls> {
        if !self.backend.capabilities().keeps_data() {
            return Ok(Controls::empty(clock::wall()));
        }
        parse_controls(&self.read(Part::Controls).await?)
    }

    /// Those that came with the lease's last answer, else fresh ones. See `Lease::take_controls`.
    pub async fn controls_that_came_with(&self, won: Option<Term>) -> Answer<Controls> {
        match self.lease.take_controls(won) {
            Some(reading) => parse_controls(&reading),
            None => self.controls().await,
        }
    }

    /// Waits until the controls may have changed. If the store cannot tell, that is for ever.
    pub async fn controls_changed(&self) -> Answer<()> {
        let open = || -> Changes {
            let backend = Rc::clone(&self.backend);
            let changes = Rc::clone(&backend).changes(&self.name, 0);
            let settled = async move {
                tokio::time::sleep(SETTLE).await;
                backend.give_way().await;
                changes
            };
            Box::pin(settled.flatten_stream())
        };
        if !self.backend.capabilities().keeps_data() {
            return std::future::pending().await;
        }
        self.controls_feed.next(open).await.map(drop)
    }

    /// Gives the controls as changed. `change` may run more than once.
    pub async fn change_controls(&self, change: impl Fn(&mut Controls)) -> Answer<Controls> {
        let edit = async |found: &Reading| {
            let before = parse_controls(found)?;
            let mut after = before.clone();
            change(&mut after);
            let text = if after == before {
                found.text.clone()
            } else {
                after.room = Some(self.name.clone());
                after.to_json()
            };
            Ok((text, after))
        };
        self.edit(Part::Controls, edit).await
    }

    pub async fn amend(&self, amendment: &Amendment) -> Answer<Controls> {
        self.change_controls(|controls| controls.amend(amendment))
            .await
    }
}

pub fn parse_controls(reading: &Reading) -> Answer<Controls> {
    Controls::parse(&reading.text, reading.at.unwrap_or_else(clock::wall))
}
