//! A server's process.

use crate::support::{TIMEOUT, http};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, setsid};
use serde_json::Value;
use std::fs::{self, File};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

type Probe = Box<dyn Fn() -> bool + Send + Sync>;

/// A program that runs until this is dropped.
pub struct Daemon {
    command: Mutex<Command>,
    child: Mutex<Option<Child>>,
    is_ready: Probe,
    log: PathBuf,
    stop_signal: Signal,
}

impl Daemon {
    pub fn start(
        mut command: Command,
        log: PathBuf,
        is_ready: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        let output = File::options()
            .append(true)
            .create(true)
            .open(&log)
            .unwrap();
        // Linux can share the CPU out by session, and each candidate has one. Servers that stayed
        // in ours would split a single share, and starve on a busy machine.
        unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
        command
            .stdin(Stdio::null())
            .stdout(output.try_clone().unwrap())
            .stderr(output);
        // PostgreSQL's children leave its group, so it must end them itself.
        let stop_signal = if command.get_program() == "postgres" {
            Signal::SIGQUIT
        } else {
            Signal::SIGKILL
        };
        let daemon = Self {
            command: command.into(),
            child: Mutex::default(),
            is_ready: Box::new(is_ready),
            log,
            stop_signal,
        };
        daemon.revive();
        daemon
    }

    pub fn revive(&self) {
        let mut command = self.command.lock().unwrap();
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        *self.child.lock().unwrap() = Some(child);
        let began = Instant::now();
        while !(self.is_ready)() {
            let ended = self
                .child
                .lock()
                .unwrap()
                .as_mut()
                .unwrap()
                .try_wait()
                .unwrap()
                .is_some();
            assert!(
                !ended && began.elapsed() < TIMEOUT * 2,
                "{command:?} did not start:\n{}",
                self.log()
            );
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(child) = &*self.child.lock().unwrap() {
            let _ = killpg(Pid::from_raw(child.id() as i32), signal);
        }
    }

    /// Without a clean shutdown.
    pub fn crash(&self) {
        self.signal(self.stop_signal);
        if let Some(mut child) = self.child.lock().unwrap().take() {
            child.wait().unwrap();
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.crash();
    }
}

pub fn listens(port: u16) -> impl Fn() -> bool {
    move || TcpStream::connect(("127.0.0.1", port)).is_ok()
}

pub fn is_healthy(port: u16) -> impl Fn() -> bool {
    move || http::call(port, "GET /health", &Value::Null).is_some_and(|(status, _)| status == 200)
}
