//! The candidate's side of the job: it forks the warden, passes signals on, and stands in for a
//! warden that dies.

mod hooks;
pub mod program;
pub mod protocol;
mod runner;
mod terminal;
pub mod warden;

use crate::core::exit::{Exit, Fatal};
use crate::core::job::{Deadline, Hook, Outcome, Progress, StopReason};
use crate::core::lease::Term;
use crate::core::signal::{Signal, SignalSet};
use crate::core::warden::KillLoop;
use crate::sys::process::Reaped;
use crate::sys::readable::Readable;
use crate::sys::signals::Deliver;
use crate::sys::signals::{Inbox, Received};
use crate::sys::{clock, process, signals, tree};
use anyhow::{Context, Result};
use hooks::Hooks;
use nix::unistd::{Pid, getpgrp};
use program::Win;
use protocol::{Incoming, Notice, Order, ToWarden};
use runner::Task;
use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::time::Duration;
use terminal::Terminal;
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
}

pub struct Job {
    plan: Plan,
    state: State,
    inbox: Readable<Inbox>,
    channel: Option<Readable<ToWarden>>,
    /// `None` once reaped.
    warden: Option<Pid>,
    /// Children that we inherited across `exec`. They are not the job's.
    bystanders: Vec<Pid>,
    terminal: Option<Terminal>,
    relayed: SignalSet,
    /// Our own group missed this Ctrl-C, because the job had the terminal.
    missed_interrupt: Option<Signal>,
    news: VecDeque<News>,
    slot: Option<u8>,
    hooks: Hooks,
}

impl Job {
    /// Forks the warden ahead of the win. Call it before any thread starts.
    pub fn prepare(plan: Plan) -> Result<Self> {
        let inbox = Inbox::open(SignalSet::default())?;
        nix::sys::prctl::set_child_subreaper(true)?;
        let childless = matches!(process::reap(), Reaped::NoChildren);
        let mut job = Self {
            plan,
            state: State::Idle,
            inbox: Readable::new(inbox)?,
            channel: None,
            warden: None,
            bystanders: if childless {
                vec![]
            } else {
                tree::own_children()
            },
            terminal: Terminal::controlling(),
            relayed: SignalSet::default(),
            missed_interrupt: None,
            news: VecDeque::new(),
            slot: None,
            hooks: Hooks::default(),
        };
        job.fork_warden()?;
        Ok(job)
    }

    fn fork_warden(&mut self) -> Result<()> {
        let (ours, theirs) = protocol::channel()?;
        let forked = process::fork(|| warden::run(&mut self.plan, &theirs));
        self.warden = Some(forked.context("cannot fork the warden")?);
        self.channel = Some(Readable::new(ours)?);
        Ok(())
    }

    /// The `LEASE_SLOT` of the jobs that start from now on.
    pub fn set_slot(&mut self, slot: Option<u8>) {
        self.slot = slot;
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

    pub fn start(&mut self, term: Term, deadline: Deadline) {
        let with_terminal = self
            .terminal
            .as_mut()
            .is_some_and(Terminal::offer_to_new_job);
        let start = Order::Start {
            win: Win {
                term,
                slot: self.slot,
            },
            deadline,
            with_terminal,
        };
        self.state = State::Running;
        self.relayed = SignalSet::default();
        if !self.order(&start) {
            match self.fork_warden() {
                Ok(()) => _ = self.order(&start),
                Err(error) => self.on_gone(Outcome::FailedToStart(Fatal::internal(error))),
            }
        }
    }

    pub fn extend(&mut self, deadline: Deadline) {
        self.order(&Order::Extend(deadline));
    }

    pub fn stop(&mut self, reason: StopReason) {
        self.order(&Order::Stop(reason));
    }

    /// Says whether a warden was there to take it.
    fn order(&self, order: &Order) -> bool {
        let sent = self
            .channel
            .as_ref()
            .is_some_and(|channel| channel.source.send(order));
        // If someone stopped the warden, its timer would wake it only at the deadline.
        if let (true, Some(warden)) = (sent, self.warden) {
            Signal::CONT.send(warden);
        }
        sent
    }

    /// Looks for news without waiting. Signals come first, so that one that races with a win or
    /// with the job's end is seen before it.
    pub fn poll(&mut self) -> Option<News> {
        while self.news.is_empty() {
            if let Some(received) = self.inbox.source.next() {
                self.on_signal(received);
                continue;
            }
            match self
                .channel
                .as_ref()
                .map(|channel| channel.source.receive())
            {
                Some(Incoming::Message(notice)) => self.on_notice(notice),
                Some(Incoming::Closed) => self.on_warden_died(),
                // A job that hangs in its `exec` keeps a dead warden's channel open.
                Some(Incoming::Nothing) if self.warden.is_none() => self.on_warden_died(),
                Some(Incoming::Nothing) | None => {
                    self.kill_orphans();
                    break;
                }
            }
        }
        self.news.pop_front()
    }

    /// Waits until `poll` may have news.
    pub async fn wait_for_news(&self) -> std::io::Result<()> {
        if self.hooks.has_result() {
            return Ok(());
        }
        let from_warden = async {
            match (&self.channel, self.state) {
                (Some(channel), _) => channel.wait_readable().await?,
                (None, State::Orphaned(kill_loop)) => {
                    tokio::time::sleep(kill_loop.next_pass_at - clock::now()).await
                }
                (None, State::Idle | State::Running) => std::future::pending().await,
            }
            Ok(())
        };
        tokio::select! {
            woken = self.inbox.wait_readable() => woken,
            woken = from_warden => woken,
        }
    }

    /// Sees the warden out, so that we leave no zombie behind.
    pub fn close(mut self) {
        self.channel = None;
        if let (State::Idle, Some(warden)) = (self.state, self.warden) {
            Signal::KILL.send(warden);
            let _ = nix::sys::wait::waitpid(warden, None);
        }
        self.end_hooks();
        self.terminal.iter_mut().for_each(Terminal::take_back);
        if let Some(signal) = self.missed_interrupt {
            signal.send_to_group(getpgrp());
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

    fn on_signal(
        &mut self,
        Received {
            signal,
            from_kernel,
        }: Received,
    ) {
        if signal == Signal::CHLD {
            self.reap();
            return;
        }
        let hung_up = signal == Signal::HUP
            && self
                .terminal
                .as_ref()
                .is_some_and(|terminal| from_kernel || terminal.has_hung_up());
        let heeded = !signals::is_ignored_by_caller(signal);
        let quits =
            heeded && (hung_up || matches!(signal, Signal::TERM | Signal::INT | Signal::QUIT));
        if let State::Running = self.state {
            let order = match (signal, &mut self.terminal) {
                (Signal::TTIN | Signal::TTOU, Some(terminal))
                    if from_kernel && terminal.is_with_job() =>
                {
                    return terminal.return_to_pipeline();
                }
                (Signal::CONT, Some(terminal)) => {
                    terminal.on_continued();
                    Order::SignalGroup(signal)
                }
                (
                    Signal::INT
                    | Signal::QUIT
                    | Signal::WINCH
                    | Signal::TSTP
                    | Signal::TTIN
                    | Signal::TTOU,
                    _,
                ) if from_kernel => Order::SignalGroup(signal),
                _ if hung_up => Order::SignalGroup(signal),
                _ => Order::SignalMain(signal),
            };
            self.order(&order);
            self.relayed = self.relayed.with(signal);
            self.news.push_back(News::Relayed(signal));
        } else if heeded && Signal::JOB_CONTROL.contains(&signal) {
            signal.raise();
        }
        if quits {
            self.news.push_back(News::Quit(signal));
        }
    }

    fn on_notice(&mut self, notice: Notice) {
        match notice {
            Notice::Started { pid } => {
                if let Some(terminal) = &mut self.terminal {
                    terminal.job = Some(Pid::from_raw(pid));
                }
            }
            Notice::Suspended(signal) => {
                let needed = self
                    .terminal
                    .as_mut()
                    .map(|terminal| terminal.on_job_suspended(signal));
                for signal in needed.unwrap_or_default() {
                    self.order(&Order::SignalGroup(*signal));
                }
            }
            Notice::Progress(Progress::Gone(outcome)) => self.on_gone(outcome),
            Notice::Progress(progress) => self.news.push_back(News::Progress(progress)),
        }
    }

    fn on_gone(&mut self, outcome: Outcome) {
        // A job that traps Ctrl-C exits 130 by convention.
        if let Outcome::Ran {
            status,
            stopped: None,
        } = outcome
            && let Some(signal) = [Signal::INT, Signal::QUIT]
                .into_iter()
                .find(|signal| Exit::Signal(*signal).code() == status.code())
            && self.terminal.as_ref().is_some_and(Terminal::is_with_job)
            && !self.relayed.contains(signal)
        {
            self.missed_interrupt = Some(signal);
            self.news.push_back(News::Quit(signal));
        }
        self.terminal.iter_mut().for_each(Terminal::take_back);
        self.state = State::Idle;
        self.news.push_back(News::Progress(Progress::Gone(outcome)));
    }

    fn on_warden_died(&mut self) {
        self.channel = None;
        if let State::Running = self.state {
            self.state = State::Orphaned(KillLoop::begin(clock::now()));
            self.news
                .push_back(News::Progress(Progress::Stopping(StopReason::WardenDied)));
            self.kill_orphans();
        }
    }

    /// The tripwire has killed the job's group. This kills whatever had left it.
    fn kill_orphans(&mut self) {
        let State::Orphaned(mut kill_loop) = self.state else {
            return;
        };
        let spared = [self.bystanders.clone(), self.hooks.keepers()].concat();
        tree::signal_descendants(&[Signal::KILL], &spared);
        let only_bystanders = |bystanders: &[Pid]| {
            !bystanders.is_empty()
                && tree::own_children()
                    .iter()
                    .all(|child| bystanders.contains(child))
        };
        if !self.reap() || (self.warden.is_none() && only_bystanders(&spared)) {
            let (status, stopped) = (Exit::Signal(Signal::KILL), Some(StopReason::WardenDied));
            return self.on_gone(Outcome::Ran { status, stopped });
        }
        self.news
            .extend(kill_loop.pass(clock::now()).map(News::Progress));
        self.state = State::Orphaned(kill_loop);
    }

    /// Reaps wardens and, as PID 1, anybody's orphans. Says whether any child is left.
    fn reap(&mut self) -> bool {
        loop {
            match process::reap() {
                Reaped::Ended(pid, _) => {
                    self.hooks.on_reaped(pid);
                    self.warden.take_if(|warden| *warden == pid);
                    self.bystanders.retain(|bystander| *bystander != pid);
                }
                Reaped::Stopped(..) => {}
                Reaped::NothingYet => return true,
                Reaped::NoChildren => return false,
            }
        }
    }
}
