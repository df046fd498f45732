//! The places where an election can be held, and what is built on all of them alike.

pub mod backend;
mod claim;
pub mod endpoint;
pub mod etcd;
mod feed;
pub mod kubernetes;
#[cfg(feature = "mysql")]
pub mod mysql;
pub mod names;
mod note;
pub mod octostore;
pub mod overview;
mod piggyback;
#[cfg(any(feature = "mysql", feature = "s3"))]
mod polling;
mod receipts;
mod records;
pub mod redaction;
#[cfg(feature = "redis")]
pub mod redis;
mod room;
pub mod rows;
#[cfg(feature = "s3")]
pub mod s3;
#[cfg(any(feature = "mysql", feature = "redis"))]
mod server_url;
mod slots;
#[cfg(any(feature = "mysql", feature = "redis"))]
mod socket;
#[cfg(any(feature = "mysql", feature = "redis"))]
mod timed;
mod web_address;

pub use backend::{Backend, Bid, Lease};
pub use room::Room;

use std::time::Duration;

/// A new leader puts off its chores this long, so that they do not compete with the job's start.
const SETTLE: Duration = Duration::from_millis(200);
