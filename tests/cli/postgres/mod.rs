//! PostgreSQL's own traps.

mod durability;
mod endpoints;
mod passwords;
mod replicas;
mod scale;
mod schema;
mod tls;

use crate::support::free_port;
use crate::support::harness::*;
use crate::support::servers::{Daemon, as_server_user, listens};

fn private_room() -> Room {
    room_with(&[])
}

fn room_with(settings: &[&str]) -> Room {
    Room::on(Server::start_with(Kind::Postgres, settings))
}

fn url_at(login: &str, port: u16) -> String {
    format!("postgres://{login}@127.0.0.1:{port}/postgres")
}

/// In transaction mode. Gives its port too.
fn pgbouncer(room: &Room) -> (Daemon, u16) {
    let port = free_port();
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={} user=admin\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
         auth_type = any\npool_mode = transaction\ndefault_pool_size = 4\n",
        room.server.port
    );
    fs::write(room.server.path("pgbouncer.ini"), settings).unwrap();
    let mut command = as_server_user("pgbouncer");
    command.arg(room.server.path("pgbouncer.ini"));
    let pooler = Daemon::start(command, room.path("pgbouncer.log"), listens(port));
    (pooler, port)
}

/// How many of the server's processes meet an SQL `condition`.
fn backends(room: &Room, condition: &str) -> usize {
    let others = "FROM pg_stat_activity WHERE pid <> pg_backend_pid()";
    let count = format!("SELECT count(*) {others} AND {condition}");
    room.server.sql(&count).parse().unwrap()
}

/// Changes a setting, and waits until it applies.
fn alter_system(room: &Room, name: &str, value: &str) {
    let server = &room.server;
    server.sql(&format!("ALTER SYSTEM SET {name} = '{value}'"));
    server.sql("SELECT pg_reload_conf()");
    until("it applies", || {
        server.sql(&format!("SHOW {name}")) == value
    });
}

/// With the room's server set to `--log_connections=on`: as whom, to which database and how safely
/// `command` connects, or `None` if it fails.
fn login_of(room: &Room, command: &mut Command) -> Option<String> {
    command.run().status.success().then_some(())?;
    let log = room.server.daemon().log();
    let (_, line) = log.rsplit_once("connection authorized: ").unwrap();
    let words = line.lines().next().unwrap().split(' ');
    let telling = ["user=", "database=", "SSL", "(protocol="];
    let kept = words.filter(|word| telling.iter().any(|start| word.starts_with(start)));
    Some(kept.collect::<Vec<_>>().join(" "))
}

fn psql_at(room: &Room, endpoint: &str) -> Command {
    let mut command = room.program("psql");
    command.args(["-Xw", "-c", "SELECT 1", endpoint]);
    command
}

fn run_at(room: &Room, endpoint: &str) -> Command {
    let mut command = room.command("--ttl 30 --wait 20");
    command.args(["-e", endpoint, "--", "true"]);
    command
}

/// Asserts that we log in as psql does, or fail as it does. Gives whether both succeed.
#[track_caller]
fn agrees_with_psql(room: &Room, endpoint: &str, variables: &[(&str, &str)]) -> bool {
    let variables = variables.iter().copied();
    let theirs = login_of(room, psql_at(room, endpoint).envs(variables.clone()));
    let ours = login_of(room, run_at(room, endpoint).envs(variables.clone()));
    let again = || run_at(room, endpoint).envs(variables).run();
    assert_eq!(ours, theirs, "{endpoint}: {:?}", again());
    ours.is_some()
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn racers_take_turns_through_pgbouncer_under_a_serializable_default() {
    let room = room_with(&["--default_transaction_isolation=serializable"]);
    let (_pooler, port) = pgbouncer(&room);
    // The lease is long, so only polling can hand over.
    let racers: Vec<_> = (0..10)
        .map(|racer| {
            room.job(&format!("r{racer}"), "-q --ttl 300", "work 3")
                .envs(room.server.variables(port))
                .start()
        })
        .collect();
    racers
        .into_iter()
        .for_each(|racer| _ = racer.end().exits(0).silently());
    assert_eq!(room.history().len(), 10);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_client_that_freezes_in_mid_write_does_not_block_its_successor() {
    let room = Room::new(Kind::Postgres);
    let link = room.link();
    let leader = room.lead(room.job("a", "", "work").envs(room.variables(&link)));
    let _standby = room.standby();
    link.set(Mode::SlowReplies(Duration::from_millis(300)));
    let renewals = || link.count("SET expires_ms");
    let before = renewals();
    until("a renewal is sent", || renewals() > before);
    leader.signal(Signal::SIGSTOP);
    room.assert_takeover();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_killed_migration_does_not_run_on() {
    let room = Room::new(Kind::Postgres);
    let script = format!(
        "beat; psql $LEAD_EXEC_ENDPOINT -c \"SELECT pg_sleep(100), '{}'\"",
        room.name
    );
    let leader = room.lead(
        room.job("a", "", &script)
            .env("PGOPTIONS", "-c client_connection_check_interval=1s"),
    );
    let running = || {
        room.server.sql(&format!(
            "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'SELECT pg_sleep%{}%'",
            room.name
        ))
    };
    until("the statement runs", || running() == "1");
    leader.signal(Signal::SIGKILL);
    until("the statement has ended", || running() == "0");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_leader_whose_every_statement_fails_does_not_spin() {
    let room = private_room();
    let link = room.link();
    let leader = room.lead(room.job("a", "", "work").envs(room.variables(&link)));
    until("it listens", || link.count("LISTEN") > 0);
    room.server.sql(
        "ALTER TABLE lead_exec_leases DROP COLUMN receipts;
         SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE application_name = 'lead-exec'",
    );
    leader.end().exits(122);
    assert!(link.connections() < 50, "{}", link.connections());
}
