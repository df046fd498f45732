//! The candidate's handle on the job: it takes the election's orders, and turns signals and the
//! warden's notices into news for the election.

use super::children::Children;
use super::program::{Plan, Win};
use super::protocol::{Notice, Order, Start};
use super::relay::Relay;
use super::stand_in::StandIn;
use super::tether::Tether;
use super::warden_handle::WardenHandle;
use crate::core::exit::Fatal;
use crate::core::job::{Deadline, Hook, Outcome, Progress, StopReason};
use crate::core::lease::Term;
use crate::core::report::Report;
use crate::core::signal::{Signal, SignalSet};
use crate::sys::channel::Incoming;
use crate::sys::readable::Readable;
use crate::sys::signals::{Deliver, Inbox, Received};
use crate::sys::{clock, oom};
use anyhow::Result;
use std::collections::VecDeque;
use std::ffi::OsStr;
use std::time::Duration;

pub enum News {
    /// The operator wants lead-exec to end. A running job has been passed the signal.
    Quit(Signal),
    /// Some other signal was passed on to the job.
    Relayed(Signal),
    Progress(Progress),
    Report(Box<Report>),
}

#[derive(Clone, Copy)]
enum State {
    Idle,
    Running,
    WardenDied(StandIn),
}

pub struct Job {
    plan: Plan,
    /// Only in a run of `lead-exec cron`.
    pub tether: Option<Tether>,
    state: State,
    inbox: Readable<Inbox>,
    children: Children,
    relay: Relay,
    news: VecDeque<News>,
}

impl Job {
    /// Forks the warden ahead of the win. Call it before any thread starts.
    pub fn prepare(plan: Plan) -> Result<Self> {
        oom::exempt_us();
        let inbox = Readable::new(Inbox::open(SignalSet::default())?)?;
        let children = Children::with_warden(&plan)?;
        Ok(Self {
            plan,
            tether: None,
            state: State::Idle,
            inbox,
            children,
            relay: Relay::new(),
            news: VecDeque::new(),
        })
    }

    pub fn set_standing_by(&mut self, is_standing_by: bool) {
        if let Some(tether) = &mut self.tether {
            tether.is_standing_by = is_standing_by;
        }
    }

    pub fn start(&mut self, term: Term, slot: Option<u8>, deadline: Deadline) {
        let start = Start {
            win: Win { term, slot },
            deadline,
            with_terminal: self.relay.before_start(),
        };
        self.state = State::Running;
        if let Err(error) = self.children.start_job(&self.plan, start) {
            let outcome = Outcome::FailedToStart(Fatal::internal(error));
            self.on_progress([Progress::Gone(outcome)]);
        }
    }

    pub fn extend(&mut self, deadline: Deadline) {
        self.children.order(Order::Extend(deadline));
    }

    pub fn set_grace(&mut self, grace: Duration) {
        self.children.order(Order::SetGrace(grace));
    }

    pub fn stop(&mut self, reason: StopReason) {
        self.children.order(Order::Stop(reason));
    }

    /// Starts `script` in place of any run of the same hook. `variables` are added to the job's.
    pub fn run_hook(
        &mut self,
        hook: Hook,
        script: &OsStr,
        variables: Vec<(&'static str, String)>,
        limit: Duration,
    ) {
        let shell = self.plan.program.invocation.shell(script);
        self.children.hooks.run(hook, shell, variables, limit);
    }

    /// Kills a run of this hook, and forgets a result that has not been taken.
    pub fn cancel_hook(&mut self, hook: Hook) {
        self.children.hooks.cancel(hook);
    }

    /// The result of a hook that has ended. Call it when `poll` has no news. An error's text is
    /// worded to follow the option's name.
    pub fn take_hook_result(&mut self) -> Option<(Hook, Result<(), String>)> {
        self.children.hooks.take_result()
    }

    /// Looks for news without waiting. Signals come first, so that one that races with a win or
    /// with the job's end is seen before it.
    pub fn poll(&mut self) -> Option<News> {
        if let Some(warden) = &mut self.children.warden {
            warden.flush();
        }
        if self.tether.as_mut().is_some_and(Tether::must_quit) {
            self.news.push_back(News::Quit(Signal::TERM));
            if let State::Running = self.state {
                self.stop(StopReason::Shutdown);
            }
        }
        while self.news.is_empty() {
            if let Some(received) = self.inbox.source.next() {
                self.on_signal(received);
                continue;
            }
            match self.children.warden.as_ref().map(WardenHandle::receive) {
                Some(Incoming::Message(notice)) => self.on_notice(notice),
                Some(Incoming::Closed) => self.on_warden_died(),
                Some(Incoming::Nothing) | None => {
                    if let State::WardenDied(stand_in) = &mut self.state {
                        let progress = stand_in.step(&mut self.children);
                        self.on_progress(progress);
                    }
                    break;
                }
            }
        }
        self.news.pop_front()
    }

    /// Waits until `poll` or `take_hook_result` may have news.
    pub async fn wait_for_news(&self) -> std::io::Result<()> {
        if self.children.hooks.has_result() {
            return Ok(());
        }
        let from_warden = async {
            match (&self.children.warden, self.state) {
                (Some(warden), _) => warden.wait().await?,
                (None, State::WardenDied(StandIn::Killing(kill_loop))) => {
                    tokio::time::sleep(kill_loop.next_pass_at - clock::now()).await
                }
                (None, _) => std::future::pending().await,
            }
            Ok(())
        };
        let from_scheduler = async {
            match &self.tether {
                Some(tether) => tether.wait().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            woken = from_scheduler => woken,
            woken = self.inbox.wait_readable() => woken,
            woken = from_warden => woken,
        }
    }

    /// Ends an idle warden, and kills the hooks that still run.
    pub fn close(mut self) {
        if let (State::Idle, Some(warden)) = (self.state, self.children.warden.take()) {
            warden.kill_and_reap();
        }
        self.children.end_hooks(&self.inbox.source);
        self.relay.close();
    }

    fn on_signal(&mut self, received: Received) {
        if received.signal == Signal::CHLD {
            let progress = self.children.reap();
            return self.on_progress(progress);
        }
        let arrival = self.relay.arrival(received);
        if let State::Running = self.state {
            if arrival.interrupts() {
                self.children.order(Order::NoteInterrupt);
            }
            if let Some(order) = self.relay.pass_on(arrival) {
                self.children.order(order);
                self.news.push_back(News::Relayed(arrival.signal));
            }
        } else if arrival.suspends_standby() {
            arrival.signal.raise();
        }
        if arrival.quits() {
            self.news.push_back(News::Quit(arrival.signal));
        }
    }

    fn on_notice(&mut self, notice: Notice) {
        match notice {
            Notice::Started(main) => self.relay.on_started(main),
            Notice::Suspended(signal) => {
                for needed in self.relay.on_suspended(signal) {
                    self.children.order(Order::SignalGroup(*needed));
                }
            }
            Notice::OnStop(news) => {
                self.children.on_stop.follow(&news);
                self.on_progress(news.into_failure());
            }
            Notice::Progress(progress) => self.on_progress([progress]),
        }
    }

    fn on_warden_died(&mut self) {
        self.children.warden = None;
        if let State::Running = self.state {
            let (stand_in, progress) = StandIn::begin(&mut self.children);
            self.state = State::WardenDied(stand_in);
            self.on_progress(progress);
        }
    }

    fn on_progress(&mut self, steps: impl IntoIterator<Item = Progress>) {
        for progress in steps {
            if let Progress::Gone(outcome) = &progress {
                let missed_interrupt = self.relay.on_gone(outcome);
                self.news.extend(missed_interrupt.map(News::Quit));
                self.state = State::Idle;
            }
            self.news.push_back(News::Progress(progress));
        }
    }
}
