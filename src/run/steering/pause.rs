//! Pausing and resuming a room.
//!
//! A pause is stored first, and then each slot is seen vacant. Whoever wins a slot after that reads
//! the controls after its win, and so finds the pause. A slot that the controls did not know when
//! the pause was stored is entered in them before its first job, which finds the pause too.

use super::waiting::{
    Summary, TIMEOUT, UNUSED, busy, change_controls, is_unused, sleep_until_next_look, still_leads,
    ttl_of, with_retries,
};
use crate::core::controls::{Amendment, Controls, MOST_SLOTS};
use crate::core::exit::Fatal;
use crate::core::failure::{Answer, FailureKind};
use crate::core::lease::Leader;
use crate::core::pause::{Group, Pause};
use crate::core::time::{Moment, WallTime, brief, millis};
use crate::net::within;
use crate::store::names::Part;
use crate::store::traits::Reading;
use crate::store::{Lease, Room, listing, parse_controls};
use crate::sys::clock;
use std::cell::OnceCell;
use std::time::Duration;

const MAY_BE_PAUSED: &str =
    "the room may be paused; 'lead-exec status' will tell, and the command is safe to repeat";
const MAY_BE_RESUMED: &str = "the pause may have ended; 'lead-exec status' will tell";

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

pub async fn store_pause(room: &Room, request: &PauseRequest) -> Result<StoredPause, Fatal> {
    with_retries(async || room.store.require_safe(Part::Controls).await).await?;
    // Rooms of a group were found in the store.
    let is_new = request.group.is_none() && is_new(room).await?;
    if is_new && !request.create {
        return Err(Fatal::usage(format!(
            "{UNUSED}; to pause it all the same, add --create"
        )));
    }
    let set_pause = |controls: &mut Controls| controls.add_pause(request.at(room, controls.now));
    // The damaged text may have held a pause, so there must be no moment without one.
    let was_repaired = repair(room, set_pause).await?;
    let (before, controls) = change_controls(room, MAY_BE_PAUSED, set_pause).await?;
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

/// Whether the room is a crontab's own. If its controls are damaged, its jobs' rooms still tell.
pub async fn is_crontab(room: &Room) -> Answer<bool> {
    let found = with_retries(async || room.read(Part::Controls).await).await?;
    if !Controls::is_damaged(&found.text) {
        return Ok(parse_controls(&found)?.crontab.is_some());
    }
    match listing::list(&*room.store).await {
        // No scheduler works without that right.
        Err(failure) if failure.kind == FailureKind::Denied => Ok(false),
        rooms => Ok(rooms?.iter().any(|job| job.is_job_of(&room.name))),
    }
}

/// With a `group`, this lifts only the pause that was set for that group. Without, it lifts the
/// room's own pause, or if it has none, those of its groups.
pub async fn resume(room: &Room, group: Option<&Group>) -> Summary {
    if group.is_none() && repair(room, |_| {}).await? {
        return Ok("had damaged controls; they are repaired, and it is not paused".to_owned());
    }
    // Decided once, as a write that is repeated after a lost reply must not lift more.
    let lifts_all = OnceCell::new();
    let lift = |controls: &mut Controls| {
        let (pause, now) = (controls.pause(), controls.now);
        let has_own = pause.is_some_and(|pause| pause.is_of(None));
        let lifts_all = *lifts_all.get_or_init(|| group.is_none() && !has_own);
        let remaining = pause.and_then(|pause| pause.without(group, now));
        controls.set_pause(remaining.filter(|_| !lifts_all));
    };
    let (before, after) = change_controls(room, MAY_BE_RESUMED, lift).await?;
    Ok(match (before.pause(), after.pause()) {
        (_, Some(pause)) => format!(
            "stays {pause}, which another command has set; 'lead-exec resume ROOM' ends that too"
        ),
        (Some(pause), None) => format!("was {pause}; jobs may run again"),
        _ if group.is_none() && is_unused(room).await => format!("{UNUSED}; it is not paused"),
        _ => "was not paused; jobs may run".to_owned(),
    })
}

impl PauseRequest {
    fn at(&self, room: &Room, now: WallTime) -> Pause {
        // The clock is rounded down, which must not shorten the pause.
        let latest_now = now + room.store.capabilities().clock_step;
        Pause {
            by: self.by.clone(),
            reason: self.reason.clone(),
            since: now,
            until: self.span.map(|span| latest_now + span),
            drain: self.drain,
            grace_ms: self.grace.map(millis),
            group: self.group.clone(),
            ..Pause::default()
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
    repaired.crontab = is_crontab(room).await?.then(Default::default);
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

pub fn stays_paused(fatal: Fatal) -> Fatal {
    Fatal::new(
        fatal.exit,
        format!("is paused, but a job may still run: {}", fatal.message),
    )
}
