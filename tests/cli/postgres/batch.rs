//! Resigns that meet are announced together.

use super::*;
use std::time::Instant;

const TABLE: &str = "lead_exec_leases";

/// Holds the lock of a resign that notifies (1), a gatherer (2), or a resign that leaves a mark (4).
fn holding(room: &Room, table: &str, lock: u8) -> Running {
    let sql = format!(
        "SELECT pg_advisory_lock(CAST(tableoid AS INT), {lock}), pg_sleep(300) \
         FROM (SELECT tableoid FROM {table} LIMIT 1) AS leases"
    );
    let before = backends(room, "wait_event = 'PgSleep'");
    let mut psql = room.program("psql");
    let holder = psql.args([&url_at("admin", room.server.port), "-c", &sql]);
    let holder = holder.start();
    until("the lock is held", || {
        backends(room, "wait_event = 'PgSleep'") == before + 1
    });
    holder
}

fn marks(room: &Room, table: &str) -> String {
    let sql = format!("SELECT count(*) FROM {table} WHERE expires_ms < 0");
    room.server.sql(&sql)
}

fn standby(room: &Room, options: &str) -> Running {
    standby_with(room, "b", options, "true")
}

/// The lease is so long that only a notification can bring the standby in.
fn standby_with(room: &Room, id: &str, options: &str, script: &str) -> Running {
    let options = format!("--ttl 3000 {options}");
    let settled = "state = 'idle' AND query LIKE '%remaining_ms%' AND pid IN \
                   (SELECT pid FROM pg_locks WHERE locktype = 'advisory')";
    let before = backends(room, settled);
    let standby = room.job(id, &options, script).waiting();
    until("it listens, and has looked again", || {
        backends(room, settled) > before
    });
    standby
}

fn leader(room: &Room, id: &str, options: &str) -> Running {
    room.lead(&mut room.job(id, &format!("--ttl 3000 {options}"), "hold go"))
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_gatherer_announces_the_resigns_of_other_rooms() {
    let room = private_room();
    let rooms = [
        "-r plain",
        "-r Zürich",
        "-r lxh-posing",
        "-r wide --slots 2",
    ];
    let mut leaders = vec![];
    let mut standbys = vec![];
    let staying = format!("--ttl 3000 {}", rooms[3]);
    let _in_slot_0 = room.lead(&mut room.job("stays", &staying, "hold never"));
    for (number, options) in rooms.into_iter().enumerate() {
        leaders.push(leader(&room, &number.to_string(), options));
        standbys.push(standby(&room, options));
    }
    let _notifier = holding(&room, TABLE, 1);
    let _gatherer = holding(&room, TABLE, 2);
    room.write("go", "");
    for leader in leaders {
        leader.end().exits(0);
    }
    assert_eq!(marks(&room, TABLE), "4");

    room.server.sql(
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_locks \
         WHERE locktype = 'advisory' AND objsubid = 2 AND objid = 2",
    );
    room.run("-r last -- true").exits(0).silently();
    for standby in standbys {
        standby.end().exits(0);
    }
    assert_eq!(marks(&room, TABLE), "0");
}

/// Gives the errors in the server's log after a resign at `url` has met another.
fn errors_of_a_hand_over(room: &Room, table: &str, url: &str, direct: &str) -> Vec<String> {
    let leader = leader(room, "a", &format!("-e {url}"));
    let standby = standby(room, &format!("-e {direct}"));
    let _notifier = holding(room, table, 1);
    let logged = room.server.daemon().log().len();
    room.write("go", "");
    leader.end().exits(0).silently();
    standby.end().exits(0);
    assert_eq!(marks(room, table), "0");
    let log = room.server.daemon().log();
    let errors = log[logged..].lines().filter(|line| line.contains("ERROR"));
    errors.map(str::to_owned).collect()
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn gathering_works_through_pgbouncer_under_a_serializable_default() {
    let room = room_with(&["--default_transaction_isolation=serializable"]);
    let (_pooler, port) = pgbouncer(&room);
    let [pooled, direct] = [port, room.server.port].map(|port| url_at("admin", port));
    let errors = errors_of_a_hand_over(&room, TABLE, &pooled, &direct);
    assert!(
        errors.iter().all(|error| error.contains("serialize")),
        "{errors:?}"
    );
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn an_odd_schema_stays_a_name_while_gathering() {
    let room = private_room();
    let url = url_at("admin", room.server.port) + "?lease_schema=a%22%27%5C%24%24;";
    let errors = errors_of_a_hand_over(&room, &format!(r#""a""'\$$;".{TABLE}"#), &url, &url);
    assert_eq!(errors, [""; 0]);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_role_without_plpgsql_announces_at_once() {
    let room = private_room();
    room.run("-- true").exits(0);
    room.server.sql(
        "CREATE ROLE app LOGIN PASSWORD 'p'; REVOKE USAGE ON LANGUAGE plpgsql FROM PUBLIC; \
         GRANT SELECT, INSERT, UPDATE ON lead_exec_leases TO app",
    );
    let url = url_at("app:p", room.server.port);
    let errors = errors_of_a_hand_over(&room, TABLE, &url, &url);
    assert!(
        errors.iter().all(|error| error.contains("plpgsql")),
        "{errors:?}"
    );
    assert!(!errors.is_empty());
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_mark_is_announced_although_the_answer_to_its_resign_is_lost() {
    let room = private_room();
    let link = room.link();
    let mut job = room.job("a", "--ttl 3000", "hold go");
    let leader = room.lead(job.envs(room.variables(&link)));
    let standby = standby(&room, "");
    let _notifier = holding(&room, TABLE, 1);
    link.lose_reply_to("is_put_off");
    room.write("go", "");
    leader.end().exits(0);
    assert!(link.count("is_put_off") >= 2);
    standby.end().exits(0);
}

/// The leader resigns as a follower, and hears that its row in the table `oid` has been announced.
/// A real gatherer could be late on a busy machine, so that news comes with the commit.
/// Gives how often it has looked for a gatherer.
fn surveys_of_a_follower(room: &Room, oid: &str) -> usize {
    let link = room.link();
    let mut job = room.job("a", "--ttl 3000", "hold go");
    let leader = room.lead(job.envs(room.variables(&link)));
    await_its_start_in_the_history(room, "running");
    until("it listens", || link.count("LISTEN") > 0);
    let channel = lead_exec::store::names::hashed(&room.name);
    room.server.sql(&format!(
        "CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
           PERFORM pg_notify('{channel}', E'lxh-rush\\n200'); \
           PERFORM pg_notify('{channel}', concat_ws(chr(10), NEW.room, {oid}, NEW.term, '')); \
           RETURN NULL; END $$; \
         CREATE TRIGGER gatherer AFTER UPDATE ON {TABLE} \
           FOR EACH ROW WHEN (NEW.expires_ms = -1) EXECUTE FUNCTION announce()"
    ));
    let _others = [1, 4].map(|lock| holding(room, TABLE, lock));
    room.write("go", "");
    leader.end().exits(0).silently();
    link.count("is_gathering")
}

fn await_its_start_in_the_history(room: &Room, word: &str) {
    let ledger = format!("SELECT count(*) FROM {TABLE} WHERE receipts LIKE '%{word}%'");
    until("its start is written down", || {
        room.server.sql(&ledger) == "1"
    });
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_follower_that_hears_its_announcement_looks_for_no_gatherer() {
    assert_eq!(surveys_of_a_follower(&private_room(), "TG_RELID"), 0);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_follower_that_hears_only_of_another_table_announces_by_itself() {
    let room = private_room();
    assert_eq!(surveys_of_a_follower(&room, "0"), 1);
    assert_eq!(marks(&room, TABLE), "0");
}

/// The next resign meets those of 200 other rooms, for as long as this is kept.
fn rush(room: &Room) -> Running {
    room.server.sql(&format!(
        "INSERT INTO {TABLE} SELECT 'other-' || number, 1, 1, '', '', '', -1, '' \
         FROM generate_series(1, 200) AS number"
    ));
    holding(room, TABLE, 1)
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_host_that_resigns_in_a_rush_writes_its_history_afterwards() {
    let room = private_room();
    let leader = leader(&room, "a", "");
    let _rush = rush(&room);
    let began = Instant::now();
    room.write("go", "");
    leader.end().exits(0).silently();
    assert!(began.elapsed() >= Duration::from_secs(2));
    assert_eq!(marks(&room, TABLE), "0");
    assert!(room.run("history").stdout.contains("succeeded"));
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_run_that_has_yet_to_write_its_end_raises_no_alarm() {
    let room = private_room();
    let leader = leader(&room, "a", "");
    await_its_start_in_the_history(&room, "running");
    let _rush = rush(&room);
    room.write("go", "");
    until("it has resigned", || marks(&room, TABLE) == "0");
    let mut readers = ["list --check", "history"].map(|words| {
        let link = room.link();
        let reader = room.command(words).envs(room.variables(&link)).start();
        (reader, link)
    });
    // They are held, so that a busy machine cannot make the write come after their last look.
    let mut held = vec![];
    for (reader, link) in &mut readers {
        until("it keeps looking", || {
            link.count("AND token = ''") >= 2 || reader.has_ended()
        });
        if !reader.has_ended() {
            reader.signal(Signal::SIGSTOP);
            held.push(reader.pid());
        }
    }
    leader.end().exits(0);
    for reader in held {
        send(reader, Signal::SIGCONT);
    }
    let [check, history] = readers.map(|(reader, _link)| reader.end());
    check.exits(0).silently();
    assert!(history.stdout.contains("succeeded"));
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn in_a_rush_the_second_standby_leaves_the_vacancy_to_a_frozen_first_for_a_moment() {
    let room = private_room();
    let _leader = leader(&room, "a", "");
    let first = standby(&room, "");
    let _second = standby_with(&room, "c", "", "hold never");
    first.signal(Signal::SIGSTOP);
    let _rush = rush(&room);
    let began = Instant::now();
    room.write("go", "");
    until("it leads", || room.history() == ["a", "c"]);
    assert!(began.elapsed() >= Duration::from_secs(1));
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn one_who_wins_in_a_rush_does_its_chores_afterwards() {
    let room = private_room();
    let _leader = leader(&room, "a", "");
    let _standby = standby_with(&room, "successor", "", "hold never");
    let _rush = rush(&room);
    let began = Instant::now();
    room.write("go", "");
    await_its_start_in_the_history(&room, "successor");
    assert!(began.elapsed() >= Duration::from_secs(1));
    // Its next renewal is far off, so it must be listening.
    room.run("pause").exits(0);
    assert_eq!(room.job_processes("successor"), []);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_false_notice_of_a_rush_costs_neither_a_hand_over_nor_its_history() {
    let room = private_room();
    let _leader = leader(&room, "a", "");
    let first = standby(&room, "");
    let second = standby_with(&room, "successor", "", "true");
    first.signal(Signal::SIGSTOP);
    let channel = lead_exec::store::names::hashed(&room.name);
    for resigns in ["", "-1", "many", "99999999999", "4294967295"] {
        let notify = format!("SELECT pg_notify('{channel}', E'lxh-rush\\n{resigns}')");
        room.server.sql(&notify);
    }
    room.write("go", "");
    second.end().exits(0);
    assert!(room.run("history").stdout.contains("successor"));
}
