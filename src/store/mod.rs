//! The places where an election can be held, and what is built on all of them alike.

pub mod endpoint;
pub mod etcd;
mod feed;
#[cfg(any(feature = "mysql", feature = "postgres", feature = "redis"))]
mod hazards;
pub mod kubernetes;
pub mod listing;
pub mod names;
pub mod octostore;
mod overview;
mod pieces;
mod piggyback;
mod receipts;
mod records;
pub mod redaction;
#[cfg(feature = "redis")]
pub mod redis;
mod room;
#[cfg(feature = "s3")]
pub mod s3;
mod slots;
pub mod sql;
pub mod swap_lease;
pub mod traits;
pub mod url;

pub use records::parse_controls;
pub use room::Room;
pub use traits::{Bid, Key, Lease, Store};

use std::time::Duration;

/// A new leader puts off its chores this long, so that they do not compete with the job's start.
const SETTLE: Duration = Duration::from_millis(200);
