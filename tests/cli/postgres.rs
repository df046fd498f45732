//! PostgreSQL's own traps.

use crate::support::harness::*;
use crate::support::servers::{Daemon, as_server_user, give_to_server_user, listens};
use crate::support::{free_port, pki::Pki};
use std::os::unix::fs::PermissionsExt;

fn private_room() -> Room {
    Room::on(Server::start(Kind::Postgres))
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn passwords_and_rights() {
    let room = private_room();
    let url = |login: &str| format!("postgres://{login}@127.0.0.1:{}/postgres", room.server.port);
    let run = |login, variable: &str, password| {
        room.command(&format!("-e {} -- true", url(login)))
            .env(variable, password)
            .run()
    };
    room.server.sql("CREATE ROLE app LOGIN PASSWORD 'hunter@2'");
    run("app", "UNUSED", "").refuses(77, "wants a password");
    assert!(
        !run("app:hunter3", "UNUSED", "")
            .refuses(77, "authentication failed")
            .stderr
            .contains("hunter")
    );
    run("app", "PGPASSWORD", "hunter@2").refuses(77, "permission denied for schema public");

    let page = fs::read_to_string(repository("docs/stores/postgresql.md")).unwrap();
    room.server.sql(
        page.split("```sql")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap(),
    );
    run("app", "PGPASSWORD", "hunter@2").exits(0).silently();
    run("app", "LEAD_EXEC_TOKEN", "hunter@2").exits(0);
    let show = "env; cat /proc/$PPID/cmdline /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/cmdline";
    let by_argument = room
        .job(
            "a",
            &format!("-v --endpoint={}", url("app:hunter%402")),
            show,
        )
        .run();
    let by_variable = room
        .job("a", "-v", show)
        .env("LEAD_EXEC_ENDPOINT", url("app") + "?password=hunter@2")
        .run();
    for ended in [by_argument.exits(0), by_variable.exits(0)] {
        assert!(
            ended.stdout.contains(&url("app")) && !format!("{ended:?}").contains("hunter"),
            "{ended:?}"
        );
    }
    room.server
        .sql("REVOKE UPDATE ON lead_exec_leases FROM app");
    run("app", "PGPASSWORD", "hunter@2").refuses(77, "UPDATE on lead_exec_leases");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn urls_mean_what_they_do_to_libpq() {
    let room = Room::new(Kind::Postgres);
    let (port, socket, silent) = (
        room.server.port,
        room.server.path("").display().to_string(),
        room.link(),
    );
    silent.set(Mode::BlackHole);
    let urls = [
        format!("postgresql:///postgres?host={socket}&port={port}&user=admin&sslmode=require"),
        format!(
            "postgres://admin@{}:{port}/postgres",
            socket.replace('/', "%2F")
        ),
        format!("postgres://admin@127.0.0.1/postgres?port={port}&connect_timeout=5"),
        format!(
            "postgres://admin@127.0.0.1:{},127.0.0.1:{port}/postgres?target_session_attrs=read-write",
            silent.port
        ),
    ];
    urls.iter().for_each(|url| {
        _ = room
            .run(&format!("--ttl 30 -e {url} -- true"))
            .exits(0)
            .silently()
    });
    room.run(&format!(
        "-e postgres://admin@127.0.0.1:{port}/missing -- echo"
    ))
    .refuses(69, "does not exist");
    room.run(&format!(
        "-e postgres://admin@127.0.0.1:{port}/postgres?sslmode=require -- echo"
    ))
    .refuses(69, "does not offer TLS");
    room.run("-e postgres://127.0.0.1/db?sslmode=maybe -- echo")
        .refuses(64, "sslmode must be");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn sslmode_means_what_it_does_to_libpq() {
    let pki = Pki::new();
    give_to_server_user(pki.path("server.key").as_ref());
    fs::set_permissions(pki.path("server.key"), PermissionsExt::from_mode(0o600)).unwrap();
    let files = [
        format!("--ssl_cert_file={}", pki.path("server.crt")),
        format!("--ssl_key_file={}", pki.path("server.key")),
    ];
    let room = Room::on(Server::start_with(
        Kind::Postgres,
        &["--ssl=on", &files[0], &files[1]],
    ));
    room.server
        .sql("CREATE ROLE tlsonly LOGIN SUPERUSER PASSWORD 'p'");
    let (ca, other) = (
        format!("&sslrootcert={}", pki.path("ca.crt")),
        format!("&sslrootcert={}", pki.path("own.crt")),
    );
    let cases = [
        ("127.0.0.1", "disable", "", 77),
        ("127.0.0.1", "allow", "", 0),
        ("127.0.0.1", "prefer", "", 0),
        ("127.0.0.1", "prefer", &other, 69),
        ("127.0.0.1", "require", "", 0),
        ("127.0.0.1", "require", &other, 69),
        ("127.0.0.1", "verify-ca", "", 64),
        ("127.0.0.1", "verify-ca", &ca, 0),
        ("127.0.0.1", "verify-full", &ca, 69),
        ("localhost", "verify-full", "", 69),
        ("localhost", "verify-full", &ca, 0),
    ];
    for (host, mode, roots, code) in cases {
        let ended = room.run(&format!(
            "--ttl 30 -e postgres://tlsonly:p@{host}:{}/postgres?sslmode={mode}{roots} -- true",
            room.server.port
        ));
        assert_eq!(
            ended.status.code(),
            Some(code),
            "{host} {mode} {roots}: {ended:?}"
        );
    }
    room.command("-- echo ran")
        .env("PGSSLMODE", "verify-full")
        .run()
        .refuses(69, "cannot trust");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn racers_take_turns_through_pgbouncer_under_a_serializable_default() {
    let (room, port) = (
        Room::on(Server::start_with(
            Kind::Postgres,
            &["--default_transaction_isolation=serializable"],
        )),
        free_port(),
    );
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={} user=admin\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 4\n",
        room.server.port
    );
    fs::write(room.server.path("pgbouncer.ini"), settings).unwrap();
    let mut command = as_server_user("pgbouncer");
    command.arg(room.server.path("pgbouncer.ini"));
    let _pooler = Daemon::start(command, room.path("pgbouncer.log"), listens(port));
    // Stray notifications of the room must not be taken for proof that all of them arrive.
    let stray = format!(
        "for n in {{1..100}}; do echo \"NOTIFY lead_exec, '{}'; SELECT pg_sleep(0.005);\"; done",
        room.name
    );
    let _noise = room
        .shell(&format!("{stray} | psql $LEAD_EXEC_ENDPOINT"))
        .start();
    // No other arrives, and the lease is long, so only polling can hand over.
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
fn dropping_the_table_is_a_loss_and_the_term_still_rises() {
    let room = private_room();
    let leader = room.leader("", "work");
    let _standby = room.standby();
    room.server.sql("DROP TABLE lead_exec_leases");
    leader.end().exits(122).says("no longer ours");
    room.assert_takeover();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_client_that_freezes_in_mid_campaign_does_not_block_the_leader() {
    let room = Room::new(Kind::Postgres);
    let mut leader = room.leader("", "work");
    let link = room.link();
    link.set(Mode::SlowReplies(Duration::from_millis(300)));
    let rival = room
        .job("b", "--ttl 30", "work")
        .envs(room.variables(&link))
        .start();
    until("its losing write is sent", || link.count("INSERT") > 0);
    rival.signal(Signal::SIGSTOP);
    room.assert_survives(&mut leader, Kind::Postgres.ttl());
}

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
