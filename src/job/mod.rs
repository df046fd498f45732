//! The candidate's side of the job: it forks the warden, passes signals on, runs the user's
//! commands, and stands in for a warden that dies.

mod backlog;
mod hooks;
mod link;
mod on_stop;
mod plan;
pub mod program;
mod protocol;
mod reaper;
mod relay;
mod runner;
mod stand_in;
mod terminal;
mod tree_scan;
mod tripwires;
pub mod warden;

use crate::core::exit::Fatal;
use crate::core::job::{Deadline, Hook, Outcome, Progress, StopReason};
use crate::core::lease::Term;
use crate::core::signal::{Signal, SignalSet};
use crate::core::warden::KillLoop;
use crate::sys::readable::Readable;
use crate::sys::signals::{Deliver, Inbox, Received};
use crate::sys::socket::Incoming;
use crate::sys::{clock, oom, process};
use anyhow::{Result, ensure};
use hooks::Hooks;
use link::Link;
use on_stop::{OnStop, OnStopNews};
use program::Win;
use protocol::{Notice, Order, Start};
use reaper::Reaper;
use relay::Relay;
use runner::Task;
use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::time::Duration;
use warden::Plan;

pub enum News {
    /// The operator wants lead-exec to end. A running job has been passed the signal.
    Quit(Signal),
    /// Some other signal was passed on to the job.
    Relayed(Signal),
    Progress(Progress),
}

#[derive(Clone, Copy)]
enum State {
    Idle,
    Running,
    /// The warden died, and what is left of the job has become our children.
    Orphaned(KillLoop),
    /// The warden died and the job is gone, but `--on-stop` still runs.
    Finishing,
}

pub struct Job {
    plan: Plan,
    slot: Option<u8>,
    state: State,
    inbox: Readable<Inbox>,
    /// `None` from a warden's death until the next job.
    warden: Option<Link>,
    reaper: Reaper,
    relay: Relay,
    hooks: Hooks,
    /// That of the current job. The warden runs it, unless it dies.
    on_stop: OnStop,
    news: VecDeque<News>,
}

impl Job {
    /// Forks the warden ahead of the win. Call it before any thread starts.
    pub fn prepare(plan: Plan) -> Result<Self> {
        oom::exempt_us();
        let inbox = Readable::new(Inbox::open(SignalSet::default())?)?;
        let reaper = Reaper::open()?;
        let warden = Link::fork(&plan)?;
        Ok(Self {
            plan,
            slot: None,
            state: State::Idle,
            inbox,
            warden: Some(warden),
            reaper,
            relay: Relay::new(),
            hooks: Hooks::default(),
            on_stop: OnStop::new(None),
            news: VecDeque::new(),
        })
    }

    /// The `LEASE_SLOT` of the jobs that start from now on.
    pub fn set_slot(&mut self, slot: Option<u8>) {
        self.slot = slot;
    }

    pub fn start(&mut self, term: Term, deadline: Deadline) {
        let slot = self.slot;
        let start = Start {
            win: Win { term, slot },
            deadline,
            with_terminal: self.relay.before_start(),
        };
        self.state = State::Running;
        self.on_stop = self.plan.on_stop_after(start.win);
        if let Err(error) = self.hand_to_warden(Order::Start(start)) {
            self.on_gone(Outcome::FailedToStart(Fatal::internal(error)));
        }
    }

    pub fn extend(&mut self, deadline: Deadline) {
        self.order(Order::Extend(deadline));
    }

    pub fn stop(&mut self, reason: StopReason) {
        self.order(Order::Stop(reason));
    }

    /// Starts `script` in place of any run of the same kind. `variables` are added to the job's.
    pub fn run_hook(
        &mut self,
        hook: Hook,
        script: &OsStr,
        variables: Vec<(&'static str, String)>,
        limit: Duration,
    ) {
        let task = Task {
            shell: self.plan.program.invocation.shell(script),
            variables,
            limit,
            is_captured: hook != Hook::OnFinish,
            awaits_leftovers: hook == Hook::OnFinish,
            outlives_owner: false,
        };
        self.hooks.run(hook, &task);
    }

    /// Kills a run of this kind, and forgets a result that has not been taken.
    pub fn cancel_hook(&mut self, hook: Hook) {
        self.hooks.cancel(hook);
    }

    /// Call it when `poll` has no news. A failure reads on after the option's name.
    pub fn take_hook_result(&mut self) -> Option<(Hook, Result<(), String>)> {
        self.hooks.take_result()
    }

    /// Looks for news without waiting. Signals come first, so that one that races with a win or
    /// with the job's end is seen before it.
    pub fn poll(&mut self) -> Option<News> {
        if let Some(warden) = &mut self.warden {
            warden.flush();
        }
        while self.news.is_empty() {
            if let Some(received) = self.inbox.source.next() {
                self.on_signal(received);
                continue;
            }
            match self.warden.as_ref().map(Link::receive) {
                Some(Incoming::Message(notice)) => self.on_notice(notice),
                Some(Incoming::Closed) => self.on_warden_died(),
                Some(Incoming::Nothing) | None => {
                    self.stand_in();
                    break;
                }
            }
        }
        self.news.pop_front()
    }

    /// Waits until `poll` or `take_hook_result` may have news.
    pub async fn wait_for_news(&self) -> std::io::Result<()> {
        if self.hooks.has_result() {
            return Ok(());
        }
        let from_warden = async {
            match (&self.warden, self.state) {
                (Some(warden), _) => warden.wait().await?,
                (None, State::Orphaned(kill_loop)) => {
                    tokio::time::sleep(kill_loop.next_pass_at - clock::now()).await
                }
                (None, State::Idle | State::Running | State::Finishing) => {
                    std::future::pending().await
                }
            }
            Ok(())
        };
        tokio::select! {
            woken = self.inbox.wait_readable() => woken,
            woken = from_warden => woken,
        }
    }

    /// No job is to come. An idle warden can end meanwhile, so that `close` need not wait for it.
    pub fn wind_down(&self) {
        if let (State::Idle, Some(warden)) = (self.state, &self.warden) {
            warden.kill();
        }
    }

    /// Sees out an idle warden, and kills the user's commands that still run.
    pub fn close(mut self) {
        if let (State::Idle, Some(warden)) = (self.state, self.warden.take()) {
            warden.dismiss();
        }
        self.end_hooks();
        self.relay.close();
    }

    fn hand_to_warden(&mut self, start: Order) -> Result<()> {
        if !self.order(start) {
            self.warden = None;
            self.warden = Some(Link::fork(&self.plan)?);
            ensure!(self.order(start), "the new warden takes no orders");
        }
        Ok(())
    }

    fn order(&mut self, order: Order) -> bool {
        let warden = self.warden.as_mut();
        warden.is_some_and(|warden| warden.order(order))
    }

    fn tell(&mut self, progress: Progress) {
        self.news.push_back(News::Progress(progress));
    }

    fn tell_of_on_stop(&mut self, news: Option<OnStopNews>) {
        if let Some(OnStopNews::Ended(Err(cause))) = news {
            self.tell(Progress::OnStopFailed(cause));
        }
    }

    fn end_hooks(&mut self) {
        self.hooks.cancel_all();
        let give_up_at = clock::now() + runner::SWEEP_LIMIT;
        while !self.hooks.keepers().is_empty() && clock::now() < give_up_at {
            let inbox = [self.inbox.source.as_fd()];
            process::wait_for_input(&inbox, Some(give_up_at - clock::now()));
            while self.inbox.source.next().is_some() {}
            self.reap();
        }
        for keeper in self.hooks.keepers() {
            Signal::KILL.send(keeper);
        }
    }

    fn on_signal(&mut self, received: Received) {
        if received.signal == Signal::CHLD {
            return self.reap();
        }
        let arrival = self.relay.arrival(received);
        if let State::Running = self.state {
            if arrival.interrupts() {
                self.order(Order::NoteInterrupt);
            }
            if let Some(order) = self.relay.pass_on(arrival) {
                self.order(order);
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
                    self.order(Order::SignalGroup(*needed));
                }
            }
            Notice::OnStop(news) => {
                self.on_stop.follow(&news);
                self.tell_of_on_stop(Some(news));
            }
            Notice::Progress(Progress::Gone(outcome)) => self.on_gone(outcome),
            Notice::Progress(progress) => self.tell(progress),
        }
    }

    fn on_gone(&mut self, outcome: Outcome) {
        if let Some(interrupt) = self.relay.on_gone(&outcome) {
            self.news.push_back(News::Quit(interrupt));
        }
        self.state = State::Idle;
        self.tell(Progress::Gone(outcome));
    }

    fn reap(&mut self) {
        while let Some((pid, status)) = self.reaper.reap() {
            self.hooks.on_reaped(pid);
            let news = self.on_stop.on_reaped(pid, status);
            self.tell_of_on_stop(news);
            if let Some(warden) = &mut self.warden {
                warden.on_reaped(pid);
            }
        }
    }
}
