//! What we inherited from our caller, so that the job can inherit the same.

use super::signals::{Deliver, change_mask, currently_ignored};
use crate::core::signal::{Signal, SignalSet};
use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

pub(super) struct State {
    pub ignored: SignalSet,
    blocked: SignalSet,
    closed_streams: [bool; 3],
}

static STATE: OnceLock<State> = OnceLock::new();

/// Runs before `main`, because by then Rust has ignored SIGPIPE and reopened closed streams.
#[used]
#[unsafe(link_section = ".init_array")]
static RECORD_AT_LOAD: extern "C" fn() = {
    extern "C" fn record() {
        state();
    }
    record
};

pub(super) fn state() -> &'static State {
    STATE.get_or_init(|| State {
        ignored: currently_ignored(),
        blocked: change_mask(libc::SIG_BLOCK, SignalSet::default()),
        // SAFETY: querying a descriptor's flags touches no memory.
        closed_streams: [0, 1, 2].map(|fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0),
    })
}

/// For a child that is about to exec.
pub(super) fn restore() {
    let state = state();
    for signal in Signal::all() {
        signal.set_ignored(state.ignored.contains(signal));
    }
    for (fd, _) in (0..)
        .zip(state.closed_streams)
        .filter(|(_, closed)| *closed)
    {
        // SAFETY: setting a descriptor's flags touches no memory.
        unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    change_mask(libc::SIG_SETMASK, state.blocked);
}

/// Overwrites the first argument that ends in `secret`, as `ps` shows it, with `replacement`.
/// Call it before any thread starts.
pub fn conceal_argument(secret: &str, replacement: &str) {
    unsafe extern "C" {
        static program_invocation_name: *mut c_char;
    }
    // SAFETY: the C library points this at `argv[0]`. The kernel lays the arguments out end to
    // end in writable memory, each with its NUL, and we visit only as many as there are.
    unsafe {
        let mut argument = program_invocation_name;
        for _ in 0..std::env::args_os().len() {
            let length = CStr::from_ptr(argument).count_bytes();
            let bytes = std::slice::from_raw_parts_mut(argument.cast::<u8>(), length);
            if bytes.ends_with(secret.as_bytes()) {
                let padded = replacement.bytes().chain(std::iter::repeat(b' '));
                let tail = &mut bytes[length - secret.len()..];
                tail.iter_mut()
                    .zip(padded)
                    .for_each(|(old, new)| *old = new);
                return;
            }
            argument = argument.add(length + 1);
        }
    }
}
