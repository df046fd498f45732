//! `--keep-output` and `logs`.

use super::history::{listed, of_runs, on_terminal};
use crate::support::harness::*;

const KEEP: &str = "--keep-output";

on_every_store!(the_newest_run_and_the_newest_failure_are_kept);

fn the_newest_run_and_the_newest_failure_are_kept(kind: Kind) {
    let room = Room::new(kind);
    if kind == Kind::OctoStore {
        room.job("a", KEEP, "beat").run().refuses(64, "keeps data");
        return;
    }
    room.run("logs").refuses(1, "--keep-output");
    let failed = room
        .job(
            "a",
            KEEP,
            "echo out; nap 0.2; printf 'Trace\\0back\\n' >&2; exit 3",
        )
        .run();
    let failed = failed.exits(3);
    assert_eq!([failed.stdout, failed.stderr], ["out\n", "Trace\0back\n"]);
    assert!(
        room.run("list --check")
            .exits(1)
            .stdout
            .contains("    out\n    Trace\\u0000back\n")
    );

    let mut fine = room.job("a", "", "seq 100000");
    let all = fine
        .env("LEAD_EXEC_KEEP_OUTPUT", "yes")
        .run()
        .exits(0)
        .stdout;
    assert_eq!(all.lines().count(), 100_000);
    assert_eq!(
        room.run("logs").exits(0).silently().stdout,
        all[all.len() - 8192..]
    );
    assert_eq!(
        room.run("logs --failed").exits(0).silently().stdout,
        "out\nTrace\0back\n"
    );
    assert_eq!(listed(&room).unwrap()["state"], "ok");
    assert!(!room.run("list").stdout.contains("-output"));

    room.run("-- true").exits(0);
    room.run("logs")
        .exits(0)
        .says("the newest run kept no output");
    room.run("forget").exits(0);
    room.run("logs --failed").exits(1);
}

mod listing {
    use super::*;

    on_servers_with_data!(it_fetches_no_output);

    fn it_fetches_no_output(kind: Kind) {
        let room = Room::on(Server::start(kind));
        let bytes_of_list_after = |options: &str| {
            room.job("a", options, "seq 9999; false").run().exits(1);
            let link = room.link();
            let mut list = room.command("list");
            list.envs(room.variables(&link)).run().exits(0);
            link.received()
        };
        let [without, with] = ["", KEEP].map(bytes_of_list_after);
        assert!(with < without + 8192, "{without} bytes, then {with}");
    }
}

#[test]
fn a_terminal_gets_only_text_and_a_pipe_every_byte() {
    let room = Room::local();
    room.job("a", KEEP, r"printf 'a\tb\033[2J\377\n'")
        .run()
        .exits(0);
    let shown = on_terminal(&room, "lead-exec logs").run().stdout;
    assert!(
        shown.contains("a\tb\\u001b[2J") && !shown.contains('\u{1b}'),
        "{shown}"
    );
    room.shell(r"cmp <(lead-exec logs) <(printf 'a\tb\033[2J\377\n')")
        .run()
        .exits(0);
}

#[test]
fn a_gigabyte_passes_whole_in_constant_memory() {
    let room = Room::local();
    let job =
        r#"head -c 1G /dev/zero; grep VmHWM /proc/$(cut -d" " -f4 /proc/$PPID/stat)/status >peak"#;
    let line = format!("lead-exec {KEEP} --ttl 30 -c '{job}' | wc -c");
    assert_eq!(room.shell(&line).run().stdout, "1073741824\n");
    let peak_kib: u64 = room
        .read("peak")
        .split_whitespace()
        .nth(1)
        .unwrap()
        .parse()
        .unwrap();
    assert!(peak_kib < 64 * 1024, "{peak_kib}");
}

#[test]
fn merged_streams_keep_their_order() {
    let room = Room::local();
    let job = "for n in $(seq 1 2 999); do echo $n; echo $((n + 1)) >&2; done";
    room.shell(&format!(
        "lead-exec {KEEP} -c '{job}' 2>&1 | cmp - <(seq 1000)"
    ))
    .run()
    .exits(0);
}

/// It reads nothing until `go` exists.
const STALLED_READER: &str = "{ until [ -e go ]; do sleep 0.05; done; wc -c; }";

#[test]
fn a_slow_reader_delays_neither_the_resign_nor_the_record_and_gets_everything() {
    let room = Room::local();
    let job = "head -c 100000 /dev/zero; echo Traceback; exit 3";
    let host = room
        .shell(&format!("lead-exec {KEEP} -c '{job}' | {STALLED_READER}"))
        .start();
    until("the output is kept", || {
        room.run("logs --failed").stdout.ends_with("Traceback\n")
    });
    room.run("-n -- true").exits(0);
    room.write("go", "");
    assert_eq!(host.end().stdout, "100010\n");
}

#[test]
fn a_slow_reader_delays_neither_a_renewal_nor_a_kill() {
    let room = Room::local();
    let line =
        format!("{{ lead-exec {KEEP} --timeout 5 -- yes; echo $? >status; }} | {STALLED_READER}");
    let _host = room.shell(&line).start();
    until("it has ended", || room.read("status") == "124\n");
    assert_eq!(of_runs(&room, "outcome"), ["timed_out"]);
}

#[test]
fn a_reader_that_has_gone_ends_the_job_and_a_full_disk_is_no_success() {
    let room = Room::local();
    let line = format!("lead-exec {KEEP} -- yes | head -1; exit ${{PIPESTATUS[0]}}");
    room.shell(&line).run().exits(141);
    let full = room
        .shell(&format!("lead-exec {KEEP} -- echo data >/dev/full"))
        .run();
    full.refuses(125, "cannot pass on the job's output");
    assert_eq!(of_runs(&room, "status"), [125, 141]);
}

#[test]
fn a_value_without_its_equals_sign_is_explained() {
    let room = Room::local();
    for words in [
        "--keep-output false -- true",
        "cron --keep-output false crontab",
    ] {
        room.run(words).refuses(64, "write --keep-output=false");
    }
}

#[test]
fn what_a_hook_prints_between_runs_is_passed_on_but_not_kept() {
    let room = Room::local();
    room.write("hook", "echo hook; touch hooked");
    let options = format!("{KEEP} --once-per 1h --retries 1 --retry-delay 0");
    let hooks =
        "--on-finish 'sh hook' --only-if 'test ! -e ran || test -e hooked' --health-interval 1";
    let job = "echo job; mkdir ran 2>/dev/null && exit 1; true";
    let end = room
        .shell(&format!("lead-exec {options} {hooks} -c '{job}'"))
        .run();
    assert_eq!(end.exits(0).stdout, "job\nhook\njob\nhook\n");
    assert_eq!(room.run("logs").stdout, "job\n");
}

#[test]
fn a_failed_write_breaks_no_later_attempt_and_repeats_no_finished_work() {
    let room = Room::local();
    let options = format!("{KEEP} --once-per 1h --retries 2 --retry-delay 0");
    let job = "echo data; ! mkdir once 2>/dev/null";
    room.shell(&format!("lead-exec {options} -c '{job}' >/dev/full"))
        .run()
        .exits(125);
    assert_eq!(of_runs(&room, "status"), [125, 1]);
    assert_eq!(room.run("logs --failed").stdout, "data\n");
}

#[test]
fn a_slow_reader_gets_everything_of_a_job_whose_own_status_looks_like_ours() {
    let room = Room::local();
    let job = "head -c 100000 /dev/zero; exit 124";
    let line = format!("lead-exec {KEEP} -c '{job}' | {{ sleep 4; wc -c; }}");
    assert_eq!(room.shell(&line).run().silently().stdout, "100000\n");
}

#[test]
fn output_that_is_still_in_its_pipe_does_not_push_a_later_error_out() {
    let room = Room::local();
    // The reader's pipe and our copier take the first part, and the job's own pipe the second.
    let job = "for n in 70000 30000; do head -c $n /dev/zero; sleep 0.2; done; \
               echo Traceback >&2; exit 3";
    let _host = room
        .shell(&format!("lead-exec {KEEP} -c '{job}' | {STALLED_READER}"))
        .start();
    let kept = wait_for("the output is kept", || {
        Some(room.run("logs --failed").stdout).filter(|kept| !kept.is_empty())
    });
    assert!(kept.ends_with("Traceback\n"));
}

#[test]
fn each_run_of_one_process_has_its_own_output() {
    let room = Room::local();
    let options = format!("{KEEP} --once-per 1h --retries 1 --retry-delay 0");
    let script = "mkdir once 2>/dev/null && echo first && exit 3; echo second";
    room.job("a", &options, script).run().exits(0);
    assert_eq!(
        [room.run("logs --failed").stdout, room.run("logs").stdout],
        ["first\n", "second\n"]
    );
}
