//! The server ends no lease, so everyone must be able to tell a live holder from a dead one.

use super::{kubectl, lease, patch_spec};
use crate::support::harness::*;
use crate::support::records;
use lead_exec::store::names::Part;

/// Makes the Lease as an administrator does, so that the server keeps no time stamps for it.
fn create_bare_lease(room: &Room) {
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": room.name},
    });
    room.write("lease.json", &lease.to_string());
    let file = room.path("lease.json");
    kubectl(room, &format!("create -f {}", file.display()));
    assert_eq!(managed_fields(room), Value::Null);
}

fn managed_fields(room: &Room) -> Value {
    lease(room)["metadata"]["managedFields"].take()
}

#[track_caller]
fn await_takeover_by_short_waits(room: &Room, options: &str) {
    until("a short wait takes over", || {
        std::thread::sleep(Duration::from_millis(500));
        room.job("b", options, "beat").run().status.success()
    });
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn each_renewal_shows_in_whole_seconds_after_the_clock_steps_back() {
    let room = Room::new(Kind::Kubernetes);
    let mut command = room.job("a", "", "work");
    command.clock_off_by(-3_600_000);
    let _leader = room.lead(command.env("WALL_CLOCK_STEP_FILE", room.path("stepped")));
    room.write("stepped", "");
    let mut times: Vec<String> = vec![];
    until("it has renewed three times", || {
        times.push(lease(&room)["spec"]["renewTime"].as_str().unwrap().into());
        times.dedup();
        times.len() > 3
    });
    let whole_seconds = |time: &str| time.split_once('.').unwrap().0.to_owned();
    for pair in times.windows(2) {
        assert!(
            whole_seconds(&pair[0]) < whole_seconds(&pair[1]),
            "{times:?}"
        );
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_short_wait_outlasts_a_dead_holder_with_a_longer_ttl() {
    let room = Room::new(Kind::Kubernetes);
    let leader = room.leader("--ttl 8", "work");
    let short_wait = "--ttl 2 --wait 4.5";
    room.job("b", short_wait, "beat").run().exits(75);
    leader.signal(Signal::SIGKILL);
    await_takeover_by_short_waits(&room, short_wait);
    assert_eq!(room.history(), ["a", "b"]);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn our_win_starts_the_stamps_of_an_administrators_lease() {
    let room = Room::new(Kind::Kubernetes);
    create_bare_lease(&room);
    room.leader("", "work").signal(Signal::SIGKILL);
    // It only reads, so it cannot have left a stamp itself.
    until("status sees the room vacant", || {
        std::thread::sleep(Duration::from_millis(500));
        room.status()["leader"].is_null()
    });
    room.job("b", "-n", "beat").run().exits(0);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn an_unstamped_holder_is_safe_while_it_renews_and_is_replaced_when_it_stops() {
    let room = Room::new(Kind::Kubernetes);
    create_bare_lease(&room);
    // Another program, whose clock is far behind.
    let renew = |second: u64| {
        let time = format!("2001-01-01T00:00:{:02}.000000Z", second % 60);
        let spec = json!({"holderIdentity": "other", "leaseDurationSeconds": 6, "renewTime": time});
        patch_spec(&room, spec);
    };
    renew(0);
    assert_eq!(managed_fields(&room), Value::Null);
    for second in 1..=10 {
        room.job("b", "-n", "beat").run().exits(75);
        std::thread::sleep(Duration::from_secs(1));
        renew(second);
    }
    await_takeover_by_short_waits(&room, "-n");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_holder_that_died_unstamped_is_replaced_a_ttl_after_the_first_look() {
    let room = Room::new(Kind::Kubernetes);
    create_bare_lease(&room);
    let spec = json!({"holderIdentity": "other", "leaseDurationSeconds": 2});
    patch_spec(&room, spec);
    room.job("b", "-n", "beat").run().exits(75);
    await_takeover_by_short_waits(&room, "-n");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_write_of_the_controls_is_no_renewal() {
    let room = Room::new(Kind::Kubernetes);
    room.leader("", "work").signal(Signal::SIGKILL);
    let store = super::store(&room, "t");
    block_on(async {
        for count in 0.. {
            assert!(count < 120, "the dead holder still leads");
            let text = json!({"version": 1, "count": count}).to_string();
            let writing = records::set_text(&*store, &room.name, Part::Controls, &text);
            writing.await.unwrap();
            if room.status()["leader"].is_null() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    });
}
