//! What a crontab keeps in the controls of its own room. A stored format.

use crate::core::text::Unknown;
use crate::core::time::WallTime;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// A complaint that its scheduler does not repeat is dropped after this long.
pub const COMPLAINT_LIFE: Duration = Duration::from_secs(180);
const MOST_COMPLAINTS: usize = 16;

/// What the schedulers of a crontab tell each other and `list`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CrontabStatus {
    /// The [`super::fingerprint`] of the leader's jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// By the id of the scheduler that complains.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    complaints: BTreeMap<String, Complaint>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Complaint {
    text: String,
    /// By the store's clock.
    until: WallTime,
    #[serde(flatten)]
    unknown: Unknown,
}

/// One scheduler's part of the [`CrontabStatus`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bulletin {
    /// Only a leader gives it.
    pub fingerprint: Option<String>,
    pub complaint: Option<String>,
}

impl CrontabStatus {
    /// `now` is the store's time.
    pub fn post(&mut self, id: &str, bulletin: &Bulletin, now: WallTime) {
        if bulletin.fingerprint.is_some() {
            self.fingerprint = bulletin.fingerprint.clone();
        }
        self.complaints
            .retain(|by, complaint| by != id && now < complaint.until);
        if let Some(text) = bulletin.complaint.clone()
            && self.complaints.len() < MOST_COMPLAINTS
        {
            let complaint = Complaint {
                text,
                until: now + COMPLAINT_LIFE,
                unknown: Unknown::new(),
            };
            self.complaints.insert(id.to_owned(), complaint);
        }
    }

    pub fn complaints(&self, now: WallTime) -> impl Iterator<Item = String> {
        let complaints = self.complaints.iter();
        complaints
            .filter(move |(_, complaint)| now < complaint.until)
            .map(|(by, complaint)| format!("on {by}, {}", complaint.text))
    }
}
