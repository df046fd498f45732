//! Pausing and resuming a room.
//!
//! A pause is stored first, and then each slot is seen vacant. Whoever wins a slot after that reads
//! the controls after its win, and so finds the pause. A slot that the controls did not know when
//! the pause was stored is entered in them before its first job, which finds the pause too.

use super::waiting::{
    Summary, TIMEOUT, UNUSED, busy, change_controls, is_unused, sleep_until_next_look, still_leads,
    ttl_of, with_retries,
};
use crate::core::controls::{Amendment, Controls, Group, MOST_SLOTS, Pause};
use crate::core::exit::Fatal;
use crate::core::failure::Answer;
use crate::core::lease::Leader;
use crate::core::time::{Moment, brief, millis};
use crate::net::within;
use crate::store::names::Part;
use crate::store::traits::Reading;
use crate::store::{Lease, Room};
use crate::sys::clock;
use std::time::Duration;

#[derive(Clone)]
pub struct PauseRequest {
    pub by: String,
    pub reason: Option<String>,
    pub span: Option<Duration>,
    pub drain: bool,
    pub grace: Option<Duration>,
    pub wait: Option<Duration>,
    /// Pause even a room that has never been used.
    pub create: bool,
    pub group: Option<Group>,
}

/// A pause that is in the store, though jobs may still run.
pub struct StoredPause {
    controls: Controls,
    /// What the room was like, if that is more telling than who led it.
    found: Option<&'static str>,
}

impl StoredPause {
    pub fn is_of_crontab(&self) -> bool {
        self.controls.crontab.is_some()
    }
}

pub async fn store_pause(room: &Room, request: &PauseRequest) -> Result<StoredPause, Fatal> {
    with_retries(async || room.store.require_safe(Part::Controls).await).await?;
    // Rooms of a group were found in the store.
    let is_new = request.group.is_none() && is_new(room).await?;
    if is_new && !request.create {
        return Err(Fatal::usage(format!(
            "{UNUSED}; to pause it all the same, add --create"
        )));
    }
    let set_pause =
        |controls: &mut Controls| controls.set_pause(Some(request.apply(room, controls)));
    // The damaged text may have held a pause, so there must be no moment without one.
    let was_repaired = repair(room, set_pause).await?;
    let (before, controls) = change_controls(room, "the room may be paused", set_pause).await?;
    let found = match before.pause() {
        _ if was_repaired => Some("had damaged controls"),
        Some(_) => Some("was paused already"),
        None => is_new.then_some("had never been used"),
    };
    Ok(StoredPause { controls, found })
}

/// Waits until no job of the room runs.
pub async fn await_pause(room: &Room, request: &PauseRequest, stored: StoredPause) -> Summary {
    let mut watch = Watch::new(room, request);
    let pause = watch.until_vacant(stored.controls).await?;
    let found = match (stored.found, &watch.first_leader) {
        (Some(found), _) => found.to_owned(),
        (None, Some(leader)) => format!("was led by {leader}"),
        (None, None) => "was vacant".to_owned(),
    };
    Ok(format!("{found}; it is now {pause}, and no job runs"))
}

/// Whether the store holds no trace of the room.
async fn is_new(room: &Room) -> Answer<bool> {
    let overview = with_retries(async || room.glance().await).await?;
    Ok(overview.is_unused() && overview.contents.controls.room.is_none())
}

/// With a `group`, this lifts only the pause that was set for that group.
pub async fn resume(room: &Room, group: Option<&Group>) -> Summary {
    if group.is_none() && repair(room, |_| {}).await? {
        return Ok("had damaged controls; they are repaired, and it is not paused".to_owned());
    }
    let lift = |controls: &mut Controls| {
        let remaining = group.and_then(|group| controls.pause()?.clone().without(group));
        controls.set_pause(remaining);
    };
    let (before, after) = change_controls(room, "the pause may have ended", lift).await?;
    Ok(match (before.pause(), after.pause()) {
        (_, Some(pause)) => format!("stays {pause}, until it is resumed by itself"),
        (Some(pause), None) => format!("was {pause}; jobs may run again"),
        _ if group.is_none() && is_unused(room).await => format!("{UNUSED}; it is not paused"),
        _ => "was not paused; jobs may run".to_owned(),
    })
}

impl PauseRequest {
    /// A second pause never weakens the first, on which someone may be relying.
    fn apply(&self, room: &Room, controls: &Controls) -> Pause {
        let earlier = controls.pause().cloned();
        // The clock is rounded down, which must not shorten the pause.
        let latest_now = controls.now + room.store.capabilities().clock_step;
        let until = self.span.map(|span| latest_now + span);
        let Some(earlier) = earlier else {
            return Pause {
                by: self.by.clone(),
                reason: self.reason.clone(),
                since: controls.now,
                until,
                drain: self.drain,
                grace_ms: self.grace.map(millis),
                group: self.group.clone(),
                ..Pause::default()
            };
        };
        let covers = self
            .group
            .as_ref()
            .and_then(|group| earlier.clone().without(group));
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
            grace_ms: self.grace.map(millis).or(earlier.grace_ms),
            group: self.group.clone(),
            covers: covers.map(Box::new),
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
            let deadline = self.deadline(pause);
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

    fn deadline(&self, pause: &Pause) -> Option<Moment> {
        let grace = Duration::from_millis(pause.grace_ms.unwrap_or(0));
        let usual = (!self.request.drain).then(|| self.longest_ttl.saturating_mul(2) + grace);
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
