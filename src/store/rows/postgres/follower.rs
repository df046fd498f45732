//! A resign that leaves its announcement to another, which was leaving a mark at the same moment.
//!
//! If a whole crowd looked for a gatherer at once, none would find one, and each would load PL/pgSQL.

use super::rush;
use super::session::Notice;
use std::time::Duration;
use tokio::sync::broadcast::Receiver;
use tokio::time::timeout;

/// The other may be frozen or gone, and behind a pooler we hear nothing. We then announce by
/// ourselves, within the second that any command waits for its store to close.
const TIMEOUT: Duration = Duration::from_millis(700);

pub struct Follower {
    /// The payload that will announce our resign. It names the table, the row and the term.
    awaited: String,
    notices: Receiver<Notice>,
}

impl Follower {
    /// `notices` must be from before the resign was sent.
    pub fn new(awaited: &str, notices: Receiver<Notice>) -> Self {
        Self {
            awaited: awaited.to_owned(),
            notices,
        }
    }

    /// How many marks were announced together with ours, if we hear of that in time.
    pub async fn await_announcement(self) -> Option<u64> {
        timeout(TIMEOUT, self.listen()).await.ok()?
    }

    async fn listen(mut self) -> Option<u64> {
        let mut marks = None;
        while let Ok(Notice::Notification { payload, .. }) = self.notices.recv().await {
            if payload == self.awaited {
                return marks;
            }
            if let Some(resigns) = rush::resigns_in(&payload) {
                marks = Some(resigns.into());
            }
        }
        None
    }
}
