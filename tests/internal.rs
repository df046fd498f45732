//! Tests of the library's parts.

#[macro_use]
mod support;

mod internal {
    mod conformance;
    mod formats;
    mod manual;
    mod properties;
    mod replies;
}

use lead_exec::store::Bid;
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
