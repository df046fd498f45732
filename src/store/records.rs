//! Changing a room's records, by compare-and-swap.

use super::Room;
use super::backend::Reading;
use super::names::Part;
use crate::core::failure::{Answer, Failure};
use std::time::Duration;

/// With 64 slots that end together, that many writers can meet.
const CONFLICTS: u64 = 40;

impl Room {
    pub async fn read(&self, record: Part) -> Answer<Reading> {
        Ok(self.backend.read(&self.name, record).await?.reading)
    }

    /// Shows `edit` the record until no other writer comes between. It gives the new text, and
    /// what to return. A text that is unchanged is not written.
    pub async fn edit<T>(
        &self,
        record: Part,
        edit: impl AsyncFn(&Reading) -> Answer<(String, T)>,
    ) -> Answer<T> {
        for conflicts in 0..CONFLICTS {
            let stored = self.backend.read(&self.name, record).await?;
            let (text, result) = edit(&stored.reading).await?;
            let version = stored.version.as_deref();
            if text == stored.reading.text
                || self
                    .backend
                    .write(&self.name, record, version, &text)
                    .await?
            {
                return Ok(result);
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(0..=conflicts * 5))).await;
        }
        Err(Failure::passing(
            "the room's record keeps changing under our writes",
        ))
    }
}
