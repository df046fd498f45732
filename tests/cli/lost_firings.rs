//! A skip is quiet only if it is plainly the same firing of the same job.

use super::history::execute;
use super::schedules::fire;
use crate::support::harness::*;

const NIGHTLY: &str = "0 3 * * *";

/// A start at `time` on a day of January 2027, such as `10T03:00:00`.
fn start(room: &Room, schedule: &str, time: &str, options: &str) -> Command {
    let options = format!("--ttl 30 {options}");
    fire(
        room,
        schedule,
        &format!("2027-01-{time}Z"),
        &options,
        "echo ran",
    )
}

#[track_caller]
fn assert_runs_in_silence(command: &mut Command) {
    assert_eq!(command.run().exits(0).silently().stdout, "ran\n");
}

#[track_caller]
fn assert_skips_in_silence(command: &mut Command) {
    assert_eq!(command.run().exits(0).silently().stdout, "");
}

#[test]
fn a_healthy_fleet_is_silent() {
    let room = Room::local();
    for day in 10..13 {
        // Clocks seconds apart, random delays within --late, and host names in the command.
        for (host, time) in [("a", "02:59:57"), ("b", "03:00:04"), ("c", "03:29:00")] {
            let time = format!("2027-01-{day}T{time}Z");
            let options = format!("--id {host} --late 30m");
            let script = format!("echo {host} {day} >>runs");
            fire(&room, NIGHTLY, &time, &options, &script)
                .run()
                .exits(0)
                .silently();
        }
    }
    assert_eq!(room.read("runs"), "a 10\na 11\na 12\n");
}

#[test]
fn a_late_start_long_after_the_rounds_run_says_why_and_exits_busy() {
    let room = Room::local();
    let at = |time, options| start(&room, NIGHTLY, time, options);
    assert_runs_in_silence(&mut at("10T03:00:00", ""));
    assert_skips_in_silence(&mut at("10T03:04:50", ""));
    at("10T03:05:10", "")
        .run()
        .refuses(75, "make cron and --once-per agree");
    at("10T09:00:00", "-q -E 9")
        .run()
        .refuses(9, "6h after the firing");
    at("10T09:00:00", "-E 0").run().refuses(0, "--force");
    let json = at("10T09:00:00", "--log-format json").run().stderr;
    assert_eq!(json.parse::<Value>().unwrap()["reason"], "late");
    assert_skips_in_silence(&mut at("10T09:00:00", "--late 7h"));

    // Hosts that are all late together share their run.
    assert_runs_in_silence(&mut at("11T06:25:00", ""));
    assert_skips_in_silence(&mut at("11T06:27:00", ""));
}

#[test]
fn a_cron_that_fires_twice_as_often_is_noticed_despite_its_jitter() {
    let room = Room::local();
    assert_runs_in_silence(&mut start(&room, "*/10 * * * *", "10T03:00:02", ""));
    start(&room, "*/10 * * * *", "10T03:05:00", "")
        .run()
        .exits(75);
}

#[test]
fn a_failed_round_is_never_a_success_for_a_late_start() {
    let room = Room::local();
    let at = |time, options| fire(&room, NIGHTLY, time, options, "exit 3").run();
    at("2027-01-10T03:00:00Z", "").exits(3);
    at("2027-01-10T09:00:00Z", "").refuses(75, "exit status 3");
    at("2027-01-10T09:00:00Z", "-E 0").refuses(3, "exit status 3");
}

#[test]
fn a_late_start_that_must_leave_a_run_at_work_says_why() {
    let room = Room::local();
    let at = |time, options| fire(&room, NIGHTLY, time, options, "work");
    let _leader = room.lead(&mut at("2027-01-10T03:00:00Z", ""));
    at("2027-01-10T03:01:00Z", "-n -E 0")
        .run()
        .exits(0)
        .silently();
    at("2027-01-10T09:00:00Z", "-n -E 0")
        .run()
        .refuses(0, "is being run by");
    at("2027-01-11T02:59:47Z", "")
        .run()
        .refuses(75, "is being run by");
}

on_every_store!(a_line_that_was_copied_with_its_room_says_so);

fn a_line_that_was_copied_with_its_room_says_so(kind: Kind) {
    for (schedule, id) in [(NIGHTLY, ""), ("1d", "--id web:1")] {
        let room = Room::new(kind);
        let line =
            |options: &str, script| fire(&room, schedule, "2027-01-10T03:00:00Z", options, script);
        let backup = room.lead(&mut line(id, "hold go"));
        let invoices = line(&format!("-v {id}"), "echo ran").waiting();
        room.write("go", "");
        backup.end().exits(0);
        invoices.end().exits(75).says("with another command");
        line(id, "echo ran").run().refuses(75, "its own --room");
        assert_skips_in_silence(&mut line(id, "hold go"));
        assert_skips_in_silence(&mut line("--id web:2", "echo ran"));
    }
}

#[test]
fn the_store_holds_no_word_of_the_command_and_no_hash_twice() {
    let room = Room::local();
    for _ in 0..2 {
        room.run("--once-per @daily --force -- true plum-tart")
            .exits(0);
    }
    let database = rusqlite::Connection::open(room.server.path("leases.db")).unwrap();
    let query = "SELECT group_concat(holder || receipts) FROM lead_exec_leases";
    let stored: String = database.query_row(query, [], |row| row.get(0)).unwrap();
    let hashes: Vec<_> = stored
        .split(r#""command":""#)
        .skip(1)
        .map(|rest| &rest[..6])
        .collect();
    assert!(
        !stored.contains("plum") && hashes.len() == 2 && hashes[0] != hashes[1],
        "{stored}"
    );
}

#[test]
fn hosts_in_two_zones_run_a_daily_job_once_a_day_whichever_ran_first() {
    let berlin = |room: &Room, day| {
        let mut command = start(room, NIGHTLY, &format!("{day}T02:00:00"), "--id berlin");
        command.env("TZ", "Europe/Berlin").run()
    };
    let utc = |room: &Room, day| start(room, NIGHTLY, &format!("{day}T03:00:00"), "--id utc").run();
    let room = Room::local();
    for day in 10..13 {
        assert_eq!(berlin(&room, day).exits(0).silently().stdout, "ran\n");
        utc(&room, day).refuses(75, "by '0 3 * * *' in Europe/Berlin, while this host has");
    }
    // Berlin's hosts have gone. That costs one line.
    let moved = utc(&room, 13).exits(0).says("was last run with");
    assert_eq!((&*moved.stdout, moved.stderr.lines().count()), ("ran\n", 1));
    berlin(&room, 14).refuses(75, "give all hosts one time zone");
    assert_eq!(utc(&room, 14).exits(0).silently().stdout, "ran\n");

    // A move to a zone that fires earlier loses one firing, aloud.
    berlin(&room, 15).exits(75);
    assert_eq!(berlin(&room, 16).exits(0).stdout, "ran\n");
    berlin(&room, 17).exits(0).silently();
}

#[test]
fn zones_differ_only_if_the_expression_fires_at_other_moments() {
    let room = Room::local();
    let in_zone = |zone, schedule, time| start(&room, schedule, time, "").env("TZ", zone).run();
    in_zone("UTC", "*/5 * * * *", "10T03:00:00").exits(0);
    in_zone("Asia/Kolkata", "*/5 * * * *", "10T03:00:00")
        .exits(0)
        .silently();
    assert_eq!(
        in_zone("Asia/Tokyo", "*/5 * * * *", "10T03:05:00")
            .silently()
            .stdout,
        "ran\n"
    );

    in_zone("UTC", "@daily", "11T00:00:00").exits(0);
    in_zone("Etc/UTC", "0 0 * * *", "11T00:00:00")
        .exits(0)
        .silently();
    // The same in winter, but not in summer.
    in_zone("Europe/London", "@daily", "11T00:00:00")
        .refuses(0, "last run with '0 0 * * *' in UTC");
}

#[test]
fn a_forced_run_in_another_zone_costs_no_firing() {
    let room = Room::local();
    assert_runs_in_silence(&mut start(&room, NIGHTLY, "10T03:00:00", ""));
    let mut by_hand = start(&room, NIGHTLY, "10T20:00:00", "--force");
    by_hand
        .env("TZ", "Asia/Tokyo")
        .run()
        .exits(0)
        .says("was last run with");
    assert_runs_in_silence(&mut start(&room, NIGHTLY, "11T03:00:00", ""));
}

#[test]
fn a_forced_run_with_another_command_is_no_copied_line() {
    let room = Room::local();
    let time = "2027-01-10T03:00:00Z";
    let mut by_hand = fire(&room, NIGHTLY, time, "--id a --force", "echo debugging");
    by_hand.run().exits(0);
    assert_skips_in_silence(&mut start(&room, NIGHTLY, "10T03:00:30", "--id a"));
}

#[test]
fn a_deploy_that_changes_the_schedule_costs_one_line() {
    for [old, new] in [
        [NIGHTLY, "0 4 * * *"],
        ["1d", "0 4 * * *"],
        [NIGHTLY, "1d"],
        ["1d", "12h"],
    ] {
        let room = Room::local();
        assert_runs_in_silence(&mut start(&room, old, "10T03:00:00", ""));
        let host = |options| fire(&room, new, "2027-01-11T04:00:00Z", options, "hold go");
        let leader = room.lead(&mut host("--id a"));
        let standby = host("--id b --log-file log").start();
        until("it stands by", || room.read("log").contains("waiting"));
        room.write("go", "");
        leader.end().refuses(0, "was last run with");
        standby.end().exits(0).silently();
        assert_runs_in_silence(&mut start(&room, new, "12T04:00:00", ""));
        // A host that has missed the deploy says so, whether it runs or skips.
        let stale = start(&room, old, "12T04:00:00", "")
            .run()
            .says("was last run with");
        assert_eq!(stale.stderr.lines().count(), 1);
    }
}

#[test]
fn a_receipt_without_a_stamp_counts_for_every_start_in_its_round() {
    let room = Room::local();
    assert_runs_in_silence(&mut start(&room, NIGHTLY, "10T03:00:00", ""));
    execute(
        &room,
        "UPDATE lead_exec_leases SET receipts = replace(receipts, 'job', 'unknown') WHERE receipts LIKE '[%'",
    );
    assert_skips_in_silence(&mut fire(
        &room,
        NIGHTLY,
        "2027-01-10T09:00:00Z",
        "",
        "echo other",
    ));
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_long_schedule_still_gets_its_receipt_on_octostore() {
    let room = Room::new(Kind::OctoStore);
    let long = format!("{}0 3 * * *", "0,".repeat(250));
    let options = format!("--id {}", "x".repeat(200));
    assert_runs_in_silence(&mut start(&room, &long, "10T03:00:00", &options));
    assert_skips_in_silence(&mut start(&room, &long, "10T03:00:00", &options));
}
