//! A lease as an object. The service only compares and swaps, so expiry is ours to judge.

use super::bucket::Put;
use super::document::{Document, Tenure};
use super::{POLL_INTERVAL, S3};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::{Campaign, Grant, Leader, Renewal, Term};
use crate::core::time::{Moment, WallTime, millis};
use crate::store::claim::Claim;
use crate::store::note::Note;
use crate::store::{Bid, Lease, polling};
use crate::sys::clock;
use async_trait::async_trait;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

/// A write is tried again this often if the object changed under it.
const CONFLICTS: usize = 8;

/// A document and its ETag. Where there is no object, an empty document and none.
#[derive(Clone, Default)]
struct Version {
    document: Document,
    etag: Option<String>,
}

/// A version that had a holder.
struct Seen {
    version: Version,
    expires_at: Moment,
    /// A later look found no object.
    is_gone: bool,
}

struct Look {
    version: Version,
    leader: Option<Leader>,
    store_time: Option<WallTime>,
}

pub struct ObjectLease {
    s3: Rc<S3>,
    bid: Bid,
    key: String,
    claim: Claim,
    seen: RefCell<Option<Seen>>,
    /// The highest that we know of, in case the object is deleted or restored.
    last_term: Cell<Option<Term>>,
    /// What we last wrote.
    written: RefCell<Option<Version>>,
    /// When our last grant runs out.
    held_until: Cell<Option<Moment>>,
}

fn keeps_changing() -> Failure {
    Failure::passing(
        "the service refuses each of our conditional writes; check that it compares ETags as \
         S3 does",
    )
}

impl ObjectLease {
    pub fn new(s3: Rc<S3>, bid: Bid) -> Self {
        Self {
            key: s3.address.key(&bid.room, bid.part),
            s3,
            bid,
            claim: Claim::default(),
            seen: RefCell::default(),
            last_term: Cell::default(),
            written: RefCell::default(),
            held_until: Cell::default(),
        }
    }

    async fn look(&self) -> Answer<Look> {
        let fetched = self.s3.bucket.get(&self.key).await?;
        let now = clock::now();
        let mut seen = self.seen.borrow_mut();
        let mut version = Version::default();
        if let Some(object) = fetched.object {
            version.document = Document::parse(&self.key, &object)?;
            version.etag = Some(object.etag.clone());
            self.last_term
                .update(|last| last.max(version.document.term));
            let unchanged = seen.take().filter(|seen| seen.version.etag == version.etag);
            if let Some(mut sighting) = version.document.sighting(&object, fetched.store_time) {
                sighting.unchanged = unchanged.map(|seen| seen.expires_at);
                *seen = Some(Seen {
                    version: version.clone(),
                    expires_at: sighting.expires_at(now, self.bid.stay),
                    is_gone: false,
                });
            }
        } else if let Some(seen) = seen.as_mut().filter(|seen| !seen.is_gone)
            && let Some(tenure) = &seen.version.document.lease
        {
            // The holder does not know of the deletion yet, and may have renewed just before it.
            seen.expires_at = now + Duration::from_millis(tenure.ttl_ms);
            seen.is_gone = true;
        }
        let leader_in = |seen: &Seen| seen.version.document.leader(now, seen.expires_at);
        Ok(Look {
            version,
            leader: seen.as_ref().and_then(leader_in),
            store_time: fetched.store_time,
        })
    }

    /// Writes the document over the version that it came from. `false` if that has changed.
    async fn write(&self, mut version: Version) -> Answer<bool> {
        let body = version.document.stamped();
        let over = version.etag.as_deref();
        let Put::Written(etag) = self.s3.bucket.put(&self.key, over, &body).await? else {
            return Ok(false);
        };
        version.etag = Some(etag);
        self.written.replace(Some(version));
        Ok(true)
    }

    /// Applies `change` to the object that `token` holds, if any, and gives its term.
    ///
    /// A conflict is no loss: a write of ours whose reply was lost causes one.
    async fn change_ours(
        &self,
        token: &str,
        change: impl Fn(&mut Document),
    ) -> Answer<Option<Term>> {
        let written = self.written.borrow().clone();
        let mut known = written.filter(|version| version.document.is_held_by(token));
        for _ in 0..CONFLICTS {
            let mut version = match known.take() {
                Some(version) => version,
                None => self.look().await?.version,
            };
            if !version.document.is_held_by(token) {
                return Ok(None);
            }
            let term = version.document.term;
            change(&mut version.document);
            if self.write(version).await? {
                return Ok(term);
            }
        }
        Err(keeps_changing())
    }

    fn grant(&self, term: Term, counted_from: Moment) -> Grant {
        let ttl = Duration::from_millis(millis(self.bid.ttl));
        self.held_until
            .update(|until| until.max(Some(counted_from + ttl)));
        self.seen.take();
        Grant {
            term,
            ttl,
            counted_from,
        }
    }

    /// At least the service's time, so that it also rises after a deletion that we did not see.
    fn next_term(&self, store_time: Option<WallTime>) -> Term {
        let next = self
            .last_term
            .get()
            .map_or(1, |last| last.0.saturating_add(1));
        Term(next.max(store_time.map_or(0, |time| time.0)))
    }
}

#[async_trait(?Send)]
impl Lease for ObjectLease {
    async fn campaign(&self) -> Answer<Campaign> {
        // Even a standby proves it now, so that it is refused at once, and takes over quickly.
        self.s3.prove_conditions().await?;
        for _ in 0..CONFLICTS {
            let mut look = self.look().await?;
            let document = &mut look.version.document;
            // A write of ours may have won without our hearing of it.
            let is_ours = self
                .claim
                .token()
                .is_some_and(|token| document.is_held_by(&token));
            let term = match (document.term, look.leader) {
                (Some(term), _) if is_ours => term,
                (_, Some(leader)) => return Ok(Campaign::Held(leader)),
                (_, None) => self.next_term(look.store_time),
            };
            document.term = Some(term);
            document.lease = Some(Tenure {
                token: self.claim.for_bid(),
                ttl_ms: millis(self.bid.ttl),
                holder: Note::of(&self.bid),
            });
            let counted_from = clock::now();
            if self.write(look.version).await? {
                self.last_term.update(|last| last.max(Some(term)));
                return Ok(Campaign::Won(self.grant(term, counted_from)));
            }
        }
        Err(keeps_changing())
    }

    async fn renew(&self) -> Answer<Renewal> {
        let counted_from = clock::now();
        // The service would renew an expired lease without a word.
        let is_unexpired = Some(counted_from) < self.held_until.get();
        let Some(token) = self.claim.token().filter(|_| is_unexpired) else {
            return Ok(Renewal::Lost);
        };
        Ok(match self.change_ours(&token, |_| {}).await? {
            Some(term) => Renewal::Renewed(self.grant(term, counted_from)),
            None => Renewal::Lost,
        })
    }

    async fn resign(&self) -> Answer<()> {
        let Some(token) = self.claim.for_resigning() else {
            return Ok(());
        };
        // The object stays, because it holds the term.
        self.change_ours(&token, |document| document.lease = None)
            .await
            .map(drop)
    }

    async fn leader(&self) -> Answer<Option<Leader>> {
        Ok(self.look().await?.leader)
    }

    async fn watch(&self) -> Answer<Option<Leader>> {
        polling::pause(POLL_INTERVAL).await;
        self.leader().await
    }

    async fn receipts(&self) -> Answer<String> {
        Ok(self.look().await?.version.document.text)
    }

    async fn set_receipts(&self, text: &str) -> Answer<bool> {
        let Some(token) = self.claim.token() else {
            return Ok(false);
        };
        let change = |document: &mut Document| document.text = text.to_owned();
        Ok(self.change_ours(&token, change).await?.is_some())
    }
}
