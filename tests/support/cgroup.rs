//! A cgroup for one test, in version 1 if the host mounts that controller so, else in version 2.

use crate::support::harness::{Room, Running};
use crate::support::{fresh_name, until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::NamedTempFile;

/// A wrapper that takes away the right to lower an OOM score, as a container does.
pub const WITHOUT_OOM_EXEMPTION: &str = "setpriv --bounding-set -sys_resource";

pub struct Cgroup {
    folder: PathBuf,
    is_version_1: bool,
}

impl Cgroup {
    /// `controller` is `memory`, `cpu`, `pids` or `freezer`. It needs root.
    pub fn new(controller: &str) -> Self {
        let root = Path::new("/sys/fs/cgroup");
        let is_version_1 = root.join(controller).is_dir();
        let hierarchy = root.join(if is_version_1 { controller } else { "" });
        let folder = hierarchy.join(format!("lead-exec-{}", fresh_name()));
        fs::create_dir(&folder).unwrap();
        Self {
            folder,
            is_version_1,
        }
    }

    pub fn confine<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let list = self.folder.join("cgroup.procs");
        let mut list = File::options().write(true).open(list).unwrap();
        unsafe { command.pre_exec(move || list.write_all(b"0")) }
    }

    pub fn processes(&self) -> Vec<Pid> {
        let list = self.read("cgroup.procs");
        let pids = list.lines().map(|pid| pid.parse().unwrap());
        pids.map(Pid::from_raw).collect()
    }

    pub fn limit_memory(&self, limit: &str) {
        self.write(self.either("memory.limit_in_bytes", "memory.max"), limit);
    }

    /// Has the OOM killer take all of its processes at once, as Kubernetes does. Version 2 only.
    pub fn set_oom_group(&self) {
        self.write("memory.oom.group", "1");
    }

    pub fn has_run_out_of_memory(&self) -> bool {
        let events = self.read(self.either("memory.oom_control", "memory.events"));
        let mut kills = events
            .lines()
            .filter_map(|line| line.strip_prefix("oom_kill "));
        kills.any(|count| count != "0")
    }

    pub fn limit_to_a_tenth_of_a_cpu(&self) {
        self.write(self.either("cpu.cfs_quota_us", "cpu.max"), "10000");
    }

    /// No new process or thread can start in it, until there are fewer than `limit`.
    pub fn limit_processes(&self, limit: u32) {
        self.write("pids.max", &limit.to_string());
    }

    pub fn set_frozen(&self, is_frozen: bool) {
        let state = match is_frozen {
            true => self.either("FROZEN", "1"),
            false => self.either("THAWED", "0"),
        };
        self.write(self.either("freezer.state", "cgroup.freeze"), state);
    }

    fn either(&self, version_1: &'static str, version_2: &'static str) -> &'static str {
        if self.is_version_1 {
            version_1
        } else {
            version_2
        }
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.join(file)).unwrap()
    }

    fn write(&self, file: &str, value: &str) {
        fs::write(self.folder.join(file), value).unwrap();
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // In version 1, a frozen process cannot even die.
        if self.folder.join("freezer.state").exists() {
            self.set_frozen(false);
        }
        until("the cgroup is removed", || {
            for pid in self.processes() {
                let _ = kill(pid, Signal::SIGKILL);
            }
            fs::remove_dir(&self.folder).is_ok()
        });
    }
}

/// A leader whose memory limit is lowered, and whose job then fills it with processes that are
/// each far smaller than ours, and each in a new process group.
pub struct OutOfMemory {
    pub cgroup: Cgroup,
    /// Takes up most of the limit, so that a few dozen processes fill the rest. The limit itself
    /// cannot be small: 30% of it must outweigh an unoptimised build of lead-exec.
    ballast: NamedTempFile,
}

impl OutOfMemory {
    pub fn new() -> Self {
        Self {
            cgroup: Cgroup::new("memory"),
            ballast: NamedTempFile::new_in("/dev/shm").unwrap(),
        }
    }

    pub fn lead(&self, room: &Room, wrapper: &str, options: &str) -> Running {
        let script = "head -c 112M /dev/zero >$BALLAST; hold go
            exec sh -c 'for n in $(seq 200); do timeout 1000 sleep 1000 & done; wait'";
        let mut job = room.job_under(wrapper, "a", &format!("-v {options}"), script);
        job.env("BALLAST", self.ballast.path());
        room.lead(self.cgroup.confine(&mut job))
    }

    pub fn strike(&self, room: &Room) {
        self.cgroup.limit_memory("128M");
        room.write("go", "");
        until("memory runs out", || self.cgroup.has_run_out_of_memory());
    }

    /// Ends the run, and checks that the killer took neither of our processes.
    #[track_caller]
    pub fn assert_outlived(leader: Running) {
        // The killer may have ended the job, and so the run, already.
        let _ = kill(leader.pid(), Signal::SIGTERM);
        let ended = leader.end().says("resigned");
        assert!(!ended.stderr.contains("warden"), "{ended:?}");
    }
}
