//! Makes the out-of-memory killer take a process of the job before it takes one of ours.
//!
//! It takes the process with the most memory, counting each point of `oom_score_adj` as a
//! thousandth of the limit that was hit. Beside a job of many small processes, that would be us.

use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use std::fs;
use std::path::Path;

/// More memory than either of our processes uses for all but the executable itself.
const HEAP_AND_LIBRARIES: u64 = 6 << 20;
const EXEMPT: i64 = -1000;
const HIGHEST: i64 = 1000;
const FILE: &str = "/proc/self/oom_score_adj";

/// A value of `oom_score_adj`, as it is written.
pub struct OomScore(String);

impl OomScore {
    /// `None` if the job should keep our own.
    pub fn for_job() -> Option<Self> {
        let ours = fs::read_to_string(FILE).ok()?.trim().parse().ok()?;
        let executable = fs::metadata("/proc/self/exe").ok()?.len();
        let score = outweighing(ours, executable + HEAP_AND_LIBRARIES, memory_limit()?);
        (score != ours).then(|| Self(score.to_string()))
    }

    /// Raising it takes no privilege. This only makes system calls.
    pub(super) fn adopt(&self) {
        if let Ok(file) = open(FILE, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty()) {
            let _ = nix::unistd::write(file, self.0.as_bytes());
        }
    }
}

/// The lowest score that puts even an empty process ahead of us.
fn outweighing(ours: i64, footprint: u64, limit: u64) -> i64 {
    if ours == EXEMPT {
        // Our caller asked that the job never be taken.
        return ours;
    }
    let points = (footprint * 1000).div_ceil(limit.max(1));
    ours.saturating_add_unsigned(points).min(HIGHEST)
}

/// The smallest of the machine's memory and the limits of our cgroups, in bytes.
fn memory_limit() -> Option<u64> {
    let mut limit = nix::sys::sysinfo::sysinfo().ok()?.ram_total();
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let Some((root, path, file)) = memory_cgroup(&cgroups) else {
        return Some(limit);
    };
    // A container may see only its own cgroup, as the root.
    for cgroup in Path::new(path).ancestors() {
        let text = fs::read_to_string(Path::new(root).join(cgroup).join(file));
        let bytes = text.unwrap_or_default().trim().parse();
        limit = limit.min(bytes.unwrap_or(u64::MAX));
    }
    Some(limit)
}

/// The hierarchy that limits memory, our path in it, and the file that holds a limit.
fn memory_cgroup(cgroups: &str) -> Option<(&str, &str, &str)> {
    let version_1 = cgroups
        .lines()
        .find_map(|line| line.split_once(":memory:/"));
    if let Some((_, path)) = version_1 {
        return Some(("/sys/fs/cgroup/memory", path, "memory.limit_in_bytes"));
    }
    let path = cgroups.lines().find_map(|line| line.strip_prefix("0::/"))?;
    Some(("/sys/fs/cgroup", path, "memory.max"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_score_rises_by_no_more_than_it_must() {
        assert_eq!(outweighing(0, 16 << 20, 32 << 30), 1);
        assert_eq!(outweighing(-997, 16 << 20, 512 << 20), -965);
        assert_eq!(outweighing(999, 16 << 20, 64 << 20), HIGHEST);
        assert_eq!(outweighing(EXEMPT, 16 << 20, 64 << 20), EXEMPT);
    }

    #[test]
    fn both_versions_of_cgroups_are_read() {
        let path_and_file = |cgroups| memory_cgroup(cgroups).map(|found| (found.1, found.2));
        assert_eq!(path_and_file("0::/a/b\n"), Some(("a/b", "memory.max")));
        assert_eq!(
            path_and_file("4:memory:/c\n1:cpu:/\n0::/\n"),
            Some(("c", "memory.limit_in_bytes"))
        );
    }
}
