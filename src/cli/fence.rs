//! `lead-exec fence`: the check of a term, at the place where a write lands.
//!
//! The file holds the highest term in decimal, and a line end. It is a stored format.

use super::options::Fence;
use super::values;
use crate::core::exit::{Exit, Fatal};
use crate::core::lease::Term;
use crate::job::program::Program;
use crate::sys::files::Draft;
use crate::sys::input::variable;
use crate::sys::{files, fork, input, spawn};
use anyhow::{Context, Result, ensure};
use std::cmp::Ordering;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

pub fn run(
    Fence {
        term,
        file: path,
        words,
    }: Fence,
) -> Result<Exit, Fatal> {
    let term = term
        .map_or_else(term_from_variable, Ok)
        .map_err(Fatal::usage)?;
    let program = Program::new(words.command, slot_variables()).ok_or_else(|| {
        Fatal::usage("no command is given; write 'lead-exec fence FILE -- COMMAND'")
    })?;
    let admitted =
        admit(&path, term).with_context(|| format!("cannot use the fence {}", path.display()));
    match admitted.map_err(Fatal::internal)? {
        Admission::Stale(highest) => Err(Fatal::new(
            Exit::LOST,
            format!(
                "term {term} is stale: {} has seen term {highest}; not running",
                path.display()
            ),
        )),
        Admission::Granted(lock) => Err(exec_holding(&lock, program, term)),
    }
}

/// The command is part of the job that runs us, and so keeps its slot.
fn slot_variables() -> Vec<(&'static str, Option<String>)> {
    let inherited = |name| (name, std::env::var(name).ok());
    vec![inherited("LEASE_SLOT"), inherited("LEASE_SLOTS")]
}

fn term_from_variable() -> Result<Term> {
    let term = variable("LEASE_TERM")?.context(
        "no term is given; give --term N, or run under lead-exec, which sets LEASE_TERM",
    )?;
    values::term(&term).with_context(|| format!("bad LEASE_TERM '{term}'"))
}

enum Admission {
    /// The file is locked, and records the term.
    Granted(File),
    Stale(Term),
}

/// Reads a fence file. An empty one is corrupt too, as we never create one without its contents.
pub fn read_term(file: impl Read) -> Result<Term> {
    input::read(file, 128)
        .and_then(|text| values::term(&text))
        .ok()
        .context(
            "it is corrupt; write the highest term that it may have held into it (0 if it is new)",
        )
}

fn admit(path: &Path, term: Term) -> Result<Admission> {
    // All names of the file must mean one file, even after it is replaced.
    let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let draft = || {
        let draft = Draft::beside(path, &format!("{term}\n"))
            .context("its folder must exist and be writable")?;
        draft.file.sync_all()?;
        anyhow::Ok(draft)
    };
    let lock = loop {
        if !path.try_exists()? {
            ensure!(
                !path.is_symlink(),
                "it is a link to nothing; create its target, holding 0"
            );
            match draft()?.create(path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                created => break created?,
            }
        }
        ensure!(path.is_file(), "it is not a file; name one");
        // NFS locks only files that are open for writing.
        let file = File::options()
            .read(true)
            .write(true)
            .open(path)
            .or_else(|_| File::open(path))?;
        file.lock()?;
        if !files::is_still_at(&file, path)? {
            continue;
        }
        let highest = read_term(&file)?;
        match term.cmp(&highest) {
            Ordering::Less => return Ok(Admission::Stale(highest)),
            Ordering::Equal => break file,
            Ordering::Greater => break draft()?.replace(path)?,
        }
    };
    // The folder is synced for an equal term too, whose first writer may have died just here.
    File::open(files::folder_of(path))?.sync_all()?;
    Ok(Admission::Granted(lock))
}

/// Replaces our process with the command, so that it gets its signals directly and keeps the lock.
fn exec_holding(lock: &File, program: Program, term: Term) -> Fatal {
    match fork::keep_locked_until_we_end(lock) {
        Ok(()) => {
            let error = spawn::exec(&program.invocation, &[("LEASE_TERM", term.to_string())]);
            program.explain(&error)
        }
        Err(error) => Fatal::internal(format!(
            "cannot keep the fence locked: {error}; \
             that takes two more processes, and Linux 5.3 or later"
        )),
    }
}
