//! Ledgers, controls and slots. Every later version must open them, so never change
//! `fixtures/v2` or `fixtures/v3`.

use crate::support::harness::*;
use crate::support::servers::d1_query;
use lead_exec::core::controls::Controls;
use lead_exec::core::cron::protocol::Trigger;
use lead_exec::core::kept_output::KeptOutput;
use lead_exec::core::ledger::Ledger;
use lead_exec::core::pause::Group;
use lead_exec::core::receipts;
use lead_exec::core::time::WallTime;
use lead_exec::store::names::{self, Part};

const ROOM: &str = "db/backup";

fn fixture(name: &str) -> String {
    let path = repository(&format!("tests/fixtures/v2/{name}.json"));
    fs::read_to_string(path).unwrap().trim().to_owned()
}

fn newer_fixture(name: &str) -> String {
    fixture(&format!("../v3/{name}"))
}

fn name_of(store: &str, part: &str) -> String {
    let names: Value = serde_json::from_str(&fixture("names")).unwrap();
    names[store][part].as_str().unwrap().to_owned()
}

#[test]
fn the_parts_of_a_room_keep_their_names() {
    type Naming = fn(&str, Part) -> String;
    let stores: [(&str, Naming); 4] = [
        ("rows", names::for_rows),
        ("etcd", names::for_etcd),
        ("kubernetes", names::for_kubernetes),
        ("octostore", names::for_octostore),
    ];
    let fixed: Value = serde_json::from_str(&fixture("names")).unwrap();
    for (store, naming) in stores {
        for (part, name) in fixed[store].as_object().unwrap() {
            let part = match part.as_str() {
                "slot 0" => Part::Slot(0),
                "slot 1" => Part::Slot(1),
                "probe" => Part::Probe,
                "ledger" => Part::Ledger,
                "controls" => Part::Controls,
                other => panic!("{other} is no part"),
            };
            assert_eq!(naming(ROOM, part), *name);
        }
    }
}

#[test]
fn the_controls_mean_what_they_did_and_are_written_back_whole() {
    let text = fixture("controls");
    let controls = Controls::parse(&text, WallTime(1_798_174_820_000)).unwrap();
    assert_eq!(controls.slots(), 2);
    assert_eq!(controls.failed_attempts(), 1);
    assert!(controls.step_downs().next().unwrap().names("web-1:42"));
    assert_eq!(controls.to_json(), text);
}

#[test]
fn stamps_schedules_and_totals_mean_what_they_did() {
    let read = newer_fixture;
    let all = receipts::parse(&read("receipts")).unwrap();
    let newest = all.last().unwrap();
    let hash = receipts::command_hash(&["true".into(), "plum".into()], newest.term, newest.started);
    assert_eq!(newest.job.as_ref().unwrap().command, hash);
    assert_eq!(receipts::appended(all.clone(), newest), read("receipts"));

    let ledger = Ledger::parse(&read("ledger")).unwrap();
    assert_eq!(ledger.totals()["failed"], 2);
    assert_eq!(ledger.runs[0].retry_by, Some(WallTime(1_798_549_358_612)));
    let schedule = ledger.schedule.unwrap();
    assert_eq!(schedule.late(), Some(Duration::from_secs(2 * 86_400)));
    assert_eq!(
        schedule.stored.to_string(),
        "'0 3 * * *' in UTC and '0 3 1 1 *' in UTC"
    );

    let controls = Controls::parse(&read("controls"), WallTime(0)).unwrap();
    assert_eq!(json!(controls), read("controls").parse::<Value>().unwrap());
}

#[test]
fn calls_and_the_parts_of_a_pause_mean_what_they_did() {
    let (text, now) = (newer_fixture("calls"), WallTime(1_798_559_780_000));
    let controls = Controls::parse(&text, now).unwrap();
    assert_eq!(controls.to_json(), text);
    let roll_call = controls.calls.iter().next().unwrap();
    assert!(roll_call.awaits("web-2", now) && !roll_call.awaits("web-3", now));
    assert_eq!(Trigger::awaiting(&controls, "web-2")[0].room, "backup");
    let own = controls.pause().unwrap().without(Some(&Group::All), now);
    assert_eq!(own.unwrap().reason.unwrap(), "mine");
}

#[test]
fn kept_output_means_what_it_did_and_keeps_its_name() {
    let kept = KeptOutput::parse(&newer_fixture("output")).unwrap();
    assert_eq!(kept.failure.as_ref().unwrap().bytes(), b"Trace\0back\n");
    assert_eq!(kept.newest.as_ref().unwrap().run.candidate, "web-2");
    assert_eq!(kept.into_text(), newer_fixture("output"));
    let beside_ledger = name_of("rows", "ledger").replace("ledger", "output");
    assert_eq!(names::for_rows(ROOM, Part::Output), beside_ledger);
}

/// With the records put in place by other hands than ours.
fn assert_opens(room: &Room) {
    let json_lines = |command: &str| -> Vec<Value> {
        let output = room.run(command).exits(0).silently().stdout;
        output.lines().map(|line| line.parse().unwrap()).collect()
    };
    let runs = json_lines(&format!("history -r {ROOM} --json"));
    let outcomes: Vec<_> = runs.iter().map(|run| &run["outcome"]).collect();
    assert_eq!(outcomes, ["stopped", "succeeded", "failed"]);
    assert_eq!(runs[0]["slot"], 1);
    assert_eq!(runs[1]["forced"], true);
    assert_eq!(runs[2]["status"], 3);
    let rooms = json_lines("list --json");
    let listed = rooms.iter().find(|listed| listed["room"] == ROOM).unwrap();
    assert_eq!(listed["paused"]["by"], "ada@laptop");
    room.run(&format!("-r {ROOM} -n -- echo ran"))
        .refuses(75, "upgrade");
}

fn insert_rows() -> String {
    let row = |part| {
        format!(
            "('{}', 1, 7, '', '', '', 0, '{}')",
            name_of("rows", part),
            fixture(part)
        )
    };
    let rows = ["ledger", "controls"].map(row).join(", ");
    format!("INSERT INTO lead_exec_leases VALUES {rows}")
}

#[test]
fn they_open_on_the_embedded_store() {
    let room = Room::local();
    room.run("-- true").exits(0);
    let database = rusqlite::Connection::open(room.server.path("leases.db")).unwrap();
    database.execute_batch(&insert_rows()).unwrap();
    assert_opens(&room);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn they_open_on_d1() {
    let room = Room::new(Kind::D1);
    room.run("-- true").exits(0);
    d1_query(room.server.port, &insert_rows()).unwrap();
    assert_opens(&room);
}

#[test]
#[cfg(feature = "postgres")]
#[ignore = "needs tests/with-servers.sh"]
fn they_open_on_postgres() {
    let room = Room::new(Kind::Postgres);
    room.run("-- true").exits(0);
    room.server.sql(&insert_rows());
    assert_opens(&room);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn they_open_on_etcd() {
    let room = Room::new(Kind::Etcd);
    for part in ["ledger", "controls"] {
        let put = ["put", &name_of("etcd", part), &fixture(part)];
        output_of(room.server.etcdctl().args(put));
    }
    assert_opens(&room);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn they_open_on_kubernetes() {
    let room = Room::new(Kind::Kubernetes);
    for (part, record) in [("ledger", "ledger"), ("slot 0", "controls")] {
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {
                "name": name_of("kubernetes", part),
                "annotations": {
                    "lead-exec/room": ROOM,
                    format!("lead-exec/{record}"): fixture(record),
                },
            },
            "spec": {"leaseDurationSeconds": 1},
        });
        room.write("lease.json", &lease.to_string());
        let file = room.path("lease.json");
        output_of(room.server.kubectl().args(["create", "-f"]).arg(file));
    }
    assert_opens(&room);
}
