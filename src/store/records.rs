//! Changing a room's records, by compare-and-swap.

use super::names::Part;
use super::traits::Reading;
use super::{Room, SETTLE};
use crate::core::controls::{Amendment, Controls};
use crate::core::entry::{Write, Written};
use crate::core::failure::{Answer, Failure};
use crate::core::kept_output::KeptOutput;
use crate::core::lease::Term;
use crate::core::ledger::Run;
use crate::sys::clock;
use std::time::Duration;

/// With 64 slots that end together, that many writers can meet.
const CONFLICTS: u64 = 40;

impl Room {
    pub async fn read(&self, record: Part) -> Answer<Reading> {
        Ok(Reading::from(&self.store.get(self.key(record)).await?))
    }

    /// Shows `edit` the record until no other writer comes between. It gives the new text, and
    /// what to return. A text that is unchanged is not written.
    pub async fn edit<T>(
        &self,
        record: Part,
        edit: impl AsyncFn(&Reading) -> Answer<(String, T)>,
    ) -> Answer<T> {
        for conflicts in 0..CONFLICTS {
            let read = self.store.get(self.key(record)).await?;
            let (text, result) = edit(&Reading::from(&read)).await?;
            if text == read.text() && !self.has_unconfirmed_write.get() {
                return Ok(result);
            }
            let write = Write::Text(text);
            self.has_unconfirmed_write.set(true);
            let written = self.store.put(self.key(record), read.expected(), &write);
            let written = written.await?;
            self.has_unconfirmed_write.set(false);
            if let Written::Done(_) = written {
                return Ok(result);
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(0..=conflicts * 5))).await;
        }
        Err(Failure::transient(
            "the room's record keeps changing under our writes",
        ))
    }

    pub async fn kept_output(&self) -> Answer<KeptOutput> {
        KeptOutput::parse(&self.read(Part::Output).await?.text).map_err(Failure::unusable)
    }

    /// Output that cannot be read is replaced, as nothing depends on it.
    pub async fn keep_output(&self, run: &Run, bytes: &[u8]) -> Answer<()> {
        let add = async |found: &Reading| {
            let mut kept = KeptOutput::parse(&found.text).unwrap_or_default();
            kept.add(run, bytes);
            Ok((kept.into_text(), ()))
        };
        self.edit(Part::Output, add).await
    }

    pub async fn clear_output(&self) -> Answer<()> {
        let clear = async |found: &Reading| match found.text.as_str() {
            "" => Ok((String::new(), ())),
            _ => Ok((KeptOutput::default().into_text(), ())),
        };
        self.edit(Part::Output, clear).await
    }

    pub async fn controls(&self) -> Answer<Controls> {
        if !self.store.capabilities().keeps_data() {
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
        if !self.store.capabilities().keeps_data() {
            return std::future::pending().await;
        }
        if !self.controls_feed.is_open() {
            tokio::time::sleep(SETTLE).await;
        }
        let parts = [Part::Controls];
        let news = self.controls_feed.next(&self.store, &self.name, &parts);
        news.await.map(drop)
    }

    pub fn stop_watching_controls(&self) {
        self.controls_feed.close();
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
