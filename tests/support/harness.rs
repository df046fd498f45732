//! Rooms, candidates and jobs that leave a record.
//!
//! Jobs append to one file, whose order is the order in time. Two jobs overlapped if a term in it
//! ever falls, so no clock is needed to tell.

pub use crate::support::link::{Link, Mode};
pub use crate::support::servers::{Kind, Server};
pub use crate::support::{block_on, output_of, repository, until, wait_for};
pub use nix::sys::signal::Signal;
pub use serde_json::{Value, json};
pub use std::fs;
pub use std::process::Command;
pub use std::time::Duration;

use crate::support::transcript;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_lead-exec");

/// `work [N]` records N beats 50 ms apart, without starting a process. `hold FILE` works until it exists.
pub const JOB_FUNCTIONS: &str = r#"
exec 9<>"$ROOM_DIR/idle"
nap() { read -r -t "${1:-0.05}" -u 9; return 0; }
beat() { echo "$LEASE_CANDIDATE $LEASE_TERM $EPOCHREALTIME" >>"$ROOM_DIR/beats"; }
work() { for ((i = 0; i < ${1:-6000}; i++)); do beat; nap; done; }
hold() { until work 1; [ -e "$1" ]; do :; done; }
export -f nap beat work
"#;

pub struct Beat {
    pub candidate: String,
    pub term: u64,
    pub at: f64,
}

impl Beat {
    pub fn parse(line: &str) -> Option<Self> {
        let [candidate, term, at] = line.strip_suffix('\n')?.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Self {
            candidate: candidate.to_owned(),
            term: term.parse().ok()?,
            at: at.parse().ok()?,
        })
    }
}

pub struct Room {
    pub name: String,
    pub server: Arc<Server>,
    /// Variables for each of its commands, in place of the server's own.
    pub settings: Vec<(&'static str, String)>,
    folder: TempDir,
}

impl Room {
    pub fn new(kind: Kind) -> Self {
        Self::on(Server::shared(kind))
    }

    pub fn local() -> Self {
        Self::new(Kind::Local)
    }

    pub fn on(server: Arc<Server>) -> Self {
        let room = Self {
            name: crate::support::fresh_name(),
            server,
            settings: vec![],
            folder: TempDir::new().unwrap(),
        };
        nix::unistd::mkfifo(&room.path("idle"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        room
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    pub fn write(&self, name: &str, contents: &str) {
        fs::write(self.path(name), contents).unwrap();
    }

    #[track_caller]
    pub fn await_file(&self, name: &str) {
        until(&format!("{name} exists"), || self.path(name).exists());
    }

    pub fn link(&self) -> Link {
        Link::to(self.server.port)
    }

    /// Any program, in the room's folder, with lead-exec on its path and set up for the room.
    pub fn program(&self, program: &str) -> Command {
        let path = format!(
            "{}:{}",
            Path::new(BINARY).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let mut command = Command::new(program);
        // Tests that are started in the background, or under nohup, inherit these as ignored.
        let heed = || {
            for signal in [
                libc::SIGHUP,
                libc::SIGINT,
                libc::SIGQUIT,
                libc::SIGTSTP,
                libc::SIGTTIN,
                libc::SIGTTOU,
            ] {
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        unsafe { command.pre_exec(heed) };
        command
            .env_clear()
            .current_dir(self.path(""))
            .stdin(Stdio::null());
        command.envs([
            ("PATH", path),
            ("LC_ALL", "C".into()),
            // No test may reach a cloud's metadata address.
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("LEAD_EXEC_ROOM", self.name.clone()),
        ]);
        command
            .env("HOME", self.path(""))
            .env("ROOM_DIR", self.path(""));
        command
            .env(
                "LEAD_EXEC_TTL",
                self.server.kind.ttl().as_secs().to_string(),
            )
            .envs(self.server.variables(self.server.port))
            .envs(self.settings.clone());
        command
    }

    /// `options` are split at spaces.
    pub fn command(&self, options: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(options.split_whitespace());
        command
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.program("bash");
        command.args(["-c", script]);
        command
    }

    pub fn job(&self, id: &str, options: &str, script: &str) -> Command {
        self.job_under("", id, options, script)
    }

    /// `wrapper` is a command such as `unshare`, which runs the rest of its arguments.
    pub fn job_under(&self, wrapper: &str, id: &str, options: &str, script: &str) -> Command {
        let mut words = wrapper.split_whitespace().chain([BINARY]);
        let mut command = self.program(words.next().unwrap());
        command
            .args(words)
            .args(["--id", id])
            .args(options.split_whitespace())
            .args(["--", "bash", "-c", &format!("{JOB_FUNCTIONS}{script}")]);
        command
    }

    pub fn run(&self, options: &str) -> Ended {
        self.command(options).run()
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.run("status --json").stdout).unwrap()
    }

    /// Starts candidate `a`, and waits for its job to work.
    pub fn leader(&self, options: &str, script: &str) -> Running {
        self.lead(&mut self.job("a", options, script))
    }

    pub fn lead(&self, command: &mut Command) -> Running {
        let before = self.beats().len();
        let mut leader = command.start();
        until("the job works", || {
            let ended = leader.has_ended();
            let works = self.beats().len() > before;
            assert!(works || !ended, "{}", leader.stderr());
            works
        });
        leader
    }

    /// Starts candidate `b`, and waits for it to stand by.
    pub fn standby(&self) -> Running {
        self.job("b", "", "work").waiting()
    }

    pub fn variables(&self, link: &Link) -> Vec<(&'static str, String)> {
        self.server.variables(link.port)
    }

    pub fn beats(&self) -> Vec<Beat> {
        self.read("beats")
            .split_inclusive('\n')
            .filter_map(Beat::parse)
            .collect()
    }

    /// The candidate of each job that has run, in order. Fails on an overlap.
    #[track_caller]
    pub fn history(&self) -> Vec<String> {
        let mut beats = self.beats();
        beats.dedup_by(|next, last| next.term == last.term && next.candidate == last.candidate);
        for pair in beats.windows(2) {
            assert!(
                pair[0].term < pair[1].term,
                "OVERLAP: {} ({}) worked after {} ({})",
                pair[1].candidate,
                pair[1].term,
                pair[0].candidate,
                pair[0].term
            );
        }
        beats.into_iter().map(|beat| beat.candidate).collect()
    }

    /// Waits for `b` to take over from `a`, and to work long enough for a survivor to show.
    #[track_caller]
    pub fn assert_takeover(&self) {
        until("b takes over", || {
            self.beats()
                .iter()
                .filter(|beat| beat.candidate == "b")
                .count()
                >= 6
        });
        assert_eq!(self.history(), ["a", "b"]);
    }

    /// Waits for the job to work on for `span`, undisturbed.
    #[track_caller]
    pub fn assert_survives(&self, leader: &mut Running, span: Duration) {
        self.await_work_for(leader, span);
        assert_eq!(self.history(), ["a"]);
    }

    /// The same, whoever ran before.
    #[track_caller]
    pub fn await_work_for(&self, leader: &mut Running, span: Duration) {
        let end = wait_for("the job works", || self.beats().pop()).at + span.as_secs_f64();
        until("the job has worked on", || {
            assert!(!leader.has_ended(), "{}", leader.stderr());
            self.beats().last().unwrap().at > end
        });
    }

    /// The live processes whose environment holds `variable`, among those started in this room.
    pub fn processes(&self, variable: &str) -> Vec<Pid> {
        let marks = [
            format!("ROOM_DIR={}\0", self.path("").display()),
            variable.to_owned(),
        ];
        let is_ours = |pid: &i32| {
            fs::read(format!("/proc/{pid}/environ")).is_ok_and(|bytes| {
                marks
                    .iter()
                    .all(|mark| String::from_utf8_lossy(&bytes).contains(mark))
            })
        };
        let pids = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        pids.filter(is_ours).map(Pid::from_raw).collect()
    }

    pub fn job_processes(&self, id: &str) -> Vec<Pid> {
        self.processes(&format!("LEASE_CANDIDATE={id}\0"))
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        transcript::show_on_failure();
        for _ in 0..100 {
            let left = self.processes("");
            if left.is_empty() {
                break;
            }
            left.into_iter()
                .for_each(|pid| _ = kill(pid, Signal::SIGKILL));
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

pub trait Launch {
    fn start(&mut self) -> Running;

    #[track_caller]
    fn run(&mut self) -> Ended {
        self.start().end()
    }

    /// Starts a candidate, and waits for it to say that it waits.
    #[track_caller]
    fn waiting(&mut self) -> Running {
        let running = self.start();
        running.await_message("waiting for room");
        running
    }

    /// Runs it on a host whose wall clock is off by `offset_ms`.
    fn clock_off_by(&mut self, offset_ms: i64) -> &mut Self;
}

impl Launch for Command {
    fn start(&mut self) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        // A session of its own, so that the tests' terminal is not its terminal.
        unsafe { self.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        let child = self
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap())
            .spawn()
            .unwrap();
        Running {
            child,
            stdout,
            stderr,
        }
    }

    fn clock_off_by(&mut self, offset_ms: i64) -> &mut Self {
        self.env("LD_PRELOAD", library("wall-clock"))
            .env("WALL_CLOCK_OFFSET_MS", offset_ms.to_string())
    }
}

/// Builds `tests/support/NAME.c`, once, for `LD_PRELOAD`.
pub fn library(name: &'static str) -> PathBuf {
    static BUILT: Mutex<Vec<&str>> = Mutex::new(vec![]);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let library = folder.join(format!("{name}.so"));
    let mut built = BUILT.lock().unwrap();
    if !built.contains(&name) {
        // Another test program may be using the old one.
        let draft = tempfile::NamedTempFile::new_in(folder).unwrap();
        let source = repository(&format!("tests/support/{name}.c"));
        let mut compiler = Command::new("cc");
        output_of(
            compiler
                .args(["-shared", "-fPIC", "-o"])
                .arg(draft.path())
                .arg(source),
        );
        draft.persist(&library).unwrap();
        built.push(name);
    }
    library
}

pub struct Running {
    child: Child,
    stdout: File,
    stderr: File,
}

fn contents(file: &File) -> String {
    use std::os::unix::fs::FileExt;
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

pub fn children(parent: Pid) -> Vec<Pid> {
    let listed =
        fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap_or_default();
    listed
        .split_whitespace()
        .map(|pid| Pid::from_raw(pid.parse().unwrap()))
        .collect()
}

/// As `docker exec` does, this leaves a process called `true` to a container's PID 1.
pub fn leave_orphan_to(init: Pid) {
    let arguments = format!("--pid --target {init} setsid -f true");
    output_of(Command::new("nsenter").args(arguments.split(' ')));
}

/// A line of `/proc/PID/status`.
pub fn process_field(pid: Pid, name: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    status
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
        .unwrap_or_default()
        .trim()
        .to_owned()
}

pub fn warden_of(candidate: Pid) -> Option<Pid> {
    children(candidate)
        .into_iter()
        .find(|child| process_field(*child, "Name") == "lease-warden")
}

pub fn send(pid: Pid, signal: Signal) {
    kill(pid, signal).unwrap();
    if signal == Signal::SIGSTOP {
        // A timer may continue it at once, so only a signal that is still pending counts as not yet.
        until("it stops", || {
            u64::from_str_radix(&process_field(pid, "ShdPnd"), 16).unwrap_or(0)
                & (1 << (Signal::SIGSTOP as i32 - 1))
                == 0
        });
    }
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn warden(&self) -> Pid {
        wait_for("the warden runs", || warden_of(self.pid()))
    }

    pub fn signal(&self, signal: Signal) {
        send(self.pid(), signal);
    }

    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    #[track_caller]
    pub fn await_message(&self, words: &str) {
        let began = std::time::Instant::now();
        let mut last_alive = began;
        while !self.stderr().contains(words) {
            if !process_field(self.pid(), "State").starts_with('Z') {
                last_alive = std::time::Instant::now();
            }
            // Its warden may still speak for a while after it has died.
            let may_speak = last_alive.elapsed() < Duration::from_secs(15);
            assert!(
                may_speak && began.elapsed() < crate::support::TIMEOUT,
                "never said '{words}', only: {}",
                self.stderr()
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn end(mut self) -> Ended {
        let status = wait_for("it ends", || self.child.try_wait().unwrap());
        Ended {
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    #[track_caller]
    pub fn terminate(self) -> Ended {
        self.signal(Signal::SIGTERM);
        self.end()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        transcript::keep(self.pid(), self.stderr());
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Ended {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{self:?}");
        self
    }

    #[track_caller]
    pub fn dies_of(self, signal: Signal) -> Self {
        assert_eq!(self.status.signal(), Some(signal as i32), "{self:?}");
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "no '{words}' in {self:?}");
        self
    }

    #[track_caller]
    pub fn silently(self) -> Self {
        assert_eq!(self.stderr, "");
        self
    }

    /// With one line, and no job.
    #[track_caller]
    pub fn refuses(self, code: i32, words: &str) -> Self {
        assert!(
            self.stdout.is_empty() && self.stderr.lines().count() == 1,
            "{self:?}"
        );
        self.exits(code).says(words)
    }
}

/// What `doctor` is told of the store at `endpoint`, which needs no credentials.
pub fn audit(endpoint: &str, room: &str) -> Vec<String> {
    let endpoint = lead_exec::store::endpoint::Endpoint::parse(endpoint).unwrap();
    let store = endpoint.open(Default::default()).unwrap();
    block_on(store.audit(room)).unwrap()
}

/// The wall clock in seconds, as a [`Beat`] has it.
pub fn now() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}
