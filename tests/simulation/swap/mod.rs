//! The real lease of the stores that compare and swap, on a model of such a store.
//!
//! Each `get` and `put` is a packet of its own, so it can be lost, late or overtaken.

mod client;
mod server;

pub use client::{Client, Task};
pub use server::Server;

use lead_exec::core::entry::{Read, Write, Written};

/// Who ends a lease.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timer {
    /// The store's clock, as on SQL and Redis.
    Store,
    /// The candidates, as on S3 and Kubernetes.
    Candidates,
}

#[derive(Debug)]
pub enum Operation {
    Get,
    Put {
        /// A row's version, or none for an absent one.
        over: Option<Box<server::Row>>,
        write: Write,
    },
}

#[derive(Debug)]
pub struct Call {
    pub operation: Operation,
    pub process: u64,
    pub host: usize,
    /// What the caller's last `get` showed, for the mistakes that send that back with a win.
    pub last_read: Read,
}

#[derive(Debug)]
pub enum Outcome {
    Read(Box<Read>),
    Written(Written),
}
