//! `lead-exec fence`, and the examples of `docs/fencing.md`.

use crate::support::harness::*;

/// The fenced block of `docs/fencing.md` that holds `words`.
fn example(words: &str) -> String {
    let page = fs::read_to_string(repository("docs/fencing.md")).unwrap();
    let block = page
        .split("```")
        .skip(1)
        .step_by(2)
        .find(|block| block.contains(words))
        .unwrap();
    block.split_once('\n').unwrap().1.to_owned()
}

#[test]
fn the_late_write_of_term_1842_is_refused_by_fence() {
    let room = Room::local();
    room.shell(&example("LEASE_TERM=1842"))
        .run()
        .refuses(122, "term 1842 is stale");
    assert_eq!(
        [room.read("report"), room.read("report.fence")],
        ["second\n", "1843\n"]
    );
    room.run("fence --term 1843 report.fence -- false")
        .exits(1)
        .silently();
}

#[test]
fn the_late_write_of_term_1842_is_refused_by_sql() {
    let database = rusqlite::Connection::open_in_memory().unwrap();
    database
        .execute_batch(&example("CREATE TABLE reports"))
        .unwrap();
    let row = database.query_row("SELECT body, term FROM reports", [], |row| {
        Ok((row.get::<_, String>(0)?, row.get::<_, i64>(1)?))
    });
    assert_eq!(
        (row.unwrap(), database.changes()),
        (("second".to_owned(), 1843), 0)
    );
}

#[test]
fn a_successor_continues_from_the_fenced_checkpoint() {
    let room = Room::local();
    let import = |last: u64| {
        room.command("--")
            .arg(repository("examples/fencing/resumable.sh"))
            .args([".", &last.to_string()])
            .start()
    };
    let first = import(1_000_000);
    until("some items are done", || {
        room.read("checkpoint")
            .trim()
            .parse::<u64>()
            .is_ok_and(|item| item >= 3)
    });
    first.terminate();
    let last = room.read("checkpoint").trim().parse::<u64>().unwrap() + 3;
    import(last).end().exits(0);
    let mut items: Vec<u64> = room
        .read("imported")
        .lines()
        .map(|line| line.split(' ').next().unwrap().parse().unwrap())
        .collect();
    assert!(items.len() as u64 <= last + 1, "it started over");
    items.dedup();
    assert_eq!(items, Vec::from_iter(1..=last));
}

#[test]
fn each_shard_is_done_once() {
    let room = Room::local();
    let host = || {
        room.program(repository("examples/fencing/shards.sh").to_str().unwrap())
            .args(["4", "sh", "-c", "echo $0 >>shards"])
            .start()
    };
    [host(), host()]
        .into_iter()
        .for_each(|host| _ = host.end().exits(0).silently());
    assert_eq!(room.shell("sort shards | xargs").run().stdout, "1 2 3 4\n");
}

#[test]
fn racing_writers_run_one_at_a_time_and_in_order() {
    let room = Room::local();
    // The command closes the lock's descriptor, as ssh would.
    let script = "for fd in {3..20}; do eval \"exec $fd>&-\"; done; echo $LEASE_TERM >>order; sleep 0.02; echo $LEASE_TERM >>order";
    let writers: Vec<_> = (0..24)
        .map(|n| {
            room.command(&format!("fence --term {} f -- bash -c", 1 + n / 2))
                .arg(script)
                .start()
        })
        .collect();
    let admitted = writers
        .into_iter()
        .map(|writer| writer.end().status.code())
        .inspect(|code| assert!(matches!(code, Some(0 | 122))))
        .filter(|code| *code == Some(0))
        .count();
    let order: Vec<u64> = room
        .read("order")
        .lines()
        .map(|term| term.parse().unwrap())
        .collect();
    assert!(
        order.is_sorted()
            && order.len() == admitted * 2
            && order.chunks(2).all(|pair| pair[0] == pair[1]),
        "{order:?}"
    );
    assert_eq!(room.read("f"), "12\n");
}

#[test]
fn the_lock_lasts_as_long_as_the_command() {
    let room = Room::local();
    let writer = room
        .command("fence --term 1 f -- bash -c")
        .arg("exec 3>&- 4>&-; cat f >recorded; sleep 100 & wait")
        .start();
    until("it runs", || room.read("recorded") == "1\n");
    assert!(fs::File::open(room.path("f")).unwrap().try_lock().is_err());
    writer.terminate().dies_of(Signal::SIGTERM);
    room.command("fence --term 1 f -- sh -c")
        .arg("sleep 100 &")
        .run()
        .exits(0);
    room.run("fence --term 2 f -- true").exits(0);
}

#[test]
fn a_corrupt_file_is_never_reset() {
    let room = Room::local();
    for contents in ["", "18x43\n", "1\n2\n", "\0\0\0\0", "99999999999999999999"] {
        room.write("f", contents);
        room.run("fence --term 5 f -- echo ran")
            .refuses(125, "corrupt");
        assert_eq!(room.read("f"), contents);
    }
    room.run("fence --term 5 missing/f -- echo ran")
        .refuses(125, "folder must exist");
    room.run("fence --term 5 new -- ./missing")
        .refuses(127, "cannot run");
}
