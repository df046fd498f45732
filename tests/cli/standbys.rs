//! The roll call: `standbys`, and the answer that `step-down --to` waits for.

use super::history::lines;
use super::pause::long_ttl;
use crate::support::harness::*;
use crate::support::records;
use lead_exec::store::names::Part;

fn controls(room: &Room) -> String {
    let store = room.server.store(room.server.port);
    block_on(records::text(&*store, &room.name, Part::Controls)).unwrap()
}

fn roll_call(room: &Room, options: &str) -> Vec<Value> {
    lines(
        room.run(&format!("standbys --json {options}"))
            .exits(0)
            .silently(),
    )
}

on_every_store!(
    the_standbys_that_are_alive_answer,
    so_do_those_of_a_pool_and_those_that_are_unfit
);

fn the_standbys_that_are_alive_answer(kind: Kind) {
    let room = Room::new(kind);
    if kind == Kind::OctoStore {
        room.run("standbys").refuses(64, "keeps data");
        return;
    }
    let mut leader = room.leader(long_ttl(kind), "work");
    let standby = |id| room.job(id, long_ttl(kind), "work").waiting();
    let [_b, _c, frozen] = ["b", "c", "d"].map(standby);
    frozen.signal(Signal::SIGSTOP);
    assert_eq!(controls(&room), "", "a standby has written unasked");

    let replies = roll_call(&room, "--wait 10");
    let ids: Vec<_> = replies.iter().map(|reply| &reply["candidate"]).collect();
    assert_eq!(ids, ["b", "c"]);
    assert_eq!(replies[0]["version"], env!("CARGO_PKG_VERSION"));
    assert!(!controls(&room).contains("calls"));
    room.assert_survives(&mut leader, Duration::from_millis(200));
}

fn so_do_those_of_a_pool_and_those_that_are_unfit(kind: Kind) {
    let room = Room::new(kind);
    if kind == Kind::OctoStore {
        room.run("step-down --to c").refuses(64, "keeps data");
        return;
    }
    let _leader = room.leader("--slots 2", "work");
    let _second = room.job("b", "--slots 2", "touch second; nap 100").start();
    room.await_file("second");
    let _standby = room.job("c", "--slots 2", "work").waiting();
    let unfit = room.job("d", "--only-if false", "work").start();
    unfit.await_message("holding back");

    let replies = roll_call(&room, "--wait 12");
    let ids: Vec<_> = replies.iter().map(|reply| &reply["candidate"]).collect();
    assert_eq!(ids, ["c", "d"]);
}

#[test]
fn nobody_answers_in_a_room_without_standbys_and_a_typo_leaves_no_room() {
    let room = Room::local();
    room.run("standbys").refuses(1, "has never been led");
    room.run("list").refuses(0, "no rooms");
    let _leader = room.leader("", "work");
    room.run("standbys --wait 0.5")
        .refuses(1, "no standby has answered");
}

#[test]
fn a_crowd_gives_sixteen_answers_at_once() {
    let room = Room::local();
    let _leader = room.leader("--ttl 300", "work");
    let crowd: Vec<_> = (0..40)
        .map(|id| room.job(&id.to_string(), "--ttl 300", "work").start())
        .collect();
    crowd
        .iter()
        .for_each(|standby| standby.await_message("waiting"));
    // It would outlast the test, if it waited on after the sixteenth.
    let said = room.run("standbys --wait 1h").exits(0).stdout;
    assert!(
        said.lines().count() == 18 && said.contains("may be more"),
        "{said}"
    );
}

#[test]
fn a_step_down_changes_nothing_unless_its_successor_answers_and_can_lead() {
    let room = Room::local();
    let mut leader = room.leader("--slots 2", "work");
    let _second = room
        .job("second", "--slots 2", "touch second; nap 100")
        .start();
    room.await_file("second");
    let _healthy = room.job("web-2", "", "work").waiting();
    let unfit = room.job("web-3", "--only-if false", "work").start();
    unfit.await_message("holding back");

    room.run("step-down --to web2")
        .refuses(75, "nothing has changed, as no standby called web2");
    room.run("step-down --to web-3")
        .refuses(75, "web-3 cannot take over: --only-if");
    room.run("step-down --slot 1 --to web-2")
        .refuses(75, "it has no slot 1");
    let replies = roll_call(&room, "");
    assert_eq!(replies[0]["obstacle"], Value::Null);
    assert!(
        replies[1]["obstacle"]
            .as_str()
            .unwrap()
            .contains("--only-if")
    );
    room.assert_survives(&mut leader, Duration::from_millis(200));
}

#[test]
fn the_standbys_of_a_paused_room_answer_and_it_stays_paused() {
    let room = Room::local();
    let _leader = room.leader("--rejoin", "work");
    let _standby = room.standby();
    room.run("pause --reason upgrade").exits(0);
    until("both know of the pause", || {
        let is_paused = |reply: &Value| reply["obstacle"].to_string().contains("upgrade");
        roll_call(&room, "")
            .iter()
            .filter(|reply| is_paused(reply))
            .count()
            == 2
    });
    assert_eq!(room.history(), ["a"]);
}
