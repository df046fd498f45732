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
            .sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'")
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

fn listeners(room: &Room) -> usize {
    // Each looks once more after its LISTEN, so only the server's log tells.
    room.server
        .daemon()
        .log()
        .matches("statement: LISTEN")
        .count()
}

/// A job that ends at the next line in the file `idle`.
fn candidate(room: &Room, id: usize) -> Command {
    room.job(&id.to_string(), "-v --ttl 300", "beat; read -r -u 9")
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_hand_over_wakes_nobody_in_another_room() {
    let room = room_with(&["--log_statement=all"]);
    let leader = room.lead(&mut candidate(&room, 0));
    let standby = candidate(&room, 1).waiting();
    until("both listen", || listeners(&room) == 2);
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
fn behind_a_pooler_no_listen_is_left_for_the_application() {
    let room = room_with(&["--log_statement=all"]);
    let (_pooler, port) = pgbouncer(&room);
    let pooled = |id| {
        let mut command = candidate(&room, id);
        command.envs(room.server.variables(port));
        command
    };
    let _leader = room.lead(&mut pooled(0));
    let _standby = pooled(1).waiting();
    until("both have asked whether they could listen", || {
        room.server
            .daemon()
            .log()
            .matches("SELECT pg_backend_pid()")
            .count()
            == 2
    });
    room.write("idle", "\n");
    until("the standby leads", || room.history() == ["0", "1"]);
    assert_eq!(listeners(&room), 0);
}
