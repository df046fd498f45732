//! `step-down` and `--campaign-delay`.

use super::history::of_runs;
use super::pause::{long_ttl, state_file};
use crate::support::harness::*;

on_every_store!(
    the_room_goes_to_the_named_candidate,
    a_delayed_host_leaves_a_vacancy_to_others
);

fn the_room_goes_to_the_named_candidate(kind: Kind) {
    let room = Room::new(kind);
    if kind == Kind::OctoStore {
        room.run("step-down").refuses(64, "keeps data");
        return;
    }
    room.run("step-down").refuses(75, "never been used");
    // A D1 standby looks only when the lease that it saw would end.
    let ttl = if kind == Kind::D1 {
        "--ttl 10"
    } else {
        long_ttl(kind)
    };
    let options = format!("{ttl} --rejoin");
    let _leader = room.leader(&format!("{options} --state-file a.json"), "work");
    // On etcd this one is ahead in the queue.
    let _other = room.job("b", &options, "work").waiting();
    let _wanted = room.job("big:7", &options, "work").waiting();
    let said = room.run("step-down --to BIG").exits(0).silently().stdout;
    assert!(
        said.contains("was led by a (term") && said.contains("now led by big:7"),
        "{said}"
    );
    until("it works", || room.history().len() == 2);
    assert!(
        room.run("step-down --to big")
            .exits(0)
            .stdout
            .contains("already")
    );
    // Being named ends a hold-back.
    room.run("step-down --to a").exits(0);
    until("it works", || room.history().len() == 3);
    assert_eq!(room.history(), ["a", "big:7", "a"]);
    assert_eq!(state_file(&room, "a.json")["reason"], Value::Null);
}

fn a_delayed_host_leaves_a_vacancy_to_others(kind: Kind) {
    let room = Room::new(kind);
    let leader = room.leader("", "hold go");
    // It is first in any queue, and must not block the one behind it.
    let _patient = room.job("c", "--campaign-delay 1h", "work").waiting();
    let _delayed = room.job("d", "--campaign-delay 8", "work").waiting();
    let preferred = room.job("b", "", "work 10").waiting();
    room.write("go", "");
    leader.end().exits(0);
    preferred.end().exits(0);
    until("the delayed host works", || room.history().len() == 3);
    assert_eq!(room.history(), ["a", "b", "d"]);
}

#[test]
fn waiting_begins_after_the_delay() {
    let room = Room::local();
    let began = now();
    room.job("a", "-n --campaign-delay 1", "beat")
        .run()
        .exits(0)
        .silently();
    assert!(room.beats()[0].at >= began + 1.0);
    let _leader = room.leader("", "work");
    room.run("-n --campaign-delay 0.5 -- echo ran").exits(75);
    room.run("--once-per 1m --campaign-delay 30 -- echo ran")
        .refuses(64, "half of a round");
}

#[test]
fn a_step_down_leaves_the_round_open_and_names_one_term() {
    let room = Room::local();
    let leader = room.leader("--once-per 1h", "trap 'exit 0' TERM; work");
    let mut standby = room.job("b", "--once-per 1h -v", "work").waiting();
    room.run("step-down").exits(0);
    leader.end().exits(122).says("asked to step down by");
    room.assert_takeover();
    room.await_work_for(&mut standby, Kind::Local.ttl());
}

#[test]
fn anyone_may_lead_again_if_nobody_takes_over() {
    let room = Room::local();
    let _leader = room.leader("--rejoin --state-file state", "work");
    let command = room.command("step-down").start();
    until("it holds back", || {
        state_file(&room, "state")["reason"] == "stepped_down"
    });
    command
        .end()
        .refuses(75, "no other candidate took over within 3s");
    until("it leads again", || room.history() == ["a", "a"]);
}

#[test]
fn anyone_may_lead_again_if_the_command_and_its_successor_both_die() {
    let room = Room::local();
    let _leader = room.leader("", "trap 'hold go; exit' TERM; work");
    let [standby, named] = ["b", "named"].map(|id| room.job(id, "", "work").waiting());
    let command = room.command("step-down --to named --grace 30").start();
    until("the request is stored", || {
        room.run("status").stdout.contains("all but named")
    });
    named.signal(Signal::SIGKILL);
    command.terminate();
    room.write("go", "");
    standby.await_message("handed over to named");
    room.assert_takeover();
}

/// Its child, which outlives the shell, needs two TTLs to finish its message.
const SLOW_TO_STOP: &str = "(trap 'work 120; touch finished; exit' TERM; work) & wait";

#[test]
fn a_grace_outlasts_the_lease_and_history_tells_of_a_kill() {
    for command in ["step-down", "pause"] {
        for (grace, is_killed) in [("", true), ("--grace 1m", false)] {
            let room = Room::local();
            let leader = room.leader("", SLOW_TO_STOP);
            let _standby = room.standby();
            room.run(&format!("{command} {grace}")).exits(0);
            leader.end().exits(122);
            assert_eq!(room.path("finished").exists(), !is_killed);
            assert_eq!(of_runs(&room, "killed").pop().unwrap(), is_killed);
            assert_eq!(room.run("history").stdout.contains("was killed"), is_killed);
            room.history();
        }
    }
}

#[test]
fn a_grace_ends_with_the_lease() {
    let room = Room::local();
    let leader = room.leader("", "trap 'touch asked' TERM; work");
    let _standby = room.standby();
    let _command = room.command("step-down --grace 1h").start();
    room.await_file("asked");
    leader.signal(Signal::SIGSTOP);
    room.assert_takeover();
    leader.signal(Signal::SIGCONT);
    leader.end().exits(122).says("lost the lease");
}

#[test]
fn a_later_order_shortens_a_grace() {
    let room = Room::local();
    let leader = room.leader("", "trap 'touch asked' TERM; work");
    room.run("pause --grace 1h --wait 0").exits(75);
    room.await_file("asked");
    room.run("pause --grace 0.1").exits(0);
    leader.end().exits(122);
}

/// It could not be ended in time if the lease were lost during the grace.
#[test]
fn a_grace_does_not_extend_on_stop() {
    let room = Room::local();
    let line = format!("exec lead-exec --on-stop 'sleep 60' -- bash -c '{JOB_FUNCTIONS} work'");
    let leader = room.lead(&mut room.shell(&line));
    room.run("pause --grace 1h").exits(0);
    leader.end().exits(122).says("did not end within");
}
