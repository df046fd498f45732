//! Puts the election's questions to the store.

use crate::core::controls::Controls;
use crate::core::election::protocol::{AsOf, Event, Request};
use crate::core::failure::{Answer, Failure};
use crate::core::time::Moment;
use crate::net::within;
use crate::store::names::Part;
use crate::store::{Room, parse_controls};
use crate::sys::clock;
use std::time::Duration;

pub async fn perform(room: &Room, request: Request, give_up_at: Option<Moment>) -> Event {
    let limit = give_up_at.map_or(Duration::MAX, |at| at - clock::now());
    // Whoever waits for a leader hears of the controls through the lease's own watch.
    if let Request::Campaign | Request::Look = request {
        room.stop_watching_controls();
    }
    match request {
        Request::Campaign => {
            let answer = within(limit, if_safe(room, room.lease.campaign())).await;
            Event::Campaigned(answer, room.slot())
        }
        Request::Look => Event::Looked(within(limit, if_safe(room, room.lease.leader())).await),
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
        Request::Controls(as_of) => {
            Event::ControlsRead(within(limit, controls(room, as_of)).await.map(Box::new))
        }
        Request::WatchControls => Event::ControlsChanged(room.controls_changed().await),
        Request::Amend(amendment) => {
            Event::Amended(within(limit, room.amend(&amendment)).await.map(Box::new))
        }
        Request::Resign => Event::Resigned(within(limit, room.lease.resign()).await),
    }
}

/// A store that is refused must be so at the first request, or that would count as an outage.
async fn if_safe<T>(room: &Room, request: impl Future<Output = Answer<T>>) -> Answer<T> {
    room.store.require_safe(Part::Slot(0)).await?;
    request.await
}

async fn controls(room: &Room, as_of: AsOf) -> Answer<Controls> {
    match as_of {
        AsOf::Grant(term) => room.controls_that_came_with(Some(term)).await,
        AsOf::Defeat => room.controls_that_came_with(None).await,
        AsOf::News => match room.lease.take_controls(None) {
            Some(reading) => parse_controls(&reading),
            None => Err(Failure::transient("the news brought no controls")),
        },
        AsOf::Now => room.controls().await,
    }
}
