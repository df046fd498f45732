//! What a store that compares and swaps holds under one key, and how that is changed.

use super::lease::Term;
use super::note::Note;
use super::time::WallTime;
use std::any::Any;
use std::rc::Rc;
use std::time::Duration;

/// What a store showed of one key, at one instant.
#[derive(Clone, Debug, Default)]
pub struct Read {
    pub entry: Option<Entry>,
    /// The store's clock, if it showed it.
    pub at: Option<WallTime>,
    pub epoch: Option<Epoch>,
    /// The room's controls, if the store could send them along.
    pub controls: Option<String>,
}

impl Read {
    /// The condition under which a write replaces exactly what was read.
    pub fn expected(&self) -> Expected<'_> {
        match &self.entry {
            Some(entry) => Expected::Version(&entry.version),
            None => Expected::Absent,
        }
    }

    pub fn holder(&self) -> Option<&Holder> {
        self.entry.as_ref()?.holder.as_ref()
    }

    pub fn term(&self) -> Option<Term> {
        self.entry.as_ref()?.term
    }

    pub fn is_held_by(&self, token: &str) -> bool {
        self.holder()
            .is_some_and(|holder| holder.token.as_deref() == Some(token))
    }

    /// Empty if there is no entry.
    pub fn text(&self) -> &str {
        self.entry.as_ref().map_or("", |entry| &entry.text)
    }
}

/// A lease or a record.
#[derive(Clone, Debug)]
pub struct Entry {
    pub version: Version,
    /// The term of the last win. It outlasts a resign.
    pub term: Option<Term>,
    /// Who won last and has not resigned, even if the lease has expired since.
    pub holder: Option<Holder>,
    /// A lease's receipts, or a record's contents.
    pub text: String,
}

impl Entry {
    pub fn record(version: Version, text: String) -> Self {
        Self {
            version,
            term: None,
            holder: None,
            text,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Holder {
    /// The secret by which a candidate knows its own lease. Another program's lease has none.
    pub token: Option<String>,
    pub note: Note,
    pub expiry: Expiry,
}

#[derive(Clone, Debug)]
pub enum Expiry {
    /// The store's clock ends the lease, at `at_ms` on that clock.
    Timed { at_ms: i64, remaining: Duration },
    /// The store ends no lease, so candidates watch for renewals.
    Watched {
        ttl: Duration,
        /// A text that changes with each win and renewal.
        renewal: String,
        /// When that was written, by the store's clock.
        written_at: Option<WallTime>,
    },
}

/// Which history a store is on. Another epoch may lack writes that the last one acknowledged.
#[derive(Clone, Debug)]
pub struct Epoch {
    pub id: String,
    /// How long ago any lead-exec first saw it. `None` if no other epoch came before it.
    pub age: Option<Duration>,
    /// The longest TTL that the store grants, or zero if it has no limit.
    pub longest_ttl: Duration,
}

/// Tells one state of an entry from every other. Only the store that made it looks inside.
#[derive(Clone, Debug)]
pub struct Version(Rc<dyn Any>);

impl Version {
    pub fn new(inner: impl Any) -> Self {
        Self(Rc::new(inner))
    }

    pub fn inner<T: Any>(&self) -> &T {
        let inner = self.0.downcast_ref();
        inner.expect("a store is given only its own versions")
    }
}

/// What a write must find in order to take effect.
#[derive(Clone, Copy, Debug)]
pub enum Expected<'a> {
    Absent,
    Version(&'a Version),
}

impl<'a> Expected<'a> {
    pub fn version<T: Any>(self) -> Option<&'a T> {
        match self {
            Self::Absent => None,
            Self::Version(version) => Some(version.inner()),
        }
    }
}

/// A write changes only what it names, so a renewal can never undo a receipt.
#[derive(Clone, Debug)]
pub enum Write {
    Win {
        term: Term,
        token: String,
        note: Note,
        ttl: Duration,
    },
    Renew {
        ttl: Duration,
    },
    /// Removes the holder. The entry stays, because it holds the term.
    Release,
    Text(String),
}

#[derive(Clone, Debug)]
pub enum Written {
    /// The key just after the write. After a win or a renewal the entry is there, though perhaps
    /// without its text. Controls that come with a win are no older than the win.
    Done(Box<Read>),
    /// The entry was not as expected, and nothing has changed.
    Conflict,
}

impl From<Option<Read>> for Written {
    fn from(after: Option<Read>) -> Self {
        after.map_or(Self::Conflict, |read| Self::Done(read.into()))
    }
}
