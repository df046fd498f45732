//! News of a room's controls and slots.

use super::api::{Api, Watch};
use super::object::CONTROLS;
use crate::store::feed;
use crate::store::names::{self, Part};
use crate::store::traits::{Change, Changes};
use futures_util::stream;
use std::rc::Rc;

pub fn changes(api: Rc<Api>, room: String, parts: Vec<Part>) -> Changes {
    feed::opening(async move {
        let watch = async |part| api.watch(&names::for_kubernetes(&room, part)).await;
        let watches = match parts[..] {
            [Part::Controls] => vec![follow_controls(watch(Part::Slot(0)).await?)],
            // The controls are on the room's own Lease.
            [lease, Part::Controls] => vec![follow_slots(watch(lease).await?)],
            _ => vec![
                follow_slots(watch(Part::Slot(0)).await?),
                follow_slots(api.watch_slots(&room).await?),
            ],
        };
        Ok(stream::select_all(watches))
    })
}

/// Every renewal is an event, and only a new text is news.
fn follow_controls(watch: Watch) -> Changes {
    Box::pin(stream::try_unfold(
        (watch, None),
        |(mut watch, known)| async move {
            loop {
                let lease = watch.next().await?;
                let text = lease.map(|lease| lease.annotation(CONTROLS).to_owned());
                if text != known {
                    return Ok(Some((Change::Of(Part::Controls), (watch, text))));
                }
            }
        },
    ))
}

/// Here renewals are news too: a take-over is counted from the last one that was seen.
fn follow_slots(watch: Watch) -> Changes {
    Box::pin(stream::try_unfold(watch, |mut watch| async {
        let lease = watch.next().await?;
        let change = match lease.and_then(|lease| names::parse(lease.name())) {
            Some((_, part)) => Change::Of(part),
            None => Change::Unknown,
        };
        Ok(Some((change, watch)))
    }))
}
