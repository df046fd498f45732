//! Starts a program as `posix_spawn` does, but with steps of our own before the `exec`.
//! A `fork` here would be a tenth of a hand-over.

use super::inherited;
use nix::errno::Errno;
use nix::sched::{CloneFlags, clone};
use nix::unistd::Pid;
use std::ffi::{OsString, c_char};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

/// The digits of a `u64`, and a NUL.
const NUMBER_SIZE: usize = 21;

/// Runs `child` in a new process that shares our memory, and returns when it has called `exec` or
/// returned. The caller must have no other thread. What `child` allocates is never freed.
pub fn spawn<T>(
    stack_size: usize,
    mut child: impl FnMut() -> T,
) -> Result<(Pid, Option<T>), Errno> {
    let (mut stack, mut returned) = (vec![0; stack_size], None);
    let run = Box::new(|| {
        returned = Some(child());
        1
    });
    // SAFETY: we sleep until the child has left our memory, so it is that memory's only user, as
    // if we had called it. `stack` outlives its use.
    let pid = unsafe {
        clone(
            run,
            &mut stack,
            CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK,
            Some(libc::SIGCHLD),
        )
    }?;
    Ok((pid, returned))
}

/// The arguments of an `exec`, laid out ahead of time. Every string ends in a NUL.
pub struct Invocation {
    /// Never empty.
    arguments: Vec<Vec<u8>>,
    variables: Vec<Vec<u8>>,
    /// Variables whose values are known only at the `exec`.
    numbers: Vec<Vec<u8>>,
    pointers: Vec<*const c_char>,
}

impl Invocation {
    pub fn new(
        words: Vec<OsString>,
        environment: impl IntoIterator<Item = (OsString, OsString)>,
        numbers: &[&str],
    ) -> Self {
        assert!(!words.is_empty());
        let arguments: Vec<_> = words
            .iter()
            .map(|word| [word.as_bytes(), b"\0"].concat())
            .collect();
        let variables: Vec<_> = environment
            .into_iter()
            .map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat())
            .collect();
        let numbers: Vec<_> = numbers
            .iter()
            .map(|name| [name.as_bytes(), b"=", &[0; NUMBER_SIZE]].concat())
            .collect();
        let pointers =
            vec![std::ptr::null(); arguments.len() + variables.len() + numbers.len() + 2];
        Self {
            arguments,
            variables,
            numbers,
            pointers,
        }
    }

    /// For a script without `#!`, the C library copies the list of arguments onto the stack.
    pub fn stack_size(&self) -> usize {
        256 * 1024 + size_of_val(&self.pointers[..])
    }

    /// Becomes the program, with the signal state and streams that we were started with.
    pub fn exec(&mut self, numbers: impl IntoIterator<Item = u64>) -> Errno {
        for (variable, number) in self.numbers.iter_mut().zip(numbers) {
            let start = variable.len() - NUMBER_SIZE;
            let _ = write!(&mut variable[start..], "{number}\0");
        }
        let (argv, envp) = self.pointers.split_at_mut(self.arguments.len() + 1);
        let strings = self.variables.iter().chain(&self.numbers);
        for (pointer, string) in argv
            .iter_mut()
            .zip(&self.arguments)
            .chain(envp.iter_mut().zip(strings))
        {
            *pointer = string.as_ptr().cast();
        }
        inherited::restore();
        // SAFETY: each list is one longer than its strings, so it still ends in a null pointer.
        unsafe { libc::execvpe(argv[0], argv.as_ptr(), envp.as_ptr()) };
        Errno::last()
    }
}
