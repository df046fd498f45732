//! Tells a winner whether anyone needs to hear of its win.
//!
//! PostgreSQL wakes every listening backend of the database for a notification on any channel, and
//! commits those that notify one at a time. The standbys at the front of a queue learn of a win by
//! losing. All other waiters share an advisory lock, and a winner notifies only if it is held.
//! A winner that finds it free holds it until its commit, so a latecomer's next look sees the win.

use super::session::Wire;
use crate::store::names;
use std::sync::{Arc, Weak};

/// The key of an advisory lock that stands for `name`. Those just above it are free too.
pub fn lock_key(name: &str) -> i64 {
    let hashed = names::hashed(name);
    let digits = &hashed[hashed.len() - 15..];
    i64::from_str_radix(digits, 16).expect("a hashed name ends in hex digits")
}

/// Just below the seats, as a row and a channel can have the same name.
pub fn key_of(channel: &str) -> i64 {
    lock_key(channel) - 1
}

pub struct Interest {
    wire: Weak<Wire>,
    key: i64,
}

impl Interest {
    pub async fn declare(wire: Arc<Wire>, key: i64) -> Option<Self> {
        let sql = "SELECT pg_advisory_lock_shared(CAST($1 AS BIGINT)) IS NULL";
        wire.run(sql, &[&key.to_string()]).await.ok()?;
        Some(Self {
            wire: Arc::downgrade(&wire),
            key,
        })
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        if let Some(wire) = self.wire.upgrade() {
            wire.send_and_forget(&format!("SELECT pg_advisory_unlock_shared({})", self.key));
        }
    }
}
