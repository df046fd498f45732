//! The places where an election can be held, and what is built on all of them alike.

pub mod backend;
mod claim;
pub mod endpoint;
pub mod etcd;
mod feed;
pub mod kubernetes;
pub mod names;
mod note;
pub mod octostore;
pub mod overview;
mod piggyback;
mod receipts;
mod records;
pub mod redaction;
mod room;
pub mod rows;
mod web_address;

pub use backend::{Backend, Bid, Lease};
pub use room::Room;

use std::time::Duration;

/// A new leader puts off its chores this long, so that they do not compete with the job's start.
const SETTLE: Duration = Duration::from_millis(200);
