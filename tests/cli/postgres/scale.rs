//! What one room's doings cost the others, and the server.

use super::*;

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn statements_do_not_pile_up_behind_a_lock() {
    let room = private_room();
    room.run("-- true").exits(0);
    let url = format!("postgres://admin@127.0.0.1:{}/postgres", room.server.port);
    let _blocker = room
        .program("psql")
        .args([
            &url,
            "-c",
            "BEGIN; LOCK TABLE lead_exec_leases; SELECT pg_sleep(100)",
        ])
        .start();
    until("the table is locked", || {
        room.server
            .sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
            == "1"
    });
    room.run("--ttl 2 --wait 4 -- echo ran")
        .refuses(69, "did not answer");
    until("no campaign is left waiting", || {
        room.server
            .sql("SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'INSERT%'")
            == "0"
    });
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn commands_that_give_up_on_a_locked_table_leave_no_backend() {
    let room = private_room();
    room.run("-- true").exits(0);
    let (_pooler, pooled) = pgbouncer(&room);
    let lock = "BEGIN; LOCK TABLE lead_exec_leases; SELECT pg_sleep(300)";
    let mut psql = room.program("psql");
    let _blocker = psql
        .args([&url_at("admin", room.server.port), "-c", lock])
        .start();
    until("it is locked", || {
        backends(&room, "wait_event = 'PgSleep'") == 1
    });
    let mut commands = vec![];
    for port in [room.server.port, pooled] {
        for options in ["status", "--wait 1 -- true"] {
            commands.push(
                room.command(options)
                    .envs(room.server.variables(port))
                    .start(),
            );
        }
    }
    for command in commands {
        command.end().exits(69);
    }
    until("none waits", || {
        backends(&room, "wait_event_type = 'Lock'") == 0
    });
    assert!(listens(pooled)(), "the pooler has died");
}

fn seats(room: &Room) -> usize {
    let sql =
        "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ExclusiveLock'";
    room.server.sql(sql).parse().unwrap()
}

/// It prints each notification on `channel`.
fn psql_listening(room: &Room, channel: &str) -> Running {
    let script = format!(
        "{{ echo 'LISTEN \"{channel}\";'; while sleep 0.1; do echo 'SELECT 1;'; done; }} | \
         psql $LEAD_EXEC_ENDPOINT"
    );
    let listener = room.shell(&script).start();
    until("it listens", || listener.stdout().contains("LISTEN"));
    listener
}

/// A job that ends at the next line in the file `idle`.
fn candidate(room: &Room, id: usize) -> Command {
    room.job(&id.to_string(), "-v --ttl 300", "beat; read -r -u 9")
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_hand_over_wakes_nobody_in_another_room() {
    let room = private_room();
    let leader = room.lead(&mut candidate(&room, 0));
    let standby = candidate(&room, 1).waiting();
    until("it is seated", || seats(&room) == 1);
    let wake_ups =
        || [&leader, &standby].map(|one| process_field(one.pid(), "voluntary_ctxt_switches"));
    // The first tries may still see them settle in.
    until("five runs elsewhere wake neither", || {
        let before = wake_ups();
        for _ in 0..5 {
            room.run("-r another -- true").exits(0);
        }
        wake_ups() == before
    });
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn most_of_a_crowd_hears_of_a_hand_over_and_sends_nothing() {
    const CROWD: usize = 40;
    let room = private_room();
    let _leader = room.lead(&mut candidate(&room, 0));
    let crowd: Vec<_> = (1..=CROWD).map(|id| candidate(&room, id).start()).collect();
    until("all are seated", || seats(&room) == CROWD);
    // A busy machine can make a winner late, and so bring more of them out.
    let mut vacancies = 0;
    until("a hand-over has cost few of them a request", || {
        let since = room.server.sql("SELECT now()");
        room.write("idle", "\n");
        vacancies += 1;
        until("another leads", || room.history().len() == vacancies + 1);
        let leader = format!(": {} (term", room.history()[vacancies]);
        let told = || {
            crowd
                .iter()
                .filter(|one| one.stderr().contains(&leader))
                .count()
        };
        until("all know who", || told() >= CROWD - vacancies);
        assert!(vacancies < 10);
        backends(&room, &format!("query_start > '{since}'")) <= 8
    });
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_standby_takes_over_although_all_ahead_of_it_are_frozen() {
    let room = private_room();
    let _leader = room.lead(&mut candidate(&room, 0));
    let ahead: Vec<_> = (1..=5).map(|id| candidate(&room, id).start()).collect();
    until("they are seated", || seats(&room) == 5);
    let _last = candidate(&room, 6).start();
    until("it is seated", || seats(&room) == 6);
    for standby in &ahead {
        standby.signal(Signal::SIGSTOP);
    }
    room.write("idle", "\n");
    until("it leads", || room.history() == ["0", "6"]);
    until("it has left its seat", || seats(&room) == 5);
}

/// Release 0.1 listens on one channel for the room's name, and notifies nothing else.
#[test]
#[ignore = "needs tests/with-servers.sh"]
fn the_old_release_wakes_us_and_we_wake_it() {
    let room = private_room();
    room.run("-- true").exits(0);
    room.server.sql(&format!(
        "UPDATE lead_exec_leases SET token = 'old', holder = '{{\"id\":\"old\"}}', \
         expires_ms = 1e15 WHERE room = '{}'",
        room.name
    ));
    let standby = room.job("b", "", "work 1").waiting();
    until("it is seated", || seats(&room) == 1);
    let listener = psql_listening(&room, "lead_exec");
    room.server.sql(&format!(
        "UPDATE lead_exec_leases SET token = '', holder = '', expires_ms = 0 WHERE room = '{}' \
         RETURNING pg_notify('lead_exec', room)",
        room.name
    ));
    standby.end().exits(0);
    let payload = format!("with payload \"{}\"", room.name);
    until("it has heard our resign too", || {
        listener.stdout().matches(&payload).count() == 2
    });
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn an_onlooker_hears_of_a_win() {
    let room = private_room();
    let onlooker = room.command("status --watch").start();
    let interested = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'";
    until("it listens", || room.server.sql(interested) == "1");
    let channel = lead_exec::store::names::hashed(&room.name);
    let listener = psql_listening(&room, &channel);
    let _leader = room.lead(&mut candidate(&room, 7));
    until("the win is announced", || {
        listener.stdout().contains(r#"{"id":"7""#)
    });
    until("it shows the winner", || {
        onlooker.stdout().contains("7 (term")
    });
}
