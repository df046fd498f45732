//! What to run, in which environment, and how to stop it.

use crate::core::exit::{Exit, Fatal};
use crate::core::lease::Term;
use crate::core::signal::Signal;
use crate::core::text::excerpt;
use crate::core::warden::Limits;
use crate::sys::process::describe;
use crate::sys::spawn::Invocation;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;

/// Variables that the job does not inherit: our secret, and those of an outer lead-exec's lease.
const NOT_INHERITED: [&str; 4] = ["LEAD_EXEC_TOKEN", "LEASE_TERM", "LEASE_SLOT", "LEASE_SLOTS"];

#[derive(Serialize)]
pub struct Plan {
    pub program: Program,
    pub stop_signal: Signal,
    pub limits: Limits,
    pub on_stop: Option<OsString>,
}

#[derive(Serialize)]
pub struct Program {
    name: String,
    pub invocation: Invocation,
}

impl Program {
    /// The program gets our environment with `changes`, in which `None` removes a variable.
    /// Gives `None` if there are no `words`.
    pub fn new(words: Vec<OsString>, changes: Vec<(&str, Option<String>)>) -> Option<Self> {
        let name = excerpt(&words.first()?.to_string_lossy());
        // systemd's variables that name us must name the job.
        let us = std::process::id().to_string();
        let mut pid_variables = vec!["LISTEN_PID", "WATCHDOG_PID"];
        pid_variables.retain(|name| std::env::var(name).is_ok_and(|pid| pid == us));

        let mut removed = [&NOT_INHERITED[..], &pid_variables].concat();
        if pid_variables.contains(&"LISTEN_PID") {
            removed.push("LISTEN_PIDFDID");
        }
        let mut environment: BTreeMap<_, _> = std::env::vars_os().collect();
        environment.retain(|name, _| !removed.iter().any(|removed| name == removed));
        for (name, value) in changes {
            match value {
                Some(value) => environment.insert(name.into(), value.into()),
                None => environment.remove(&OsString::from(name)),
            };
        }
        let invocation = Invocation::new(&words, environment, &pid_variables);
        Some(Self { name, invocation })
    }

    /// The exit status and the message for a failed `exec` of the program.
    pub fn explain(&self, error: &io::Error) -> Fatal {
        let (exit, cure) = match error.kind() {
            io::ErrorKind::NotFound if self.name.contains(' ') || self.name.contains("&&") => (
                Exit::NOT_FOUND,
                "check its path, or for a shell command write: -- sh -c '...'",
            ),
            io::ErrorKind::NotFound => (
                Exit::NOT_FOUND,
                "check its path, PATH, and a script's #! line and line ends",
            ),
            _ => (Exit::CANNOT_EXECUTE, "check that it is an executable file"),
        };
        let cause = describe(error);
        Fatal::new(exit, format!("cannot run '{}': {cause}; {cure}", self.name))
    }
}

/// The job's variables that are known only once the lease is won.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Win {
    pub term: Term,
    pub slot: Option<u8>,
}

impl Win {
    pub fn variables(self) -> Vec<(&'static str, String)> {
        let mut variables = vec![("LEASE_TERM", self.term.to_string())];
        variables.extend(self.slot.map(|slot| ("LEASE_SLOT", slot.to_string())));
        variables
    }
}
