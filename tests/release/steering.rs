//! What is new since the release, under its rights and beside its leaders.

use super::fleet::{self, Released, Today};
use crate::support::harness::*;

on_stores!([Local, Etcd, Kubernetes, D1, Postgres]:
    pause_resume_step_down_and_history_need_no_new_right,
    an_old_leader_leaves_the_ledger_and_the_controls_whole,
    pause_and_step_down_name_an_old_leader,
    list_shows_a_room_that_only_the_release_used_or_names_its_right,
);

fn json_lines(ended: Ended) -> Vec<Value> {
    let lines = ended.stdout.lines();
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Each run's candidate and outcome, newest first.
fn history(room: &Room) -> Vec<String> {
    let runs = json_lines(room.run("history --json").exits(0).silently());
    let describe = |run: &Value| format!("{} {}", run["candidate"], run["outcome"]);
    runs.iter()
        .map(|run| describe(run).replace('"', ""))
        .collect()
}

fn pause_resume_step_down_and_history_need_no_new_right(kind: Kind) {
    let room = fleet::room(kind);
    let leader = room.leader("", "work");
    let standby = room.standby();
    room.run("step-down --to b").exits(0);
    leader.end().exits(122);
    room.assert_takeover();
    room.run("pause").exits(0);
    standby.end().exits(122);
    room.run("-n -- echo ran").refuses(75, "paused");
    room.run("resume").exits(0);
    room.job("c", "", "beat").run().exits(0).silently();
    assert_eq!(history(&room), ["c succeeded", "b stopped", "a stopped"]);
    room.run("forget").exits(0);
}

fn an_old_leader_leaves_the_ledger_and_the_controls_whole(kind: Kind) {
    let room = fleet::room(kind);
    room.job("new", "", "exit 3").run().exits(3);
    room.run("pause --reason upgrade").exits(0);
    let paused = room.status()["paused"].take();
    assert_eq!(paused["reason"], "upgrade");
    // It knows of no pause. It wins, renews, writes a receipt and resigns.
    let mut old = room.lead(&mut Released.job(&room, "old", "--once-per 1h", "hold go"));
    room.await_work_for(&mut old, kind.ttl() / 2);
    room.write("go", "");
    old.end().exits(0).silently();
    assert_eq!(room.status()["paused"], paused);
    assert_eq!(history(&room), ["old succeeded", "new failed"]);
}

fn pause_and_step_down_name_an_old_leader(kind: Kind) {
    let room = fleet::room(kind);
    let mut old = room.lead(&mut Released.job(&room, "a", "", "hold go"));
    for command in ["step-down --wait 1", "pause --wait 1"] {
        room.run(command)
            .refuses(75, "a (term")
            .says("older release");
    }
    room.assert_survives(&mut old, Duration::from_secs(1));
    room.write("go", "");
    old.end().exits(0);
    room.run("-n -- echo ran").refuses(75, "paused");
}

fn list_shows_a_room_that_only_the_release_used_or_names_its_right(kind: Kind) {
    let room = fleet::room(kind);
    Released
        .job(&room, "old", "--once-per 1h", "exit 3")
        .run()
        .exits(3);
    let mut list = room.command("list --json");
    match kind {
        Kind::Etcd => {
            list.run()
                .refuses(77, "grant-permission ROLE --from-key read ''");
            let grant = "--user root:root role grant-permission app --from-key read ";
            output_of(room.server.etcdctl().args(grant.split(' ')));
        }
        Kind::Kubernetes => _ = list.run().refuses(77, "verb 'list'"),
        _ => {}
    }
    let mut list = room.command("list --json");
    if kind == Kind::Kubernetes {
        // Other tests share the Role, so it must stay as it is.
        list.env("LEAD_EXEC_TOKEN", "admin-token");
    }
    let rooms = json_lines(list.run().exits(0).silently());
    let ours = rooms.iter().find(|listed| listed["room"] == *room.name);
    assert_eq!(ours.unwrap()["state"], "failed");
    assert_eq!(ours.unwrap()["last_run"]["candidate"], "old");
}

mod slots {
    use super::*;

    on_stores!([Local, OctoStore, Etcd, Kubernetes, D1, Postgres]: slot_0_is_the_releases_room);

    fn slot_0_is_the_releases_room(kind: Kind) {
        let room = fleet::room(kind);
        let in_slot = |id| {
            let script = "echo >slot$LEASE_SLOT; [ $LEASE_SLOT = 0 ] && work; nap 300";
            Today.job(&room, id, "--slots 2", script)
        };
        let old = room.lead(&mut Released.job(&room, "a", "", "hold go"));
        let _beside = in_slot("c").start();
        room.await_file("slot1");
        let _standby = in_slot("b").waiting();
        assert!(!room.path("slot0").exists());
        room.write("go", "");
        old.end().exits(0);
        room.assert_takeover();
        Released.run(&room, "-n -- echo ran").refuses(75, "b (term");
    }
}
