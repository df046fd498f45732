//! A resign that leaves its announcement to another, which was leaving a mark at the same moment.
//!
//! A crowd that all looked for a gatherer would all find none, and each load PL/pgSQL to become it.

use super::rush;
use super::session::Notice;
use std::time::Duration;
use tokio::sync::broadcast::Receiver;
use tokio::time::timeout;

/// The other may be frozen or gone, and behind a pooler we hear nothing. A command waits a second
/// for its store to close, which leaves us time to announce after this.
const PATIENCE: Duration = Duration::from_millis(700);

pub struct Follower {
    pub row: String,
    /// From before the resign was sent.
    pub notices: Receiver<Notice>,
}

impl Follower {
    /// How many marks were announced together with ours, if we hear of that in time.
    pub async fn await_announcement(self) -> Option<u64> {
        timeout(PATIENCE, self.listen()).await.ok()?
    }

    async fn listen(mut self) -> Option<u64> {
        let mut marks = None;
        while let Ok(Notice::Notification { payload, .. }) = self.notices.recv().await {
            match payload.split_once('\n') {
                Some((rush::NOTICE, count)) => marks = count.parse().ok(),
                Some((row, _)) if row == self.row => return marks,
                _ => {}
            }
        }
        None
    }
}
