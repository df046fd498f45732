//! What we inherited from our caller, so that the job can inherit the same.

use super::signals::{Deliver, change_mask, currently_ignored};
use crate::core::signal::{Signal, SignalSet};
use std::sync::OnceLock;

pub use super::arguments::conceal_argument;

struct State {
    ignored: SignalSet,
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

fn state() -> &'static State {
    STATE.get_or_init(|| State {
        ignored: currently_ignored(),
        blocked: change_mask(libc::SIG_BLOCK, SignalSet::default()),
        // SAFETY: querying a descriptor's flags touches no memory.
        closed_streams: [0, 1, 2].map(|fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0),
    })
}

/// Whether our caller asked, as `nohup` does, that `signal` have no effect.
pub fn is_ignored(signal: Signal) -> bool {
    state().ignored.contains(signal)
}

/// Gives a process that is about to exec our caller's signal state, streams, limits and priority.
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
    super::descriptors::restore_limit();
    super::cpu::restore_priority();
    change_mask(libc::SIG_SETMASK, state.blocked);
}
