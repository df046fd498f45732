//! What jobs print: in the log, and by mail.

use super::{EVERY_SECOND, soon};
use crate::support::harness::*;
use std::os::unix::fs::PermissionsExt;

const AWKWARD: &str =
    r#"printf 'a\tb\033[2J\377\r\n"}\n{"event":"elected"}\n'; printf 'no end' >&2"#;

#[test]
fn each_line_is_marked_with_its_room_and_the_start_and_end_are_logged() {
    let room = Room::local();
    let name = format!("{}/j", room.name);
    let leader = room.fire(
        "",
        &format!("# lead-exec: -r {name}\n{} {AWKWARD}; exit 3\n", soon(4)),
    );
    leader.await_message(&format!("lead-exec: [{name}] the job exited with status 3"));
    let ended = leader.terminate().exits(0);
    let expected = ["a\tb\\u001b[2J\u{fffd}", "\"}", "{\"event\":\"elected\"}"];
    assert_eq!(
        ended.stdout,
        expected.map(|line| format!("[{name}] {line}\n")).concat()
    );
    ended
        .says(&format!("lead-exec: [{name}] starting the job"))
        .says(&format!("\n[{name}] no end\n"));
}

#[test]
fn in_json_output_stays_text_and_long_lines_of_two_jobs_do_not_mix() {
    let room = Room::local();
    room.write(
        "long",
        "for _ in $(seq 20); do yes $1 | head -n 9000 | tr -d '\\n'; echo; done",
    );
    let when = soon(4);
    room.write(
        "crontab",
        &format!("{when} {AWKWARD}\n{when} sh long €\n{when} sh long '\"'\n"),
    );
    let leader = room
        .shell("lead-exec cron --log-format json crontab 2>&1 | cat")
        .start();
    let events = |name: &str| -> Vec<Value> {
        let text = leader.stdout();
        let whole = text
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        let all = whole.map(|line| serde_json::from_str::<Value>(line).unwrap());
        all.filter(|event| event["event"] == name).collect()
    };
    let count = |c: char| -> usize {
        let long = events("output")
            .into_iter()
            .filter(|event| event["room"].as_str().unwrap().contains("/sh-"));
        long.map(|event| event["message"].as_str().unwrap().matches(c).count())
            .sum()
    };
    until("all is passed on", || {
        count('€') == 180_000 && count('"') == 180_000
    });
    until("the awkward lines are too", || {
        let is_there = |stream: &str, text: &str| {
            events("output")
                .iter()
                .any(|event| event["stream"] == stream && event["message"] == text)
        };
        is_there("stdout", "a\tb\u{1b}[2J\u{fffd}") && is_there("stderr", "no end")
    });
    assert_eq!(events("elected").len(), 4);
}

#[test]
fn a_flood_into_a_reader_that_has_stalled_delays_no_job() {
    let room = Room::local();
    let text = format!(
        "{EVERY_SECOND} seq 50000; echo >>ticks\n{} seq 1000000; touch flooded\n",
        soon(4)
    );
    room.write("crontab", &text);
    let leader = room.shell("lead-exec cron crontab | sleep 1000").start();
    room.await_file("flooded");
    room.await_lines("ticks", 3);
    leader.await_message("lines of output were dropped");
}

#[test]
fn a_slow_reader_loses_nothing() {
    let room = Room::local();
    room.write("crontab", &format!("{} seq 20000\n", soon(4)));
    let _leader = room
        .shell("lead-exec cron crontab | while read -r _ n; do echo $n; done >got")
        .start();
    let expected: Vec<_> = (1..=20000).map(|n| n.to_string()).collect();
    assert!(room.await_lines("got", 20000) == expected);
}

#[test]
fn output_is_mailed_in_the_body_and_silence_is_not() {
    let room = Room::local();
    room.write(
        "sendmail",
        "#!/bin/sh\n{ echo \"$*\"; cat; } >draft.$$; cat draft.$$ >>mail\n",
    );
    fs::set_permissions(room.path("sendmail"), fs::Permissions::from_mode(0o755)).unwrap();
    let when = soon(4);
    let text = format!(
        "{when} echo unmailed\nMAILTO=ops@example.com, root\nMAILFROM=cron@example.com\n\
         {when} true\n{when} printf 'Bcc: x@example.com\\n.\\nend\\n'\nMAILTO=\n{when} echo muted\n"
    );
    room.write("crontab", &text);
    let leader = room
        .shell("PATH=$PWD:$PATH exec lead-exec cron crontab")
        .start();
    until("all have run", || {
        leader.stderr().matches("the job exited").count() == 4
    });
    assert!(
        leader
            .terminate()
            .exits(0)
            .stdout
            .contains("] Bcc: x@example.com")
    );
    let mail = room.read("mail");
    let (head, body) = mail.split_once("\n\n").unwrap();
    let start = "-i -f cron@example.com ops@example.com root\n\
                 From: cron@example.com\nTo: ops@example.com, root\nSubject: Cron <";
    assert!(head.starts_with(start) && !head.contains("Bcc"), "{head}");
    assert_eq!(body, "Bcc: x@example.com\n.\nend\n");
}
