//! Runs a command of the user's, such as a health check, with a time limit.
//!
//! Each run has a process of its own, the keeper, which is to the command what the warden is to
//! the job. Whatever the command does, its owner only forks once and later reaps one child.

use super::protocol::Channel;
use super::tree_scan::TreeScan;
use crate::core::exit::Exit;
use crate::core::signal::{Signal, SignalSet};
use crate::core::text::excerpt;
use crate::core::time::{Moment, brief};
use crate::sys::pid::Pid;
use crate::sys::process::{Reaped, describe, wait_for_input};
use crate::sys::signals::Inbox;
use crate::sys::socket::{Incoming, Socket};
use crate::sys::spawn::{Failure, Invocation, Setup, spawn};
use crate::sys::timers::WardenTimers;
use crate::sys::tripwire::Tripwire;
use crate::sys::{clock, descriptors, fork, process};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::time::Duration;

/// How long a keeper goes on killing what the command left behind.
pub const SWEEP_LIMIT: Duration = Duration::from_secs(1);
/// This much of the end of a command's output is kept.
const TAIL_SIZE: usize = 1024;

/// The kernel kills a keeper that is still there this long after the command's limit.
pub const OVERTIME: Duration = Duration::from_secs(2);
pub const UNWATCHED: &str = "has no result, as a process that watched it was killed";

pub type Verdict = Result<(), Fault>;

/// It reads on after the option's name: "exited with status 3".
#[derive(Serialize, Deserialize)]
pub enum Fault {
    NotStarted(String),
    Failed(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotStarted(cause) => write!(out, "could not start: {cause}"),
            Self::Failed(cause) => out.write_str(cause),
        }
    }
}

/// What a keeper's exit status tells a process that did not start it.
pub fn verdict_from(status: Exit) -> Verdict {
    match status {
        Exit::SUCCESS => Ok(()),
        Exit::Code(_) => Err(Fault::Failed("failed".to_owned())),
        Exit::Signal(_) => Err(Fault::Failed(UNWATCHED.to_owned())),
    }
}

#[derive(Serialize)]
pub struct Task {
    pub shell: Invocation,
    pub variables: Vec<(&'static str, String)>,
    pub limit: Duration,
    /// Its output is kept from ours, and its last line explains a failure.
    pub is_captured: bool,
    /// What it leaves in the background may use the rest of the limit, and is not killed at once.
    pub awaits_leftovers: bool,
    /// It is not ended when the `Runner` is dropped, or its owner dies.
    pub outlives_owner: bool,
}

/// The owner's end of a run. The keeper must be reaped, even if this is dropped.
pub struct Runner {
    pub keeper: Pid,
    channel: Channel<(), Verdict>,
}

impl Runner {
    pub fn start(task: &Task) -> Result<Self, Fault> {
        let forked = fork::helper(c"lease-keeper", task, keep);
        let (keeper, socket) = forked.map_err(|error| cannot_start(&error))?;
        let channel = Channel::over(socket);
        Ok(Self { keeper, channel })
    }

    /// Call it once the keeper has been reaped.
    pub fn verdict(&self) -> Verdict {
        match self.channel.receive() {
            Incoming::Message(verdict) => verdict,
            Incoming::Nothing | Incoming::Closed => Err(Fault::Failed(UNWATCHED.to_owned())),
        }
    }
}

fn cannot_start(error: &io::Error) -> Fault {
    Fault::NotStarted(describe(error))
}

/// The whole life of a keeper.
fn keep(task: &Task, socket: Socket) -> Exit {
    let owner = Channel::over(socket);
    let verdict = match Keeper::start(task) {
        Ok(keeper) => keeper.see_through(&owner).map_err(Fault::Failed),
        Err(error) => Err(cannot_start(&error)),
    };
    let _ = owner.send(&verdict);
    Exit::Code(verdict.is_err().into())
}

struct Keeper<'a> {
    task: &'a Task,
    ends_at: Moment,
    inbox: Inbox,
    _timers: WardenTimers,
    tripwire: Tripwire,
    scan: TreeScan,
    shell: Pid,
    output: Tail,
}

impl<'a> Keeper<'a> {
    fn start(task: &'a Task) -> io::Result<Self> {
        let ends_at = clock::now() + task.limit;
        process::start_own_group()?;
        process::adopt_orphans()?;
        let inbox = Inbox::open(SignalSet::of([Signal::CONT]))?;
        // The limit holds even if we are stopped, or the `exec` hangs.
        let mut timers = WardenTimers::new()?;
        timers.set(ends_at, ends_at + OVERTIME)?;
        let tripwire = Tripwire::new()?;
        let input = descriptors::empty_input()?;
        let (reader, writer) = task.is_captured.then(io::pipe).transpose()?.unzip();
        let captured = writer.as_ref().map(AsFd::as_fd);
        let setup = Setup {
            variables: &task.variables,
            tripwire: &tripwire,
            terminal: None,
            oom_score: None,
            streams: [Some(input.as_fd()), captured, captured],
        };
        let (shell, failure) = spawn(&task.shell, &setup)?;
        if let Some(Failure::Setup(error) | Failure::Exec(error)) = failure {
            process::wait_for(shell);
            return Err(io::Error::other(format!("/bin/sh: {}", describe(&error))));
        }
        Ok(Self {
            task,
            ends_at,
            inbox,
            _timers: timers,
            tripwire,
            scan: TreeScan::of(shell),
            shell,
            output: Tail {
                pipe: reader,
                bytes: vec![],
            },
        })
    }

    fn see_through(mut self, owner: &Channel<Verdict, ()>) -> Result<(), String> {
        let status = self.wait(owner);
        self.sweep();
        let cause = match status? {
            Exit::SUCCESS => return Ok(()),
            Exit::Code(code) => format!("exited with status {code}"),
            Exit::Signal(signal) => format!("died of {signal}"),
        };
        Err(match self.output.last_line() {
            Some(line) => format!("{cause}: {line}"),
            None => cause,
        })
    }

    fn wait(&mut self, owner: &Channel<Verdict, ()>) -> Result<Exit, String> {
        let mut shell_status = None;
        loop {
            while self.inbox.next().is_some() {}
            match (process::reap(), shell_status) {
                (Reaped::Ended(pid, status), None) if pid == self.shell => {
                    if !self.task.awaits_leftovers {
                        return Ok(status);
                    }
                    shell_status = Some(status);
                    continue;
                }
                (Reaped::NoChildren, Some(status)) => return Ok(status),
                (Reaped::Ended(..) | Reaped::Stopped(..), _) if clock::now() < self.ends_at => {
                    continue;
                }
                _ => {}
            }
            if !self.task.outlives_owner && matches!(owner.receive(), Incoming::Closed) {
                return Err("was cancelled".to_owned());
            }
            if clock::now() >= self.ends_at {
                let limit = brief(self.task.limit);
                return Err(match shell_status {
                    None => format!("did not end within {limit}"),
                    Some(_) => format!("left a process that did not end within {limit}"),
                });
            }
            self.output.read_some();
            self.scan.work(self.ends_at, &[]);
            let mut sources = vec![self.inbox.as_fd()];
            sources.extend((!self.task.outlives_owner).then(|| owner.as_fd()));
            sources.extend(self.output.pipe.as_ref().map(AsFd::as_fd));
            let wake_at = self.scan.wake_by(self.ends_at);
            wait_for_input(&sources, Some(wake_at - clock::now()));
        }
    }

    fn sweep(&mut self) {
        let give_up_at = clock::now() + SWEEP_LIMIT;
        self.tripwire.trip();
        while clock::now() < give_up_at {
            match process::reap() {
                Reaped::NoChildren => return,
                Reaped::Ended(..) | Reaped::Stopped(..) => {}
                Reaped::NothingYet => {
                    self.scan.kill(&[]);
                    std::thread::sleep(Duration::from_millis(1));
                }
            }
        }
    }
}

/// The end of a command's output.
struct Tail {
    /// `None` if it is not captured, or has been closed.
    pipe: Option<PipeReader>,
    bytes: Vec<u8>,
}

impl Tail {
    /// Takes what the pipe holds, without waiting.
    fn read_some(&mut self) {
        let Some(pipe) = &mut self.pipe else { return };
        if !wait_for_input(&[pipe.as_fd()], Some(Duration::ZERO)) {
            return;
        }
        let mut chunk = [0; 64 * 1024];
        match pipe.read(&mut chunk) {
            Ok(0) | Err(_) => self.pipe = None,
            Ok(length) => self.bytes.extend(&chunk[..length]),
        }
        let excess = self.bytes.len().saturating_sub(TAIL_SIZE);
        self.bytes.drain(..excess);
    }

    fn last_line(&mut self) -> Option<String> {
        self.read_some();
        let text = String::from_utf8_lossy(&self.bytes);
        let line = text.trim_end().lines().next_back()?;
        Some(excerpt(line.trim()))
    }
}
