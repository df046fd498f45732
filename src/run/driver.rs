//! Performs the election's actions, and brings it the next event. It decides nothing.

use super::history_writer::HistoryWriter;
use super::on_finish::OnFinish;
use super::requests::perform;
use super::work::Work;
use crate::core::election::Election;
use crate::core::election::protocol::{Action, Event};
use crate::core::exit::Exit;
use crate::core::job::{Hook, Progress};
use crate::core::lease::Term;
use crate::core::ledger::Outcome::{Failed, Succeeded};
use crate::core::report::Report;
use crate::core::settings::Settings;
use crate::core::time::{Moment, earliest};
use crate::job::News;
use crate::report::Reporter;
use crate::report::output_tail::OutputTail;
use crate::store::Room;
use crate::sys::clock;
use crate::sys::timers::Alarm;
use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use std::io;
use std::time::Duration;

/// How long the ledger may hold up our exit.
const LAST_WRITES: Duration = Duration::from_secs(5);
/// And how long if the store has just failed us.
const LAST_WRITES_IN_TROUBLE: Duration = Duration::from_secs(1);
/// How long a slow reader may hold up our exit after the job was stopped.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

pub struct Driver<'a, W> {
    settings: &'a Settings,
    election: Election,
    room: &'a Room,
    work: &'a mut W,
    reporter: &'a mut Reporter,
    questions: FuturesUnordered<LocalBoxFuture<'a, Event>>,
    watches: FuturesUnordered<LocalBoxFuture<'a, Event>>,
    /// It has come, and the election has not seen it yet.
    answer: Option<Event>,
    /// Our last campaign, or the resign after it, has failed.
    is_store_failing: bool,
    history: HistoryWriter<'a>,
    on_finish: OnFinish<'a>,
    output: Option<OutputTail>,
    /// The last run was stopped, or we were told to quit since.
    is_hurried: bool,
}

impl<'a, W: Work> Driver<'a, W> {
    pub fn new(
        settings: &'a Settings,
        born: Moment,
        room: &'a Room,
        work: &'a mut W,
        reporter: &'a mut Reporter,
    ) -> Self {
        Self {
            settings,
            election: Election::new(settings.clone(), born, fastrand::u64(..)),
            room,
            work,
            reporter,
            questions: FuturesUnordered::new(),
            watches: FuturesUnordered::new(),
            answer: None,
            is_store_failing: false,
            history: HistoryWriter::new(room, settings),
            on_finish: OnFinish::new(settings),
            output: None,
            is_hurried: false,
        }
    }

    /// Keeps the end of each run's output, if there is an `output`.
    pub fn keeping(mut self, mut output: Option<OutputTail>) -> io::Result<Self> {
        output.as_mut().map(OutputTail::start).transpose()?;
        self.output = output;
        Ok(self)
    }

    pub async fn run(mut self) -> Exit {
        let exit = self.hold_election().await.unwrap_or_else(|error| {
            self.reporter
                .report(&Report::Failed(format!("cannot wait for events: {error}")));
            Exit::INTERNAL
        });
        self.cancel_requests();
        self.work.cancel_hook(Hook::OnlyIf);
        self.show();
        let limit = if self.is_store_failing {
            LAST_WRITES_IN_TROUBLE
        } else {
            LAST_WRITES
        };
        for report in self.history.finish(limit).await {
            self.reporter.report(&report);
        }
        self.await_on_finish().await;
        self.pass_on_output(exit).await
    }

    async fn hold_election(&mut self) -> io::Result<Exit> {
        let alarm = Alarm::new()?;
        loop {
            let Some(event) = self.next_event() else {
                self.wait(&alarm).await?;
                continue;
            };
            match &event {
                Event::Campaigned(answer, _) => self.is_store_failing = answer.is_err(),
                Event::Resigned(Err(_)) => self.is_store_failing = true,
                Event::Quit(_) => self.is_hurried = true,
                Event::ControlsRead(Ok(controls)) => self.work.on_controls(controls),
                _ => {}
            }
            for warning in self.room.store.take_warnings() {
                self.reporter.report(&Report::Warning(warning));
            }
            for event in self.lost_output(&event).into_iter().chain([event]) {
                for action in self.election.handle(clock::now(), clock::wall(), event) {
                    if let Some(exit) = self.act(action) {
                        return Ok(exit);
                    }
                }
            }
        }
    }

    /// What the election must hear before it hears that the job is gone.
    fn lost_output(&mut self, event: &Event) -> Option<Event> {
        let is_gone = matches!(event, Event::Job(Progress::Gone(_)));
        let error = self.output.as_mut().filter(|_| is_gone)?.take_error()?;
        Some(Event::OutputLost(error.to_string()))
    }

    /// The job's news goes first, so that a TERM that races with a win starts nothing.
    fn next_event(&mut self) -> Option<Event> {
        while let Some(news) = self.work.poll() {
            match news {
                News::Quit(signal) => return Some(Event::Quit(signal)),
                News::Relayed(signal) => return Some(Event::Relayed(signal)),
                News::Progress(progress) => return Some(Event::Job(progress)),
                News::Report(report) => self.reporter.report(&report),
            }
        }
        while let Some(job) = self.work.job()
            && let Some((hook, result)) = job.take_hook_result()
        {
            if hook != Hook::OnFinish {
                return Some(Event::Checked(hook, result));
            }
            if let Some(report) = self.on_finish.on_result(result, job) {
                self.reporter.report(&report);
            }
        }
        let is_due = self.election.wake_at().is_some_and(|at| clock::now() >= at);
        self.answer.take().or(is_due.then_some(Event::Timer))
    }

    async fn wait(&mut self, alarm: &Alarm) -> io::Result<()> {
        self.show();
        let wake_at = earliest([self.election.wake_at(), self.reporter.refresh_at()]);
        tokio::select! {
            biased;
            Some(answer) = self.questions.next() => self.answer = Some(answer),
            Some(news) = self.watches.next() => self.answer = Some(news),
            woken = self.work.wait_for_news() => woken?,
            rung = alarm.until(wake_at) => rung?,
            report = self.history.work() => {
                if let Some(report) = report {
                    self.reporter.report(&report);
                }
            }
        }
        Ok(())
    }

    fn show(&mut self) {
        let role = self.election.role();
        self.work.on_role(&role);
        self.reporter.show(role, self.election.reason());
    }

    fn act(&mut self, action: Action) -> Option<Exit> {
        match action {
            Action::Ask {
                request,
                give_up_at,
            } => {
                let open = if request.is_watch() {
                    &self.watches
                } else {
                    &self.questions
                };
                open.push(Box::pin(perform(self.room, request, give_up_at)));
            }
            Action::Cancel => self.cancel_requests(),
            // It follows a renewal's answer, so no other answer is waiting.
            Action::CancelQuestions => self.questions.clear(),
            Action::Start {
                term,
                slot,
                deadline,
            } => {
                // The job should find the state file written and the terminal clear.
                self.show();
                self.reporter.flush(Duration::from_millis(20));
                if let Some(output) = &mut self.output {
                    output.begin_run();
                }
                let slot = self.settings.slots.and(Some(slot));
                self.work.start(term, slot, deadline);
            }
            Action::Extend(deadline) => self.work.extend(deadline),
            Action::SetGrace(grace) => {
                if let Some(job) = self.work.job() {
                    job.set_grace(grace);
                }
            }
            Action::Stop(reason) => self.work.stop(reason),
            Action::Check(hook, held) => self.check(hook, held),
            Action::CancelCheck(hook) => self.work.cancel_hook(hook),
            Action::Began(run) => self.history.note(*run, None),
            Action::Ended(run) => {
                self.is_hurried = !matches!(run.outcome, Succeeded | Failed);
                let output = self.output.as_mut().map(OutputTail::take);
                self.history.note(*run.clone(), output);
                if let Some(job) = self.work.job() {
                    self.on_finish.add(*run, job);
                }
            }
            Action::Report(report) => {
                if let Report::Resigned = report {
                    self.is_store_failing = false;
                }
                self.reporter.report(&report);
            }
            Action::Exit(exit) => return Some(exit),
        }
        None
    }

    fn cancel_requests(&mut self) {
        self.questions.clear();
        self.watches.clear();
        self.answer = None;
    }

    fn check(&mut self, hook: Hook, held: Option<(Term, u8)>) {
        let checks = &self.settings.checks;
        let script = match hook {
            Hook::Health => &checks.health,
            _ => &checks.only_if,
        };
        let variables = held.map(|(term, slot)| self.settings.lease_variables(term, slot));
        if let Some((script, job)) = script.as_ref().zip(self.work.job()) {
            job.run_hook(hook, script, variables.unwrap_or_default(), checks.interval);
        }
    }

    /// Waits for a slow reader to get all of the output, as the job would have. Gives our exit.
    async fn pass_on_output(&mut self, exit: Exit) -> Exit {
        let Some(mut output) = self.output.take() else {
            return exit;
        };
        let give_up_at = self.is_hurried.then(|| clock::now() + LAST_OUTPUT);
        while !output.is_drained() && give_up_at.is_none_or(|at| clock::now() < at) {
            if let Some(Event::Quit(signal)) = self.next_event() {
                return Exit::Signal(signal);
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let Some(error) = output.finish() else {
            return exit;
        };
        self.reporter
            .report(&Report::lost_output(&error.to_string()));
        if exit == Exit::SUCCESS {
            Exit::INTERNAL
        } else {
            exit
        }
    }

    /// An operator who asks us to quit meanwhile is not kept waiting.
    async fn await_on_finish(&mut self) {
        while self.on_finish.is_busy() {
            match self.next_event() {
                Some(Event::Quit(_)) => return,
                Some(_) => {}
                None if !self.on_finish.is_busy() => return,
                None if self.work.wait_for_news().await.is_err() => return,
                None => {}
            }
        }
    }
}
