//! Our command line, as `ps` shows it.

use nix::sched::{CloneFlags, unshare};
use std::ffi::{CStr, c_char};
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

/// Overwrites the first argument that ends in `secret` with `replacement`.
///
/// # Panics
/// If another thread runs, which could be reading the arguments.
pub fn conceal_argument(secret: &str, replacement: &str) {
    assert!(!is_known_to_have_threads(), "it is too late to conceal");
    // SAFETY: there is no other thread, and the slice ends with this call.
    let line = unsafe { command_line() };
    let mut arguments = line.split_mut(|byte| *byte == 0);
    let Some(argument) = arguments.find(|argument| argument.ends_with(secret.as_bytes())) else {
        return;
    };
    let start = argument.len() - secret.len();
    let padded = replacement.bytes().chain(std::iter::repeat(b' '));
    for (old, new) in argument[start..].iter_mut().zip(padded) {
        *old = new;
    }
}

/// Replaces the whole line with as much of `title` as fits.
///
/// # Safety
/// No other thread may run.
pub(super) unsafe fn retitle(title: &CStr) {
    // SAFETY: the caller vouches for the threads, and the slice ends with this call.
    let line = unsafe { command_line() };
    line.fill(0);
    let length = title.count_bytes().min(line.len().saturating_sub(1));
    line[..length].copy_from_slice(&title.to_bytes()[..length]);
}

fn is_known_to_have_threads() -> bool {
    match std::fs::metadata("/proc/self/task") {
        // The folder has a link from each thread's folder, besides the usual two.
        Ok(threads) => threads.nlink() > 3,
        // This call changes nothing, but is refused if a thread shares our memory.
        Err(_) => unshare(CloneFlags::CLONE_VM) == Err(nix::errno::Errno::EINVAL),
    }
}

/// Every argument, each with its NUL.
///
/// # Safety
/// Nothing else may read the arguments while the slice lives, and their last NUL must stay.
unsafe fn command_line() -> &'static mut [u8] {
    unsafe extern "C" {
        static program_invocation_name: *mut c_char;
    }
    // The size is measured once, before anything has overwritten the arguments.
    static SIZE: OnceLock<usize> = OnceLock::new();
    let size = SIZE.get_or_init(|| std::env::args_os().map(|word| word.len() + 1).sum());
    // SAFETY: the C library points this at `argv[0]`, and the kernel lays the arguments out end to
    // end, in writable memory.
    unsafe { std::slice::from_raw_parts_mut(program_invocation_name.cast(), *size) }
}
