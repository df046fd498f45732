//! The ledger, and `list`, `history` and `forget`.

use super::schedules::{fire, offset_to};
use crate::support::harness::*;

pub fn lines(ended: Ended) -> Vec<Value> {
    ended
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// One field of each run, newest first.
pub fn of_runs(room: &Room, field: &str) -> Vec<Value> {
    let runs = lines(room.run("history --json"));
    runs.iter().map(|run| run[field].clone()).collect()
}

pub fn listed(room: &Room) -> Option<Value> {
    let rooms = lines(room.run("list --json").exits(0));
    rooms.into_iter().find(|listed| listed["room"] == room.name)
}

/// Runs `sql` on the embedded store.
pub fn execute(room: &Room, sql: &str) {
    let database = rusqlite::Connection::open(room.server.path("leases.db")).unwrap();
    database.execute_batch(sql).unwrap();
}

on_every_store!(each_run_is_written_down_with_its_outcome);

fn each_run_is_written_down_with_its_outcome(kind: Kind) {
    let mut room = Room::new(kind);
    if kind == Kind::OctoStore {
        for command in ["list", "history", "forget", "pause", "resume", "step-down"] {
            room.run(command)
                .refuses(64, "forgets everything after 300s");
        }
        return;
    }
    // Most stores hash this name, so only the ledger can tell it.
    room.name += "/Nächtlich";
    room.run("history").refuses(1, "never been used");
    assert_eq!(room.status()["state"], "idle");
    room.run("-- true").exits(0).silently();
    room.run("-- ./missing").exits(127);
    room.run("--timeout 0.1 -- sleep 100").exits(124);
    room.leader("", "work").terminate();
    assert_eq!(room.status()["state"], "ok");

    let leader = room.leader("", "work");
    until("the start is written down", || {
        of_runs(&room, "outcome")[0] == "running"
    });
    assert_eq!(listed(&room).unwrap()["leader"], "a");
    room.run("forget").refuses(75, "leads it");
    leader.signal(Signal::SIGKILL);
    until("its lease is over", || room.status()["state"] == "failed");
    assert_eq!(listed(&room).unwrap()["newest_run"]["outcome"], "vanished");
    room.run("--once-per 1h --force -- false")
        .exits(1)
        .silently();
    let outcomes = [
        "failed",
        "vanished",
        "stopped",
        "timed_out",
        "not_started",
        "succeeded",
    ];
    assert_eq!(of_runs(&room, "outcome"), outcomes);
    assert_eq!(
        json!(of_runs(&room, "status")),
        json!([1, null, 143, 124, 127, 0])
    );
    assert_eq!(of_runs(&room, "forced")[..2], [true, false]);

    room.run("forget").exits(0);
    assert_eq!(listed(&room), None);
    room.run("-- true").exits(0);
    assert_eq!(listed(&room).unwrap()["last_run"]["status"], 1);
}

#[test]
fn a_lost_lease_and_leftovers_are_noted() {
    let room = Room::local();
    room.job("a", "-q", "sleep 100 &").run().exits(0);
    let leader = room.leader("", "work");
    execute(
        &room,
        "UPDATE lead_exec_leases SET expires_ms = 0, token = 'another'",
    );
    leader.end().exits(122);
    assert_eq!(of_runs(&room, "outcome"), ["lost", "succeeded"]);
    assert_eq!(of_runs(&room, "leftovers_killed"), [false, true]);
    let table = room.run("history").exits(0).stdout;
    assert!(
        table.contains("no longer ours") && table.contains("left behind was killed"),
        "{table}"
    );
}

#[test]
fn the_newest_fifty_runs_are_kept_and_so_is_what_a_later_release_wrote() {
    let room = Room::local();
    room.run("-- true").exits(0);
    execute(
        &room,
        r#"UPDATE lead_exec_leases SET receipts = replace(receipts, '"version"', '"new":7,"version"')"#,
    );
    room.shell("for n in {1..51}; do lead-exec -- sh -c \"exit $n\"; done")
        .run();
    assert_eq!(of_runs(&room, "status"), Vec::from_iter((2..=51).rev()));
    let database = rusqlite::Connection::open(room.server.path("leases.db")).unwrap();
    let query = "SELECT receipts FROM lead_exec_leases WHERE room LIKE '%-ledger'";
    let ledger: String = database.query_row(query, [], |row| row.get(0)).unwrap();
    assert!(ledger.contains(r#""new":7"#), "{ledger}");
}

#[test]
fn a_damaged_ledger_is_named_stops_no_job_and_can_be_cleared() {
    for damage in ["{\"runs\":", "[1]", "{\"version\":1,\"runs\":[7]}"] {
        let room = Room::local();
        room.run("-- true").exits(0);
        let damage =
            format!("UPDATE lead_exec_leases SET receipts = '{damage}' WHERE room LIKE '%-ledger'");
        execute(&room, &damage);
        room.run("-- true")
            .refuses(0, "'lead-exec forget' clears it");
        assert!(
            room.run("list --check")
                .exits(1)
                .stdout
                .contains("ledger is damaged")
        );
        room.run("history").refuses(0, "ledger is damaged");
        let leader = room.leader("-q", "hold go");
        assert!(
            room.run("forget")
                .exits(0)
                .stdout
                .contains("cleared, but it stays")
        );
        room.write("go", "");
        leader.end().exits(0);
        assert_eq!(room.run("list --check").exits(0).silently().stdout, "");
    }
}

#[test]
fn check_names_a_missed_firing_of_a_weekday_schedule() {
    let room = Room::local();
    let check = |time| {
        room.command("list --check --json")
            .clock_off_by(offset_to(time))
            .run()
    };
    check("2027-01-08T09:00:00Z").refuses(1, "no rooms");
    let friday = |options| {
        fire(
            &room,
            "0 9 * * 1-5",
            "2027-01-08T09:00:00Z",
            options,
            "true",
        )
    };
    friday("").run().exits(0);
    for time in [
        "2027-01-08T12:00:00Z",
        "2027-01-10T23:00:00Z",
        "2027-01-11T09:04:00Z",
    ] {
        assert_eq!(check(time).exits(0).silently().stdout, "");
    }
    let missed = lines(check("2027-01-11T09:06:00Z").exits(1)).remove(0);
    assert_eq!(missed["state"], "missed");
    assert_eq!(missed["missed_firing"], "2027-01-11T09:00:00.000Z");
    assert_eq!(missed["next_firing"], "2027-01-12T09:00:00.000Z");

    room.run("pause").exits(0);
    check("2027-01-10T23:00:00Z").exits(0);
    assert_eq!(
        lines(check("2027-01-11T09:06:00Z").exits(1))[0]["state"],
        "paused"
    );
    room.run("forget").refuses(75, "resume it first");
}

#[test]
fn a_listing_has_every_room_of_several_pages() {
    let room = Room::local();
    room.run("-- true").exits(0);
    execute(
        &room,
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 1200)
         INSERT INTO lead_exec_leases SELECT 'old-' || i, 1, 1, '', '', '', 0, '' FROM n",
    );
    let rooms = lines(room.run("list --json").exits(0));
    assert_eq!(rooms.len(), 1201);
    assert_eq!(
        rooms.iter().filter(|room| room["state"] == "idle").count(),
        1200
    );
}

const ODD_NAME: &str = "夜間\"\\{a}\u{202e}";

/// What `command` prints on a terminal.
pub fn on_terminal(room: &Room, command: &str) -> Command {
    let mut script = room.program("script");
    script
        .args(["-qec", command, "/dev/null"])
        .env("TERM", "xterm");
    script
}

#[test]
fn tables_are_aligned_and_coloured_only_on_a_terminal() {
    let room = Room::local();
    room.run("-r plain -- true").exits(0);
    room.run(&format!("-r {ODD_NAME} -- false")).exits(1);
    let mut pause = room.command("pause -r held --create --reason");
    pause.arg("two\nlines \u{1b}[2J").run().exits(0);

    let piped = room.run("list").exits(0).stdout;
    assert!(
        !piped.contains(['\u{1b}', '\u{202e}']) && piped.lines().count() == 4,
        "{piped}"
    );
    let column_of = |word: &str| {
        let before = piped
            .lines()
            .find_map(|line| Some(line.split_once(word)?.0))
            .unwrap();
        unicode_width::UnicodeWidthStr::width(before)
    };
    assert_eq!(
        [" paused ", " ok ", " failed "].map(column_of),
        [column_of(" STATE "); 3],
        "{piped}"
    );

    let coloured = on_terminal(&room, "lead-exec list").run().stdout;
    assert!(
        coloured.contains("\u{1b}[31m夜間") && coloured.contains("\nplain"),
        "{coloured}"
    );
    let plain = on_terminal(&room, "lead-exec list")
        .env("NO_COLOR", "1")
        .run()
        .stdout;
    assert!(
        plain.contains("F failed") && !plain.contains('\u{1b}'),
        "{plain}"
    );
}

#[test]
fn a_skip_says_why_on_a_terminal() {
    let room = Room::local();
    let typed = || {
        on_terminal(&room, "lead-exec --once-per @yearly -- true")
            .run()
            .stdout
    };
    assert_eq!(typed(), "");
    assert!(typed().contains("this round of room"));
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn promtool_accepts_the_metrics_and_the_alert_rules() {
    let room = Room::local();
    room.run(&format!("-r {ODD_NAME} --once-per @yearly -- false"))
        .exits(1);
    room.run("-r held -- true").exits(0);
    room.run("pause -r held").exits(0);
    let metrics = room.run("list --prometheus").exits(0).stdout;
    let label = r#"room="夜間\"\\{a}\\u202e""#;
    assert!(
        metrics.contains(&format!("lead_exec_state{{{label},state=\"failed\"}} 1\n")),
        "{metrics}"
    );
    room.write("metrics", &metrics);
    room.shell("promtool check metrics <metrics").run().exits(0);

    let rules = fs::read_to_string(repository("examples/prometheus/alerts.yml")).unwrap();
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("lead_exec_")) {
        assert!(
            metrics.contains(&format!("\n{name}{{")),
            "the rules use {name}"
        );
    }
    let mut promtool = room.program("promtool");
    promtool
        .args(["test", "rules"])
        .arg(repository("tests/fixtures/alerts.test.yml"))
        .run()
        .exits(0);
}

#[test]
fn what_another_writes_during_a_run_is_kept() {
    let room = Room::local();
    let leader = room.leader("-q", "hold go");
    until("the start is written down", || {
        of_runs(&room, "outcome") == ["running"]
    });
    execute(
        &room,
        r#"UPDATE lead_exec_leases SET term = term + 1,
           receipts = replace(receipts, '"candidate":"a"', '"candidate":"b","slot":1')
           WHERE room LIKE '%-ledger'"#,
    );
    room.write("go", "");
    leader.end().exits(0).silently();
    assert_eq!(of_runs(&room, "candidate"), ["a", "b"]);
}

#[test]
fn a_history_that_is_deleted_during_a_run_stays_deleted() {
    let room = Room::local();
    room.run("-- false").exits(1);
    let leader = room.leader("-q", "hold go");
    until("the start is written down", || {
        of_runs(&room, "outcome") == ["running", "failed"]
    });
    execute(
        &room,
        "DELETE FROM lead_exec_leases WHERE room LIKE '%-ledger'",
    );
    room.write("go", "");
    leader.end().exits(0).silently();
    assert_eq!(of_runs(&room, "outcome"), ["succeeded"]);
}
