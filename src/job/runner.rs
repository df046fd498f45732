//! Runs a hook's command, such as a health check, with a time limit.
//!
//! Each run has a process of its own, the keeper, which is to the command what the warden is to
//! the job. Whatever the command does, its owner only forks once and later reaps one child.

use super::tree_scan::TreeScan;
use crate::core::exit::Exit;
use crate::core::signal::{Signal, SignalSet};
use crate::core::text::excerpt;
use crate::core::time::{Moment, brief};
use crate::sys::channel::{Channel, Incoming};
use crate::sys::pid::Pid;
use crate::sys::process::{Reaped, describe, wait_for_input};
use crate::sys::signals::Inbox;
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
pub const SWEEP_TIMEOUT: Duration = Duration::from_secs(1);
/// This much of the end of a command's output is kept.
const TAIL_SIZE: usize = 1024;

/// The kernel kills a keeper that is still there this long after the command's limit.
pub const OVERTIME: Duration = Duration::from_secs(2);
pub const KEEPER_KILLED: &str = "has no result, as a process that watched it was killed";

pub type HookResult = Result<(), HookError>;

/// Why a hook failed, worded to follow the option's name: "exited with status 3".
#[derive(Serialize, Deserialize)]
pub enum HookError {
    NotStarted(String),
    Failed(String),
}

impl fmt::Display for HookError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotStarted(cause) => write!(out, "could not start: {cause}"),
            Self::Failed(cause) => out.write_str(cause),
        }
    }
}

/// The result that a keeper's exit status implies, for a process that lacks the keeper's channel.
pub fn result_from(status: Exit) -> HookResult {
    match status {
        Exit::SUCCESS => Ok(()),
        Exit::Code(_) => Err(HookError::Failed("failed".to_owned())),
        Exit::Signal(_) => Err(HookError::Failed(KEEPER_KILLED.to_owned())),
    }
}

#[derive(Serialize)]
pub struct HookCommand {
    pub shell: Invocation,
    pub variables: Vec<(&'static str, String)>,
    pub limit: Duration,
    /// The output is captured and not shown, and its last line explains a failure.
    pub is_captured: bool,
    /// Background processes may use the rest of the limit, and are not killed with the shell.
    pub awaits_leftovers: bool,
    /// The command runs on when the `Runner` is dropped, or its owner dies.
    pub outlives_owner: bool,
}

/// The owner's end of a run. The keeper must be reaped, even if this is dropped.
pub struct Runner {
    pub keeper: Pid,
    channel: Channel<(), HookResult>,
}

impl Runner {
    pub fn start(command: &HookCommand) -> Result<Self, HookError> {
        let forked = fork::helper(c"lease-keeper", command, keep);
        let (keeper, channel) = forked.map_err(|error| cannot_start(&error))?;
        Ok(Self { keeper, channel })
    }

    /// The keeper's last message. Call it once the keeper has been reaped.
    pub fn result(&self) -> HookResult {
        match self.channel.receive() {
            Incoming::Message(result) => result,
            Incoming::Nothing | Incoming::Closed => {
                Err(HookError::Failed(KEEPER_KILLED.to_owned()))
            }
        }
    }
}

fn cannot_start(error: &io::Error) -> HookError {
    HookError::NotStarted(describe(error))
}

/// A keeper's `main`.
fn keep(command: &HookCommand, owner: Channel<HookResult, ()>) -> Exit {
    let result = match Keeper::start(command) {
        Ok(keeper) => keeper.run(&owner).map_err(HookError::Failed),
        Err(error) => Err(cannot_start(&error)),
    };
    let _ = owner.send(&result);
    Exit::Code(result.is_err().into())
}

struct Keeper<'a> {
    command: &'a HookCommand,
    ends_at: Moment,
    inbox: Inbox,
    _timers: WardenTimers,
    tripwire: Tripwire,
    scan: TreeScan,
    shell: Pid,
    output: Tail,
}

impl<'a> Keeper<'a> {
    fn start(command: &'a HookCommand) -> io::Result<Self> {
        let ends_at = clock::now() + command.limit;
        process::start_own_group()?;
        process::adopt_orphans()?;
        let inbox = Inbox::open(SignalSet::of([Signal::CONT]))?;
        // The limit holds even if we are stopped, or the `exec` hangs.
        let mut timers = WardenTimers::new()?;
        timers.set(ends_at, ends_at + OVERTIME)?;
        let tripwire = Tripwire::new()?;
        let input = descriptors::empty_input()?;
        let (reader, writer) = command.is_captured.then(io::pipe).transpose()?.unzip();
        let captured = writer.as_ref().map(AsFd::as_fd);
        let setup = Setup {
            variables: &command.variables,
            tripwire: &tripwire,
            terminal: None,
            oom_score: None,
            streams: [Some(input.as_fd()), captured, captured],
        };
        let (shell, failure) = spawn(&command.shell, &setup)?;
        if let Some(Failure::Setup(error) | Failure::Exec(error)) = failure {
            process::wait_for(shell);
            return Err(io::Error::other(format!("/bin/sh: {}", describe(&error))));
        }
        Ok(Self {
            command,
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

    fn run(mut self, owner: &Channel<HookResult, ()>) -> Result<(), String> {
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

    fn wait(&mut self, owner: &Channel<HookResult, ()>) -> Result<Exit, String> {
        let mut shell_status = None;
        loop {
            while self.inbox.next().is_some() {}
            match (process::reap(), shell_status) {
                (Reaped::Ended(pid, status), None) if pid == self.shell => {
                    if !self.command.awaits_leftovers {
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
            if !self.command.outlives_owner && matches!(owner.receive(), Incoming::Closed) {
                return Err("was cancelled".to_owned());
            }
            if clock::now() >= self.ends_at {
                let limit = brief(self.command.limit);
                return Err(match shell_status {
                    None => format!("did not end within {limit}"),
                    Some(_) => format!("left a process that did not end within {limit}"),
                });
            }
            self.output.read_some();
            self.scan.work(self.ends_at, &[]);
            let mut sources = vec![self.inbox.as_fd()];
            sources.extend((!self.command.outlives_owner).then(|| owner.as_fd()));
            sources.extend(self.output.pipe.as_ref().map(AsFd::as_fd));
            let wake_at = self.scan.wake_by(self.ends_at);
            wait_for_input(&sources, Some(wake_at - clock::now()));
        }
    }

    fn sweep(&mut self) {
        let give_up_at = clock::now() + SWEEP_TIMEOUT;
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
    /// `None` if the output is not captured, or has been closed.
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
