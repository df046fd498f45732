//! A lease as a Lease object. The server only compares and swaps, so expiry is ours to judge.

use super::api::{Api, Watch, Writer};
use super::object::{CONTROLS, Object, SLOT_OF};
use crate::core::expiry::{self, Sighting};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::{Campaign, Grant, Leader, Renewal, Term};
use crate::core::time::{Moment, WallTime};
use crate::store::backend::Reading;
use crate::store::claim::Claim;
use crate::store::names::Part;
use crate::store::piggyback::Piggyback;
use crate::store::{Bid, Lease, names};
use crate::sys::clock;
use async_trait::async_trait;
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

/// A write is tried again this often if the Lease changed under it.
pub const CONFLICTS: usize = 8;

pub struct ObjectLease {
    api: Rc<Api>,
    bid: Bid,
    name: String,
    claim: Claim,
    controls: Piggyback,
    seen: RefCell<Option<Seen>>,
    /// What our last write returned, and when that grant runs out.
    held: RefCell<Option<(Object, Moment)>>,
    /// Taken out while in use, so that dropping a silent watch closes it.
    watch: Cell<Option<Watch>>,
}

/// Another's lease.
struct Seen {
    lease: Object,
    expires_at: Moment,
    is_deleted: bool,
}

impl Seen {
    /// Its holder does not know yet, and may have renewed it unseen until just now.
    fn on_deleted(&mut self, now: Moment, default_ttl: Duration) {
        if !self.is_deleted {
            self.is_deleted = true;
            self.expires_at = now + self.lease.duration(default_ttl).unwrap_or(default_ttl);
        }
    }
}

impl ObjectLease {
    pub fn new(api: Rc<Api>, bid: Bid) -> Self {
        Self {
            api,
            name: names::for_kubernetes(&bid.room, bid.part),
            bid,
            claim: Claim::default(),
            controls: Piggyback::default(),
            seen: RefCell::default(),
            held: RefCell::default(),
            watch: Cell::default(),
        }
    }

    fn labels(&self) -> Value {
        match self.bid.part {
            Part::Slot(1..) => json!({SLOT_OF: names::hashed(&self.bid.room)}),
            _ => json!({}),
        }
    }

    /// Only the room's own Lease carries the controls.
    fn keep_controls(&self, won: Option<Term>, lease: Option<&Object>) {
        let controls = lease
            .filter(|_| self.bid.part == Part::Slot(0))
            .map(|lease| Reading {
                text: lease.annotation(CONTROLS).to_owned(),
                at: self.api.time(),
            });
        self.controls.put(won, controls);
    }

    /// Who leads, now that we have received `lease`.
    fn judge(&self, lease: Option<&Object>, server_time: Option<WallTime>) -> Option<Leader> {
        self.keep_controls(None, lease);
        let now = clock::now();
        let mut seen = self.seen.borrow_mut();
        let is_replacement = |lease: &Object| {
            seen.as_ref()
                .is_some_and(|seen| !lease.is_same_object(&seen.lease))
        };
        if let Some(lease) =
            lease.filter(|lease| lease.duration(self.bid.ttl).is_some() || !is_replacement(lease))
        {
            let unchanged = seen.take().filter(|seen| seen.lease.is_same_tenure(lease));
            let sighting = Sighting {
                duration: lease.duration(self.bid.ttl)?,
                unchanged: unchanged.map(|seen| seen.expires_at),
                written_at: lease.last_written(),
                store_time: server_time,
            };
            *seen = Some(Seen {
                lease: lease.clone(),
                expires_at: sighting.expires_at(now, self.bid.stay),
                is_deleted: false,
            });
        } else if let Some(seen) = &mut *seen {
            seen.on_deleted(now, self.bid.ttl);
        }
        let live = seen.as_ref().filter(|seen| now < seen.expires_at)?;
        Some(live.lease.leader(live.expires_at - now))
    }

    async fn update(&self, lease: &Object) -> Answer<Option<Object>> {
        self.api.update(&self.name, lease, Writer::Candidate).await
    }

    /// Without a time stamp, a dead holder would keep out for ever all who cannot watch its lease
    /// out. We then leave one for those who come after us.
    async fn leave_stamp(&self, mut lease: Object, server_time: Option<WallTime>) {
        let is_hurried = |duration| expiry::is_hurried(duration, self.bid.stay);
        if lease.last_written().is_none()
            && server_time.is_some()
            && lease.duration(self.bid.ttl).is_some_and(is_hurried)
        {
            lease.start_stamps(server_time);
            // If this fails, the next candidate tries again.
            let _ = self.api.update(&self.name, &lease, Writer::Onlooker).await;
        }
    }

    /// Writes `lease` as renewed. `None` if it has changed since it was read.
    async fn extend(&self, mut lease: Object, claim: &str) -> Answer<Option<Grant>> {
        lease.renew(&self.bid);
        let (ttl, counted_from) = (Duration::from_secs(self.bid.ttl_seconds()), clock::now());
        let Some(written) = self.update(&lease).await? else {
            return Ok(None);
        };
        let term = written.term().filter(|term| {
            Some(*term) == lease.term()
                && written.is_held_by(&self.bid, claim)
                && written.duration(ttl) == Some(ttl)
        });
        let term = term.ok_or_else(|| {
            Failure::unusable(
                "the Kubernetes API did not keep the Lease as written; \
                 check its admission webhooks",
            )
        })?;
        self.keep_controls(Some(term), Some(&written));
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
        write: impl AsyncFn(Object) -> Answer<Option<T>>,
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
                None => self.api.get(&self.name).await?.0,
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

pub fn keeps_changing() -> Failure {
    Failure::passing("the Lease keeps changing under our writes")
}

#[async_trait(?Send)]
impl Lease for ObjectLease {
    async fn campaign(&self) -> Answer<Campaign> {
        for _ in 0..CONFLICTS {
            let (found, server_time) = self.api.get(&self.name).await?;
            // A write of ours may have won without our hearing of it.
            let is_ours = found
                .as_ref()
                .zip(self.claim.token())
                .is_some_and(|(lease, claim)| lease.is_held_by(&self.bid, &claim));
            if !is_ours && let Some(leader) = self.judge(found.as_ref(), server_time) {
                if let Some(lease) = found {
                    self.leave_stamp(lease, server_time).await;
                }
                return Ok(Campaign::Held(leader));
            }
            let found = match found {
                Some(lease) => Some(lease),
                None => self.api.create(&self.name, self.labels()).await?,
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
        let release = async |mut lease: Object| {
            lease.release();
            self.update(&lease).await
        };
        self.change_ours(&claim, release).await.map(drop)
    }

    async fn leader(&self) -> Answer<Option<Leader>> {
        let (found, server_time) = self.api.look(&self.name).await?;
        Ok(self.judge(found.as_ref(), server_time))
    }

    async fn watch(&self) -> Answer<Option<Leader>> {
        let mut watch = match self.watch.take() {
            Some(watch) => watch,
            None => self.api.watch(&self.name).await?,
        };
        let lease = watch.next().await?;
        self.watch.set(Some(watch));
        Ok(self.judge(lease.as_ref(), None))
    }

    fn take_controls(&self, won: Option<Term>) -> Option<Reading> {
        self.controls.take(won)
    }

    async fn receipts(&self) -> Answer<String> {
        let (found, _) = self.api.get(&self.name).await?;
        Ok(found
            .map(|lease| lease.receipts().to_owned())
            .unwrap_or_default())
    }

    async fn set_receipts(&self, text: &str) -> Answer<bool> {
        let Some(claim) = self.claim.token() else {
            return Ok(false);
        };
        let write = async |mut lease: Object| {
            lease.set_receipts(text.to_owned());
            self.update(&lease).await
        };
        Ok(self.change_ours(&claim, write).await?.is_some())
    }
}
