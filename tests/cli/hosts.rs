//! As a container's entrypoint, under systemd and under cron.

use crate::support::harness::*;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;

const CONTAINER: &str = "unshare --pid --fork --mount-proc --kill-child";

#[test]
fn check_follows_the_candidate() {
    let room = Room::local();
    let state = |file| serde_json::from_str::<Value>(&room.read(file)).unwrap();
    room.run("check a.json").exits(1);
    let leader = room.leader("--state-file a.json", "work");
    let standby = room.job("b", "--state-file b.json", "work").waiting();
    until("both files are written", || {
        state("a.json")["role"] == "leader" && state("b.json")["role"] == "standby"
    });
    assert_eq!(
        [&state("b.json")["leader"], &state("b.json")["term"]],
        [&json!("a"), &json!(room.beats()[0].term)]
    );
    room.run("check a.json --leader").exits(0).silently();
    room.run("check b.json").exits(0);
    room.run("check b.json --leader").refuses(1, "standby");
    room.run("--state-file a.json -- echo ran")
        .refuses(64, "another candidate");

    leader.signal(Signal::SIGSTOP);
    room.assert_takeover();
    room.run("check a.json --leader").exits(1);
    until("the file is stale", || {
        room.run("check a.json").stderr.contains("stale")
    });
    room.run("check b.json --leader").exits(0);
    standby.signal(Signal::SIGKILL);
    standby.end();
    room.run("check b.json").refuses(1, "ended");
}

#[test]
#[ignore = "needs root"]
fn as_pid_1_it_reaps_and_obeys_term_as_root() {
    let room = Room::local();
    room.job_under("unshare --pid", "a", "", "work")
        .run()
        .refuses(125, "--fork");
    let leader = room.lead(&mut room.job_under(CONTAINER, "a", "", "work"));
    let standby = room.job_under(CONTAINER, "b", "", "work").waiting();
    for container in [standby, leader] {
        let init = children(container.pid())[0];
        leave_orphan_to(init);
        until("the orphan is reaped", || children(init).len() == 1);
        send(init, Signal::SIGTERM);
        container.end().exits(143);
    }
    room.run("status").exits(1);
}

#[test]
fn systemd_hears_of_each_role() {
    let room = Room::local();
    let socket = UnixDatagram::bind(room.path("notify")).unwrap();
    socket
        .set_read_timeout(Some(crate::support::TIMEOUT))
        .unwrap();
    let await_message = |expected: &str| {
        let mut bytes = [0; 512];
        while !socket
            .recv(&mut bytes)
            .map(|length| bytes[..length].starts_with(expected.as_bytes()))
            .unwrap()
        {}
    };
    let leader = room.leader("", "hold go");
    room.write(
        "activate",
        "LISTEN_PID=$$ WATCHDOG_PID=$$ exec \"$@\" 3</dev/null",
    );
    let mut command = room.job_under(
        "sh activate",
        "b",
        "",
        "[ $LISTEN_PID = $$ -a $WATCHDOG_PID = $$ -a -e /dev/fd/3 -a -S $NOTIFY_SOCKET ] && hold end",
    );
    let standby = command
        .env("NOTIFY_SOCKET", room.path("notify"))
        .env("WATCHDOG_USEC", "300000")
        .start();
    [
        "READY=1\nSTATUS=standby; a leads",
        "WATCHDOG=1",
        "WATCHDOG=1",
    ]
    .into_iter()
    .for_each(await_message);
    room.write("go", "");
    await_message("READY=1\nSTATUS=leader, term");
    room.write("end", "");
    [leader, standby]
        .into_iter()
        .for_each(|candidate| _ = candidate.end().exits(0));
}

/// A cgroup for one systemd, removed afterwards.
struct Cgroup(PathBuf);

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::write(self.0.join("cgroup.kill"), "1");
        until("the cgroup is removed", || {
            let _ = Command::new("find")
                .arg(&self.0)
                .args(["-depth", "-type", "d", "-delete"])
                .output();
            !self.0.exists()
        });
    }
}

#[test]
#[ignore = "needs root and tests/with-servers.sh"]
fn the_shipped_units_work_under_a_real_systemd_as_root() {
    let room = Room::local();
    let hierarchy = output_of(Command::new("findmnt").args(["-nfo", "TARGET", "-t", "cgroup2"]));
    let cgroup = Cgroup(PathBuf::from(hierarchy).join(&room.name));
    fs::create_dir(&cgroup.0).unwrap();
    let mut command = room.program(repository("tests/support/systemd.sh").to_str().unwrap());
    let ended = command
        .arg(&cgroup.0)
        .arg(repository("examples/systemd"))
        .run()
        .exits(0);
    let steps = [
        "a leads",
        "b is active, and stands by",
        "a reload reaches only the job",
        "a stop sends one TERM, and b takes over",
        "a takes over from a killed b",
        "with Type=notify, c is ready as a standby",
        "c is restarted after a kill, and leads again",
        "a stop of c lets its job drain",
        "the timer runs its job",
        "d fires the crontab, and e is ready as a standby",
        "a stop of d hands over at once, and lets its job end",
        "a broken crontab fails the reload, and e goes on",
    ];
    assert_eq!(ended.stdout.lines().collect::<Vec<_>>(), steps);
}

#[test]
#[ignore = "needs root and tests/with-servers.sh"]
fn three_entries_under_a_real_crond_share_one_run_as_root() {
    let room = Room::local();
    let entry = |host| {
        format!(
            "* * * * * cd $ROOM_DIR; lead-exec --id {host} --once-per 1m -- sh -c 'echo ran >>runs' >>mail 2>&1; echo $? >>exits\n"
        )
    };
    fs::create_dir(room.path("crontabs")).unwrap();
    room.write("crontabs/root", &["a", "b", "c"].map(entry).concat());
    let _crond = room
        .program("unshare")
        .args([
            "-m",
            "sh",
            "-c",
            "mount -t tmpfs none /run && exec busybox crond -f -c $ROOM_DIR/crontabs",
        ])
        .start();
    until("all three have ended", || {
        room.read("exits").lines().count() >= 3
    });
    assert_eq!(
        [room.read("exits"), room.read("runs"), room.read("mail")],
        ["0\n0\n0\n", "ran\n", ""]
    );
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn the_manual_and_completions_load() {
    let manual = Command::new("man")
        .env("MANWIDTH", "80")
        .args(["--warnings", "-l"])
        .arg(repository("man/lead-exec.1"))
        .run()
        .exits(0)
        .silently();
    assert!(manual.stdout.contains("EXIT STATUS"));
    let complete = |shell, script: &str| {
        output_of(
            Command::new(shell)
                .current_dir(repository("completions"))
                .args(["-c", script]),
        )
    };
    assert_eq!(
        complete(
            "fish",
            "function lead-exec; end; source lead-exec.fish; complete -C 'lead-exec --rej' | cut -f1"
        ),
        "--rejoin"
    );
    let bash = "source lead-exec.bash; COMP_WORDS=(lead-exec --rej); COMP_CWORD=1; $(complete -p lead-exec | awk '{print $(NF-1)}') lead-exec --rej lead-exec; echo $COMPREPLY";
    assert_eq!(complete("bash", bash), "--rejoin");
    complete("zsh", "zsh -n _lead-exec");
}
