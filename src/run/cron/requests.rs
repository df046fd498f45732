//! Puts the scheduler's questions to the store.

use crate::core::controls::Controls;
use crate::core::cron::protocol::{Event, Request, RoomView};
use crate::core::crontab::declaration::{Claim, Declaration};
use crate::core::failure::Answer;
use crate::core::overview::Overview;
use crate::core::schedule::{Schedule, StoredSchedule};
use crate::net::within;
use crate::store::{Bid, Room, listing};
use crate::sys::clock;
use std::rc::Rc;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);

/// `crontab` is the crontab's own room, and `id` our id in it.
pub async fn perform(crontab: &Room, id: &str, request: Request) -> Event {
    match request {
        Request::Survey => Event::Surveyed(survey(crontab).await),
        Request::Declare { job, at, retirees } => {
            let claim = Claim {
                crontab: &crontab.name,
                job: &job,
                at,
                retirees,
            };
            let declare = |controls: &mut Controls| {
                let old = controls.declaration.take();
                controls.declaration = Some(Declaration::after(old, claim, load));
            };
            change_and_look(crontab, &job.room, declare).await
        }
        Request::Retire { room, at } => {
            let retire = |controls: &mut Controls| {
                if let Some(declaration) = &mut controls.declaration {
                    declaration.retire(&crontab.name, at);
                }
            };
            change_and_look(crontab, &room, retire).await
        }
        Request::Accept(trigger) => {
            let amended = within(TIMEOUT, crontab.amend(&trigger.reply_of(id))).await;
            let answer = amended.map(|controls| trigger.is_accepted_by(id, &controls));
            Event::Accepted(trigger, answer)
        }
        Request::Post(bulletin) => {
            let posted = crontab.change_controls(|controls| {
                let status = controls.crontab.get_or_insert_default();
                status.post(id, &bulletin, controls.now);
            });
            Event::Posted(within(TIMEOUT, posted).await.map(drop))
        }
    }
}

async fn survey(crontab: &Room) -> Answer<Vec<(String, RoomView)>> {
    let rooms = listing::read_all(&*crontab.store).await?;
    let is_ours = |room: &Overview| {
        let declaration = room.contents.controls.declaration.as_ref();
        declaration.is_some_and(|declared| declared.crontab == crontab.name)
    };
    let view = |room: Overview| (room.name().to_owned(), RoomView::of(&room));
    Ok(rooms.filter(is_ours).map(view).collect())
}

async fn change_and_look(crontab: &Room, name: &str, change: impl Fn(&mut Controls)) -> Event {
    let store = &crontab.store;
    let room = Room::new(Rc::clone(store), Bid::onlooker(name, &**store));
    let view = within(TIMEOUT, async {
        room.change_controls(change).await?;
        Ok(RoomView::of(&room.glance().await?).into())
    });
    Event::Viewed(name.to_owned(), view.await)
}

fn load(stored: &StoredSchedule) -> Option<Schedule> {
    Schedule::load(stored, clock::zone_or_hosts).ok()
}
