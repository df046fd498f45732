//! Tries the kernel's mechanisms that containment rests on, for `doctor`.

use super::tripwire::Tripwire;
use anyhow::{Context, Result};
use nix::sys::signal::{SigEvent, SigevNotify};
use nix::sys::timer::Timer;
use nix::time::ClockId;
use rustix::process::{PidfdFlags, getpid, pidfd_open};
use std::fs::File;
use std::path::Path;

/// Fails if no job could be guarded here.
pub fn require() -> Result<()> {
    let silent = SigEvent::new(SigevNotify::SigevNone);
    Timer::new(ClockId::CLOCK_BOOTTIME, silent).context(
        "no timer can be made on the boot clock; allow timer_create, and raise 'ulimit -i'",
    )?;
    Tripwire::new().context("no socket pair can be made; allow socketpair and AF_UNIX")?;
    Ok(())
}

/// What this host lacks and can do without, each with its consequence and its cure.
pub fn missing() -> Vec<String> {
    let has_proc = Path::new("/proc/self").exists();
    let lacks = [
        (
            pidfd_open(getpid(), PidfdFlags::empty()).is_err(),
            "pidfd_open does not work, so 'lead-exec fence' will not; \
             use Linux 5.3 or later, and allow that call",
        ),
        (
            has_proc && !Path::new("/proc/thread-self/children").exists(),
            "the kernel lists no process's children, so finding a job's processes is slow; \
             use one with CONFIG_PROC_CHILDREN",
        ),
        (
            has_proc
                && File::options()
                    .write(true)
                    .open("/proc/self/oom_score_adj")
                    .is_err(),
            "oom_score_adj cannot be written, so the OOM killer may take lead-exec before the job; \
             mount /proc writable",
        ),
    ];
    let found = lacks.into_iter().filter(|(is_missing, _)| *is_missing);
    found.map(|(_, text)| text.to_owned()).collect()
}
