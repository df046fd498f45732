//! `--log-format` and `--log-file`.

use crate::support::harness::*;

fn events(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn names(events: &[Value], candidate: &str) -> Vec<String> {
    events
        .iter()
        .filter(|event| event["candidate"] == candidate)
        .map(|event| event["event"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn the_file_gets_every_transition() {
    let room = Room::local();
    let options = "-q --log-format JSON --log-file log";
    let leader = room.leader(options, "work");
    let standby = room.job("b", options, "exit 3").start();
    until("b waits", || room.read("log").contains("waiting"));
    room.run(&format!("{options} --id c -n -- true"))
        .exits(75)
        .silently();
    leader.signal(Signal::SIGSTOP);
    standby.end().exits(3).silently();
    leader.signal(Signal::SIGCONT);
    assert_eq!(
        names(&events(&leader.end().exits(122).stderr), "a"),
        ["lost"]
    );

    let log = events(&room.read("log"));
    assert_eq!(
        names(&log, "a"),
        ["elected", "stopping", "lost", "finished"]
    );
    assert_eq!(
        names(&log, "b"),
        ["waiting", "elected", "finished", "resigned"]
    );
    let find = |name: &str| log.iter().find(|event| event["event"] == name).unwrap();
    let term = json!(room.beats()[0].term);
    assert_eq!(
        [
            &find("skipped")["leader"],
            &find("skipped")["leader_term"],
            &find("stopping")["reason"],
            &find("lost")["term"]
        ],
        [&json!("a"), &term, &json!("lease_expiring"), &term]
    );
    assert!(log.iter().all(|event| event["room"] == room.name
        && humantime::parse_rfc3339(event["time"].as_str().unwrap()).is_ok()));
}

#[test]
fn lines_from_many_processes_stay_whole() {
    let room = Room::local();
    let writers: Vec<_> = (0..20)
        .map(|n| {
            room.command(&format!(
                "-r {n}{} --ttl 1m --log-format json --log-file log -- true",
                "x".repeat(190)
            ))
            .start()
        })
        .collect();
    writers
        .into_iter()
        .for_each(|writer| _ = writer.end().exits(0).silently());
    assert_eq!(events(&room.read("log")).len(), 60);
}

#[test]
fn a_leaders_name_cannot_control_the_terminal() {
    let room = Room::local();
    let _leader = room.leader("--ttl 1h", "work");
    let database = rusqlite::Connection::open(room.server.path("leases.db")).unwrap();
    database
        .execute(
            "UPDATE lead_exec_leases SET holder = ?1",
            ["evil\u{1b}[2J\u{9b}\r\nforged"],
        )
        .unwrap();
    for options in [
        "status",
        "status --json",
        "-n --log-file log -- true",
        "-n --log-format json -- true",
    ] {
        let ended = room.run(options);
        let output = ended.stdout + &ended.stderr + &room.read("log");
        assert!(
            output.contains("evil\\u001b[2J\\u009b")
                && !output.contains(['\u{1b}', '\u{9b}', '\r'])
                && !output.contains("\nforged"),
            "{output}"
        );
    }
}

#[test]
fn a_file_that_can_no_longer_be_written_is_reported_once() {
    let room = Room::local();
    fs::create_dir(room.path("files")).unwrap();
    let leader = room.leader(
        "-q --log-file files/log --state-file files/state",
        "hold go",
    );
    fs::rename(room.path("files"), room.path("moved")).unwrap();
    leader.await_message("cannot write --state-file files/state any more");
    room.write("go", "");
    let said = leader.end().exits(0).says("--log-file files/log").stderr;
    assert_eq!(said.lines().count(), 2, "{said}");
}

#[test]
fn quiet_hides_the_line_about_a_helper_that_was_left_behind() {
    let room = Room::local();
    room.job("a", "-q", "sleep 100 &").run().exits(0).silently();
}

#[test]
fn a_nightly_job_says_soon_that_its_store_is_down() {
    let room = Room::local();
    let closed = format!(
        "-e http://127.0.0.1:{} --ttl 30",
        crate::support::free_port()
    );
    let mut host = room
        .command(&format!("{closed} --once-per 1d -- true"))
        .start();
    host.await_message("no answer from its store; trying for 11h 59m");
    assert!(!host.has_ended() && host.stderr().lines().count() == 1);
}
