//! Performs the scheduler's actions, and brings it the next event. It decides nothing.
//!
//! To the election of the crontab's room, firing the jobs is the work that the leader does.

mod file_watch;
mod requests;

pub use file_watch::FileWatch;

use super::Work;
use crate::core::controls::Controls;
use crate::core::cron::Scheduler;
use crate::core::cron::protocol::{Action, Event, Start, Trigger};
use crate::core::crontab::CronJob;
use crate::core::election::protocol::Role;
use crate::core::exit::Exit;
use crate::core::job::{Deadline, StopReason};
use crate::core::lease::Term;
use crate::core::report::Report;
use crate::core::settings::Settings;
use crate::core::signal::{Signal, SignalSet};
use crate::core::time::earliest;
use crate::job::{News, Runs};
use crate::report::Reporter;
use crate::store::Room;
use crate::sys::process::describe;
use crate::sys::readable::Readable;
use crate::sys::signals::{Deliver, Inbox};
use crate::sys::spawn::Invocation;
use crate::sys::timers::Alarm;
use crate::sys::{clock, descriptors, inherited, oom};
use anyhow::Result;
use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use std::collections::VecDeque;
use std::io;

/// What only the command line's side knows.
pub trait Crontab {
    fn load(&self) -> Result<Vec<CronJob>>;

    /// How to start the run for one firing.
    fn invocation(&self, start: &Start) -> Invocation;
}

pub struct CronDriver<'a> {
    id: &'a str,
    room: &'a Room,
    crontab: &'a dyn Crontab,
    watch: FileWatch,
    scheduler: Scheduler,
    runs: Runs,
    inbox: Readable<Inbox>,
    alarm: Alarm,
    requests: FuturesUnordered<LocalBoxFuture<'a, Event>>,
    news: VecDeque<News>,
}

impl<'a> CronDriver<'a> {
    /// Call it before any thread starts.
    pub fn new(
        settings: &'a Settings,
        room: &'a Room,
        crontab: &'a dyn Crontab,
        watch: FileWatch,
        jobs: Vec<CronJob>,
    ) -> Result<Self> {
        oom::exempt_us();
        descriptors::raise_limit();
        Ok(Self {
            id: &settings.candidate,
            room,
            crontab,
            watch,
            scheduler: Scheduler::new(&room.name, jobs),
            runs: Runs::default(),
            inbox: Readable::new(Inbox::open(SignalSet::default())?)?,
            alarm: Alarm::new()?,
            requests: FuturesUnordered::new(),
            news: VecDeque::new(),
        })
    }

    /// Once the election has ended with `exit`: waits for our runs, and gives our own exit.
    pub async fn finish(mut self, exit: Exit, reporter: &mut Reporter) -> Exit {
        let was_asked = self.scheduler.was_told_to_quit;
        self.handle(Event::Leave);
        loop {
            while let Some(news) = self.poll() {
                if let News::Report(report) = news {
                    reporter.report(&report);
                }
            }
            reporter.show(Role::Leaving, None);
            if !self.scheduler.is_busy() {
                return if was_asked { Exit::SUCCESS } else { exit };
            }
            if self.wait_for_news().await.is_err() {
                return Exit::INTERNAL;
            }
        }
    }

    fn handle(&mut self, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for action in self.scheduler.handle(clock::now(), clock::wall(), event) {
                events.extend(self.act(action));
            }
        }
    }

    fn act(&mut self, action: Action) -> Option<Event> {
        match action {
            Action::Ask(request) => {
                let answer = requests::perform(self.room, self.id, request);
                self.requests.push(Box::pin(answer));
            }
            Action::Cancel => self.requests.clear(),
            Action::Start(id, start) => {
                let error = self
                    .runs
                    .start(id, &self.crontab.invocation(&start))
                    .err()?;
                let (room, cause) = (&start.job.room, describe(&error));
                let report = Report::Failed(format!("cannot start a run in room {room}: {cause}"));
                self.news.push_back(News::Report(report.into()));
                return Some(Event::Ended(id, Exit::INTERNAL));
            }
            Action::Order(id, order) => self.runs.order(id, order),
            Action::Tell(progress) => self.news.push_back(News::Progress(progress)),
            Action::Report(report) => self.news.push_back(News::Report(report)),
        }
        None
    }

    fn on_signal(&mut self, signal: Signal) {
        match signal {
            Signal::CHLD => {
                while let Some((id, exit)) = self.runs.reap() {
                    self.handle(Event::Ended(id, exit));
                }
            }
            Signal::HUP => {
                self.watch.reset();
                self.reload();
            }
            _ if inherited::is_ignored(signal) => {}
            Signal::TERM | Signal::INT | Signal::QUIT => {
                self.news.push_back(News::Quit(signal));
                self.handle(Event::Quit);
            }
            Signal::TSTP => signal.raise(),
            _ => {}
        }
    }

    fn reload(&mut self) {
        if !self.scheduler.is_quitting() {
            let loaded = self.crontab.load();
            self.handle(Event::Loaded(loaded.map_err(|error| format!("{error:#}"))));
        }
    }
}

impl Work for CronDriver<'_> {
    fn start(&mut self, _term: Term, _slot: Option<u8>, deadline: Deadline) {
        self.handle(Event::Elected(deadline));
    }

    fn extend(&mut self, deadline: Deadline) {
        self.handle(Event::Extended(deadline));
    }

    fn stop(&mut self, reason: StopReason) {
        self.handle(Event::Stop(reason));
    }

    fn poll(&mut self) -> Option<News> {
        while let Some(received) = self.inbox.source.next() {
            self.on_signal(received.signal);
        }
        if self.watch.has_settled(clock::now()) {
            self.reload();
        }
        if self
            .scheduler
            .wake_at()
            .is_some_and(|at| clock::now() >= at)
        {
            self.handle(Event::Timer);
        }
        self.news.pop_front()
    }

    async fn wait_for_news(&mut self) -> io::Result<()> {
        let wake_at = earliest([self.scheduler.wake_at(), Some(self.watch.poll_at)]);
        tokio::select! {
            biased;
            woken = self.inbox.wait_readable() => woken?,
            Some(answer) = self.requests.next() => self.handle(answer),
            rung = self.alarm.until(wake_at) => rung?,
        }
        Ok(())
    }

    fn on_controls(&mut self, controls: &Controls) {
        for trigger in Trigger::awaiting(controls, self.id) {
            self.handle(Event::Called(trigger));
        }
        let status = controls.crontab.as_ref();
        if let Some(fingerprint) = status.and_then(|status| status.fingerprint.clone()) {
            self.handle(Event::LeaderHas(fingerprint));
        }
    }
}
