//! Puts the election's questions to the store.

use crate::core::election::protocol::{Event, Request};
use crate::core::time::Moment;
use crate::net::within;
use crate::store::Room;
use crate::sys::clock;
use std::time::Duration;

pub async fn perform(room: &Room, request: Request, give_up_at: Option<Moment>) -> Event {
    let limit = give_up_at.map_or(Duration::MAX, |at| at - clock::now());
    match request {
        Request::Campaign => Event::Campaigned(within(limit, room.lease.campaign()).await),
        Request::Watch => Event::Watched(within(limit, room.lease.watch()).await),
        Request::Receipts(round) => Event::ReceiptsRead(within(limit, room.receipts(&round)).await),
        Request::Renew => Event::Renewed(within(limit, room.lease.renew()).await),
        Request::WatchOwnLease => {
            room.lease.renewal_needed().await;
            Event::RenewalNeeded
        }
        Request::Record(round, receipt) => {
            Event::Recorded(within(limit, room.add_receipt(&round, &receipt)).await)
        }
        Request::Amend(amendment) => {
            Event::Amended(within(limit, room.amend(&amendment)).await.map(Box::new))
        }
        Request::Resign => Event::Resigned(within(limit, room.lease.resign()).await),
    }
}
