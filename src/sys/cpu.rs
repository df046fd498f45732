//! Our share of the CPU: our priority, the time that we get, and the time that we wait for it.

use nix::time::{ClockId, clock_gettime};
use rustix::process::{getpriority_process, setpriority_process};
use std::sync::OnceLock;
use std::time::Duration;

const HIGHEST: i32 = -20;

/// Our caller's nice value, set by the first `raise_priority`. `None` if that changed nothing.
static CALLERS_NICE: OnceLock<Option<i32>> = OnceLock::new();

/// Takes the highest priority, if we have the right to. Programs that we start still get our
/// caller's.
pub fn raise_priority() {
    CALLERS_NICE.get_or_init(|| {
        // A filter such as systemd's `~@resources` would kill us for trying.
        // SAFETY: this request takes no pointers.
        if unsafe { libc::prctl(libc::PR_GET_SECCOMP) } != 0 {
            return None;
        }
        let before = getpriority_process(None).ok()?;
        setpriority_process(None, HIGHEST).ok()?;
        Some(before)
    });
}

/// Gives a child that is about to exec our caller's priority.
pub(super) fn restore_priority() {
    if let Some(Some(nice)) = CALLERS_NICE.get() {
        let _ = setpriority_process(None, *nice);
    }
}

/// The CPU time that this thread has used.
pub fn time_used() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}

/// The time that this thread has waited for a CPU, as under a quota. Sleeping and being stopped
/// do not count. Zero if the kernel does not say.
pub fn time_in_queue() -> Duration {
    let figures = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    let nanos = figures.split(' ').nth(1).unwrap_or_default();
    Duration::from_nanos(nanos.parse().unwrap_or(0))
}
