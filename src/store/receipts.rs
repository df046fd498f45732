//! Where receipts are kept.
//!
//! A store that keeps data has them as one list, with the lease. Any other has each as a record of
//! its own, named after the bucket of time that its round falls into.

use super::Room;
use super::names::Part;
use crate::core::entry::{Expected, Write};
use crate::core::failure::{Answer, Failure};
use crate::core::receipts::{self, Receipt, Round};

impl Room {
    /// Every receipt, oldest first. Only for a store that keeps data.
    pub async fn all_receipts(&self) -> Answer<Vec<Receipt>> {
        receipts::parse(&self.lease.receipts().await?)
    }

    /// If `round` has a receipt, it is among these.
    pub async fn receipts(&self, round: &Round) -> Answer<Vec<Receipt>> {
        if self.store.capabilities().keeps_data() {
            return self.all_receipts().await;
        }
        // A round reaches into the buckets beside its own.
        let own = round.bucket();
        let mut found = vec![];
        for bucket in own.saturating_sub(1)..=own + 1 {
            let read = self.store.get(self.key(Part::Receipt(bucket))).await?;
            if let Some(entry) = read.entry {
                found.push(parse_one(&entry.text)?);
            }
        }
        Ok(found)
    }

    /// Doing it twice changes nothing.
    pub async fn add_receipt(&self, round: &Round, receipt: &Receipt) -> Answer<()> {
        if !self.store.capabilities().keeps_data() {
            if receipt.tick == Receipt::NO_ROUND {
                return Ok(());
            }
            let key = self.key(Part::Receipt(round.bucket()));
            let text = Write::Text(receipts::single(receipt));
            // One that is there already is of the same round, and so as good.
            self.store.put(key, Expected::Absent, &text).await?;
            return Ok(());
        }
        let list = receipts::appended(self.all_receipts().await?, receipt);
        if self.lease.set_receipts(&list).await? {
            Ok(())
        } else {
            Err(receipts::lease_is_gone())
        }
    }
}

/// An unreadable one is an error, since it may be our round's.
fn parse_one(text: &str) -> Answer<Receipt> {
    serde_json::from_str(text).map_err(|error| {
        Failure::unusable(format!(
            "a receipt of this round is unreadable ({error}); try again when it has expired"
        ))
    })
}
