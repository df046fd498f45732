//! An operator's pause of a room. It is part of the controls, and so a stored format.

use super::text::{Unknown, excerpt, is_default};
use super::time::WallTime;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Its times are by the store's clock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub by: String,
    pub reason: Option<String>,
    pub since: WallTime,
    pub until: Option<WallTime>,
    /// A job that is running may go on to its end.
    #[serde(default)]
    pub drain: bool,
    /// How often `pause` was repeated. The count makes each `pause` a write, so that a `resume`
    /// that is still on its way cannot land after it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeats: u32,
    /// The value of `--grace`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_ms: Option<u64>,
    /// Only in a part: it was set on several rooms at once, and the matching `resume` lifts it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Group>,
    /// If the room is paused with a group: the pauses that this sums up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Pause>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// The rooms that one command pauses together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    All,
    /// The jobs of the crontab with this room.
    Crontab(String),
}

impl Pause {
    pub fn is_in_force(&self, now: WallTime) -> bool {
        self.until.is_none_or(|until| now < until)
    }

    /// Whether some of it was set for `group`, or with `None` for the room by itself.
    pub fn is_of(&self, group: Option<&Group>) -> bool {
        self.all_parts().any(|part| part.group.as_ref() == group)
    }

    /// The pause of a room that had `earlier`, once this one has been set too.
    pub fn after(self, earlier: Option<&Self>, now: WallTime) -> Self {
        let parts = earlier.into_iter().flat_map(Self::all_parts);
        let (same, mut parts): (Vec<_>, Vec<_>) = parts
            .filter(|part| part.is_in_force(now))
            .partition(|part| part.group == self.group);
        parts.push(same.iter().fold(self, |later, same| same.extended(&later)));
        Self::sum(parts).expect("it has our part")
    }

    /// What remains when the pause of `group`, or with `None` the room's own, is lifted.
    pub fn without(&self, group: Option<&Group>, now: WallTime) -> Option<Self> {
        let remains = |part: &Self| part.is_in_force(now) && part.group.as_ref() != group;
        Self::sum(self.all_parts().filter(remains).collect())
    }

    fn all_parts(&self) -> impl Iterator<Item = Self> {
        // A writer that knows no parts extends their sum, which is then the room's own pause too.
        let is_own = Self::sum(self.parts.clone()).is_none_or(|sum| sum.repeats != self.repeats);
        let own = is_own.then(|| Self {
            parts: vec![],
            ..self.clone()
        });
        self.parts.iter().cloned().chain(own)
    }

    fn sum(parts: Vec<Self>) -> Option<Self> {
        let sum = parts.iter().cloned().reduce(|sum, it| sum.extended(&it))?;
        let has_group = parts.iter().any(|part| part.group.is_some());
        Some(Self {
            group: None,
            parts: if has_group { parts } else { vec![] },
            ..sum
        })
    }

    /// A second pause never weakens the first, on which someone may be relying.
    fn extended(&self, later: &Self) -> Self {
        let speaker = if later.reason.is_some() { later } else { self };
        let both_ends = self.until.zip(later.until);
        Self {
            by: speaker.by.clone(),
            reason: speaker.reason.clone(),
            since: self.since.min(later.since),
            until: both_ends.map(|(one, other)| one.max(other)),
            drain: self.drain && later.drain,
            repeats: self.repeats.wrapping_add(1),
            grace_ms: later.grace_ms.or(self.grace_ms),
            ..self.clone()
        }
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "paused by {}", excerpt(&self.by))?;
        if let Some(until) = self.until {
            write!(out, " until {until}")?;
        }
        match &self.reason {
            Some(reason) => write!(out, " ({})", excerpt(reason)),
            None => Ok(()),
        }
    }
}
