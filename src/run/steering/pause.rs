//! Pausing and resuming a room.
//!
//! A pause is stored first, and then each slot is seen vacant. Whoever wins a slot after that reads
//! the controls after its win, and so finds the pause. A slot that the controls did not know when
//! the pause was stored is entered in them before its first job, which finds the pause too.

use super::waiting::{
    Summary, TIMEOUT, UNUSED, busy, is_unused, sleep_until_next_look, still_leads, ttl_of,
    with_retries,
};
use crate::core::controls::{Amendment, Controls, MOST_SLOTS, Pause};
use crate::core::exit::Fatal;
use crate::core::failure::Answer;
use crate::core::lease::Leader;
use crate::core::time::{Moment, brief};
use crate::net::within;
use crate::store::names::Part;
use crate::store::traits::Reading;
use crate::store::{Lease, Room};
use crate::sys::clock;
use std::cell::RefCell;
use std::time::Duration;

pub struct PauseRequest {
    pub by: String,
    pub reason: Option<String>,
    pub span: Option<Duration>,
    pub drain: bool,
    pub wait: Option<Duration>,
}

pub async fn pause(room: &Room, request: &PauseRequest) -> Summary {
    with_retries(async || room.backend.require_safe(Part::Controls).await).await?;
    let set_pause =
        |controls: &mut Controls| controls.set_pause(Some(request.apply(room, controls)));
    // The damaged text may have held a pause, so there must be no moment without one.
    let was_repaired = repair(room, set_pause).await?;
    let (earlier, controls) = change(room, set_pause).await?;
    let mut watch = Watch::new(room, request);
    let pause = watch.until_vacant(controls).await?;
    let found = match (earlier, &watch.first_leader) {
        _ if was_repaired => "had damaged controls".to_owned(),
        (Some(_), _) => "was paused already".to_owned(),
        (None, Some(leader)) => format!("was led by {leader}"),
        _ if is_unused(room).await => UNUSED.to_owned(),
        _ => "was vacant".to_owned(),
    };
    Ok(format!("{found}; it is now {pause}, and no job runs"))
}

pub async fn resume(room: &Room) -> Summary {
    if repair(room, |_| {}).await? {
        return Ok("had damaged controls; they are repaired, and it is not paused".to_owned());
    }
    let (earlier, _) = change(room, |controls| controls.set_pause(None)).await?;
    Ok(match earlier {
        Some(pause) => format!("was {pause}; jobs may run again"),
        None if is_unused(room).await => format!("{UNUSED}; it is not paused"),
        None => "was not paused; jobs may run".to_owned(),
    })
}

/// Changes the controls. Gives the pause that they held before, and the controls as changed.
async fn change(room: &Room, change: impl Fn(&mut Controls)) -> Answer<(Option<Pause>, Controls)> {
    let earlier = RefCell::new(None);
    let note_and_change = |controls: &mut Controls| {
        earlier
            .borrow_mut()
            .get_or_insert(controls.pause().cloned());
        change(controls);
    };
    let controls = with_retries(async || room.change_controls(note_and_change).await).await?;
    Ok((earlier.into_inner().flatten(), controls))
}

impl PauseRequest {
    /// A second pause never weakens the first, on which someone may be relying.
    fn apply(&self, room: &Room, controls: &Controls) -> Pause {
        let earlier = controls.pause().cloned();
        // The clock is rounded down, which must not shorten the pause.
        let latest_now = controls.now + room.backend.capabilities().clock_step;
        let until = self.span.map(|span| latest_now + span);
        let Some(earlier) = earlier else {
            return Pause {
                by: self.by.clone(),
                reason: self.reason.clone(),
                since: controls.now,
                until,
                drain: self.drain,
                ..Pause::default()
            };
        };
        Pause {
            by: if self.reason.is_some() {
                self.by.clone()
            } else {
                earlier.by
            },
            reason: self.reason.clone().or(earlier.reason),
            until: until
                .zip(earlier.until)
                .map(|(ours, theirs)| ours.max(theirs)),
            drain: self.drain && earlier.drain,
            repeats: earlier.repeats.wrapping_add(1),
            ..earlier
        }
    }
}

/// Replaces the controls if they are damaged, and says whether they were.
///
/// No job can start while they are damaged, so the slots that are held are all that are in use.
async fn repair(room: &Room, change: impl Fn(&mut Controls)) -> Answer<bool> {
    let found = with_retries(async || room.read(Part::Controls).await).await?;
    if !Controls::is_damaged(&found.text) {
        return Ok(false);
    }
    let mut repaired = Controls::empty(found.at.unwrap_or_else(clock::wall));
    change(&mut repaired);
    for slot in 1..MOST_SLOTS {
        if with_retries(async || room.onlooker(slot).leader().await)
            .await?
            .is_some()
        {
            repaired.amend(&Amendment::Slots(slot + 1));
        }
    }
    let replace = async |found: &Reading| {
        let text = if Controls::is_damaged(&found.text) {
            repaired.to_json()
        } else {
            found.text.clone()
        };
        Ok((text, ()))
    };
    with_retries(async || room.edit(Part::Controls, &replace).await).await?;
    Ok(true)
}

/// The wait for a paused room's jobs to end.
struct Watch<'a> {
    room: &'a Room,
    request: &'a PauseRequest,
    began: Moment,
    longest_ttl: Duration,
    first_leader: Option<Leader>,
}

impl<'a> Watch<'a> {
    fn new(room: &'a Room, request: &'a PauseRequest) -> Self {
        Self {
            room,
            request,
            began: clock::now(),
            longest_ttl: Duration::ZERO,
            first_leader: None,
        }
    }

    /// Gives the pause, if it has lasted without a break since before each slot was seen vacant.
    async fn until_vacant(&mut self, mut controls: Controls) -> Result<Pause, Fatal> {
        loop {
            let Some(pause) = controls.pause() else {
                return Err(ended_early());
            };
            for slot in 0..controls.slots() {
                self.until_slot_is_vacant(&*self.room.onlooker(slot), pause)
                    .await?;
            }
            let now = with_retries(async || self.room.controls().await)
                .await
                .map_err(|failure| stays_paused(failure.into()))?;
            match now.pause() {
                Some(still) if still.since == pause.since => return Ok(still.clone()),
                _ => controls = now,
            }
        }
    }

    async fn until_slot_is_vacant(
        &mut self,
        lease: &dyn Lease,
        pause: &Pause,
    ) -> Result<(), Fatal> {
        loop {
            let leader = with_retries(async || lease.leader().await)
                .await
                .map_err(|failure| stays_paused(failure.into()))?;
            let Some(leader) = leader else {
                return Ok(());
            };
            self.longest_ttl = self.longest_ttl.max(ttl_of(&leader));
            self.first_leader.get_or_insert(leader.clone());
            let deadline = self.deadline();
            if deadline.is_some_and(|deadline| clock::now() >= deadline) {
                let waited = brief(clock::now() - self.began);
                let who = still_leads(&leader);
                return Err(busy(format!(
                    "is {pause}, but after {waited} {who}; the pause stays"
                )));
            }
            sleep_until_next_look(self.room, self.began, deadline).await;
            let now = within(TIMEOUT, self.room.controls()).await;
            if now.is_ok_and(|now| now.pause().is_none()) {
                return Err(ended_early());
            }
        }
    }

    fn deadline(&self) -> Option<Moment> {
        let usual = (!self.request.drain).then(|| self.longest_ttl.saturating_mul(2));
        self.request.wait.or(usual).map(|wait| self.began + wait)
    }
}

fn ended_early() -> Fatal {
    busy("is not paused: the pause ran out, or was ended, before the room was seen vacant")
}

fn stays_paused(fatal: Fatal) -> Fatal {
    Fatal::new(
        fatal.exit,
        format!("is paused, but a job may still run: {}", fatal.message),
    )
}
