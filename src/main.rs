//! Runs a program only while it is the elected leader. `docs/architecture.md` maps the code.
#![deny(unsafe_code)]

mod cli;
mod election;
mod exit;
mod job;
mod report;
mod store;
mod sys;
mod text;
mod time;

fn main() {
    let exit = cli::dispatch().unwrap_or_else(|fatal| {
        cli::complain(&fatal.message);
        fatal.exit
    });
    sys::signals::exit(exit)
}

// These tests need the inner modules, which no library exposes.
#[cfg(test)]
#[macro_use]
#[path = "../tests/support/mod.rs"]
mod support;

#[cfg(test)]
#[path = "../tests/internal/mod.rs"]
mod tests;
