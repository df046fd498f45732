//! The rooms of a crontab's jobs, and a scheduler's requests about them.

use super::CRONTAB;
use jiff::tz::TimeZone;
use lead_exec::core::cron::protocol::{Event, Request, RoomView};
use lead_exec::core::crontab::declaration::{Claim, Declaration};
use lead_exec::core::failure::Failure;
use lead_exec::core::schedule::Schedule;
use lead_exec::core::time::WallTime;
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Default)]
pub struct Room {
    pub declaration: Option<Declaration>,
    /// Of the controls.
    version: u64,
    pub held_until: Duration,
    pub is_paused: bool,
    /// The firing of the newest run.
    pub begun: Option<WallTime>,
    /// That run was so slow to begin that the next leader may have seen nothing to stand by for.
    pub began_after_hand_over: bool,
    pub receipts: Vec<WallTime>,
}

#[derive(Default)]
pub struct Store {
    pub rooms: BTreeMap<String, Room>,
}

/// A compare-and-swap that is on its way, perhaps long after its sender has given up.
pub struct Swap {
    room: String,
    expected: u64,
    declaration: Option<Declaration>,
}

impl Store {
    pub fn room(&mut self, name: &str) -> &mut Room {
        self.rooms.entry(name.to_owned()).or_default()
    }

    /// Reads what `request` would change, and gives the write, if it needs one.
    pub fn prepare(&mut self, request: &Request) -> Option<Swap> {
        let name = room_of(request)?;
        let room = self.room(name);
        let mut declaration = room.declaration.clone();
        match request {
            Request::Declare { job, at, retirees } => {
                let claim = Claim {
                    crontab: CRONTAB,
                    job,
                    at: *at,
                    retirees: *retirees,
                };
                let load = |stored: &_| Schedule::load(stored, |_| Ok(TimeZone::UTC)).ok();
                declaration = Some(Declaration::after(declaration, claim, load));
            }
            Request::Retire { at, .. } => declaration.as_mut()?.retire(CRONTAB, *at),
            Request::Survey | Request::Post(_) | Request::Accept(_) => {}
        }
        (declaration != room.declaration).then(|| Swap {
            room: name.to_owned(),
            expected: room.version,
            declaration,
        })
    }

    pub fn swap(&mut self, swap: Swap) -> bool {
        let room = self.room(&swap.room);
        let is_unchanged = room.version == swap.expected;
        if is_unchanged {
            room.declaration = swap.declaration;
            room.version += 1;
        }
        is_unchanged
    }

    /// `tamper` changes what each view shows.
    pub fn answer(
        &mut self,
        now: Duration,
        request: &Request,
        tamper: impl Fn(&mut RoomView),
    ) -> Event {
        let view = |room: &Room| {
            let mut view = RoomView {
                declaration: room.declaration.clone(),
                is_occupied: now < room.held_until || room.is_paused,
                begun: room.begun,
                done: room.receipts.last().copied(),
            };
            tamper(&mut view);
            view
        };
        match (request, room_of(request)) {
            (_, Some(name)) => Event::Viewed(name.to_owned(), Ok(view(self.room(name)).into())),
            (Request::Survey, None) => {
                let declared = self.rooms.iter().filter(|(_, room)| {
                    room.declaration
                        .as_ref()
                        .is_some_and(|it| it.crontab == CRONTAB)
                });
                Event::Surveyed(Ok(declared
                    .map(|(name, room)| (name.clone(), view(room)))
                    .collect()))
            }
            (_, None) => Event::Posted(Ok(())),
        }
    }
}

fn room_of(request: &Request) -> Option<&str> {
    match request {
        Request::Declare { job, .. } => Some(&job.room),
        Request::Retire { room, .. } => Some(room),
        Request::Survey | Request::Post(_) | Request::Accept(_) => None,
    }
}

pub fn failed(request: &Request) -> Event {
    let failure = Failure::transient("timed out");
    match (request, room_of(request)) {
        (_, Some(name)) => Event::Viewed(name.to_owned(), Err(failure)),
        (Request::Survey, None) => Event::Surveyed(Err(failure)),
        (_, None) => Event::Posted(Err(failure)),
    }
}
