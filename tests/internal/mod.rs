//! Tests that are compiled into the program, because they use its inner modules.

mod conformance;
mod formats;
mod manual;
mod properties;
mod replies;
mod simulation;

use crate::store::Bid;
use std::time::Duration;

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(future)
}

fn bid(room: &str, candidate: &str, ttl: Duration) -> Bid {
    Bid {
        room: room.to_owned(),
        candidate: candidate.to_owned(),
        ttl,
        round: None,
        hurried: false,
    }
}
