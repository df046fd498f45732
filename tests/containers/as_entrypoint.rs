//! Two replicas of `examples/Dockerfile.scratch`, with as few rights as a container can have.

use crate::engine::{BUSYBOX, Engine};
use crate::support::harness::*;
use nix::unistd::Pid;
use std::os::unix::fs::{PermissionsExt, chown, symlink};

/// No file names this user.
const USER: u32 = 54321;

/// It notes each TERM, and then drains for five more beats.
const WORKER: &str = r#"#!/data/busybox sh
trap 'echo $LEASE_CANDIDATE >>/data/terms; left=5' TERM
left=6000
while [ $((left -= 1)) -gt 0 ]; do
    echo "$LEASE_CANDIDATE $LEASE_TERM 0" >>/data/beats
    /data/busybox sleep 0.1
done
"#;

struct Replicas<'a> {
    room: &'a Room,
    engine: Engine<'a>,
}

impl<'a> Replicas<'a> {
    /// Returns once `a` leads and `b` stands by.
    fn start(room: &'a Room, options: &str) -> Self {
        let binary = std::env::var("LEAD_EXEC_STATIC")
            .expect("LEAD_EXEC_STATIC names what packaging/build-static.sh has built");
        let engine = Engine::new(room, "engine");
        fs::copy(binary, engine.context("target/dist/lead-exec")).unwrap();
        let worker = engine.context("worker");
        fs::write(&worker, WORKER).unwrap();
        fs::set_permissions(&worker, PermissionsExt::from_mode(0o755)).unwrap();
        let dockerfile = fs::read_to_string(repository("examples/Dockerfile.scratch")).unwrap();
        engine.build("worker:1", &dockerfile);

        fs::create_dir(room.path("data")).unwrap();
        chown(room.path("data"), Some(USER), None).unwrap();
        fs::copy(BUSYBOX, room.path("data/busybox")).unwrap();
        symlink("data/beats", room.path("beats")).unwrap();

        let replicas = Self { room, engine };
        replicas.run("a", options);
        until("a works", || !room.beats().is_empty());
        replicas.run("b", options);
        until("b stands by", || {
            replicas.log("b").contains("waiting for room")
        });
        replicas
    }

    fn run(&self, name: &str, options: &str) {
        self.engine.podman(&format!(
            "run --detach --name {name} {options} --network none \
             --read-only --read-only-tmpfs=false --user {USER} --passwd=false \
             --cap-drop all --security-opt no-new-privileges --volume {}:/data \
             --env LEAD_EXEC_ENDPOINT=sqlite:/data/leases.db --env LEAD_EXEC_ROOM=worker \
             --env LEAD_EXEC_ID={name} --env LEAD_EXEC_TTL=10 worker:1",
            self.room.path("data").display()
        ));
    }

    fn log(&self, name: &str) -> String {
        self.engine.command(&format!("logs {name}")).run().stderr
    }

    fn state(&self, name: &str, field: &str) -> String {
        let template = format!("{{{{.State.{field}}}}}");
        self.engine.podman(&format!("inspect -f {template} {name}"))
    }

    fn pid_1(&self, name: &str) -> Pid {
        Pid::from_raw(self.state(name, "Pid").parse().unwrap())
    }

    fn is_healthy(&self, name: &str) -> bool {
        let mut check = self.engine.command(&format!("healthcheck run {name}"));
        let ended = check.run();
        assert!(matches!(ended.status.code(), Some(0 | 1)), "{ended:?}");
        ended.status.success()
    }

    /// A replica that is frozen in the instant of a write keeps the other out of the store.
    fn freeze_between_writes(&self, freeze: impl Fn(), thaw: impl Fn()) {
        until("it is frozen between two writes", || {
            freeze();
            let store = rusqlite::Connection::open(self.room.path("data/leases.db")).unwrap();
            store.busy_timeout(Duration::from_millis(500)).unwrap();
            let is_free = store.execute_batch("BEGIN IMMEDIATE; ROLLBACK").is_ok();
            if !is_free {
                thaw();
            }
            is_free
        });
    }
}

fn assert_stop_hands_over(options: &str, pid_1: &str) {
    let room = Room::local();
    let replicas = Replicas::start(&room, options);
    let init = replicas.pid_1("a");
    assert_eq!(process_field(init, "Name"), pid_1);
    assert_eq!(process_field(init, "CapBnd"), "0000000000000000");
    assert!(process_field(init, "Uid").starts_with(&USER.to_string()));

    replicas.engine.podman("stop --time 60 a");
    assert_eq!(replicas.state("a", "ExitCode"), "0");
    assert_eq!(room.read("data/terms"), "a\n");
    room.assert_takeover();

    replicas.engine.podman("start a");
    until("a stands by", || {
        replicas.log("a").contains("waiting for room")
    });
    replicas.engine.podman("stop --time 60 a");
    assert_eq!(replicas.state("a", "ExitCode"), "143");
    assert_eq!(room.history(), ["a", "b"]);
}

#[test]
#[ignore = "needs root and tests/containers.sh"]
fn stop_lets_the_job_drain_and_hands_over_as_root() {
    assert_stop_hands_over("", "lead-exec");
}

#[test]
#[ignore = "needs root and tests/containers.sh"]
fn stop_does_the_same_under_an_init_as_root() {
    assert_stop_hands_over("--init", "podman-init");
}

#[test]
#[ignore = "needs root and tests/containers.sh"]
fn the_standby_takes_over_from_a_killed_container_as_root() {
    let room = Room::local();
    let replicas = Replicas::start(&room, "");
    replicas.engine.podman("kill a");
    assert_eq!(replicas.engine.podman("wait a"), "137");
    room.assert_takeover();
}

#[test]
#[ignore = "needs root and tests/containers.sh"]
fn a_paused_container_loses_its_job_and_rejoins_as_root() {
    let room = Room::local();
    let replicas = Replicas::start(&room, "");
    replicas.freeze_between_writes(
        || drop(replicas.engine.podman("pause a")),
        || drop(replicas.engine.podman("unpause a")),
    );
    room.assert_takeover();

    replicas.engine.podman("unpause a");
    until("a stands by", || {
        replicas.log("a").contains("waiting for room")
    });
    // The thawed job may have got in a beat before its kill, as guarantees.md says.
    room.write("beats", "");
    until("b works on", || room.beats().len() >= 6);
    assert_eq!(room.history(), ["b"]);
    replicas.engine.podman("stop --time 60 b");
    until("a leads again", || room.history() == ["b", "a"]);
}

#[test]
#[ignore = "needs root and tests/containers.sh"]
fn the_health_check_passes_in_both_roles_and_fails_on_a_hang_as_root() {
    let room = Room::local();
    let replicas = Replicas::start(&room, "");
    assert!(replicas.is_healthy("a"));
    assert!(replicas.is_healthy("b"));

    let candidate = replicas.pid_1("a");
    replicas.freeze_between_writes(
        || send(candidate, Signal::SIGSTOP),
        || send(candidate, Signal::SIGCONT),
    );
    room.assert_takeover();
    until("a is unhealthy", || !replicas.is_healthy("a"));
    assert!(replicas.is_healthy("b"));
}
