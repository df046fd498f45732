//! The user's command, and how a process becomes it.

use crate::core::exit::{Exit, Fatal};
use crate::core::lease::Term;
use crate::core::text::excerpt;
use crate::sys::spawn::Invocation;
use nix::errno::Errno;
use std::collections::BTreeMap;
use std::ffi::OsString;

pub struct Program {
    name: String,
    invocation: Invocation,
}

impl Program {
    /// `changes` are made to our own environment, where `None` removes. `None` if there are no `words`.
    pub fn new(words: Vec<OsString>, changes: Vec<(&str, Option<String>)>) -> Option<Self> {
        let name = excerpt(&words.first()?.to_string_lossy());
        // systemd's variables that name us must name the job.
        let us = std::process::id().to_string();
        let names_us = |name: &&str| std::env::var(name).is_ok_and(|pid| pid == us);
        let pid_variables: Vec<_> = ["LISTEN_PID", "WATCHDOG_PID"]
            .into_iter()
            .filter(names_us)
            .collect();
        let stale_pidfd = pid_variables
            .contains(&"LISTEN_PID")
            .then_some("LISTEN_PIDFDID");

        let mut environment: BTreeMap<_, _> = std::env::vars_os().collect();
        let removed = ["LEAD_EXEC_TOKEN", "LEASE_TERM"]
            .into_iter()
            .chain(pid_variables.clone())
            .chain(stale_pidfd);
        for (name, value) in removed.map(|name| (name, None)).chain(changes) {
            match value {
                Some(value) => environment.insert(name.into(), value.into()),
                None => environment.remove(&OsString::from(name)),
            };
        }
        let numbers = [&["LEASE_TERM"], &pid_variables[..]].concat();
        Some(Self {
            name,
            invocation: Invocation::new(words, environment, &numbers),
        })
    }

    /// Returns only if it fails. It does not allocate.
    pub fn exec(&mut self, term: Term) -> Errno {
        let pid = std::process::id().into();
        self.invocation.exec([term.0, pid, pid])
    }

    pub fn stack_size(&self) -> usize {
        self.invocation.stack_size()
    }

    pub fn explain(&self, error: Errno) -> Fatal {
        let (exit, cure) = match error {
            Errno::ENOENT => (
                Exit::NOT_FOUND,
                "check its path, PATH, and a script's #! line and line ends",
            ),
            _ => (Exit::CANNOT_EXECUTE, "check that it is an executable file"),
        };
        Fatal::new(
            exit,
            format!("cannot run '{}': {}; {cure}", self.name, error.desc()),
        )
    }
}
