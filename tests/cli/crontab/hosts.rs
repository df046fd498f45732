//! As a container's entrypoint, under systemd, and beside Debian's cron.

use super::EVERY_SECOND;
use crate::support::debian_cron;
use crate::support::harness::*;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;

fn open_to_all(room: &Room) {
    fs::set_permissions(room.path(""), fs::Permissions::from_mode(0o777)).unwrap();
}

#[test]
#[ignore = "needs root"]
fn as_pid_1_of_a_read_only_container_with_any_uid_as_root() {
    let room = Room::local();
    open_to_all(&room);
    fs::copy(BINARY, room.path("lead-exec")).unwrap();
    room.write(
        "crontab",
        &format!("{EVERY_SECOND} touch /tmp/x || echo $(id -u) >>ticks\n"),
    );
    let script = "mount --bind . . && cd $PWD && mount -o remount,bind,ro / && \
                  { ! mountpoint -q /tmp || mount -o remount,bind,ro /tmp; } && \
                  exec setpriv --reuid 4321 --regid 4321 --clear-groups \
                  ./lead-exec cron -e sqlite:leases.db crontab";
    let mut unshare = room.program("unshare");
    let container = unshare
        .args(["-pf", "--mount-proc", "--kill-child", "sh", "-c", script])
        .start();
    assert_eq!(room.await_lines("ticks", 1)[0], "4321");
    // An upgrade replaces the file under a scheduler that runs.
    fs::remove_file(room.path("lead-exec")).unwrap();
    room.await_lines("ticks", room.lines_of("ticks").len() + 2);
    let init = children(container.pid())[0];
    leave_orphan_to(init);
    until("the orphan is reaped", || {
        children(init)
            .iter()
            .all(|child| process_field(*child, "Name") != "true")
    });
    send(init, Signal::SIGTERM);
    container.end().exits(0);
}

#[test]
#[ignore = "needs root"]
fn a_system_crontab_runs_each_job_and_its_hooks_as_its_user_as_root() {
    let room = Room::local();
    open_to_all(&room);
    let text = format!(
        "# lead-exec: --on-finish 'id -un >>hook'\n\
         {EVERY_SECOND} nobody echo $(id -un) $(id -G) $LOGNAME $HOME >>nobody\n\
         {EVERY_SECOND} root id -un >>root\n"
    );
    let _leader = room.fire("--system", &text);
    assert_eq!(
        room.await_lines("nobody", 1)[0],
        "nobody 65534 nobody /nonexistent"
    );
    assert_eq!(
        [
            &room.await_lines("hook", 1)[0],
            &room.await_lines("root", 1)[0]
        ],
        ["nobody", "root"]
    );
    fs::copy(BINARY, room.path("lead-exec")).unwrap();
    room.shell("setpriv --reuid 65534 ./lead-exec cron -e sqlite:other.db --system crontab")
        .run()
        .refuses(64, "line 3: only root");
    fs::set_permissions(room.path("crontab"), fs::Permissions::from_mode(0o664)).unwrap();
    room.run("cron --system crontab").refuses(64, "chmod go-w");
}

#[test]
fn a_leader_feeds_systemds_watchdog_and_its_jobs_cannot_speak_for_it() {
    let room = Room::local();
    let socket = UnixDatagram::bind(room.path("notify")).unwrap();
    socket
        .set_read_timeout(Some(crate::support::TIMEOUT))
        .unwrap();
    room.write(
        "crontab",
        &format!("{EVERY_SECOND} echo \"[$NOTIFY_SOCKET$WATCHDOG_USEC]\" >>seen\n"),
    );
    let mut command = room.cron("a", "--state-file state crontab");
    let _leader = command
        .env("NOTIFY_SOCKET", room.path("notify"))
        .env("WATCHDOG_USEC", "300000")
        .start();
    for expected in [
        "READY=1\nSTATUS=leader",
        "WATCHDOG=1",
        "WATCHDOG=1",
        "WATCHDOG=1",
    ] {
        let mut bytes = [0; 512];
        while !socket
            .recv(&mut bytes)
            .map(|length| bytes[..length].starts_with(expected.as_bytes()))
            .unwrap()
        {}
    }
    assert_eq!(room.await_lines("seen", 1)[0], "[]");
    room.run("check state --leader").exits(0);
}

#[test]
#[ignore = "needs root and tests/with-servers.sh"]
fn debians_crontab_agrees_on_which_ordinary_lines_are_good_as_root() {
    let room = Room::local();
    let good = [
        "*/5 * * * * a",
        "0 3 * * 7 a",
        "0 3 * * 0-6 a",
        "5,35 8-18/2 1,15 * 1-5 a",
        "05 04 * jan,Jul sun a",
        "0 0 * * MON-FRI a",
        "0 0 29 2 * a",
        "\t0\t0\t1\t1\t*\ta # b",
        "@yearly a",
        "@annually a",
        "@monthly a",
        "@weekly a",
        "@midnight a",
        "@hourly a",
        "A = 'b c'",
        "\"A\"=b",
        "MAILTO=\"\"",
        "  # a",
        "0 0 * * * a \\% b",
    ];
    let bad = [
        "60 * * * * a",
        "* 24 * * * a",
        "* * 0 * * a",
        "* * 32 * * a",
        "* * * 0 * a",
        "* * * 13 * a",
        "* * * * 8 a",
        "*/0 * * * * a",
        "* * * * a",
        "* * * foo * a",
        "@often a",
        "daily a",
        "A='b",
        "A=\"b\" # c",
        "a b c",
    ];
    for (lines, is_good) in [(&good[..], true), (&bad[..], false)] {
        for line in lines {
            room.write("crontab", &format!("{line}\n@daily true\n"));
            let ours = room.run("cron --check crontab").status.success();
            assert_eq!(
                [ours, debian_cron::accepts(&room, "crontab")],
                [is_good; 2],
                "{line}"
            );
        }
    }
}

#[test]
#[ignore = "needs root and tests/with-servers.sh"]
fn debians_cron_fires_the_same_lines_with_the_same_words_as_root() {
    let room = Room::local();
    // Both must see the same first firing.
    until("the minute is not about to end", || {
        jiff::Timestamp::now().as_second() % 60 < 50
    });
    let next = jiff::ZonedDateTime::now() + jiff::SignedDuration::from_mins(1);
    let (minute, day, weekday) = (
        next.minute(),
        next.day(),
        next.weekday().to_sunday_zero_offset(),
    );
    let (other_day, other_weekday) = (day % 28 + 1, (weekday + 1) % 7);
    let jobs = [
        format!("{minute} * * * * echo minute"),
        format!("{} * * * * echo never", (minute + 30) % 60),
        format!("* * {day} * {other_weekday} echo day-or-weekday"),
        format!("* * {other_day} * {weekday} echo weekday-or-day"),
        format!("* * */1 * {other_weekday} echo never-with-a-star"),
        r"* * * * * echo 'a\\b' 'c\d' 'e\\\%' $(cat)".to_owned(),
        r#"* * * * * echo "<$A><$B><$C><$SHELL>""#.to_owned(),
    ];
    let file = |who: &str| {
        let line = |job: &String| format!("{job} >>{} # a comment\n", room.path(who).display());
        let variables = "MAILTO=\"\"\nSHELL=/bin/bash\nA = ' one'\nB=$HOME # two\nC=\"\"\n";
        variables.to_owned() + &jobs.iter().map(line).collect::<String>()
    };
    room.write("debian", &file("theirs"));
    let _cron = debian_cron::daemon(&room, "debian").start();
    let _leader = room.fire("", &file("ours"));
    let [ours, theirs] = ["ours", "theirs"].map(|who| {
        let mut lines = room.await_lines(who, 5);
        lines.sort();
        lines
    });
    assert_eq!(ours, theirs);
    assert_eq!(ours.len(), 5);
}
