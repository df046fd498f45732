//! One term as a crontab's leader: bring the store's declarations into line with the file, and
//! find the rounds that are owed a run.

use super::job_room::JobRoom;
use super::protocol::{Request, RoomView, Start, Trigger};
use crate::core::crontab::CronJob;
use crate::core::crontab::declaration::{Declaration, Retirees};
use crate::core::failure::Answer;
use crate::core::time::{Moment, WallTime};
use crate::core::timing::backoff;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

/// The jobs of the file, by their rooms.
pub type Jobs = BTreeMap<String, Rc<CronJob>>;

/// Requests share a connection with our renewals, which must not queue behind a thousand.
const MOST_REQUESTS: usize = 4;
/// How often a retired job that keeps new ones waiting is looked at.
const RETIRED_POLL: Duration = Duration::from_secs(2);
/// How often a room of another crontab is looked at.
const FOREIGN_POLL: Duration = Duration::from_secs(30);
/// A failure that passes within this many tries is not worth a word.
const QUIET_FAILURES: u32 = 6;

pub struct Leader {
    crontab: String,
    /// Nothing is fired from then on.
    pub until: Moment,
    /// When we were elected, or before the survey last loaded the file.
    changed_at: WallTime,
    survey: Survey,
    /// The newest start among the jobs that have left the file.
    last_retired_start: Option<WallTime>,
    /// A room for each job, and for each that has left the file but may still run or is paused.
    pub rooms: BTreeMap<String, JobRoom>,
    /// The ids of the calls that we are replying to, or have started a run for.
    pub calls: BTreeSet<String>,
    /// The calls whose reply has failed, and is sent again at the next wake-up.
    pub unconfirmed: Vec<Trigger>,
}

enum Survey {
    Due(Moment, Option<(String, u32)>),
    Asked(Option<(String, u32)>),
    Done,
}

impl Leader {
    pub fn new(crontab: &str, until: Moment, now: Moment, wall: WallTime) -> Self {
        Self {
            crontab: crontab.to_owned(),
            until,
            changed_at: wall,
            survey: Survey::Due(now, None),
            last_retired_start: None,
            rooms: BTreeMap::new(),
            calls: BTreeSet::new(),
            unconfirmed: vec![],
        }
    }

    pub fn on_survey(&mut self, now: Moment, jobs: &Jobs, answer: Answer<Vec<(String, RoomView)>>) {
        let mut views: BTreeMap<_, _> = match (answer, &self.survey) {
            (Ok(views), _) => views.into_iter().collect(),
            (Err(failure), Survey::Asked(earlier)) => {
                let count = earlier.as_ref().map_or(0, |(_, count)| *count) + 1;
                let pause =
                    backoff(count, FOREIGN_POLL).max(failure.retry_after.unwrap_or_default());
                self.survey = Survey::Due(now + pause, Some((failure.message, count)));
                return;
            }
            (Err(_), _) => return,
        };
        self.survey = Survey::Done;
        self.rooms.clear();
        for name in jobs.keys().chain(views.keys()) {
            self.rooms
                .entry(name.clone())
                .or_default()
                .on_edit(now, self.changed_at);
        }
        for (name, room) in &mut self.rooms {
            room.view = views.remove(name);
            // Most jobs are declared as they should be, and need no request of their own.
            if let (Some(job), Some(declared)) = (jobs.get(name), room.declaration())
                && declared.retired.is_none()
                && declared.schedule == job.watched_since(declared.since())
            {
                room.is_current = true;
                room.ask_at = None;
            }
        }
    }

    pub fn on_edit(&mut self, now: Moment, wall: WallTime, old: &Jobs, new: &Jobs) {
        self.changed_at = wall;
        let declared = |jobs: &Jobs, name| Some(jobs.get(name)?.watched_since(wall));
        for name in old.keys().chain(new.keys()) {
            if declared(old, name) != declared(new, name) {
                self.rooms
                    .entry(name.clone())
                    .or_default()
                    .on_edit(now, wall);
            }
        }
    }

    pub fn on_view(
        &mut self,
        now: Moment,
        wall: WallTime,
        jobs: &Jobs,
        name: &str,
        answer: Answer<Box<RoomView>>,
    ) {
        let Some(room) = self.rooms.get_mut(name) else {
            return;
        };
        room.on_answer(now, wall, answer);
        if room.ask_at.is_some() {
            return;
        }
        let is_foreign = room
            .declaration()
            .is_some_and(|declared| declared.crontab != self.crontab);
        let is_occupied = room.view.as_ref().is_some_and(|view| view.is_occupied);
        match jobs.contains_key(name) {
            true if is_foreign => room.ask_at = Some(now + FOREIGN_POLL),
            true => {}
            false if is_occupied && !is_foreign => room.ask_at = Some(now + RETIRED_POLL),
            false => {
                let begun = self.rooms.remove(name).and_then(|room| room.view?.begun);
                self.last_retired_start =
                    self.last_retired_start.max(begun.filter(|_| !is_foreign));
            }
        }
    }

    /// The requests that are due.
    pub fn take_requests(&mut self, now: Moment, wall: WallTime, jobs: &Jobs) -> Vec<Request> {
        match &mut self.survey {
            Survey::Due(at, failure) if now >= *at => {
                self.survey = Survey::Asked(failure.take());
                return vec![Request::Survey];
            }
            Survey::Due(..) | Survey::Asked(_) => return vec![],
            Survey::Done => {}
        }
        let retirees = Retirees {
            is_blocking: self.rooms.len() > jobs.len(),
            last_start: self.last_retired_start,
        };
        let free = MOST_REQUESTS.saturating_sub(self.open_requests());
        let is_outdated = |declared: &Declaration| {
            let may_stop_waiting = declared.waiting && !retirees.is_blocking;
            declared.crontab == self.crontab && (may_stop_waiting || declared.is_ahead_of(wall))
        };
        let is_due = |room: &JobRoom| match room.ask_at {
            _ if room.is_asking => false,
            Some(at) => now >= at,
            None => room.declaration().is_some_and(is_outdated),
        };
        let mut due: Vec<_> = self
            .rooms
            .iter_mut()
            .filter(|(_, room)| is_due(room))
            .collect();
        // The longest overdue go first, so that polls cannot starve them.
        due.sort_by_key(|(name, room)| (room.ask_at, jobs.contains_key(*name)));
        let ask = |(name, room): (&String, &mut JobRoom)| {
            room.on_asked();
            let at = room.changed_at.min(wall);
            match jobs.get(name).cloned() {
                Some(job) => Request::Declare { job, at, retirees },
                None => Request::Retire {
                    room: name.clone(),
                    at,
                },
            }
        };
        due.into_iter().take(free).map(ask).collect()
    }

    fn open_requests(&self) -> usize {
        self.rooms.values().filter(|room| room.is_asking).count()
    }

    /// The rounds that have come to be owed a run.
    pub fn take_due(&mut self, wall: WallTime, jobs: &Jobs) -> Vec<Start> {
        let mut due = vec![];
        for (name, room) in &mut self.rooms {
            let Some(job) = jobs.get(name) else { continue };
            room.follow_clock(job, wall);
            if room.is_open_to(&self.crontab) {
                due.extend(room.take_due(job, wall));
            }
        }
        due
    }

    /// What keeps jobs from being fired, and will not pass by itself.
    pub fn complaint(&self) -> Option<String> {
        let lasting = |failure: &Option<(String, u32)>| {
            let (cause, count) = failure.as_ref()?;
            (*count >= QUIET_FAILURES).then(|| cause.clone())
        };
        if let Survey::Due(_, failure) | Survey::Asked(failure) = &self.survey {
            let cause = lasting(failure)?;
            return Some(format!(
                "no job is fired, as the rooms cannot be listed: {cause}"
            ));
        }
        self.rooms
            .iter()
            .find_map(|(name, room)| match room.declaration() {
                Some(theirs) if theirs.crontab != self.crontab => Some(format!(
                    "room {name} is not fired, as it is a job of crontab {}; give one of the two \
                 another --room, or if that crontab is gone: lead-exec forget -r {name}",
                    theirs.crontab
                )),
                _ => lasting(&room.failure)
                    .map(|cause| format!("room {name} cannot be declared or retired: {cause}")),
            })
    }

    pub fn wake_at(&self, now: Moment, wall: WallTime) -> Moment {
        let ask_at = match self.survey {
            Survey::Due(at, _) => Some(at),
            Survey::Done if self.open_requests() < MOST_REQUESTS => {
                let idle = self.rooms.values().filter(|room| !room.is_asking);
                idle.filter_map(|room| room.ask_at).min()
            }
            Survey::Asked(_) | Survey::Done => None,
        };
        let firings = self
            .rooms
            .values()
            .filter_map(|room| room.next_firing(wall));
        let fire_at = firings.min().map(|firing| now + firing.since(wall));
        // The wall clock may be stepped meanwhile.
        let look_at = now + Duration::from_secs(1);
        let moments = [ask_at, fire_at, Some(look_at)];
        moments.into_iter().flatten().fold(self.until, Moment::min)
    }
}
