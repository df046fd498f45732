//! News of a room's controls and slots.

use super::api::{Api, Watch};
use super::object::CONTROLS;
use crate::store::backend::{Change, Changes};
use crate::store::names::{self, Part};
use futures_util::{StreamExt, TryStreamExt, stream};
use std::rc::Rc;

pub fn changes(api: Rc<Api>, room: String, slots: u8) -> Changes {
    let opening = async move {
        let own = api
            .watch(&names::for_kubernetes(&room, Part::Slot(0)))
            .await?;
        let mut watches = vec![if slots == 0 {
            follow_controls(own)
        } else {
            follow_slots(own)
        }];
        if slots > 1 {
            watches.push(follow_slots(api.watch_slots(&room).await?));
        }
        Ok(stream::iter([Ok(Change::Unknown)]).chain(stream::select_all(watches)))
    };
    Box::pin(stream::once(opening).try_flatten())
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
                    return Ok(Some((Change::Controls, (watch, text))));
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
            Some((_, Part::Slot(slot))) => Change::Slot(slot),
            _ => Change::Unknown,
        };
        Ok(Some((change, watch)))
    }))
}
