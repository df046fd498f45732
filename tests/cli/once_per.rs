//! `--once-per`. A shifted wall clock stands for a later firing, so that no test waits for one.

use crate::support::harness::*;

const HOURLY: &str = "--once-per 1h";
const HOUR_MS: i64 = 3_600_000;

on_every_store!(
    a_fleet_shares_each_round,
    a_standby_finishes_a_killed_leaders_round
);

fn a_fleet_shares_each_round(kind: Kind) {
    let room = Room::new(kind);
    let host = |id, offset_ms, script| room.job(id, HOURLY, script).clock_off_by(offset_ms).start();
    // A 10 ms job, on hosts whose clocks disagree by minutes.
    let together =
        [0, 140_000, -140_000].map(|offset_ms| host("first", offset_ms, "beat; nap 0.01"));
    together
        .into_iter()
        .for_each(|host| _ = host.end().exits(0).silently());
    // So far off, it could be a run by hand that uses up the round.
    host("late", 1_200_000, "beat")
        .end()
        .refuses(0, "was run by first");
    // No host reports success for a round that failed.
    host("second", HOUR_MS, "beat; exit 3")
        .end()
        .exits(3)
        .silently();
    host("late", HOUR_MS, "beat")
        .end()
        .refuses(3, "exit status 3");
    host("very-late", 0, "beat").end().exits(0).silently();
    assert_eq!(room.history(), ["first", "second"]);
}

fn a_standby_finishes_a_killed_leaders_round(kind: Kind) {
    let room = Room::new(kind);
    let leader = room.leader(HOURLY, "work");
    let standbys = [(); 2].map(|()| room.job("b", "--once-per 1h -v", "beat").waiting());
    leader.signal(Signal::SIGKILL);
    standbys
        .into_iter()
        .for_each(|standby| _ = standby.end().exits(0));
    assert_eq!(room.history(), ["a", "b"]);
}

#[test]
fn runs_do_not_pile_up_behind_a_long_one() {
    let room = Room::local();
    let _leader = room.leader(HOURLY, "work");
    room.job("b", HOURLY, "beat")
        .clock_off_by(HOUR_MS)
        .run()
        .refuses(75, "still at work");
    // A standby of the same round leaves when the period is over.
    let room = Room::local();
    let _leader = room.leader("--once-per 8s", "work");
    room.job("b", "--once-per 8s", "beat")
        .run()
        .exits(75)
        .silently();
    assert_eq!(room.history(), ["a"]);
}

#[test]
fn a_dead_leader_of_an_earlier_round_is_waited_out() {
    let room = Room::local();
    room.leader(HOURLY, "work").signal(Signal::SIGKILL);
    room.job("b", HOURLY, "beat")
        .clock_off_by(HOUR_MS)
        .run()
        .exits(0)
        .silently();
    assert_eq!(room.history(), ["a", "b"]);
}

#[test]
fn only_a_run_that_came_to_its_own_end_earns_a_receipt() {
    let is_done_after = |run: &dyn Fn(&Room)| {
        let room = Room::local();
        run(&room);
        room.run("--once-per 1h --share-status=false -- echo ran")
            .exits(0)
            .stdout
            .is_empty()
    };
    assert!(is_done_after(
        &|room| _ = room.job("a", HOURLY, "kill -KILL $$").run()
    ));
    assert!(is_done_after(&|room| _ = room
        .job("a", "--once-per 1h --timeout 0.1", "work")
        .run()
        .exits(124)));
    assert!(is_done_after(
        &|room| _ = room.leader(HOURLY, "trap 'exit 0' TERM; work").terminate()
    ));
    assert!(!is_done_after(
        &|room| _ = room.leader(HOURLY, "trap 'exit 1' TERM; work").terminate()
    ));
    assert!(!is_done_after(
        &|room| _ = room.run("--once-per 1h -- ./missing").exits(127)
    ));
    assert!(!is_done_after(&|room| {
        let leader = room.leader(HOURLY, "trap 'exit 0' TERM; work");
        leader.signal(Signal::SIGSTOP);
        until("the job is stopped", || room.job_processes("a").is_empty());
        leader.signal(Signal::SIGCONT);
        leader.end().exits(122);
    }));
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn lost_replies_neither_skip_nor_repeat_a_round() {
    let room = Room::new(Kind::OctoStore);
    let link = room.link();
    link.lose_reply_to("/campaign");
    let leader = room.lead(room.job("a", HOURLY, "hold go").envs(room.variables(&link)));
    link.lose_reply_to("/campaign");
    room.write("go", "");
    leader.end().exits(0).silently();
    room.job("b", HOURLY, "beat").run().exits(0);
    assert_eq!(room.history(), ["a"]);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_receipt_that_cannot_be_written_is_warned_of() {
    let room = Room::new(Kind::OctoStore);
    let link = room.link();
    let leader = room.lead(room.job("a", HOURLY, "hold go").envs(room.variables(&link)));
    link.set(Mode::Reset);
    room.write("go", "");
    leader.end().exits(0).says("has no receipt");
}

fn fifty_rounds(kind: Kind) {
    let (room, mut random) = (Room::new(kind), fastrand::Rng::with_seed(50));
    for round in 0..50 {
        // The first leader of every fifth round kills its own lead-exec.
        let script = format!(
            "beat; echo {round} >>started
             if (({round} % 5 == 4)) && mkdir crash-{round} 2>/dev/null; then kill -KILL $(cut -d' ' -f4 /proc/$PPID/stat); work; fi
             nap 0.01; beat; echo {round} >>finished"
        );
        let hosts = [(); 5].map(|()| {
            std::thread::sleep(Duration::from_millis(random.u64(..30)));
            room.job("host", HOURLY, &script)
                .clock_off_by(round * HOUR_MS + random.i64(0..290_000))
                .start()
        });
        let successes = hosts
            .map(|host| host.end().silently().status.success())
            .into_iter()
            .filter(|success| *success)
            .count();
        assert_eq!(successes, if round % 5 == 4 { 4 } else { 5 });
    }
    let rounds = |file| {
        room.read(file)
            .lines()
            .map(|round| round.parse().unwrap())
            .collect::<Vec<i64>>()
    };
    assert_eq!(rounds("finished"), Vec::from_iter(0..50));
    assert_eq!(
        rounds("started"),
        Vec::from_iter((0..50).flat_map(|round| vec![round; if round % 5 == 4 { 2 } else { 1 }]))
    );
    assert_eq!(room.history().len(), 60);
}

#[test]
fn fifty_rounds_with_crashes_on_the_embedded_store() {
    fifty_rounds(Kind::Local);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn fifty_rounds_with_crashes_on_octostore() {
    fifty_rounds(Kind::OctoStore);
}
