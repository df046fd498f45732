//! What a store says of a lease.

use super::time::{Moment, WallTime};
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
    pub remaining: Duration,
    pub retry_after: Duration,
    /// We won this lease, but the reply that held its secret was lost.
    pub is_our_ghost: bool,
}

impl fmt::Display for Leader {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.term {
            Some(term) => write!(out, "{} (term {term})", self.id),
            None => out.write_str(&self.id),
        }
    }
}
