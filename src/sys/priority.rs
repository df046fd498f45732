//! Our share of the CPU.

use rustix::process::{getpriority_process, setpriority_process};
use std::sync::OnceLock;

const HIGHEST: i32 = -20;

/// The nice value that we had, once we have tried to change it. `None` if we could not.
static CALLERS: OnceLock<Option<i32>> = OnceLock::new();

/// Takes the highest priority, if we have the right to. Programs that we start still get our
/// caller's.
pub fn raise() {
    CALLERS.get_or_init(|| {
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

/// For a child that is about to exec.
pub(super) fn restore() {
    if let Some(Some(nice)) = CALLERS.get() {
        let _ = setpriority_process(None, *nice);
    }
}
