//! Each obeys the other's controls, and reads its history whole.

use super::fleet::{self, PAIRS, Released, Today, Version, agreed_status, assert_covers};
use crate::support::harness::*;

on_stores!([Local, Etcd, Kubernetes, D1, Postgres, MySql, Redis, S3]:
    each_obeys_the_others_step_down_and_pause,
    both_write_one_history,
);

fn json_lines(version: Version, room: &Room, command: &str) -> Vec<Value> {
    let ended = version.run(room, command).exits(0).silently();
    let parse = |line| serde_json::from_str(line).unwrap();
    ended.stdout.lines().map(parse).collect()
}

fn each_obeys_the_others_step_down_and_pause(kind: Kind) {
    for (operator, host) in PAIRS {
        let room = fleet::room(kind);
        let leader = room.lead(&mut host.job(&room, "a", "", "work"));
        let standby = host.job(&room, "b", "", "work").waiting();
        operator.run(&room, "step-down").exits(0);
        leader.end().exits(122);
        room.assert_takeover();
        operator.run(&room, "pause --reason upgrade").exits(0);
        standby.end().exits(122);
        assert_eq!(agreed_status(&room)["paused"]["reason"], "upgrade");
        host.run(&room, "-n -- echo ran").refuses(75, "paused");
        host.run(&room, "resume").exits(0);
        operator.run(&room, "-- true").exits(0).silently();
    }
}

fn both_write_one_history(kind: Kind) {
    let room = fleet::room(kind);
    let hosts = [Released, Today, Released, Today];
    for (status, version) in hosts.into_iter().enumerate() {
        let mut job = version.job(&room, "a", "", &format!("exit {status}"));
        job.run().exits(status as i32).silently();
    }
    let [released, today] = [Released, Today].map(|of| json_lines(of, &room, "history --json"));
    let statuses: Vec<_> = today.iter().map(|run| &run["status"]).collect();
    assert_eq!(statuses, [3, 2, 1, 0]);
    assert_covers(&json!({"runs": today}), &json!({"runs": released}));
    assert_eq!(agreed_status(&room)["state"], "failed");

    if kind == Kind::Etcd {
        let grant = "--user root:root role grant-permission app --from-key read ";
        output_of(room.server.etcdctl().args(grant.split(' ')));
    }
    for version in [Released, Today] {
        let rooms = json_lines(version, &room, "list --json");
        let ours = rooms.iter().find(|listed| listed["room"] == *room.name);
        assert_eq!(ours.unwrap()["state"], "failed");
    }
}

mod slots {
    use super::*;

    on_stores!([Local, OctoStore, Etcd, Kubernetes, D1, Postgres, MySql, Redis, S3]:
        both_share_the_slots,
    );

    fn both_share_the_slots(kind: Kind) {
        for (first, second) in PAIRS {
            let room = fleet::room(kind);
            let in_slot = |version: Version, id| {
                let script = "echo $LEASE_SLOT >$LEASE_CANDIDATE; nap 300";
                version.job(&room, id, "--slots 2", script)
            };
            let slot_of =
                |id| wait_for("it has a slot", || room.read(id).trim().parse::<u8>().ok());
            let _stays = in_slot(first, "a").start();
            let kept = slot_of("a");
            let leaves = in_slot(first, "b").start();
            let freed = slot_of("b");
            let _standby = in_slot(second, "c").waiting();
            assert!(kept != freed && !room.path("c").exists());
            leaves.terminate();
            assert_eq!(slot_of("c"), freed);
        }
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_resume_of_all_rooms_leaves_a_pause_that_the_release_has_set_meanwhile() {
    let room = fleet::room(Kind::Local);
    Today.run(&room, "-- true").exits(0);
    Today.run(&room, "pause --all").exits(0);
    Released.run(&room, "pause").exits(0);
    Today.run(&room, "resume --all").exits(0);
    Today.run(&room, "-n -- echo ran").refuses(75, "paused");
}
