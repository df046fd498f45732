//! `--once-per` with a schedule, `--force` and `--share-status`.

use crate::support::harness::*;

const NIGHTLY: &str = "0 3 * * *";
/// With a short TTL, a server on a busy machine can outlast a resign, which draws a warning.
const PATIENT: &str = "--ttl 30";

/// The offset for a host whose clock shows `time`.
pub fn offset_to(time: &str) -> i64 {
    let now = jiff::Timestamp::now().as_millisecond();
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond() - now
}

/// A host in UTC that starts `script` when its clock shows `time`.
pub fn fire(room: &Room, schedule: &str, time: &str, options: &str, script: &str) -> Command {
    let mut command = room.command(options);
    command
        .args(["--once-per", schedule, "--", "bash", "-c"])
        .arg(format!("{JOB_FUNCTIONS}{script}"));
    command.env("TZ", "UTC").clock_off_by(offset_to(time));
    command
}

/// Which of the starts at `times` run the job, when any start in a round is on time.
fn runs(room: &Room, schedule: &str, times: &[&str]) -> Vec<bool> {
    let runs_at = |time: &&str| {
        !fire(
            room,
            schedule,
            time,
            &format!("{PATIENT} --late 1w"),
            "echo ran",
        )
        .run()
        .exits(0)
        .silently()
        .stdout
        .is_empty()
    };
    times.iter().map(runs_at).collect()
}

on_every_store!(a_start_belongs_to_the_latest_firing);

fn a_start_belongs_to_the_latest_firing(kind: Kind) {
    let room = Room::new(kind);
    let night = [
        "2027-01-10T03:00:00Z",
        "2027-01-10T03:04:00Z",
        "2027-01-10T02:59:56Z",
        "2027-01-11T02:59:56Z",
    ];
    assert_eq!(runs(&room, NIGHTLY, &night), [true, false, false, true]);
    let by_hand = |options: &str| {
        let options = format!("{PATIENT} {options}");
        fire(&room, NIGHTLY, "2027-01-12T16:00:00Z", &options, "echo ran").run()
    };
    if kind == Kind::OctoStore {
        by_hand("").refuses(69, "--force");
    } else {
        // The night was missed, so this makes up for it.
        assert_eq!(by_hand("").exits(0).stdout, "ran\n");
        assert_eq!(by_hand("").exits(0).stdout, "");
    }
    assert_eq!(by_hand("--force").exits(0).silently().stdout, "ran\n");
    assert_eq!(runs(&room, NIGHTLY, &["2027-01-13T03:00:00Z"]), [true]);
}

#[test]
fn a_forced_run_just_before_a_firing_does_not_use_it_up() {
    let room = Room::local();
    let mut forced = fire(&room, NIGHTLY, "2027-01-10T02:59:56Z", "--force", "true");
    forced.run().exits(0);
    assert_eq!(runs(&room, NIGHTLY, &["2027-01-10T03:00:00Z"]), [true]);
}

#[test]
fn a_daily_job_that_is_fired_hourly_runs_once_a_day() {
    let times: Vec<_> = (10..12)
        .flat_map(|day| [0, 1, 13, 23].map(|hour| format!("2027-01-{day}T{hour:02}:00:00Z")))
        .collect();
    let times: Vec<_> = times.iter().map(String::as_str).collect();
    for daily in ["@daily", "Daily", " 0  0 * * *\r"] {
        assert_eq!(
            runs(&Room::local(), daily, &times),
            [true, false, false, false].repeat(2)
        );
    }
}

#[test]
fn an_uneven_schedule_has_a_round_for_each_firing() {
    // Friday twice, then the weekend, then Monday.
    let times = [
        "2027-01-08T09:00:00Z",
        "2027-01-08T09:09:00Z",
        "2027-01-08T09:10:00Z",
        "2027-01-09T09:00:00Z",
        "2027-01-10T23:00:00Z",
        "2027-01-11T09:00:00Z",
    ];
    assert_eq!(
        runs(&Room::local(), "0,10 9 * * mon-fri", &times),
        [true, false, true, false, false, true]
    );
}

#[test]
fn summer_time_neither_skips_nor_repeats_a_fixed_time() {
    let fixed = "CRON_TZ=Europe/Berlin 30 2 * * *";
    // 02:30 does not exist on 28 March, so the job runs at 03:00, which is 01:00 UTC.
    let spring = [
        "2027-03-27T01:30:00Z",
        "2027-03-28T00:59:00Z",
        "2027-03-28T01:00:00Z",
        "2027-03-28T01:30:00Z",
    ];
    assert_eq!(
        runs(&Room::local(), fixed, &spring),
        [true, false, true, false]
    );
    // It comes twice on 31 October.
    let autumn = [
        "2027-10-31T00:30:00Z",
        "2027-10-31T01:30:00Z",
        "2027-11-01T01:30:00Z",
    ];
    assert_eq!(runs(&Room::local(), fixed, &autumn), [true, false, true]);
    assert_eq!(
        runs(&Room::local(), "cron_tz=europe/berlin 30 * * * *", &autumn),
        [true; 3]
    );
}

#[test]
fn the_hosts_zone_is_the_default() {
    let room = Room::local();
    let runs_at = |time| {
        !fire(&room, NIGHTLY, time, "", "echo ran")
            .env("TZ", "Asia/Tokyo")
            .run()
            .stdout
            .is_empty()
    };
    let times = [
        "2027-01-10T17:00:00Z",
        "2027-01-10T18:00:00Z",
        "2027-01-11T03:00:00Z",
    ];
    assert_eq!(times.map(runs_at), [true, true, false]);
}

#[test]
fn cron_tz_comes_after_the_schedules_own_zone_and_before_the_hosts() {
    for (schedule, cron_tz, zone) in [
        (NIGHTLY, "Europe/London", "Europe/London"),
        (NIGHTLY, "", "UTC"),
        (
            "CRON_TZ=Asia/Tokyo 0 3 * * *",
            "Europe/London",
            "Asia/Tokyo",
        ),
    ] {
        let room = Room::local();
        let mut start = fire(&room, schedule, "2027-01-10T03:00:00Z", "", "true");
        start.env("CRON_TZ", cron_tz).run().exits(0);
        assert_eq!(room.status()["zone"], zone);
    }
}

#[test]
fn a_bare_weekly_is_monday_and_crons_is_sunday() {
    let times = [
        "2027-01-09T12:00:00Z",
        "2027-01-10T00:00:00Z",
        "2027-01-11T00:00:00Z",
    ];
    assert_eq!(runs(&Room::local(), "weekly", &times), [true, false, true]);
    assert_eq!(runs(&Room::local(), "@weekly", &times), [true, true, false]);
}

#[test]
fn a_job_with_several_schedules_runs_once_for_each_firing_of_any() {
    let room = Room::local();
    let runs_at = |time, [first, second]: [&str; 2]| {
        let mut start = room.command("");
        start.args([
            "--once-per",
            first,
            "--once-per",
            second,
            "--",
            "echo",
            "ran",
        ]);
        let ended = start.env("TZ", "UTC").clock_off_by(offset_to(time)).run();
        !ended.exits(0).silently().stdout.is_empty()
    };
    let [weekdays, daily] = ["30 9 * * 1-5", "CRON_TZ=Asia/Tokyo 0 12 * * *"];
    assert!(runs_at("2027-01-08T03:00:00Z", [weekdays, daily]));
    assert!(runs_at("2027-01-08T09:30:00Z", [weekdays, daily]));
    assert!(!runs_at("2027-01-08T09:30:20Z", [daily, weekdays]));
    assert!(runs_at("2027-01-09T03:00:00Z", [daily, weekdays]));
    let missed_at = |time| {
        let listed = room
            .command("list --json")
            .clock_off_by(offset_to(time))
            .run();
        listed.stdout.parse::<Value>().unwrap()["missed_firing"].clone()
    };
    assert_eq!(missed_at("2027-01-09T10:00:00Z"), Value::Null);
    assert_eq!(
        missed_at("2027-01-11T10:00:00Z"),
        "2027-01-11T09:30:00.000Z"
    );
}

#[test]
fn a_schedule_that_cannot_work_is_bad_usage() {
    let room = Room::local();
    let run = |schedule: &str| fire(&room, schedule, "2027-01-10T03:00:00Z", "", "echo ran");
    for (schedule, words) in [
        ("0 3 * *", "five fields"),
        ("0 0 3 * * * 2027", "five fields"),
        ("@reboot", "@hourly"),
        ("*-*-* 03:00:00", "OnCalendar"),
        ("Mon..Fri 9:30", "'30 9 * * 1-5'"),
        ("*:0/15", "OnCalendar"),
        ("Quarterly", "OnCalendar"),
        ("nightly", "or a schedule like"),
        ("61 3 * * *", "minute, hour"),
        ("*/0 * * * *", "minute, hour"),
        ("0 0 30 2 *", "never fires"),
        (
            "CRON_TZ=Mars/Olympus 0 3 * * *",
            "'Mars/Olympus' is unknown",
        ),
        ("CRON_TZ=UTC", "CRON_TZ=Europe/Berlin"),
        (&format!("{}1 * * * *", "1,".repeat(300)), "512 bytes"),
    ] {
        run(schedule).run().refuses(64, words);
    }
    run(NIGHTLY)
        .env("TZ", "Nowhere/Land")
        .run()
        .refuses(64, "TZ names");
    run(NIGHTLY)
        .env("CRON_TZ", "Nowhere/Land")
        .run()
        .refuses(64, "in CRON_TZ");
    room.run(&format!("{} -- echo ran", "--once-per @daily ".repeat(33)))
        .refuses(64, "at most 32 schedules");
    room.run("--force -- echo ran")
        .refuses(64, "no stored schedule");
}

#[test]
fn a_forced_run_with_a_duration_uses_up_no_round() {
    let room = Room::local();
    let run = |time, options| fire(&room, "1d", time, options, "echo ran").run().exits(0);
    assert_eq!(run("2027-01-10T03:00:00Z", "").stdout, "ran\n");
    run("2027-01-10T09:00:00Z", "").refuses(0, "--force runs it again");
    assert_eq!(run("2027-01-10T16:00:00Z", "--force").stdout, "ran\n");
    assert_eq!(
        room.status()["last_success"]["tick"],
        "1970-01-01T00:00:00.000Z"
    );
    room.command("status --max-age 1h")
        .clock_off_by(offset_to("2027-01-10T16:30:00Z"))
        .run()
        .exits(0);
    assert_eq!(run("2027-01-11T03:00:00Z", "").stdout, "ran\n");
}

#[test]
fn a_forced_run_waits_for_any_leader_and_completes_a_scheduled_round() {
    let room = Room::local();
    let leader = room.leader("", "hold go");
    let forced = fire(
        &room,
        NIGHTLY,
        "2027-01-10T09:00:00Z",
        "--id b --force -v",
        "beat",
    )
    .waiting();
    // Longer than it takes an ordinary start to see the renewals and leave.
    fire(&room, NIGHTLY, "2027-01-10T09:00:00Z", "", "beat")
        .run()
        .refuses(75, "still at work");
    room.write("go", "");
    leader.end().exits(0);
    forced.end().exits(0);
    fire(&room, NIGHTLY, "2027-01-10T09:01:00Z", "", "beat")
        .run()
        .exits(0)
        .silently();
    assert_eq!(room.history(), ["a", "b"]);
}

#[test]
fn a_shared_status_reaches_the_hosts_that_did_not_run() {
    let room = Room::local();
    let host = |options, script| fire(&room, NIGHTLY, "2027-01-10T03:00:00Z", options, script);
    let leader = room.lead(&mut host("--id a", "hold go; exit 3"));
    host("--share-status -n -E 9", "beat").run().exits(9);
    let standby = host("--share-status -v", "beat").waiting();
    room.write("go", "");
    leader.end().exits(3);
    standby.end().exits(3);
    host("", "beat").run().refuses(3, "exit status 3");
    host("--share-status no", "beat")
        .run()
        .refuses(64, "write --share-status=no");
    host("--share-status=No", "beat").run().exits(0).silently();
    host("--id b --force", "beat").run().exits(0);
    host("--share-status", "beat").run().exits(0).silently();
    assert_eq!(room.history(), ["a", "b"]);
}

#[test]
fn a_standby_is_gone_before_the_next_firing() {
    let room = Room::local();
    let host = |time| {
        fire(
            &room,
            "* * * * *",
            time,
            "--late 1m --log-format json --log-file log",
            "work",
        )
    };
    let _leader = room.lead(&mut host("2027-01-10T03:00:00Z"));
    host("2027-01-10T03:00:46Z").run().exits(75).silently();
    let left: Value = serde_json::from_str(room.read("log").lines().last().unwrap()).unwrap();
    let time = left["time"].as_str().unwrap();
    assert!(
        left["reason"] == "running"
            && ("2027-01-10T03:00:47".."2027-01-10T03:00:55").contains(&time),
        "{left}"
    );
}

#[test]
fn force_by_itself_takes_the_stored_schedule_or_duration() {
    for schedule in ["CRON_TZ=Asia/Tokyo 0 12 * * *", "1d"] {
        let room = Room::local();
        let cron = |time| {
            fire(
                &room,
                schedule,
                time,
                "--late 1h",
                "echo ran; test -e mended",
            )
            .run()
        };
        cron("2027-01-10T03:00:00Z").exits(1);
        let before = room.status();
        room.write("mended", "");
        let mut by_hand = room.command("--force --retries 1 -- echo ran");
        let ended = by_hand
            .clock_off_by(offset_to("2027-01-10T20:00:00Z"))
            .run();
        assert_eq!(ended.exits(0).silently().stdout, "ran\n");
        let after = room.status();
        assert_eq!(after["newest_run"]["forced"], true);
        assert!(
            ["schedule", "zone", "late_ms"]
                .iter()
                .all(|field| before[field] == after[field])
        );
        assert_eq!(
            cron("2027-01-11T03:00:00Z").exits(0).silently().stdout,
            "ran\n"
        );
    }
}
