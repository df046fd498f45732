//! What a candidate has seen of a lease, and so who leads and whether it may be won.
//!
//! Where the store ends no lease, the holder's clock is never compared with another. A lease is
//! over once *we* have seen it unchanged for its whole TTL. Only a candidate that cannot stay that
//! long goes by the store's own time stamps.

use super::entry::{Expiry, Holder, Read};
use super::lease::{Leader, Term};
use super::rollback::RollbackWait;
use super::time::{Moment, WallTime};
use std::time::Duration;

/// Stamps are in whole seconds, and the clocks of a store's servers may differ a little.
const SERVER_CLOCK_SLACK: Duration = Duration::from_secs(2);

pub struct Sightings {
    /// How long the candidate will wait, if not for ever.
    stay: Option<Duration>,
    last: Option<Sighting>,
    /// A rollback must not make us hand out a term again.
    highest_term: Option<Term>,
    rollback: RollbackWait,
}

/// An entry that we have received.
struct Sighting {
    term: Option<Term>,
    /// The holder, and when its lease ends by our clock.
    held: Option<(Holder, Moment)>,
}

impl Sightings {
    pub fn new(own_ttl: Duration, stay: Option<Duration>) -> Self {
        Self {
            stay,
            last: None,
            highest_term: None,
            rollback: RollbackWait::new(own_ttl),
        }
    }

    /// Who leads by this one answer, as a listing must tell it.
    pub fn at_a_glance(read: &Read, now: Moment) -> Option<Leader> {
        let mut sightings = Self::new(Duration::ZERO, Some(Duration::ZERO));
        sightings.remember(read, now);
        sightings.holder(now)
    }

    /// `read` must have been asked for after the last one that was shown here had been received.
    pub fn on_read(&mut self, read: &Read, now: Moment) {
        let has_gone_back = self
            .last
            .as_ref()
            .is_some_and(|last| last.is_ahead_of(read));
        self.remember(read, now);
        if has_gone_back {
            self.rollback.on_rollback(now);
        }
        self.rollback.on_epoch(read.epoch.as_ref(), now);
    }

    /// We have won or renewed the lease that `read` shows.
    pub fn on_grant(&mut self, read: &Read, now: Moment) {
        self.remember(read, now);
        self.rollback.accept_epoch(read.epoch.as_ref());
    }

    /// A lease that the store may have forgotten counts too.
    pub fn leader(&self, now: Moment) -> Option<Leader> {
        self.holder(now).or_else(|| self.rollback.leader(now))
    }

    /// Who keeps the candidate with `token` from winning. Its own lease does not: a win whose reply
    /// was lost has started no job.
    pub fn rival(&self, token: &str, now: Moment) -> Option<Leader> {
        let held = self.last.as_ref().and_then(|last| last.held.as_ref());
        if held.is_some_and(|(holder, _)| holder.token.as_deref() == Some(token)) {
            return self.rollback.leader(now);
        }
        self.leader(now)
    }

    /// At least the store's time in ms, so that terms also rise after a loss that we did not see.
    pub fn next_term(&self, store_time: Option<WallTime>) -> Term {
        let next = self.highest_term.map_or(1, |term| term.0.saturating_add(1));
        Term(next.max(store_time.unwrap_or_default().0))
    }

    fn holder(&self, now: Moment) -> Option<Leader> {
        let last = self.last.as_ref()?;
        let (holder, expires_at) = last.held.as_ref().filter(|(_, at)| now < *at)?;
        // Another program leaves our last term in place.
        let term = holder.token.as_ref().and(last.term);
        Some(holder.note.clone().leader(term, *expires_at - now))
    }

    fn remember(&mut self, read: &Read, now: Moment) {
        let held = read.holder().map(|holder| {
            let expires_at = self.expires_at(&holder.expiry, read.at, now);
            self.rollback.on_ttl(holder.ttl());
            (holder.clone(), expires_at)
        });
        let term = read.term();
        self.highest_term = self.highest_term.max(term);
        self.last = read.entry.as_ref().map(|_| Sighting { term, held });
    }

    fn expires_at(&self, expiry: &Expiry, store_time: Option<WallTime>, now: Moment) -> Moment {
        let (ttl, renewal, written_at) = match expiry {
            Expiry::Timed { remaining, .. } => return now + *remaining,
            Expiry::Watched {
                ttl,
                renewal,
                written_at,
            } => (*ttl, renewal, *written_at),
        };
        let unchanged = self.last.as_ref().and_then(|last| last.end_of(renewal));
        let by_watching = unchanged.unwrap_or(now + ttl);
        // It is the holder's TTL that counts, not the candidate's own.
        let is_hurried = self.stay.is_some_and(|stay| stay < ttl.saturating_mul(2));
        match written_at.zip(store_time) {
            Some((written_at, store_time)) if is_hurried => {
                let over_at = written_at + ttl + SERVER_CLOCK_SLACK;
                by_watching.min(now + over_at.since(store_time))
            }
            _ => by_watching,
        }
    }
}

impl Sighting {
    /// When the lease was to end, if it was this very renewal that we saw.
    fn end_of(&self, renewal: &str) -> Option<Moment> {
        let (holder, expires_at) = self.held.as_ref()?;
        matches!(&holder.expiry, Expiry::Watched { renewal: seen, .. } if seen == renewal)
            .then_some(*expires_at)
    }

    /// Whether `read` shows an earlier state. A lease only ever moves on: to a later expiry, a
    /// resign or a higher term.
    fn is_ahead_of(&self, read: &Read) -> bool {
        let Some(entry) = &read.entry else {
            return true;
        };
        if entry.term != self.term {
            return entry.term < self.term;
        }
        // Another program wins without raising the term.
        let Some(holder) = read.holder().filter(|holder| holder.token.is_some()) else {
            return false;
        };
        let Some((seen, _)) = &self.held else {
            return true;
        };
        holder.expiry.is_before(&seen.expiry)
    }
}

impl Holder {
    /// A note that lacks the TTL still tells the least that it can be.
    fn ttl(&self) -> Duration {
        match self.expiry {
            Expiry::Timed { remaining, .. } => self.note.ttl().unwrap_or(remaining),
            Expiry::Watched { ttl, .. } => ttl,
        }
    }
}

impl Expiry {
    fn is_before(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Timed { at_ms, .. }, Self::Timed { at_ms: other, .. }) => at_ms < other,
            (
                Self::Watched { written_at, .. },
                Self::Watched {
                    written_at: other, ..
                },
            ) => written_at.is_some() && written_at < other,
            _ => false,
        }
    }
}
