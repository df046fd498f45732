//! News from a store that cannot notify.

use super::backend::{Change, Changes};
use futures_util::{StreamExt, stream};
use std::time::Duration;

/// Between two thirds of `interval` and all of it, so that standbys drift apart.
pub async fn pause(interval: Duration) {
    let share = 1.0 - fastrand::f64() / 3.0;
    tokio::time::sleep(interval.mul_f64(share)).await;
}

/// As `Backend::changes`.
pub fn changes(interval: Duration, slots: u8) -> Changes {
    let first = stream::iter([Ok(Change::Unknown)]);
    if slots == 0 {
        return Box::pin(first.chain(stream::pending()));
    }
    let ticks = stream::repeat(interval).then(async |interval| {
        pause(interval).await;
        Ok(Change::Unknown)
    });
    Box::pin(first.chain(ticks))
}
