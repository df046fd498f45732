//! The recipes that run a container as the job, as they are printed, on two hosts.

use crate::engine::{BUSYBOX, Engine};
use crate::support::harness::*;

struct Host<'a> {
    room: &'a Room,
    name: &'static str,
    engine: Engine<'a>,
}

impl<'a> Host<'a> {
    fn new(room: &'a Room, name: &'static str) -> Self {
        let engine = Engine::new(room, name);
        fs::copy(BUSYBOX, engine.context("busybox")).unwrap();
        // As PID 1, `sleep` ignores TERM. The variables let the room find it.
        let dockerfile = format!(
            "FROM scratch\n\
             COPY busybox /\n\
             ENV ROOM_DIR={} CONTAINER_ON={name}\n\
             CMD [\"/busybox\", \"sleep\", \"600\"]\n",
            room.path("").display()
        );
        // In full, as Docker spells a short name, so that no registry is asked for it.
        engine.build("docker.io/library/report:1", &dockerfile);
        Self { room, name, engine }
    }

    fn candidate(&self, recipe: &str) -> Command {
        let mut command = self.engine.program("bash");
        command.args(["-c", &format!("exec {recipe}")]);
        command.env("LEAD_EXEC_ID", self.name);
        command.env_remove("LEAD_EXEC_TTL");
        command
    }

    fn runs_the_container(&self) -> bool {
        let mark = format!("CONTAINER_ON={}\0", self.name);
        !self.room.processes(&mark).is_empty()
    }

    #[track_caller]
    fn await_container(&self, candidate: &mut Running) {
        until("the container runs", || {
            assert!(!candidate.has_ended());
            self.runs_the_container()
        });
    }
}

/// The first `sh` block under `heading`.
fn recipe(page: &str, heading: &str) -> String {
    let page = fs::read_to_string(repository(page)).unwrap();
    let section = page.split_once(&format!("# {heading}\n")).unwrap().1;
    let block = section.split_once("```sh\n").unwrap().1;
    block.split_once("```").unwrap().0.to_owned()
}

/// Kills the leader's candidate, and then stops its successor.
fn assert_one_container_at_a_time(a: &Host, b: &Host, recipe: &str) {
    let mut leader = a.candidate(recipe).start();
    a.await_container(&mut leader);
    let mut standby = b.candidate(recipe).waiting();
    assert!(!b.runs_the_container());

    leader.signal(Signal::SIGKILL);
    // Its job begins well before its container does.
    until("the standby's job starts", || {
        !b.room.job_processes(b.name).is_empty()
    });
    assert!(!a.runs_the_container(), "OVERLAP");
    b.await_container(&mut standby);

    standby.terminate();
    assert!(!b.runs_the_container());
    for host in [a, b] {
        // One that was left would keep its name from the next run.
        assert_eq!(host.engine.podman("ps --all --quiet"), "");
    }
}

#[test]
#[ignore = "needs root and tests/containers.sh"]
fn docker_run_ends_before_the_standby_starts_as_root() {
    let room = Room::local();
    let [a, b] = ["a", "b"].map(|name| Host::new(&room, name));
    let _services = [a.engine.serve(), b.engine.serve()];
    let recipe = recipe("docs/services.md", "Stop work that no signal reaches");
    assert_one_container_at_a_time(&a, &b, &recipe);
}

#[test]
#[ignore = "needs root and tests/containers.sh"]
fn podman_run_ends_before_the_standby_starts_as_root() {
    let room = Room::local();
    let [a, b] = ["a", "b"].map(|name| Host::new(&room, name));
    let recipe = recipe("docs/services.md", "Run a Podman container as the job");
    assert_one_container_at_a_time(&a, &b, &recipe);
}
