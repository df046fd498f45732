//! The job's whole tree is stopped in time, whatever happens to lead-exec.
//! `tests/mutants.sh` shows that each mechanism has a test here that fails without it.

mod cgroups;
mod draining;
mod groups;
mod on_stop;
mod pressure;
mod runner;

use crate::support::harness::*;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use std::io::Write;
use std::os::fd::AsRawFd;

const DEAF_WORKERS: &str = "trap '' TERM HUP; work & work";
/// The worker joins the warden's own group, where no tripwire can be, so only a walk finds it.
const DETACHED: &str = r#"trap '' TERM HUP
    (perl -e 'setpgrp(0, shift) or die; exec @ARGV' $PPID bash -c 'touch detached; work' &)
    work"#;

/// Strikes a leader, given its candidate and its warden, and sees a standby take over cleanly.
fn drill(script: &str, strike: impl FnOnce(Pid, Pid)) -> (Room, Running) {
    let room = Room::local();
    let leader = drill_with(&room, "", script, strike);
    assert_eq!(room.job_processes("a"), []);
    (room, leader)
}

fn drill_with(room: &Room, options: &str, script: &str, strike: impl FnOnce(Pid, Pid)) -> Running {
    let leader = room.leader(options, script);
    if script.contains("detached") {
        room.await_file("detached");
    }
    let _standby = room.standby();
    strike(leader.pid(), leader.warden());
    room.assert_takeover();
    leader
}

#[test]
fn the_candidate_is_killed() {
    let (room, _) = drill(
        &format!(
            "(trap 'touch warned; exit' TERM; touch ready; work) & until [ -e ready ]; do nap; done; {DETACHED}"
        ),
        |candidate, _| send(candidate, Signal::SIGKILL),
    );
    assert!(room.path("warned").exists());
}

#[test]
fn the_candidate_is_stopped() {
    let (_room, leader) = drill(DETACHED, |candidate, _| send(candidate, Signal::SIGSTOP));
    leader.signal(Signal::SIGCONT);
    leader.end().exits(122);
}

#[test]
fn the_warden_is_killed() {
    let (_room, leader) = drill(DETACHED, |_, warden| send(warden, Signal::SIGKILL));
    leader.end().exits(125).says("warden");
}

#[test]
fn both_are_killed() {
    drill(DEAF_WORKERS, kill_both);
}

/// The candidate gets no chance to act on the warden's death.
fn kill_both(candidate: Pid, warden: Pid) {
    freeze(candidate);
    send(warden, Signal::SIGKILL);
    send(candidate, Signal::SIGKILL);
}

/// How many groups the warden guards, besides that of the main process.
fn tripwires(warden: Pid) -> usize {
    let is_armed = |info: &str| {
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:\t"));
        flags.is_some_and(|flags| i32::from_str_radix(flags, 8).unwrap() & libc::O_ASYNC != 0)
    };
    let descriptors = fs::read_dir(format!("/proc/{warden}/fdinfo")).unwrap();
    let infos = descriptors.filter_map(|file| fs::read_to_string(file.ok()?.path()).ok());
    let ends = infos.filter(|info| is_armed(info)).count();
    // Each has two ends. One is the main process's, and one wakes the candidate.
    (ends / 2).saturating_sub(2)
}

#[track_caller]
fn await_tripwires(warden: Pid, count: usize) {
    until(&format!("{count} groups are guarded"), || {
        tripwires(warden) == count
    });
}

#[test]
fn both_are_stopped() {
    let (room, _) = drill(
        "trap 'work 3; touch cleaned-up; exit' TERM; work",
        |candidate, warden| {
            send(candidate, Signal::SIGSTOP);
            send(warden, Signal::SIGSTOP);
        },
    );
    assert!(room.path("cleaned-up").exists());
}

#[test]
fn the_candidate_is_stopped_and_the_warden_killed() {
    drill(DETACHED, |candidate, warden| {
        send(candidate, Signal::SIGSTOP);
        send(warden, Signal::SIGKILL);
    });
}

/// A debugger's stop, which SIGCONT does not end.
fn freeze(pid: Pid) {
    for request in [libc::PTRACE_SEIZE, libc::PTRACE_INTERRUPT] {
        assert_eq!(
            unsafe { libc::ptrace(request, pid.as_raw(), 0usize, 0usize) },
            0,
            "{}",
            std::io::Error::last_os_error()
        );
    }
    until("it is frozen", || {
        process_field(pid, "State").starts_with('t')
    });
    // Its parent learns of its death only after its debugger has.
    std::thread::spawn(move || while let Ok(WaitStatus::PtraceEvent(..)) = waitpid(pid, None) {});
}

#[test]
fn the_warden_hangs() {
    drill(DEAF_WORKERS, |candidate, warden| {
        send(candidate, Signal::SIGSTOP);
        freeze(warden);
    });
}

#[test]
fn an_exec_that_hangs_does_not_hold_the_lease() {
    let room = Room::local();
    output_of(&mut room.shell("cp /bin/true stuck"));
    // Opening a file waits for the holder of a file lease, as it would for a dead NFS server.
    let holder = fs::File::open(room.path("stuck")).unwrap();
    const F_SETSIG: libc::c_int = 10;
    assert_eq!(
        unsafe { libc::fcntl(holder.as_raw_fd(), F_SETSIG, libc::SIGWINCH) },
        0
    );
    assert_eq!(
        unsafe { libc::fcntl(holder.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK) },
        0
    );
    room.run("-- ./stuck").exits(125).says("warden");
    // The file lease is still being broken: the kernel has not yet ended it by force, after 45 s.
    assert!(
        fs::read_to_string(format!("/proc/self/fdinfo/{}", holder.as_raw_fd()))
            .unwrap()
            .contains("BREAKING")
    );
    room.run("-n -- true").exits(0);
}

#[test]
fn a_stopped_job_is_woken_to_clean_up() {
    let (room, _) = drill(
        "trap 'touch cleaned-up; exit' TERM; beat; kill -STOP $$; work",
        |candidate, warden| {
            until("the job has stopped", || {
                process_field(children(warden)[0], "State").starts_with('T')
            });
            send(candidate, Signal::SIGKILL);
        },
    );
    assert!(room.path("cleaned-up").exists());
}

#[test]
fn a_job_that_forks_without_pause_is_swept() {
    // Once told to stop, each chain forks and exits as fast as it can, and another breeds sleepers.
    let script = r#"
        hop() { (($1 > 0)) && { beat; hop $(($1 - 1)) & }; exit; }
        breed() { for ((n = 0; n < 200; n++)); do setsid -f bash -c 'nap 3; work'; done; }
        export -f hop breed
        trap "trap '' TERM; setsid -f bash -c 'hop 900'; setsid -f bash -c breed" TERM
        work"#;
    let room = Room::local();
    let leader = room.leader("--grace 0.3", script);
    let _standby = room.standby();
    leader.signal(Signal::SIGKILL);
    room.assert_takeover();
    assert_eq!(room.job_processes("a"), []);
}

#[test]
fn the_warden_outlives_every_catchable_signal_and_a_stop() {
    let room = Room::local();
    let mut leader = room.leader("", "work");
    let warden = leader.warden();
    for number in (1..=64).filter(|number| *number != libc::SIGKILL) {
        assert_eq!(unsafe { libc::kill(warden.as_raw(), number) }, 0);
    }
    room.assert_survives(&mut leader, Kind::Local.ttl() * 3 / 2);
}

#[test]
fn a_full_or_closed_stderr_delays_neither_renewals_nor_the_kill() {
    for is_closed in [false, true] {
        let room = Room::local();
        let (reader, mut writer) = std::io::pipe().unwrap();
        let capacity = unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_GETPIPE_SZ) };
        writer.write_all(&vec![0; capacity as usize]).unwrap();
        let _reader = (!is_closed).then_some(reader);
        room.write("redirect", "exec \"$@\" 2>&0 </dev/null");
        let mut leader = room.lead(
            room.job_under("sh redirect", "a", "-v", DEAF_WORKERS)
                .stdin(writer),
        );
        room.assert_survives(&mut leader, Kind::Local.ttl());
        let _standby = room.standby();
        leader.signal(Signal::SIGSTOP);
        room.assert_takeover();
        leader.signal(Signal::SIGCONT);
        leader.end().exits(122);
    }
}

#[test]
fn what_the_job_leaves_behind_gets_a_moment_and_is_then_stopped() {
    let room = Room::local();
    room.job("a", "", "exec > >(cat >logged); echo last words")
        .run()
        .exits(0);
    assert_eq!(room.read("logged"), "last words\n");

    let leader = room.leader("", "trap '' TERM; setsid -f bash -c work; hold go; exit 3");
    let _standby = room.standby();
    room.write("go", "");
    leader.end().exits(3).says("left behind");
    until("b takes over", || {
        room.beats()
            .iter()
            .filter(|beat| beat.candidate == "b")
            .count()
            > 5
    });
    assert_eq!(room.history(), ["a", "b"]);
}

#[test]
fn an_operators_stop_may_outlast_the_ttl() {
    let (room, leader) = drill(
        "trap 'work 90; touch drained; exit' TERM; work",
        |candidate, _| send(candidate, Signal::SIGTERM),
    );
    leader.end().exits(0).silently();
    assert!(room.path("drained").exists());
}

#[test]
fn children_from_before_the_exec_are_not_the_jobs() {
    let room = Room::local();
    room.write("entrypoint", "sleep 100 & echo $! >helper; exec \"$@\"");
    let leader = room.lead(&mut room.job_under("sh entrypoint", "a", "", "work"));
    send(leader.warden(), Signal::SIGKILL);
    leader.end().exits(125);
    assert_eq!(
        process_field(
            Pid::from_raw(room.read("helper").trim().parse().unwrap()),
            "Name"
        ),
        "sleep"
    );
}

const WITHOUT_THE_RIGHT_TO_KILL: &str = "setpriv --bounding-set -kill";

#[test]
#[ignore = "needs root"]
fn a_job_that_drops_privileges_is_killed_as_root() {
    let room = Room::local();
    let leader = room.lead(&mut room.job_under(
        WITHOUT_THE_RIGHT_TO_KILL,
        "a",
        "--timeout 2",
        "beat; exec setpriv --reuid 65534 sleep 100",
    ));
    leader.end().exits(124);
}

#[test]
#[ignore = "needs root"]
fn what_cannot_be_killed_keeps_the_lease_as_root() {
    let room = Room::local();
    // A tripwire would reach it, in any group but the warden's.
    let script = r#"perl -e 'setpgrp(0, shift) or die; exec @ARGV' $PPID \
            setpriv --reuid 65534 sh -c 'echo dropped; exec sleep 100' >dropped &
        until [ -s dropped ]; do nap; done
        beat"#;
    let leader = room.lead(&mut room.job_under(WITHOUT_THE_RIGHT_TO_KILL, "a", "", script));
    leader.await_message("cannot be killed");
    room.run("--wait 4 -- true").exits(75);
    send(children(leader.warden())[0], Signal::SIGKILL);
    leader.end().exits(0);
    room.run("-n -- true").exits(0);
}
