//! Three real cronds, and jobs that go wrong in every way.

use super::history::lines;
use crate::support::harness::*;

/// The warden is the job's parent, and the candidate is the warden's.
const DIE_WITH_THE_HOST: &str =
    "until lead-exec history -r dies | grep -q running; do sleep 0.1; done
    kill -KILL $(cut -d' ' -f4 /proc/$PPID/stat) $PPID";

fn crond(room: &Room, host: &str, jobs: &[(&str, &str)]) -> Running {
    let line = |(name, job): &(&str, &str)| {
        format!(
            "* * * * * cd $ROOM_DIR; lead-exec --id {host} -r {name} --once-per '* * * * *' {job} \
             >>{name}.mail 2>&1; echo $? >>{name}.exits\n"
        )
    };
    fs::create_dir(room.path(host)).unwrap();
    room.write(
        &format!("{host}/root"),
        &jobs.iter().map(line).collect::<String>(),
    );
    let script = format!("mount -t tmpfs none /run && exec busybox crond -f -c $ROOM_DIR/{host}");
    room.program("unshare")
        .args(["-m", "sh", "-c", &script])
        .start()
}

#[test]
#[ignore = "needs root and tests/with-servers.sh"]
fn list_and_history_tell_each_fault_from_the_others_as_root() {
    let room = Room::local();
    room.write("die", DIE_WITH_THE_HOST);
    let jobs = [
        ("succeeds", "-- true"),
        ("fails", "-- false"),
        ("hangs", "--timeout 1 -- sleep 1000"),
        ("is-missing", "-- ./missing"),
        ("overruns", "--ttl 10 -- sleep 1000"),
        ("dies", "-- sh die"),
    ];
    // It was run once, and is in no crontab.
    room.shell("lead-exec -r never-fires --once-per '* * * * *' -- true")
        .clock_off_by(-120_000)
        .run()
        .exits(0);
    // All three must see the same first firing.
    until("the minute is not about to end", || {
        jiff::Timestamp::now().as_second() % 60 < 55
    });
    let cronds = [
        crond(&room, "a", &jobs),
        crond(&room, "b", &jobs[..5]),
        crond(&room, "c", &jobs[..5]),
    ];
    let await_exits = |name: &str, count| {
        until(name, || {
            room.read(&format!("{name}.exits")).lines().count() >= count
        });
    };
    await_exits("succeeds", 3);
    // Both standbys of the overrun were gone in time to be started again, and then said why not.
    for (name, count) in [
        ("succeeds", 6),
        ("fails", 6),
        ("hangs", 6),
        ("is-missing", 6),
        ("overruns", 4),
        ("dies", 2),
    ] {
        await_exits(name, count);
    }
    drop(cronds);
    assert_eq!(room.read("succeeds.mail"), "");
    assert_eq!(
        room.read("overruns.mail").matches("still at work").count(),
        2
    );
    until("the dead host's lease is over", || {
        room.run("status -r dies").status.code() == Some(1)
    });

    // Late enough in this minute for its firing to count as missed.
    let last_tick = lines(room.run("history -r succeeds --json"))[0]["tick"].clone();
    let late = format!("{}40Z", &last_tick.as_str().unwrap()[..17]);
    let listed = |options| {
        lines(
            room.command(options)
                .clock_off_by(super::schedules::offset_to(&late))
                .run(),
        )
    };
    let describe = |listed: &Value| {
        let name = listed["room"].as_str().unwrap();
        let runs = lines(room.run(&format!("history -r {name} --json")));
        let outcomes: Vec<_> = runs
            .iter()
            .map(|run| run["outcome"].as_str().unwrap())
            .collect();
        format!(
            "{name}: {}, after {}",
            listed["state"].as_str().unwrap(),
            outcomes.join(" ")
        )
    };
    let expected = [
        "dies: failed, after vanished vanished".to_owned(),
        "fails: failed, after failed failed".to_owned(),
        "hangs: failed, after timed_out timed_out".to_owned(),
        format!("is-missing: failed, after {}", ["not_started"; 6].join(" ")),
        "never-fires: missed, after succeeded".to_owned(),
        "overruns: missed, after running".to_owned(),
        "succeeds: ok, after succeeded succeeded".to_owned(),
    ];
    assert_eq!(
        listed("list --json")
            .iter()
            .map(describe)
            .collect::<Vec<_>>(),
        expected
    );
    assert_eq!(listed("list --json --check").len(), 6);
}
