//! A crontab that changes.

use super::super::schedules::offset_to;
use super::EVERY_SECOND;
use crate::support::harness::*;

const STEADY: &str = "*/4 * * * * * * echo $(($(date +\\%s) / 4)) >>steady\n";
/// The same job in any text. Its old text works until it is let go.
const EDITED: &str = "echo \"begin $1\" >>edited
    until [ $1 = new ] || [ -e release ]; do sleep 0.05; done
    echo \"end $1\" >>edited";

on_stores_with_data!(a_rolling_deploy_loses_no_firing_and_keeps_old_and_new_text_apart);

fn a_rolling_deploy_loses_no_firing_and_keeps_old_and_new_text_apart(kind: Kind) {
    let room = Room::new(kind);
    room.write("job", EDITED);
    let file = |text, other| {
        format!("{STEADY}*/4 * * * * * * sh job {text}\n*/4 * * * * * * touch {other}\n")
    };
    room.write("old", &file("old", "removed"));
    room.write("new", &file("new", "added"));
    let start = |id, file| room.cron(id, &format!("--late 3.5s {file}"));
    let first = start("a", "old").start();
    room.await_file("edited");
    let mut old = vec![
        first,
        start("b", "old").waiting(),
        start("c", "old").waiting(),
    ];
    let mut new = vec![];
    for (host, id) in old.iter().zip(["d", "e", "f"]) {
        new.push(start(id, "new").waiting());
        host.signal(Signal::SIGTERM);
        room.await_lines("steady", room.lines_of("steady").len() + 1);
    }
    room.await_listed("/touch-", |_| {
        let all = super::lines(room.run("list --json"));
        let ours = all.iter().filter(|job| job["crontab"] == room.name);
        ours.filter(|job| job["retired"].is_null() && job["state"] == "missed")
            .count()
            == 2
    });
    assert!(!old[0].has_ended() && !room.path("added").exists());
    fs::remove_file(room.path("removed")).unwrap();
    room.write("release", "");
    old.into_iter().for_each(|host| _ = host.end().exits(0));
    room.await_file("added");
    assert_eq!(
        room.await_lines("edited", 4)[..4],
        ["begin old", "end old", "begin new", "end new"]
    );
    new.into_iter()
        .for_each(|host| _ = host.terminate().exits(0));
    let rounds: Vec<u64> = room
        .lines_of("steady")
        .iter()
        .map(|line| line.parse().unwrap())
        .collect();
    assert!(
        rounds.windows(2).all(|pair| pair[1] == pair[0] + 1),
        "{rounds:?}"
    );
    assert!(!room.path("removed").exists());
}

#[test]
fn an_edit_is_read_by_itself_and_a_broken_one_keeps_the_last_good_jobs() {
    let room = Room::local();
    let good = format!("{EVERY_SECOND} echo >>ticks\n");
    let leader = room.fire("", &good);
    let complains = |words: &str| {
        room.await_listed("", |crontab| {
            crontab["complaints"][0]
                .as_str()
                .is_some_and(|text| text.contains(words))
        });
        assert!(room.run("list --check").exits(1).stdout.contains(words));
        room.await_lines("ticks", room.lines_of("ticks").len() + 2);
    };
    room.await_file("ticks");
    room.write("crontab", &format!("{good}@reboot true\n"));
    complains("line 2: @reboot");
    room.write("crontab", "");
    leader.signal(Signal::SIGHUP);
    complains("has no jobs");
    fs::remove_file(room.path("crontab")).unwrap();
    complains("cannot read crontab");
    room.write("draft", &format!("{EVERY_SECOND} touch added\n"));
    std::os::unix::fs::symlink("draft", room.path("crontab")).unwrap();
    room.await_file("added");
    room.await_listed("", |crontab| crontab["needs_attention"] == false);

    let retired = room.await_listed("/echo-", |job| job["retired"].is_string());
    assert_eq!(retired["next_firing"], Value::Null);
    let listed_in = |minutes: i64| {
        room.command("list")
            .clock_off_by(minutes * 60_000)
            .run()
            .stdout
    };
    let name = retired["room"].as_str().unwrap();
    assert!(listed_in(59).contains(name) && !listed_in(61).contains(name));
}

#[test]
fn a_run_that_stands_by_does_not_start_a_job_that_has_been_retired() {
    let room = Room::local();
    let name = format!("{}/old", room.name);
    let holder = room.leader(&format!("-r {name} --ttl 30"), "hold release");
    let text = format!("# lead-exec: -r {name}\n{} touch ran\n", super::soon(4));
    let leader = room.fire("-v", &text);
    leader.await_message("waiting for room");
    room.write("crontab", "@daily true\n");
    leader.signal(Signal::SIGHUP);
    room.await_listed("/old", |job| job["retired"].is_string());
    room.write("release", "");
    holder.end().exits(0);
    leader.await_message("the job has left crontab");
    assert!(!room.path("ran").exists());
}

#[test]
fn a_retry_runs_the_command_as_it_has_been_mended() {
    let room = Room::local();
    let schedule = super::soon(3);
    let file = |command| {
        format!("# lead-exec: -r job --retries 1 --retry-delay 8s\n{schedule} {command}\n")
    };
    let leader = room.fire("", &file("echo old >>runs; false"));
    room.await_lines("runs", 1);
    room.write("crontab", &file("echo new >>runs"));
    leader.signal(Signal::SIGHUP);
    assert_eq!(room.await_lines("runs", 2), ["old", "new"]);
}

#[test]
fn a_new_time_zone_neither_costs_a_firing_nor_doubles_one() {
    let room = Room::local();
    let runs_after = |zone: &str, time: &str| {
        let text = format!("CRON_TZ={zone}\n# lead-exec: -r job\n0 3 1 * * echo >>runs\n");
        room.write("crontab", &text);
        let mut command = room.cron("a", "crontab");
        let leader = command.clock_off_by(offset_to(time)).start();
        leader.await_message("[job]");
        leader.terminate().exits(0);
        room.lines_of("runs").len()
    };
    assert_eq!(runs_after("UTC", "2027-01-01T02:59:56Z"), 1);
    assert_eq!(runs_after("Europe/Berlin", "2027-02-01T01:59:56Z"), 2);
    assert_eq!(runs_after("UTC", "2027-02-01T02:59:56Z"), 2);
}
