//! One run of a program that prints credentials: a kubeconfig's plug-in, or `credential_process`.
//!
//! Only its output counts. In a run, the job's driver reaps every child, and so takes its status.

use super::credential_cache::too_slow;
use crate::core::failure::{Answer, Failure};
use crate::core::text::excerpt;
use crate::sys::descriptors::empty_input;
use crate::sys::pid::Pid;
use crate::sys::process::{self, describe};
use crate::sys::spawn::{self, Invocation, Setup};
use crate::sys::tripwire::Tripwire;
use serde_json::Value;
use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, SystemTime};
use tokio::net::unix::pipe::Receiver;
use tokio::time::{sleep, timeout};

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// After its answer, a helper may still be saving its cache.
const TIME_TO_END: Duration = Duration::from_secs(1);
const LARGEST_OUTPUT: usize = 1024 * 1024;
/// This much of the end of a helper's error output is kept.
const TAIL_SIZE: usize = 4096;

#[derive(Clone)]
pub struct Helper {
    /// Names it in messages.
    pub name: String,
    /// Never empty.
    pub words: Vec<OsString>,
    pub variables: Vec<(String, String)>,
    pub install_hint: Option<String>,
}

struct Process {
    pid: Pid,
    /// Kills its group when dropped, or when we die.
    tripwire: Tripwire,
    output: Receiver,
    errors: Receiver,
}

impl Helper {
    /// The JSON that it prints.
    pub async fn run(&self) -> Answer<Value> {
        let process = self.start().map_err(|error| self.cannot_start(&error))?;
        let mut said = vec![];
        let answer = timeout(TIME_LIMIT, process.read_answer(&mut said)).await;
        process.end(answer.is_ok(), &mut said).await;
        let name = &self.name;
        match answer {
            Ok(Some(answer)) => Ok(answer),
            Ok(None) => Err(Failure::denied(format!(
                "{name} gave no credentials{}; log in again, and check that it works by hand",
                last_line(&said)
            ))),
            Err(_) => Err(too_slow(name, TIME_LIMIT)),
        }
    }

    fn cannot_start(&self, error: &io::Error) -> Failure {
        let cause = format!("cannot run {}: {}", self.name, describe(error));
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
                let hint = self.install_hint.as_deref();
                let hint = hint.unwrap_or("install it, or check PATH");
                let words: Vec<_> = hint.split_whitespace().collect();
                Failure::denied(format!("{cause}; {}", excerpt(&words.join(" "))))
            }
            _ => Failure::transient(format!("{cause}; check it, and this host's limits")),
        }
    }

    fn start(&self) -> io::Result<Process> {
        let tripwire = Tripwire::new()?;
        let input = empty_input()?;
        let (output, its_output) = io::pipe()?;
        let (errors, its_errors) = io::pipe()?;
        let output = Receiver::from_owned_fd(output.into())?;
        let errors = Receiver::from_owned_fd(errors.into())?;
        let variables = self.variables.iter();
        let variables: Vec<_> = variables
            .map(|(name, value)| (&**name, value.clone()))
            .collect();
        let setup = Setup {
            variables: &variables,
            tripwire: &tripwire,
            terminal: None,
            oom_score: None,
            streams: [input.as_fd(), its_output.as_fd(), its_errors.as_fd()].map(Some),
        };
        let invocation = Invocation::new(&self.words, std::env::vars_os(), &[]);
        let (pid, failure) = spawn::spawn(&invocation, &setup)?;
        if let Some(spawn::Failure::Setup(error) | spawn::Failure::Exec(error)) = failure {
            process::wait_for(pid);
            return Err(error);
        }
        Ok(Process {
            pid,
            tripwire,
            output,
            errors,
        })
    }
}

impl Process {
    /// Reads only until the JSON is whole, as a child of the helper may keep the pipe open.
    async fn read_answer(&self, said: &mut Vec<u8>) -> Option<Value> {
        let mut output = vec![];
        let mut may_say_more = true;
        while output.len() <= LARGEST_OUTPUT {
            tokio::select! {
                biased;
                is_open = read_some(&self.output, &mut output) => {
                    match serde_json::from_slice(&output) {
                        Ok(answer) => return Some(answer),
                        Err(error) if error.is_eof() && is_open => {}
                        Err(_) => return None,
                    }
                }
                is_open = read_some(&self.errors, said), if may_say_more => {
                    may_say_more = is_open;
                    said.drain(..said.len().saturating_sub(TAIL_SIZE));
                }
            }
            // A helper that never stops writing must not keep us from the rest of our work.
            tokio::task::yield_now().await;
        }
        None
    }

    async fn end(self, has_answered: bool, said: &mut Vec<u8>) {
        if has_answered && timeout(TIME_TO_END, self.ended()).await.is_ok() {
            // What it leaves behind, such as a browser, is the user's.
            let _ = self.tripwire.disarm();
        } else {
            self.tripwire.trip();
            let _ = timeout(TIME_TO_END, self.ended()).await;
        }
        let _ = timeout(Duration::from_millis(1), read_some(&self.errors, said)).await;
    }

    async fn ended(&self) {
        process::reap_if_ended(self.pid);
        while process::is_child(self.pid) {
            sleep(Duration::from_millis(2)).await;
            process::reap_if_ended(self.pid);
        }
    }
}

/// A time in a helper's answer: RFC 3339, with any offset.
pub fn parse_time(text: &str) -> Option<SystemTime> {
    let time: jiff::Timestamp = text.parse().ok()?;
    let since_1970 = time.as_millisecond().try_into().unwrap_or(0);
    Some(SystemTime::UNIX_EPOCH + Duration::from_millis(since_1970))
}

/// Says whether the pipe is still open.
async fn read_some(pipe: &Receiver, bytes: &mut Vec<u8>) -> bool {
    let mut chunk = vec![0; 64 * 1024];
    while pipe.readable().await.is_ok() {
        match pipe.try_read(&mut chunk) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Ok(0) | Err(_) => return false,
            Ok(length) => {
                bytes.extend(&chunk[..length]);
                return true;
            }
        }
    }
    false
}

/// The last line of a helper's error output in brackets, or nothing.
fn last_line(said: &[u8]) -> String {
    let text = String::from_utf8_lossy(said);
    match text.trim_end().lines().next_back() {
        Some(line) => format!(" ({})", excerpt(line.trim())),
        None => String::new(),
    }
}
