//! The main command's options and exit statuses.

use crate::support::harness::*;
use std::os::unix::fs::PermissionsExt;

#[test]
fn the_job_learns_its_lease_and_no_secret() {
    let room = Room::local();
    let mut command = room.command("--room -abc --id me -- env");
    let ended = command
        .envs([
            ("LEASE_TERM", "1"),
            ("LEASE_ROOM", "outer"),
            ("LEAD_EXEC_TOKEN", "hunter2"),
        ])
        .run()
        .exits(0)
        .silently();
    let variable = |name: &str| {
        ended
            .stdout
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap()
            .to_owned()
    };
    assert!(variable("LEASE_TERM=").parse::<u64>().unwrap() > 1_700_000_000_000);
    assert_eq!(
        [variable("LEASE_ROOM="), variable("LEASE_CANDIDATE=")],
        ["-abc", "me"]
    );
    assert!(!ended.stdout.contains("hunter2"));
}

#[test]
fn the_local_store_is_private_and_in_the_home_folder() {
    let room = Room::local();
    let ended = room
        .command("-e local -- echo ran")
        .env("XDG_STATE_HOME", "/nowhere")
        .run();
    assert_eq!(ended.exits(0).silently().stdout, "ran\n");
    for (path, mode) in [
        (".local/state/lead-exec", 0o700),
        (".local/state/lead-exec/leases.db", 0o600),
        (".local/state/lead-exec/leases.db-wal", 0o600),
    ] {
        assert_eq!(
            room.path(path).metadata().unwrap().permissions().mode() & 0o777,
            mode,
            "{path}"
        );
    }
}

#[test]
fn history_keeps_no_argument_and_no_shell_line_in_place_of_a_program() {
    let room = Room::local();
    for words in [
        ["PGPASSWORD=plum-tart", "pg_dump"],
        ["postgres://app:plum-tart@db/app", "--clean"],
        ["dump -p plum-tart", "app"],
        ["dump\t-p\tplum-tart", "app"],
        ["./missing", "plum-tart"],
    ] {
        let mut command = room.command("--once-per 1h --force --");
        command.args(words).run().exits(127).says("cannot run");
    }
    let history = room.run("history --json").stdout;
    assert_eq!(history.matches("not_started").count(), 5);
    assert!(
        history.contains("./missing") && !history.contains("plum"),
        "{history}"
    );
}

#[test]
fn a_command_that_cannot_start_frees_the_room() {
    let room = Room::local();
    room.write("data", "");
    for (command, code) in [("./missing", 127), ("./data", 126), ("/", 126)] {
        room.run(&format!("--ttl 1h -- {command}"))
            .refuses(code, "cannot run");
        room.run("status").exits(1);
    }
}

#[test]
fn a_waiter_says_once_whom_it_waits_for() {
    let room = Room::local();
    let _leader = room.leader("--ttl 1h", "work");
    let term = room.beats()[0].term;
    let said = room.standby().terminate().dies_of(Signal::SIGTERM).stderr;
    assert_eq!(said.lines().count(), 1);
    for words in [
        &format!("a (term {term}) leads"),
        "expires in 59m",
        "to fall vacant",
        "in a crontab, --once-per or --no-wait",
    ] {
        assert!(said.contains(words), "{said}");
    }
    room.run("-n -- echo ran").refuses(75, "leads room");
    room.run("--wait 0.2 -E 3 -- echo ran")
        .exits(3)
        .says("not running");
    room.run("-n -q -- echo ran").exits(75).silently();
    assert_eq!(
        room.run("-n -E 0 -- echo ran").exits(0).silently().stdout,
        ""
    );
    // A variable from a file with CRLF line ends must not make a second room.
    room.command("-n -- echo ran")
        .env("LEAD_EXEC_ROOM", format!(" {}\r", room.name))
        .run()
        .exits(75);
}

#[test]
fn an_outage_is_not_mistaken_for_a_busy_room() {
    let room = Room::local();
    let closed = format!(
        "-e http://127.0.0.1:{} --ttl 5 -E 0",
        crate::support::free_port()
    );
    let runs = ["-n", "--wait 0.3", "--once-per 2", ""].map(|patience| {
        room.command(&format!("{closed} -q {patience} -- echo ran"))
            .start()
    });
    for run in runs {
        run.end().refuses(69, "cannot reach");
    }
}

#[test]
fn a_timeout_sends_the_stop_signal_and_then_kills() {
    let room = Room::local();
    let script = "trap 'touch got-int' INT; trap '' TERM; work";
    room.job(
        "a",
        "--ttl 1m --timeout 2 --grace 2 --stop-signal int",
        script,
    )
    .run()
    .exits(124)
    .says("--timeout");
    assert!(room.path("got-int").exists());
    room.run("status").exits(1);
}

#[test]
fn a_lost_lease_stops_the_job_and_rejoin_starts_it_again() {
    let room = Room::local();
    let mut leader = room.leader("--rejoin", "work");
    leader.signal(Signal::SIGSTOP);
    until("the job is stopped", || room.job_processes("a").is_empty());
    leader.signal(Signal::SIGCONT);
    until("it runs again", || room.history().len() == 2);
    assert!(!leader.has_ended());
    leader
        .terminate()
        .dies_of(Signal::SIGTERM)
        .says("lost the lease");
}

#[test]
fn new_room_names_are_fresh() {
    let room = Room::local();
    let [one, other] = [(); 2].map(|()| room.run("new-room").exits(0).silently().stdout);
    assert!(
        one != other
            && one.trim().len() == 32
            && one.trim().chars().all(|c| c.is_ascii_alphanumeric())
    );
}

#[test]
fn commands_are_taken_as_people_type_them() {
    let room = Room::local();
    room.run("-e sqlite:x.db -r list -- true").exits(0);
    for typed in [
        "history list -e sqlite:x.db",
        "-e sqlite:x.db history list",
        "-r list -e sqlite:x.db history",
    ] {
        assert!(
            room.run(typed).exits(0).stdout.contains("succeeded"),
            "{typed}"
        );
    }
    assert!(
        room.run("--endpoint=sqlite:x.db list")
            .exits(0)
            .stdout
            .contains("list  ok")
    );
    room.run("-r pause ./job").refuses(64, "put -- before");
    room.run("history a -r b").exits(64);
    let said = room
        .run(&format!("--ttl {} -- true", "x".repeat(5000)))
        .exits(64)
        .stderr;
    assert!(said.len() < 300, "{said}");
}

#[test]
fn messages_name_the_room_and_give_a_daemon_no_advice_for_cron() {
    let room = Room::local();
    room.run("--timeout 0.1 -- sleep 100")
        .exits(124)
        .says(&room.name);
    let _leader = room.leader("", "work");
    assert!(
        !room
            .job("b", "--rejoin", "work")
            .waiting()
            .stderr()
            .contains("--once-per")
    );
    let said = room
        .command("doctor")
        .env("CRON_TZ", "Asia/Tokyo")
        .run()
        .stdout;
    assert!(
        said.contains("Asia/Tokyo, now UTC+09  (from CRON_TZ)"),
        "{said}"
    );
}
