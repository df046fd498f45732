//! `-c`, and lines that used to share one flock file.

use crate::support::harness::*;

#[test]
fn the_whole_line_runs_only_on_the_winner_and_every_host_hears_how_it_ended() {
    let room = Room::local();
    let line = "seq 1000 | gzip >dump.gz && echo $LEASE_CANDIDATE >>after && exit 3";
    let host = |id| {
        let options = format!("--id {id} --once-per 1h --command");
        room.command(&options).arg(line).start()
    };
    for host in ["a", "b", "c"].map(host) {
        host.end().exits(3);
    }
    assert_eq!(room.shell("zcat dump.gz | wc -l").run().stdout, "1000\n");
    assert_eq!(room.read("after").lines().count(), 1);
}

#[test]
fn the_shell_is_bin_sh_and_an_empty_line_is_refused() {
    let room = Room::local();
    let run = |line| {
        room.command("-c")
            .arg(line)
            .env("SHELL", "/bin/false")
            .run()
    };
    assert_eq!(run("echo $0").exits(0).silently().stdout, "/bin/sh\n");
    run(" ").refuses(64, "it is empty");
}

#[test]
fn a_stop_reaches_every_process_of_the_line() {
    let room = Room::local();
    let mut command = room.command("--id a --timeout 0.2 -c");
    command
        .arg("sleep 100 | sleep 100; touch after")
        .run()
        .exits(124);
    assert!(room.job_processes("a").is_empty() && !room.path("after").exists());
}
