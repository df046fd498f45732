//! How much CPU time this thread gets, and how long it waits for it.

use nix::time::{ClockId, clock_gettime};
use std::time::Duration;

pub fn cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}

/// The time spent ready to run but not running, as under a CPU quota. Sleeping and being stopped
/// do not count. Zero if the kernel does not say.
pub fn time_in_queue() -> Duration {
    let figures = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    let nanos = figures.split(' ').nth(1).unwrap_or_default();
    Duration::from_nanos(nanos.parse().unwrap_or(0))
}
