//! What `list --check` reports, and what it keeps quiet about.

use super::history::{lines, of_runs};
use super::schedules::{fire, offset_to};
use crate::support::harness::*;

const MINUTE_MS: i64 = 60_000;
const HOURLY: &str = "0 * * * *";

fn check_in(room: &Room, minutes: i64, options: &str) -> Ended {
    let mut check = room.command(&format!("list --check {options}"));
    check.clock_off_by(minutes * MINUTE_MS).run()
}

/// At `time` on a day of January 2027, such as `10T03:00`.
fn check_at(room: &Room, time: &str, options: &str) -> Ended {
    let mut check = room.command(&format!("list --check {options}"));
    check
        .clock_off_by(offset_to(&format!("2027-01-{time}:00Z")))
        .run()
}

fn run_at(room: &Room, schedule: &str, time: &str, options: &str, script: &str) -> Ended {
    fire(
        room,
        schedule,
        &format!("2027-01-{time}:00Z"),
        options,
        script,
    )
    .run()
}

#[track_caller]
fn assert_quiet(check: Ended) {
    assert_eq!(check.exits(0).silently().stdout, "");
}

#[track_caller]
fn assert_reports(check: Ended, words: &str) {
    let said = check.exits(1).stdout;
    assert!(said.contains(words), "no '{words}' in {said}");
}

#[track_caller]
fn await_outcomes(room: &Room, newest_first: &[&str]) {
    until("the runs are written down", || {
        of_runs(room, "outcome") == newest_first
    });
}

fn total(room: &Room, outcome: &str) -> u64 {
    let metrics = room.run("list --prometheus").exits(0).stdout;
    let series = format!(
        "lead_exec_runs_total{{room=\"{}\",outcome=\"{outcome}\"}} ",
        room.name
    );
    let value = metrics.lines().find_map(|line| line.strip_prefix(&series));
    value.unwrap().parse().unwrap()
}

#[test]
fn a_crash_loop_needs_attention_until_a_run_has_worked_for_five_minutes() {
    let room = Room::local();
    room.run("--id b -- false").exits(1);
    let _leader = room.leader("--ttl 1h", "work");
    await_outcomes(&room, &["running", "failed"]);
    assert_reports(check_in(&room, 0, ""), "exit 1 on b");
    let listed = &lines(check_in(&room, 4, "--json"))[0];
    assert_eq!(listed["state"], "running");
    assert_eq!(listed["failure"]["candidate"], "b");
    assert_quiet(check_in(&room, 6, ""));
}

#[test]
fn a_failed_round_needs_attention_until_a_later_one_succeeds() {
    let room = Room::local();
    run_at(&room, HOURLY, "10T03:00", "", "exit 3").exits(3);
    let next = room.lead(&mut fire(
        &room,
        HOURLY,
        "2027-01-10T04:00:00Z",
        "",
        "hold go",
    ));
    assert_reports(check_at(&room, "10T04:30", ""), "exit 3");
    room.write("go", "");
    next.end().exits(0);
    assert_quiet(check_at(&room, "10T04:30", ""));
}

#[test]
fn a_failure_in_one_slot_is_not_hidden_by_the_others() {
    let room = Room::local();
    let first = room.leader("--slots 2", "hold go; exit 3");
    let _second = room.job("b", "--slots 2 --ttl 1h", "nap 100").start();
    await_outcomes(&room, &["running", "running"]);
    room.write("go", "");
    first.end().exits(3);
    assert_reports(check_in(&room, 10, ""), "exit 3 on a");
    room.run("--slots 2 -- true").exits(0);
    assert_quiet(check_in(&room, 10, ""));
}

#[test]
fn a_round_that_has_retries_has_not_failed_until_none_comes() {
    let room = Room::local();
    let options = "--once-per 1d --retries 1 --retry-delay 10m";
    let waiting = room.job("a", options, "exit 3").start();
    await_outcomes(&room, &["failed"]);
    assert_quiet(check_in(&room, 9, "--since 1h"));
    assert_eq!(room.status()["state"], "running");
    waiting.terminate();
    assert_reports(check_in(&room, 12, ""), "exit 3 on a");

    let retry = room.lead(&mut room.job("b", "--once-per 1d --retries 1", "hold go; exit 4"));
    await_outcomes(&room, &["running", "failed"]);
    assert_quiet(check_in(&room, 12, "--since 1h"));
    room.write("go", "");
    retry.end().exits(4);
    let listed = &lines(check_in(&room, 0, "--since 1h --json"))[0];
    assert_eq!(listed["incidents"].as_array().unwrap().len(), 1);
    assert_eq!(listed["incidents"][0]["run"]["status"], 4);
}

#[test]
fn a_clean_fail_over_is_no_failure_but_a_string_of_them_is() {
    let room = Room::local();
    let mut leader = room.leader("--rejoin", "work");
    let mut outcomes = vec!["running"];
    for fail_overs in 1..=3 {
        await_outcomes(&room, &outcomes);
        let standby = room.job("b", "--rejoin", "work").waiting();
        std::mem::replace(&mut leader, standby).signal(Signal::SIGKILL);
        outcomes.push("vanished");
        await_outcomes(&room, &outcomes);
        check_in(&room, 0, "--since 1h").exits(i32::from(fail_overs == 3));
    }
    assert_eq!(total(&room, "vanished"), 3);
}

#[test]
fn a_round_that_died_with_its_host_is_a_failure_though_the_next_is_at_work() {
    let room = Room::local();
    let at = |time| fire(&room, HOURLY, time, "", "work");
    let first = room.lead(&mut at("2027-01-10T03:00:00Z"));
    await_outcomes(&room, &["running"]);
    first.signal(Signal::SIGKILL);
    let _next = at("2027-01-10T04:00:00Z").start();
    await_outcomes(&room, &["running", "vanished"]);
    assert_reports(check_at(&room, "10T04:01", ""), "vanished");
}

#[test]
fn a_daemon_without_a_leader_is_vacant_unless_it_is_paused_or_forgotten() {
    let room = Room::local();
    let daemon = "trap 'exit 0' TERM; work";
    room.leader("--ttl 2m", daemon).terminate();
    assert_quiet(check_in(&room, 5, ""));
    room.leader("--ttl 2m --rejoin --once-per 1d", daemon)
        .terminate();
    assert_quiet(check_in(&room, 5, ""));

    room.leader("--ttl 2m --rejoin", daemon).terminate();
    assert_quiet(check_in(&room, 3, ""));
    assert_reports(check_in(&room, 5, ""), " vacant ");
    assert_reports(check_in(&room, 5, "--prometheus"), "state=\"vacant\"} 1");
    room.run("pause").exits(0);
    assert_quiet(check_in(&room, 5, ""));
    room.run("resume").exits(0);
    room.run("forget").exits(0);
    let status = room.command("status").clock_off_by(5 * MINUTE_MS).run();
    assert!(!status.stdout.contains("vacant"), "{status:?}");
}

#[test]
fn since_reports_each_round_that_failed_or_was_missed() {
    let room = Room::local();
    // Its earlier schedule had no firing at 02:00.
    run_at(&room, "@daily", "10T00:00", "", "true");
    for (time, script) in [
        ("10T03:00", "true"),
        ("10T04:00", "exit 3"),
        ("10T07:00", "true"),
    ] {
        run_at(&room, HOURLY, time, "", script);
    }
    assert_quiet(check_at(&room, "10T07:30", ""));
    assert_quiet(check_at(&room, "10T07:30", "--since 1h"));
    let incidents = |since: &str| -> Vec<String> {
        let check = check_at(&room, "10T07:30", &format!("--json --since {since}"));
        let listed = lines(check.exits(1).silently()).remove(0);
        let describe = |one: &Value| {
            format!(
                "{} {}",
                &one["time"].as_str().unwrap()[11..16],
                one["kind"].as_str().unwrap()
            )
        };
        listed["incidents"]
            .as_array()
            .unwrap()
            .iter()
            .map(describe)
            .collect()
    };
    // The firing of 06:00 became overdue at 06:05.
    assert_eq!(incidents("88m"), ["06:00 missed"]);
    assert_eq!(
        incidents("1y"),
        ["04:00 failed", "05:00 missed", "06:00 missed"]
    );
    assert_reports(
        check_at(&room, "10T07:30", "--since 1d"),
        "2027-01-10T05:00:00Z  2h 30m ago  the firing had no run",
    );
    room.run("list --since 1h").refuses(64, "--check");
}

#[test]
fn runs_are_counted_beyond_the_history_whose_reach_since_tells() {
    let room = Room::local();
    room.shell(
        "lead-exec -- false; lead-exec -- ./missing; for _ in {1..52}; do lead-exec -- true; done",
    )
    .run();
    let totals =
        ["succeeded", "failed", "not_started", "lost"].map(|outcome| total(&room, outcome));
    assert_eq!(totals, [52, 1, 1, 0]);
    check_in(&room, 0, "--since 1d").refuses(0, "less than --since");
    assert_quiet(check_in(&room, 10, "--since 5m"));
}

#[test]
fn late_sets_when_a_firing_is_missed_and_is_advised_for_a_job_that_is_always_late() {
    let room = Room::local();
    run_at(&room, "@daily", "04T00:00", "", "true");
    run_at(&room, "@daily", "05T06:25", "", "true");
    assert!(
        !check_at(&room, "06T03:00", "")
            .exits(1)
            .stdout
            .contains("--late")
    );
    run_at(&room, "@daily", "06T06:25", "", "true");
    assert_reports(
        check_at(&room, "07T03:00", ""),
        "6h 25m late, so add --late",
    );

    run_at(&room, "@daily", "07T06:25", "--late 8h", "true");
    run_at(&room, "@daily", "07T12:00", "--force", "true");
    assert_quiet(check_at(&room, "08T07:59", "--since 1w"));
    assert!(
        !check_at(&room, "08T08:01", "")
            .exits(1)
            .stdout
            .contains("--late")
    );

    run_at(&room, "@daily", "09T23:00", "--late 1d", "true");
    assert_quiet(check_at(&room, "10T23:59", ""));
    assert_reports(
        check_at(&room, "11T00:01", "--json"),
        "\"missed_firing\":\"2027-01-10T00:00",
    );
}

#[test]
fn a_check_that_runs_as_a_job_does_not_report_its_own_alarm() {
    let room = Room::local();
    let check = || room.run("-r check -- lead-exec list --check --since 1h");
    room.run("-- false").exits(1);
    assert_reports(check(), &room.name);
    room.run("forget").exits(0);
    assert_quiet(check());
}

#[test]
fn a_forced_run_leaves_the_watched_schedule_alone() {
    let room = Room::local();
    run_at(&room, "@daily", "07T00:00", "", "true");
    run_at(&room, HOURLY, "07T12:00", "--force", "true");
    assert_quiet(check_at(&room, "07T23:00", ""));
    run_at(&room, "1d", "07T23:30", "--force", "true");
    assert_reports(check_at(&room, "08T01:00", ""), "missed");
}
