//! The user's command, and how a forked child becomes it.

use crate::exit::{Exit, Fatal};
use crate::store::Term;
use crate::sys::process;
use crate::text::excerpt;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::Command;

#[derive(Clone)]
pub struct Program {
    /// Never empty.
    words: Vec<OsString>,
    /// Changes to our own environment; `None` removes.
    environment: Vec<(&'static str, Option<String>)>,
    /// systemd's variables that name us where they must name the job.
    pid_variables: Vec<&'static str>,
}

impl Program {
    /// `None` if there are no `words`.
    pub fn new(
        words: Vec<OsString>,
        mut environment: Vec<(&'static str, Option<String>)>,
    ) -> Option<Self> {
        let us = std::process::id().to_string();
        let names_us = |name: &&str| std::env::var(name).is_ok_and(|pid| pid == us);
        let pid_variables: Vec<_> =
            ["LISTEN_PID", "WATCHDOG_PID"].into_iter().filter(names_us).collect();
        if pid_variables.contains(&"LISTEN_PID") {
            environment.push(("LISTEN_PIDFDID", None));
        }
        environment.push(("LEAD_EXEC_TOKEN", None));
        (!words.is_empty()).then_some(Self { words, environment, pid_variables })
    }

    /// Returns only if it fails.
    pub fn exec(&self, term: Term) -> Fatal {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).env("LEASE_TERM", term.to_string());
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        for name in &self.pid_variables {
            command.env(name, std::process::id().to_string());
        }
        let error = process::exec(&mut command);
        let (exit, cure) = match error.kind() {
            ErrorKind::NotFound => {
                (Exit::NOT_FOUND, "check its path, PATH, and a script's #! line and line ends")
            }
            _ => (Exit::CANNOT_EXECUTE, "check that it is an executable file"),
        };
        let name = excerpt(&self.words[0].to_string_lossy());
        Fatal::new(exit, format!("cannot run '{name}': {error}; {cure}"))
    }
}
