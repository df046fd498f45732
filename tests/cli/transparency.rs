//! The job cannot tell that it is wrapped, and neither can its caller.

use crate::support::harness::*;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};

/// Runs `script` twice, with `$WRAP` as nothing and as lead-exec, and compares the two.
#[track_caller]
fn assert_invisible(script: &str) -> String {
    let room = Room::local();
    let [plain, wrapped] =
        ["", "lead-exec --"].map(|wrap| room.shell(script).env("WRAP", wrap).run());
    assert_eq!(
        (&plain.status, &plain.stdout, &plain.stderr),
        (&wrapped.status, &wrapped.stdout, &wrapped.stderr)
    );
    wrapped.stdout
}

#[test]
fn arguments_arrive_byte_for_byte() {
    let room = Room::local();
    let arguments = [&b""[..], b"\xff\xfe", b"--", b"--help", b"a b\n"].map(OsStr::from_bytes);
    room.command("-- sh -c")
        .arg("printf '[%s]' \"$@\" >seen")
        .arg("sh")
        .args(arguments)
        .run()
        .exits(0);
    assert_eq!(
        fs::read(room.path("seen")).unwrap(),
        b"[][\xff\xfe][--][--help][a b\n]"
    );
}

#[test]
fn a_script_without_an_interpreter_line_gets_its_many_arguments() {
    assert_eq!(
        assert_invisible("echo 'echo $#' >script; chmod +x script; $WRAP ./script $(seq 60000)"),
        "60000\n"
    );
}

#[test]
fn streams_and_descriptors_are_the_callers() {
    assert_eq!(
        assert_invisible(
            "printf 'one\\ntwo' | $WRAP sh -c 'cat; echo err >&2; echo seven >&7' 7>&1"
        ),
        "one\ntwoseven\n"
    );
    assert!(assert_invisible("$WRAP ls /proc/self/fd 7</dev/null").contains('7'));
    assert_eq!(
        assert_invisible("$WRAP sh -c 'test -e /proc/self/fd/0 || echo closed' <&-"),
        "closed\n"
    );
}

#[test]
fn the_signal_mask_and_ignores_are_the_callers() {
    let room = Room::local();
    for ignored in [
        &[][..],
        &[
            libc::SIGHUP,
            libc::SIGCHLD,
            libc::SIGPIPE,
            libc::SIGCONT,
            40,
        ],
    ] {
        let [plain, wrapped] = [room.program("env"), room.command("--")].map(|mut command| {
            let set_up = move || {
                ignored
                    .iter()
                    .for_each(|signal| _ = unsafe { libc::signal(*signal, libc::SIG_IGN) });
                Ok(nix::sys::signal::SigSet::from(Signal::SIGUSR1).thread_block()?)
            };
            unsafe { command.pre_exec(set_up) }
                .args(["grep", "^Sig[BI]", "/proc/self/status"])
                .run()
                .exits(0)
                .stdout
        });
        assert_eq!(plain, wrapped);
    }
}

#[test]
fn an_outer_slot_reaches_a_fenced_command_but_no_inner_job() {
    let room = Room::local();
    room.write("show", "echo ${LEASE_SLOT-none} ${LEASE_SLOTS-none}");
    let script = "lead-exec -- sh show; lead-exec fence --term 1 fence -- sh show";
    let outer = [("LEASE_SLOT", "2"), ("LEASE_SLOTS", "3")];
    let ended = room.shell(script).envs(outer).run().exits(0);
    assert_eq!(ended.stdout, "none none\n2 3\n");
}

#[test]
fn a_shell_command_is_not_given_to_a_shell_unasked() {
    let room = Room::local();
    let ended = room.command("--").arg("true && true").run();
    ended.refuses(127, "sh -c");
}

#[test]
fn the_exit_is_the_jobs() {
    let room = Room::local();
    room.job("a", "", "exit 255").run().exits(255).silently();
    for signal in [
        libc::SIGTERM,
        libc::SIGKILL,
        libc::SIGPIPE,
        libc::SIGSEGV,
        40,
    ] {
        let ended = room
            .job("a", "-n", &format!("ulimit -c 0; kill -{signal} $$"))
            .run()
            .silently();
        assert_eq!(
            (ended.status.signal(), ended.status.core_dumped()),
            (Some(signal), false)
        );
    }
}

#[test]
fn signals_reach_only_the_main_process_and_only_once() {
    let room = Room::local();
    let leader = room.leader(
        "",
        "sleep 100 & for name in HUP USR1 INT; do trap \"echo $name >>seen\" $name; done; hold go; kill $!",
    );
    for (signal, seen) in [
        (Signal::SIGHUP, "HUP\n"),
        (Signal::SIGUSR1, "HUP\nUSR1\n"),
        (Signal::SIGINT, "HUP\nUSR1\nINT\n"),
    ] {
        leader.signal(signal);
        until("it arrives", || room.read("seen") == seen);
    }
    room.write("go", "");
    leader.end().exits(0);
    assert_eq!(room.read("seen"), "HUP\nUSR1\nINT\n");
}

#[test]
fn a_standby_ignores_reloads_and_obeys_stops() {
    let room = Room::local();
    let _leader = room.leader("", "work");
    for stop in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGQUIT] {
        let standby = room.standby();
        [Signal::SIGHUP, Signal::SIGUSR1, Signal::SIGUSR2, stop]
            .into_iter()
            .for_each(|signal| standby.signal(signal));
        standby.end().dies_of(stop);
    }
    assert_eq!(room.history(), ["a"]);
}

#[test]
fn a_term_that_races_with_the_win_leaves_nothing_behind() {
    let room = Room::local();
    for step in 0..40 {
        let candidate = room.job("a", "--ttl 1h", "work").start();
        std::thread::sleep(Duration::from_micros(500) * step);
        candidate.terminate().dies_of(Signal::SIGTERM);
        assert_eq!(room.processes(""), []);
        room.run("status").exits(1);
    }
}
