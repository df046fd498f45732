//! Starts a program as `posix_spawn` does, but with steps of our own before the `exec`.
//! The child shares our memory, since a `fork` would add a tenth to the time of a hand-over.

use super::account::Ids;
use super::oom::{self, OomScore};
use super::pid::{Group, Pid};
use super::tripwire::Tripwire;
use super::tty::Tty;
use super::{inherited, process};
use nix::errno::Errno;
use nix::sched::{CloneFlags, clone};
use serde::Serialize;
use std::ffi::{OsStr, OsString, c_char};
use std::io::Write;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;

/// The digits of a `u32`, and a NUL.
const PID_SIZE: usize = 11;

/// A program with its arguments and environment. Every string ends in a NUL.
#[derive(Serialize)]
pub struct Invocation {
    /// The file to run, if it is not the one that the first argument names.
    file: Option<Vec<u8>>,
    /// The user to run it as, if not ours.
    pub user: Option<Ids>,
    /// The program, and then its arguments.
    arguments: Vec<Vec<u8>>,
    variables: Vec<Vec<u8>>,
    /// Variables that hold the new process's own id, each with room for it.
    pid_variables: Vec<Vec<u8>>,
}

fn terminated(word: &OsStr) -> Vec<u8> {
    [word.as_bytes(), b"\0"].concat()
}

fn assignment(name: &OsStr, value: &OsStr) -> Vec<u8> {
    [name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat()
}

impl Invocation {
    pub fn new(
        words: &[OsString],
        environment: impl IntoIterator<Item = (OsString, OsString)>,
        pid_variables: &[&str],
    ) -> Self {
        assert!(!words.is_empty());
        let with_room = |name: &&str| [name.as_bytes(), b"=", &[0; PID_SIZE]].concat();
        Self {
            file: None,
            user: None,
            arguments: words.iter().map(|word| terminated(word)).collect(),
            variables: environment
                .into_iter()
                .map(|(name, value)| assignment(&name, &value))
                .collect(),
            pid_variables: pid_variables.iter().map(with_room).collect(),
        }
    }

    /// Runs this very program, even if an upgrade has replaced its file since.
    pub fn of_ourselves(self) -> Self {
        let ours = std::path::Path::new("/proc/self/exe");
        let file = ours.exists().then(|| terminated(ours.as_os_str()));
        Self { file, ..self }
    }

    /// A shell that runs `script` in the same environment, as the same user.
    pub fn shell(&self, script: &OsStr) -> Self {
        let words = [OsStr::new("/bin/sh"), OsStr::new("-c"), script];
        Self {
            file: None,
            user: self.user.clone(),
            arguments: words.map(terminated).into(),
            variables: self.variables.clone(),
            pid_variables: vec![],
        }
    }
}

/// The lists that `exec` takes, laid out so that it need not allocate.
struct ExecLists {
    file: *const c_char,
    argv: Vec<*const c_char>,
    /// The environment. Its first places are left for `exec` to fill with the pid variables.
    envp: Vec<*const c_char>,
    pid_variables: Vec<Vec<u8>>,
    _added: Vec<Vec<u8>>,
}

impl ExecLists {
    /// The result points into `invocation`, and must not outlive it.
    fn of(invocation: &Invocation, added: &[(&str, String)]) -> Self {
        let is_replaced = |variable: &[u8]| {
            let name = variable.split(|byte| *byte == b'=').next();
            added.iter().any(|(new, _)| name == Some(new.as_bytes()))
        };
        let kept = invocation.variables.iter().filter(|old| !is_replaced(old));
        let added: Vec<_> = added
            .iter()
            .map(|(name, value)| assignment(name.as_ref(), value.as_ref()))
            .collect();
        let pointer = |string: &Vec<u8>| string.as_ptr().cast::<c_char>();
        let mut argv: Vec<_> = invocation.arguments.iter().map(pointer).collect();
        argv.push(std::ptr::null());
        let mut envp = vec![std::ptr::null(); invocation.pid_variables.len()];
        envp.extend(kept.chain(&added).map(pointer));
        envp.push(std::ptr::null());
        Self {
            file: invocation.file.as_ref().map_or(argv[0], pointer),
            argv,
            envp,
            pid_variables: invocation.pid_variables.clone(),
            _added: added,
        }
    }

    /// # Safety
    /// The invocation that this was laid out from must still live.
    unsafe fn exec(&mut self) -> Errno {
        for (variable, pointer) in self.pid_variables.iter_mut().zip(&mut self.envp) {
            let start = variable.len() - PID_SIZE;
            let _ = write!(&mut variable[start..], "{}", std::process::id());
            *pointer = variable.as_ptr().cast();
        }
        // SAFETY: both lists end in a null pointer, and their strings live and end in a NUL.
        unsafe { libc::execvpe(self.file, self.argv.as_ptr(), self.envp.as_ptr()) };
        Errno::last()
    }
}

/// Becomes the program, with the signal state and streams that we were started with.
pub fn exec(invocation: &Invocation, added: &[(&str, String)]) -> std::io::Error {
    let mut lists = ExecLists::of(invocation, added);
    inherited::restore();
    // SAFETY: `invocation` is borrowed for the whole call.
    unsafe { lists.exec() }.into()
}

/// What a new process gets, besides a process group of its own.
pub struct Setup<'a> {
    /// Variables that are added to its environment.
    pub variables: &'a [(&'a str, String)],
    /// A tripwire that is armed to kill its group, before any of its code runs.
    pub tripwire: &'a Tripwire,
    /// A terminal that is given to its group.
    pub terminal: Option<&'a Tty>,
    /// Its `oom_score_adj`, if that is not our caller's.
    pub oom_score: Option<OomScore>,
    /// Its standard input, output and error, where they are not ours.
    pub streams: [Option<BorrowedFd<'a>>; 3],
}

impl Setup<'_> {
    /// Sets up the calling process. It shares our memory, so this only makes system calls.
    fn apply(&self, user: Option<&Ids>) -> std::io::Result<()> {
        process::start_own_group()?;
        self.tripwire.arm_to_kill(Group::ours())?;
        if let Some(terminal) = self.terminal {
            terminal.give_to(Group::ours());
        }
        oom::set_for_program(self.oom_score)?;
        inherited::restore();
        for (number, stream) in (0..).zip(self.streams) {
            if let Some(stream) = stream {
                // SAFETY: `stream` is open, and this process's descriptors are its own copies.
                Errno::result(unsafe { libc::dup2(stream.as_raw_fd(), number) })?;
            }
        }
        Ok(user.map_or(Ok(()), Ids::assume)?)
    }
}

/// Why a new process exited without having become the program.
pub enum Failure {
    Setup(std::io::Error),
    Exec(std::io::Error),
}

/// Returns when the new process has become the program, or has failed to. Reap it in either case.
pub fn spawn(invocation: &Invocation, setup: &Setup) -> std::io::Result<(Pid, Option<Failure>)> {
    let mut lists = ExecLists::of(invocation, setup.variables);
    // For a script without `#!`, the C library copies the list of arguments onto the stack.
    let mut stack = vec![0; 256 * 1024 + size_of_val(&lists.argv[..])];
    let mut failure = None;
    let child = Box::new(|| {
        failure = Some(match setup.apply(invocation.user.as_ref()) {
            // SAFETY: `invocation` is borrowed for the whole call.
            Ok(()) => Failure::Exec(unsafe { lists.exec() }.into()),
            Err(error) => Failure::Setup(error),
        });
        1
    });
    let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
    // SAFETY: the child shares our memory, but it takes no lock, allocates nothing, and writes
    // only to this frame, which sleeps until the child has left. `stack` outlives its use.
    let pid = unsafe { clone(child, &mut stack, flags, Some(libc::SIGCHLD)) }?;
    Ok((Pid::of_child(pid), failure))
}
