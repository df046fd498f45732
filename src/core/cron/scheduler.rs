//! The scheduler of one host. The time and an event go in, and actions come out.

use super::complaints::Complaints;
use super::leader::{Jobs, Leader};
use super::protocol::{Action, Event, Order, Request, RunId, Start, Trigger};
use crate::core::crontab::{CronJob, fingerprint};
use crate::core::exit::Exit;
use crate::core::job::{Outcome, Progress, StopReason};
use crate::core::report::Report;
use crate::core::schedule::Firing;
use crate::core::time::{Moment, WallTime, earliest};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

/// Each run has a connection to the store. So that a crowd of short jobs does not use those up,
/// only this many runs are young at a time.
const MOST_YOUNG: usize = 16;
const YOUTH: Duration = Duration::from_secs(2);

struct Started {
    job: Rc<CronJob>,
    /// A forced run is owed to no firing.
    firing: Option<Firing>,
    at: Moment,
}

pub struct Scheduler {
    /// The name of the crontab's room.
    crontab: String,
    jobs: Jobs,
    leader: Option<Leader>,
    /// Firings that wait for their start, by the end of their round. Then, so that a crowd does
    /// not always starve the same jobs, by their last completed round, and by their line.
    queue: BTreeMap<(WallTime, Option<WallTime>, usize, String), Start>,
    runs: BTreeMap<RunId, Started>,
    last_id: RunId,
    complaints: Complaints,
    is_quitting: bool,
    pub was_told_to_quit: bool,
    wake_at: Option<Moment>,
    actions: Vec<Action>,
}

impl Scheduler {
    pub fn new(crontab: &str, jobs: Vec<CronJob>) -> Self {
        let mut scheduler = Self {
            crontab: crontab.to_owned(),
            jobs: Jobs::new(),
            leader: None,
            queue: BTreeMap::new(),
            runs: BTreeMap::new(),
            last_id: RunId::default(),
            complaints: Complaints::default(),
            is_quitting: false,
            was_told_to_quit: false,
            wake_at: None,
            actions: vec![],
        };
        scheduler.replace_jobs(jobs);
        scheduler
    }

    pub fn handle(&mut self, now: Moment, wall: WallTime, event: Event) -> Vec<Action> {
        if self
            .leader
            .as_ref()
            .is_some_and(|leader| now >= leader.until)
        {
            self.stop_firing(now, Some(StopReason::LeaseExpiring));
        }
        self.take_in(now, wall, event);
        self.fire(now, wall);
        self.post(now);
        let young = self.young_runs(now);
        let free_at = young.min().filter(|_| !self.queue.is_empty());
        let leader_at = self.leader.as_ref().map(|leader| leader.wake_at(now, wall));
        self.wake_at = earliest([free_at, leader_at, self.complaints.wake_at(now)]);
        std::mem::take(&mut self.actions)
    }

    pub fn wake_at(&self) -> Option<Moment> {
        self.wake_at
    }

    pub fn is_quitting(&self) -> bool {
        self.is_quitting
    }

    /// Whether exiting now would cut something off.
    pub fn is_busy(&self) -> bool {
        !self.runs.is_empty() || self.complaints.is_posting
    }

    fn take_in(&mut self, now: Moment, wall: WallTime, event: Event) {
        match (event, &mut self.leader) {
            (Event::Elected(deadline), _) => {
                self.leader = Some(Leader::new(&self.crontab, deadline.stop_at, now, wall));
                self.complaints.leaders = None;
            }
            (Event::Extended(deadline), Some(leader)) => leader.until = deadline.stop_at,
            (Event::Stop(reason), _) => self.stop_firing(now, Some(reason)),
            (Event::Quit, _) if self.was_told_to_quit => {
                let orders = self.runs.keys().map(|id| Action::Order(*id, Order::Stop));
                self.actions.extend(orders);
            }
            (Event::Quit, _) => {
                self.was_told_to_quit = true;
                self.leave(now);
            }
            (Event::Leave, _) => self.leave(now),
            (Event::Loaded(Ok(jobs)), _) => self.reload(now, wall, jobs),
            (Event::Loaded(Err(fault)), _) => self.complaints.file_fault = Some(fault),
            (Event::LeaderHas(fingerprint), None) => self.complaints.leaders = Some(fingerprint),
            (Event::Surveyed(answer), Some(leader)) => leader.on_survey(now, &self.jobs, answer),
            (Event::Viewed(room, answer), Some(leader)) => {
                leader.on_view(now, wall, &self.jobs, &room, answer)
            }
            (Event::Called(trigger), Some(leader)) if self.jobs.contains_key(&trigger.room) => {
                let is_new = leader.calls.insert(trigger.id.clone());
                self.actions
                    .extend(is_new.then_some(Action::Ask(Request::Accept(trigger))));
            }
            (Event::Accepted(trigger, Ok(true)), Some(_)) => self.force(now, wall, trigger),
            // Our reply may have been stored, and then nobody else will run the job.
            (Event::Accepted(trigger, Err(_)), Some(leader)) => leader.unconfirmed.push(trigger),
            (Event::Timer, Some(leader)) => {
                let requests = leader.unconfirmed.drain(..).map(Request::Accept);
                self.actions.extend(requests.map(Action::Ask));
            }
            (Event::Posted(answer), _) => self.complaints.on_posted(now, answer.is_ok()),
            (Event::Ended(id, exit), leader) => {
                if let Some((run, leader)) = self.runs.remove(&id).zip(leader.as_mut())
                    && let Some(room) = leader.rooms.get_mut(&run.job.room)
                    && let Some(firing) = run.firing
                {
                    room.on_run_ended(now, firing, exit);
                }
            }
            _ => {}
        }
    }

    fn replace_jobs(&mut self, jobs: Vec<CronJob>) -> Jobs {
        let by_room = jobs.into_iter().map(|job| (job.room.clone(), Rc::new(job)));
        let old = std::mem::replace(&mut self.jobs, by_room.collect());
        self.complaints.ours = fingerprint(self.jobs.values().map(Rc::as_ref));
        old
    }

    fn reload(&mut self, now: Moment, wall: WallTime, jobs: Vec<CronJob>) {
        let old = self.replace_jobs(jobs);
        self.complaints.file_fault = None;
        if let Some(leader) = &mut self.leader {
            leader.on_edit(now, wall, &old, &self.jobs);
        }
        // A run that waits for a retry or a check would start the old command. When it has left,
        // its round counts as cut off, and gets a new run.
        let is_outdated = |old: &CronJob| {
            let new = self.jobs.get(&old.room);
            new.is_some_and(|new| new.task != old.task)
        };
        self.actions.extend(withdrawals(&self.runs, is_outdated));
        let count = self.jobs.len();
        self.say(format!("has read the file again; jobs: {count}"));
    }

    fn leave(&mut self, now: Moment) {
        if std::mem::replace(&mut self.is_quitting, true) {
            return;
        }
        self.stop_firing(now, None);
        if !self.runs.is_empty() {
            let count = self.runs.len();
            self.say(format!(
                "is waiting for its runs to end ({count}); a second TERM stops them"
            ));
        }
    }

    /// Our runs go on, as each has a lease of its own.
    fn stop_firing(&mut self, now: Moment, stopped: Option<StopReason>) {
        if self.leader.take().is_none() {
            return;
        }
        self.queue.clear();
        if self.complaints.is_posting {
            self.complaints.on_posted(now, false);
        }
        let status = Exit::SUCCESS;
        let gone = Progress::Gone(Outcome::Ran { status, stopped });
        let progress = stopped.map(Progress::Stopping).into_iter().chain([gone]);
        self.actions.push(Action::Cancel);
        self.actions.extend(withdrawals(&self.runs, |_| true));
        self.actions.extend(progress.map(Action::Tell));
    }

    fn fire(&mut self, now: Moment, wall: WallTime) {
        let mut young = self.young_runs(now).count();
        let Some(leader) = &mut self.leader else {
            return;
        };
        for start in leader.take_due(wall, &self.jobs) {
            let place = (
                start.firing.closes,
                start.last_done,
                start.job.line,
                start.job.room.clone(),
            );
            self.queue.insert(place, start);
        }
        let mut starts = vec![];
        while young < MOST_YOUNG
            && let Some(((.., room), start)) = self.queue.pop_first()
        {
            // The file or the clock may have changed while it waited.
            let Some(job) = self.jobs.get(&room).cloned() else {
                continue;
            };
            let firing = start.firing;
            if job.schedule.firing_of(wall) != Some(firing) || is_started(&self.runs, &room, firing)
            {
                continue;
            }
            young += 1;
            starts.push(Start { job, ..start });
        }
        let requests = leader.take_requests(now, wall, &self.jobs);
        starts.into_iter().for_each(|start| self.start(now, start));
        self.actions.extend(requests.into_iter().map(Action::Ask));
    }

    fn force(&mut self, now: Moment, wall: WallTime, trigger: Trigger) {
        if let Some(job) = self.jobs.get(&trigger.room).cloned()
            && let Some(firing) = job.schedule.firing_of(wall)
        {
            let start = Start {
                job,
                firing,
                takes_over: false,
                last_done: None,
                trigger: Some(trigger.id),
            };
            self.start(now, start);
        }
    }

    fn start(&mut self, now: Moment, start: Start) {
        self.last_id.0 += 1;
        let started = Started {
            job: Rc::clone(&start.job),
            firing: start.trigger.is_none().then_some(start.firing),
            at: now,
        };
        self.runs.insert(self.last_id, started);
        self.actions.push(Action::Start(self.last_id, start));
    }

    /// When each young run stops being one.
    fn young_runs(&self, now: Moment) -> impl Iterator<Item = Moment> {
        let ends = self.runs.values().map(|run| run.at + YOUTH);
        ends.filter(move |end| now < *end)
    }

    fn post(&mut self, now: Moment) {
        let complaint = self.complaints.of_file(now);
        let complaint = complaint.or_else(|| self.leader.as_ref()?.complaint());
        let complaint = complaint.filter(|_| !self.is_quitting);
        let is_leader = self.leader.is_some();
        let Some((bulletin, is_new)) = self.complaints.take_due(now, is_leader, complaint) else {
            return;
        };
        if let Some(text) = bulletin.complaint.clone().filter(|_| is_new) {
            self.actions
                .push(Action::Report(Report::Warning(text).into()));
        }
        self.actions.push(Action::Ask(Request::Post(bulletin)));
    }

    fn say(&mut self, text: String) {
        self.actions
            .push(Action::Report(Report::Crontab(text).into()));
    }
}

fn is_started(runs: &BTreeMap<RunId, Started>, room: &str, firing: Firing) -> bool {
    runs.values()
        .any(|run| run.firing == Some(firing) && run.job.room == room)
}

/// A triggered run gets none, as no other run would take it over.
fn withdrawals(
    runs: &BTreeMap<RunId, Started>,
    is_chosen: impl Fn(&CronJob) -> bool,
) -> impl Iterator<Item = Action> {
    runs.iter()
        .filter(move |(_, run)| run.firing.is_some() && is_chosen(&run.job))
        .map(|(id, _)| Action::Order(*id, Order::Withdraw))
}
