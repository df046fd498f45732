//! The recipes of the README, `docs/operating.md` and `docs/cron.md`, run as they are printed.

use super::schedules::offset_to;
use super::slots::holders;
use crate::support::harness::*;
use crate::support::http::{Scripted, respond};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

/// The first `sh` block under `heading`.
pub fn recipe(page: &str, heading: &str) -> String {
    let page = fs::read_to_string(repository(page)).unwrap();
    let section = page.split_once(&format!("## {heading}\n")).unwrap().1;
    let block = section.split_once("```sh\n").unwrap().1;
    block.split_once("```").unwrap().0.to_owned()
}

/// What cron gives the shell for a crontab's line.
fn command_of(line: &str) -> String {
    line.splitn(6, ' ').last().unwrap().replace("\\%", "%")
}

/// Puts a program of the user's on the recipes' `PATH`.
fn install(room: &Room, name: &str, script: &str) {
    fs::create_dir_all(room.path("bin")).unwrap();
    // Through another process, so that no thread of ours forks while it is open for writing.
    let script = format!("#!/bin/bash\n{JOB_FUNCTIONS}{script}\n");
    output_of(
        room.shell(&format!("printf %s \"$1\" >bin/{name}"))
            .args(["bash", &script]),
    );
    fs::set_permissions(
        room.path(&format!("bin/{name}")),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
}

fn room_with_worker(name: &str, worker: &str) -> Room {
    let mut room = Room::local();
    room.name = name.to_owned();
    install(&room, "worker", worker);
    room
}

/// The recipe, on the host `id`.
fn on_host(room: &Room, id: &str, heading: &str) -> Command {
    let mut command = room.shell(&format!(
        "PATH=$PWD/bin:$PATH\n{}",
        recipe("docs/operating.md", heading)
    ));
    command.env("LEAD_EXEC_ID", id);
    command
}

#[test]
fn patching_the_leaders_host() {
    let room = room_with_worker("worker", "work");
    let _leader = room.leader("--ttl 1m", "work");
    let _standby = room.job("web-2:815", "", "work").waiting();
    on_host(&room, "", "Patch the leader's host").run().exits(0);
    until("it works", || room.history() == ["a", "web-2:815"]);
}

#[test]
fn a_maintenance_window() {
    let room = room_with_worker("worker", "work");
    install(
        &room,
        "upgrade-database",
        "cp beats before; nap 1; cmp beats before",
    );
    let _leader = room.leader("--rejoin", "work");
    on_host(&room, "", "Hold a maintenance window")
        .run()
        .exits(0);
    until("it works again", || room.history() == ["a", "a"]);
}

#[test]
fn pausing_everything() {
    let room = room_with_worker("worker", "work");
    install(
        &room,
        "upgrade-database",
        "cp beats before; nap 1; cmp beats before",
    );
    let _leader = room.leader("--rejoin", "work");
    on_host(&room, "", "Pause everything").run().exits(0);
    until("it works again", || room.history() == ["a", "a"]);
}

#[test]
fn cancelling_a_run() {
    let room = room_with_worker("backup", "work");
    let leader = room.leader("--once-per @yearly", "work");
    let standby = room.job("b", "--once-per @yearly -v", "work").waiting();
    on_host(&room, "", "Cancel a run").run().exits(0);
    leader.end().exits(122);
    standby.end().says("not running");
    assert_eq!(room.history(), ["a"]);
}

#[test]
fn preferring_a_host() {
    let room = room_with_worker("worker", "work");
    let _other = on_host(&room, "b", "Prefer a host")
        .env("LEAD_EXEC_LOG_FILE", "log")
        .start();
    until("it holds back", || {
        room.read("log").contains("holding_back")
    });
    let preferred = room.leader("", "work");
    preferred.terminate();
    room.assert_takeover();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn running_only_where_the_database_is_primary() {
    let room = room_with_worker("vacuum", "work");
    let database = Server::start(Kind::Postgres);
    fs::write(database.path("db/standby.signal"), "").unwrap();
    crate::support::servers::give_to_server_user(&database.path("db/standby.signal"));
    database.sql("CHECKPOINT");
    database.restart();
    let mut host = on_host(&room, "a", "Run only where the database is primary");
    host.envs([
        ("PGHOST", "127.0.0.1"),
        ("PGUSER", "admin"),
        ("PGDATABASE", "postgres"),
    ]);
    let host = host.env("PGPORT", database.port.to_string()).start();
    host.await_message("--only-if exited with status 1");
    assert!(room.beats().is_empty());
    database.sql("SELECT pg_promote()");
    until("it works", || !room.beats().is_empty());
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn replacing_a_daemon_that_hangs() {
    let room = room_with_worker("worker", "work");
    let status = Arc::new(AtomicU16::new(200));
    let answer = Arc::clone(&status);
    let daemon = Scripted::new(move |_, out| respond(out, answer.load(Ordering::Relaxed), "", ""));
    let _leader = room.lead(
        on_host(&room, "a", "Replace a daemon that hangs").env("PORT", daemon.port.to_string()),
    );
    let _standby = room.standby();
    until("it has been healthy", || daemon.requests().len() >= 2);
    status.store(503, Ordering::Relaxed);
    room.assert_takeover();
}

const IN_A_SLOT: &str =
    r#"while :; do echo "$LEASE_TERM $LEASE_CANDIDATE $*" >>slot-$LEASE_SLOT; nap; done"#;

#[test]
fn a_pool_of_workers() {
    let room = room_with_worker("pool", IN_A_SLOT);
    let hosts: Vec<_> = (0..8)
        .map(|id| on_host(&room, &id.to_string(), "Run a pool of workers").start())
        .collect();
    until("five stand by", || {
        hosts
            .iter()
            .filter(|host| host.stderr().contains("waiting"))
            .count()
            == 5
    });
    until("three work", || {
        (0..3).all(|slot| !holders(&room, slot).is_empty())
    });
    assert!(room.run("list").stdout.contains("3 of 3 slots"));
}

#[test]
fn shards_spread_over_hosts() {
    let room = room_with_worker("shards", IN_A_SLOT);
    let at_work = || {
        let mut hosts: Vec<_> = (0..4)
            .filter_map(|slot| holders(&room, slot).pop())
            .collect();
        hosts.sort();
        hosts
    };
    let _hosts =
        ["a", "b", "c", "d"].map(|id| on_host(&room, id, "Spread shards over hosts").start());
    until("all shards run", || at_work().len() == 4);
    assert_eq!(at_work(), ["a", "b", "c", "d"]);
    assert!(room.read("slot-2").contains("--shard 2 --of 4"));
    for process in [
        room.processes("LEAD_EXEC_ID=c\0"),
        room.processes("LEAD_EXEC_ID=d\0"),
    ]
    .concat()
    {
        let _ = nix::sys::signal::kill(process, Signal::SIGKILL);
    }
    until("two hosts carry all four", || {
        at_work() == ["a", "a", "b", "b"]
    });
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_load_balancer_that_follows_the_leader() {
    let room = room_with_worker("api", "work");
    install(&room, "point-balancer-at", "echo $1 >backend");
    let _follower = on_host(&room, "", "Point a load balancer at the leader").start();
    let leader = room.lead(&mut room.job("127.0.0.1:8081", "", "work"));
    until("it points at the first", || {
        room.read("backend") == "127.0.0.1:8081\n"
    });
    let _standby = room.job("127.0.0.2:8081", "", "work").waiting();
    leader.terminate();
    until("it points at the second", || {
        room.read("backend") == "127.0.0.2:8081\n"
    });
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn every_line_of_the_example_crontab_and_the_ping() {
    let room = Room::local();
    let monitor = Scripted::always(200, "", "");
    for (name, script) in [
        ("refresh-cache", "true"),
        ("send-report", "true"),
        ("pg_dump", "echo data"),
        ("backup", "exit 3"),
    ] {
        install(&room, name, script);
    }
    let run = |line: &str| {
        let mut command = room.shell(&format!("PATH=$PWD/bin:$PATH\n{line}"));
        command
            .env("PING_URL", monitor.url())
            .env("METRICS", "metrics")
            .env("SHARED", ".")
            .run()
            .status
            .code()
            .unwrap()
    };
    let crontab = fs::read_to_string(repository("examples/crontab")).unwrap();
    let entries = crontab.lines().filter(|line| line.starts_with(['*', '0']));
    let exits: Vec<_> = entries.map(|line| run(&command_of(line))).collect();
    assert_eq!(exits, [0, 0, 0, 3, 1, 0]);
    assert!(
        room.read("metrics")
            .contains(r#"lead_exec_needs_attention{room="backup"} 1"#)
    );
    let ping = recipe("docs/cron.md", "Report the result elsewhere");
    assert_eq!(run(&ping.replace("--room backup", "--room other")), 3);
    let pings = monitor.requests();
    assert!(pings.len() == 2 && pings.iter().all(|ping| ping.head.starts_with("GET /3 ")));
}

/// Starts each line of the recipe on each of two hosts.
fn fire_on_two_hosts(room: &Room, heading: &str) -> Vec<Running> {
    let crontab = recipe("docs/cron.md", heading);
    let start = |line: &str, id: &str| {
        let mut shell = room.shell(&format!("PATH=$PWD/bin:$PATH\n{}", command_of(line)));
        shell.envs([("LEAD_EXEC_ID", id), ("SHARED", "."), ("TZ", "UTC")]);
        shell
            .clock_off_by(offset_to("2027-01-09T12:00:00Z"))
            .start()
    };
    let starts = crontab
        .lines()
        .flat_map(|line| ["a", "b"].map(|id| start(line, id)));
    starts.collect()
}

#[track_caller]
fn assert_all_succeed(starts: Vec<Running>) {
    starts
        .into_iter()
        .for_each(|start| _ = start.end().exits(0));
}

#[test]
fn a_dump_through_a_pipe() {
    let room = Room::local();
    install(&room, "pg_dump", "echo data");
    assert_all_succeed(fire_on_two_hosts(
        &room,
        "Run a line with a pipe, `&&` or `>`",
    ));
    assert_eq!(room.shell("zcat app-2027-01-09.gz").run().stdout, "data\n");
}

#[test]
fn a_job_with_two_schedules() {
    let room = Room::local();
    install(&room, "send-report", "beat");
    assert_all_succeed(fire_on_two_hosts(&room, "Give a job several schedules"));
    assert_eq!(room.beats().len(), 1);
}

#[test]
fn two_jobs_that_shared_a_flock_file() {
    let room = Room::local();
    install(&room, "backup", "work 5; echo backup >>done");
    install(&room, "vacuum", "work 5; echo vacuum >>done");
    assert_all_succeed(fire_on_two_hosts(&room, "Keep two jobs apart"));
    assert_eq!(room.history().len(), 2);
    assert!(["backup\nvacuum\n", "vacuum\nbackup\n"].contains(&&*room.read("done")));
}

#[test]
fn the_readmes_failover() {
    let room = Room::local();
    let line = format!("exec {}", recipe("README.md", "See a failover"));
    let first = room.shell(&line).start();
    until("the first works", || first.stdout().contains("works, term"));
    let second = room.shell(&line).waiting();
    assert_eq!(second.stdout(), "");
    first.signal(Signal::SIGKILL);
    until("the second works", || {
        second.stdout().contains("works, term")
    });
}

#[test]
fn the_readmes_crontab() {
    let room = room_with_worker("backup", "");
    install(&room, "backup", "exit 3");
    let run = |line: &str| {
        let command = line.splitn(6, ' ').last().unwrap();
        room.shell(&format!("PATH=$PWD/bin:$PATH\n{command}")).run()
    };
    let crontab = recipe("README.md", "In front of one cron line");
    let (backup, check) = crontab.split_once('\n').unwrap();
    run(backup).exits(3);
    assert!(run(check).exits(1).stdout.contains("backup  failed"));
}

#[test]
fn the_readmes_steering() {
    let room = room_with_worker("worker", "work");
    let _leader = room.leader("--rejoin", "work");
    let _standby = room.job("b", "", "work").waiting();
    let lines = recipe("README.md", "Steer it from anywhere");
    room.shell(&format!("set -e\n{lines}")).run().exits(0);
    let resumed = room.beats().len();
    until("it works again", || room.beats().len() > resumed);
}

#[test]
fn the_readmes_translations() {
    let room = Room::local();
    install(&room, "job", "echo ran");
    let readme = fs::read_to_string(repository("README.md")).unwrap();
    let cells = readme
        .lines()
        .filter_map(|row| row.split_once("` | `lead-exec"));
    let lines: Vec<_> = cells
        .map(|(_, ours)| ours.trim_end_matches("` |"))
        .collect();
    assert_eq!(lines.len(), 6);
    for line in lines {
        let mut command = room.shell(&format!("PATH=$PWD/bin:$PATH\nlead-exec{line}"));
        assert!(command.run().exits(0).stdout.starts_with("ran\n"));
    }
}
