//! A Kubernetes Lease.
//!
//! The server only compares and swaps; expiry is ours to judge. The holder's `renewTime` is never
//! compared with a clock. A lease is over once *we* have seen it unchanged for its whole duration.
//! A candidate that cannot stay that long goes by the API server's own time stamps.

mod api;
mod lease;

use super::names::Claim;
use super::{Bid, Store, whole_seconds};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::{Campaign, Grant, Leader, Renewal};
use crate::core::receipts;
use crate::core::receipts::Receipt;
use crate::core::time::{Moment, WallTime};
use crate::net::Credentials;
use crate::sys::clock;
use anyhow::Result;
use api::{Api, Watch};
use async_trait::async_trait;
use lease::Lease;
use reqwest::Url;
use std::cell::{Cell, RefCell};
use std::time::Duration;

/// The server's stamps are in whole seconds, and its replicas' clocks may differ a little.
const SERVER_CLOCK_SLACK: Duration = Duration::from_secs(2);
/// A write is tried again this often if the Lease changed under it.
const CONFLICTS: usize = 8;

pub struct Kubernetes {
    api: Api,
    bid: Bid,
    claim: Claim,
    seen: RefCell<Option<Sighting>>,
    /// What our last write returned, and when that grant runs out.
    held: RefCell<Option<(Lease, Moment)>>,
    /// Taken out while in use, so that dropping a silent watch closes it.
    watch: Cell<Option<Watch>>,
}

struct Sighting {
    lease: Lease,
    expires_at: Moment,
}

impl Kubernetes {
    pub fn new(
        url: &Url,
        in_cluster: bool,
        namespace: Option<&str>,
        credentials: Credentials,
        bid: Bid,
    ) -> Result<Self> {
        let api = Api::new(url, in_cluster, namespace, credentials, &bid.room)?;
        Ok(Self {
            api,
            bid,
            claim: Claim::default(),
            seen: RefCell::default(),
            held: RefCell::default(),
            watch: Cell::default(),
        })
    }

    /// Who leads, now that we have received `lease`.
    fn judge(&self, lease: Option<&Lease>, server_time: Option<WallTime>) -> Option<Leader> {
        let (now, mut seen) = (clock::now(), self.seen.borrow_mut());
        let is_replacement = |lease: &Lease| {
            seen.as_ref()
                .is_some_and(|seen| !lease.is_same_object(&seen.lease))
        };
        // The holder of a deleted Lease does not know yet, so we still wait out what we saw.
        if let Some(lease) =
            lease.filter(|lease| lease.duration(self.bid.ttl).is_some() || !is_replacement(lease))
        {
            let unchanged = seen.take().filter(|seen| seen.lease.is_same_tenure(lease));
            let duration = lease.duration(self.bid.ttl)?;
            let mut expires_at = unchanged.map_or(now + duration, |seen| seen.expires_at);
            if let (true, Some(server_time), Some(written)) =
                (self.bid.hurried, server_time, lease.last_written())
            {
                expires_at = expires_at
                    .min(now + (written + duration + SERVER_CLOCK_SLACK).since(server_time));
            }
            *seen = Some(Sighting {
                lease: lease.clone(),
                expires_at,
            });
        }
        seen.as_ref()
            .filter(|seen| now < seen.expires_at)
            .map(|seen| seen.lease.leader(seen.expires_at - now))
    }

    /// Writes `lease` as renewed. `None` if it has changed since it was read.
    async fn extend(&self, mut lease: Lease, claim: &str) -> Answer<Option<Grant>> {
        lease.renew(&self.bid);
        let (ttl, counted_from) = (
            Duration::from_secs(whole_seconds(self.bid.ttl)),
            clock::now(),
        );
        let Some(written) = self.api.update(&lease).await? else {
            return Ok(None);
        };
        let term = written.term().filter(|term| {
            Some(*term) == lease.term()
                && written.is_held_by(&self.bid, claim)
                && written.duration(ttl) == Some(ttl)
        });
        let term = term.ok_or_else(|| {
            Failure::unusable("the Kubernetes API did not keep the Lease as written; check its admission webhooks")
        })?;
        self.held.replace(Some((written, counted_from + ttl)));
        self.seen.take();
        Ok(Some(Grant {
            term,
            ttl,
            counted_from,
        }))
    }

    /// Runs `write` on our Lease until it meets no conflict. `None` if the Lease is not ours.
    ///
    /// A conflict is no loss: a new label causes one, and so does a write of ours that timed out.
    async fn change_ours<T>(
        &self,
        claim: &str,
        write: impl AsyncFn(Lease) -> Answer<Option<T>>,
    ) -> Answer<Option<T>> {
        let mut known = self
            .held
            .borrow()
            .clone()
            .map(|(lease, _)| lease)
            .filter(|lease| lease.is_held_by(&self.bid, claim));
        for _ in 0..CONFLICTS {
            let lease = match known.take() {
                Some(lease) => Some(lease),
                None => self.api.get().await?.0,
            };
            let Some(lease) = lease.filter(|lease| lease.is_held_by(&self.bid, claim)) else {
                return Ok(None);
            };
            if let Some(result) = write(lease).await? {
                return Ok(Some(result));
            }
        }
        Err(keeps_changing())
    }
}

fn keeps_changing() -> Failure {
    Failure::passing("the Lease keeps changing under our writes")
}

#[async_trait(?Send)]
impl Store for Kubernetes {
    async fn campaign(&self) -> Answer<Campaign> {
        for _ in 0..CONFLICTS {
            let (found, server_time) = self.api.get().await?;
            // A write of ours may have won without our hearing of it.
            let is_ours = found
                .as_ref()
                .zip(self.claim.token())
                .is_some_and(|(lease, claim)| lease.is_held_by(&self.bid, &claim));
            if !is_ours && let Some(leader) = self.judge(found.as_ref(), server_time) {
                return Ok(Campaign::Held(leader));
            }
            let found = match found {
                Some(lease) => Some(lease),
                None => self.api.create().await?,
            };
            let Some(mut lease) = found else { continue };
            let claim = self.claim.for_bid();
            if !is_ours {
                lease.acquire(&self.bid, &claim)?;
            }
            if let Some(grant) = self.extend(lease, &claim).await? {
                self.watch.take();
                return Ok(Campaign::Won(grant));
            }
        }
        Err(keeps_changing())
    }

    async fn renew(&self) -> Answer<Renewal> {
        // The server would renew an expired lease without a word.
        let is_unexpired = self
            .held
            .borrow()
            .as_ref()
            .is_some_and(|(_, until)| clock::now() < *until);
        let Some(claim) = self.claim.token().filter(|_| is_unexpired) else {
            return Ok(Renewal::Lost);
        };
        let grant = self
            .change_ours(&claim, async |lease| self.extend(lease, &claim).await)
            .await?;
        Ok(grant.map_or(Renewal::Lost, Renewal::Renewed))
    }

    async fn resign(&self) -> Answer<()> {
        let Some(claim) = self.claim.for_resigning() else {
            return Ok(());
        };
        let release = async |mut lease: Lease| {
            lease.release();
            self.api.update(&lease).await
        };
        self.change_ours(&claim, release).await.map(drop)
    }

    async fn leader(&self) -> Answer<Option<Leader>> {
        let (found, server_time) = self.api.get().await?;
        Ok(self.judge(found.as_ref(), server_time))
    }

    async fn watch(&self) -> Answer<Option<Leader>> {
        let mut watch = match self.watch.take() {
            Some(watch) => watch,
            None => self.api.watch().await?,
        };
        let lease = watch.next().await?;
        self.watch.set(Some(watch));
        Ok(self.judge(lease.as_ref(), None))
    }

    async fn receipts(&self) -> Answer<Vec<Receipt>> {
        self.api
            .get()
            .await?
            .0
            .map_or(Ok(vec![]), |lease| receipts::parse(lease.receipts()))
    }

    async fn record(&self, receipt: &Receipt) -> Answer<()> {
        let claim = self.claim.token().ok_or_else(receipts::lease_is_gone)?;
        let append = async |mut lease: Lease| {
            lease.set_receipts(receipts::appended(
                receipts::parse(lease.receipts())?,
                receipt,
            ));
            self.api.update(&lease).await
        };
        self.change_ours(&claim, append)
            .await?
            .map(drop)
            .ok_or_else(receipts::lease_is_gone)
    }
}
