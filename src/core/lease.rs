//! What a store says of a lease.

use super::time::{Moment, WallTime, brief};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

/// The fencing term. It rises, with gaps, from each leader of a room to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Term(pub u64);

impl fmt::Display for Term {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Grant {
    pub term: Term,
    pub ttl: Duration,
    /// The *sending* of the earliest request that could have started the store's timer.
    pub counted_from: Moment,
}

#[derive(Clone, Debug)]
pub enum Campaign {
    Won(Grant),
    Held(Leader),
}

#[derive(Clone, Copy, Debug)]
pub enum Renewal {
    Renewed(Grant),
    Lost,
}

#[derive(Clone, Debug)]
pub struct Leader {
    pub id: String,
    /// Another program's lease may have none.
    pub term: Option<Term>,
    pub since: Option<WallTime>,
    pub tick: Option<WallTime>,
    /// `None` for another program, which does not obey the controls.
    pub ttl: Option<Duration>,
    /// Its `--slots`.
    pub slots: u8,
    pub remaining: Duration,
    pub retry_after: Duration,
    /// We won this lease, but the reply that held its secret was lost.
    pub is_our_ghost: bool,
    /// Nobody is known to lead, but the store has gone back in time and may have lost a live lease.
    pub is_forgotten: bool,
}

impl Leader {
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.term == other.term && self.id == other.id
    }
}

impl fmt::Display for Leader {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.term {
            Some(term) => write!(out, "{} (term {term})", self.id),
            None => out.write_str(&self.id),
        }
    }
}

/// What a store can do. The core asks this, and knows no store by name.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// For messages.
    pub name: &'static str,
    /// How long it keeps a record, if not for good. Only a store that keeps data lists its rooms.
    pub retention: Option<Duration>,
    /// Whether it tells waiters of a change. Otherwise they find out by looking.
    pub notifies: bool,
    /// How often a command that waits for a change may look.
    pub poll_interval: Duration,
    /// The clock that it shows is rounded down to this.
    pub clock_step: Duration,
    pub default_ttl: Duration,
    pub shortest_ttl: Duration,
    pub longest_ttl: Duration,
    /// How else to make a TTL fit, if the range is the user's to change.
    pub ttl_cure: Option<&'static str>,
}

impl Capabilities {
    /// Those of most stores.
    pub fn usual(name: &'static str) -> Self {
        Self {
            name,
            retention: None,
            notifies: true,
            poll_interval: Duration::from_millis(250),
            clock_step: Duration::from_millis(1),
            default_ttl: Duration::from_secs(30),
            shortest_ttl: Duration::ZERO,
            longest_ttl: Duration::MAX,
            ttl_cure: None,
        }
    }

    pub fn keeps_data(&self) -> bool {
        self.retention.is_none()
    }

    pub fn require_ttl(&self, ttl: Duration) -> anyhow::Result<()> {
        let cure = self.ttl_cure.map(|cure| format!("; {cure}"));
        anyhow::ensure!(
            (self.shortest_ttl..=self.longest_ttl).contains(&ttl),
            "{} takes a --ttl from {}s to {}s, not {}{}",
            self.name,
            self.shortest_ttl.as_secs(),
            self.longest_ttl.as_secs(),
            brief(ttl),
            cure.unwrap_or_default()
        );
        Ok(())
    }

    /// `what` is the command or option that needs a store that keeps data.
    pub fn require_data(&self, what: &str) -> anyhow::Result<()> {
        let Some(retention) = self.retention else {
            return Ok(());
        };
        anyhow::bail!(
            "{what} needs a store that keeps data, and {} forgets everything after {}s; use another store",
            self.name,
            retention.as_secs()
        )
    }
}
