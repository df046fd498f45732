//! What is special to MySQL and MariaDB.

use crate::support::harness::*;
use crate::support::pki::Pki;
use crate::support::{fixture, free_port};
use std::io::Write;

macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        on_network_stores!(@ mysql MySql $($test)*);
        on_network_stores!(@ mariadb MariaDb $($test)*);
    };
}

on_both!(
    the_stored_format_opens,
    names_are_exact_under_any_collation,
    time_is_utc_in_the_hour_that_a_zone_repeats,
    a_read_only_server_gives_no_win_and_no_answer_even_to_an_administrator,
    tls_is_checked_as_the_mode_says,
    certificates_from_plain_openssl_commands_are_good,
    a_failed_handshake_is_named,
    a_dump_that_locks_our_table_is_told_the_cure,
    a_user_needs_its_password_and_three_rights,
    a_job_outlives_odd_defaults_and_a_locked_row,
    old_and_new_connections_agree_on_the_epoch,
    replicas_are_sent_rows_or_we_refuse,
    a_replica_that_takes_writes_is_refused,
);

/// Runs a job that prints its term.
fn run_at(room: &Room, endpoint: &str) -> Command {
    let mut command = room.command("-n -- printenv LEASE_TERM");
    command.env("LEAD_EXEC_ENDPOINT", endpoint);
    command
}

fn url(room: &Room, login: &str, query: &str) -> String {
    format!("mysql://{login}@127.0.0.1:{}/app?{query}", room.server.port)
}

fn the_stored_format_opens(kind: Kind) {
    let server = Server::start(kind);
    let statements = fixture::read("mysql.sql");
    let create = lead_exec::store::sql::mysql::CREATE_TABLE;
    let page = fs::read_to_string(repository("docs/stores/mysql.md")).unwrap();
    assert!(statements.starts_with(create) && page.contains(create));
    server.sql(&statements);
    fixture::assert_opens(&server);
    assert!(server.audit().contains("innodb_flush_log_at_trx_commit=1"));

    server.sql("SET GLOBAL innodb_flush_log_at_trx_commit = 1");
    assert_eq!(server.audit(), "");
    server.sql("ALTER TABLE lead_exec_leases ENGINE=MyISAM");
    assert!(server.audit().contains("ENGINE=InnoDB"));

    server.sql("UPDATE lead_exec_leases SET format = 2");
    let room = Room::on(server);
    room.run("--room db/backup -- true").refuses(69, "upgrade");
}

fn names_are_exact_under_any_collation(kind: Kind) {
    let settings = [
        "--character-set-server=latin1",
        "--sql-mode=NO_BACKSLASH_ESCAPES",
    ];
    let room = Room::on(Server::start_with(kind, &settings));
    let _leader = room.leader("--room job", "work");
    room.run("--room job -n -- true").exits(75);
    for other in ["JOB", "jöb", "job\\'", "🦀", "🐘"] {
        let mut command = room.command("--once-per 1h --room");
        let ended = command.args([other, "--", "echo", "ran"]).run();
        assert_eq!(ended.exits(0).stdout, "ran\n", "{other}");
    }
    // As an administrator might have made it.
    room.server.sql(
        "DELETE FROM lead_exec_leases WHERE room <> 'job'; \
         ALTER TABLE lead_exec_leases MODIFY room VARCHAR(255) NOT NULL",
    );
    room.run("--room JOB -n -- true").refuses(69, "VARBINARY");
}

fn time_is_utc_in_the_hour_that_a_zone_repeats(kind: Kind) {
    let room = Room::on(Server::start(kind));
    // Summer time ends at 01:00 UTC, and each session's clock stands half an hour after that.
    room.server.sql(
        "INSERT INTO mysql.time_zone VALUES (1, 'N'); \
         INSERT INTO mysql.time_zone_name VALUES ('Test', 1); \
         INSERT INTO mysql.time_zone_transition_type \
           VALUES (1, 0, 3600, 0, 'W'), (1, 1, 7200, 1, 'S'); \
         INSERT INTO mysql.time_zone_transition VALUES (1, 1774746000, 1), (1, 1792890000, 0); \
         SET GLOBAL time_zone = 'Test', GLOBAL init_connect = 'SET timestamp = 1792891800'; \
         CREATE USER plain; GRANT ALL ON app.* TO plain",
    );
    let ended = run_at(&room, &url(&room, "plain", "")).run().exits(0);
    assert_eq!(ended.stdout, "1792891800000\n");
}

fn a_read_only_server_gives_no_win_and_no_answer_even_to_an_administrator(kind: Kind) {
    let room = Room::on(Server::start_with(kind, &["--read-only"]));
    room.run("--wait 2 -- echo ran")
        .exits(69)
        .says("is read-only");
    assert_eq!(room.server.sql("SHOW TABLES"), "");

    room.server.sql("SET GLOBAL read_only = 0");
    let leader = room.leader("", "work");
    let standby = room.standby();
    room.server.sql("SET GLOBAL read_only = 1");
    let rows = "SELECT * FROM lead_exec_leases";
    let before = room.server.sql(rows);
    leader.end().exits(122);
    standby.await_message("is read-only");
    room.run("status").refuses(69, "is read-only");
    room.run("--wait 2 -- echo ran").exits(69);
    assert_eq!(room.server.sql(rows), before);
    room.server.sql("SET GLOBAL read_only = 0");
    room.assert_takeover();
}

fn tls_is_checked_as_the_mode_says(kind: Kind) {
    let pki = Pki::new();
    let file = |option: &str, name| format!("{option}={}", pki.path(name));
    let ca = file("ssl-ca", "ca.crt");
    let settings = [
        &file("--ssl-ca", "ca.crt")[..],
        &file("--ssl-cert", "server.crt"),
        &file("--ssl-key", "server.key"),
    ];
    let room = Room::on(Server::start_with(kind, &settings));
    room.server.sql(
        "CREATE USER secure IDENTIFIED BY 'pw' REQUIRE SSL; CREATE USER known REQUIRE X509; \
         GRANT ALL ON app.* TO secure, known",
    );
    let run = |query: &str| run_at(&room, &url(&room, "secure:pw", query)).run();
    let by_name = |query: &str| {
        let endpoint = url(&room, "secure:pw", query).replace("127.0.0.1", "localhost");
        run_at(&room, &endpoint).run()
    };
    for query in [
        "",
        "ssl-mode=REQUIRED",
        "tls=skip-verify",
        "useSSL=true",
        "useSSL=true&enabledTLSProtocols=TLSv1.2&trustServerCertificate=true",
        r#"ssl={"minVersion":"TLSv1.2","rejectUnauthorized":false}"#,
        &ca,
    ] {
        run(query).exits(0).silently();
    }
    run("ssl-mode=DISABLED").refuses(77, "Access denied");
    run("ssl-mode=VERIFY_CA").refuses(64, "needs --ca-file");
    run(&file("ssl-ca", "own.crt")).refuses(69, "cannot trust");
    // The certificate is for `localhost` only.
    run(&format!("ssl-mode=verify_ca&{ca}")).exits(0);
    for strict in [
        "sslMode=VERIFY_IDENTITY",
        "tls=true",
        "sslaccept=strict&useSSL=false",
    ] {
        run(&format!("{strict}&{ca}")).refuses(69, "cannot trust");
        by_name(&format!("{strict}&{ca}")).exits(0);
        by_name(strict).refuses(69, "cannot trust");
    }

    // Prisma's way to name the CA.
    by_name(&format!("sslaccept=strict&{}", file("sslcert", "ca.crt"))).exits(0);
    run(&file("sslcert", "own.crt")).refuses(69, "cannot trust");

    run_at(&room, &url(&room, "known", "")).run().exits(77);
    let identity = [file("ssl-cert", "named.crt"), file("ssl-key", "named.key")];
    run_at(&room, &url(&room, "known", &identity.join("&")))
        .run()
        .exits(0);
}

fn with_certificate(kind: Kind, pki: &Pki, setting: &str) -> Room {
    let cert = format!("--ssl-cert={}", pki.path("server.crt"));
    let key = format!("--ssl-key={}", pki.path("server.key"));
    Room::on(Server::start_with(kind, &[&cert, &key, setting]))
}

fn certificates_from_plain_openssl_commands_are_good(kind: Kind) {
    let pki = Pki::new();
    pki.openssl("own root root; new server 127.0.0.1; sign server root");
    let room = with_certificate(kind, &pki, &format!("--ssl-ca={}", pki.path("root.crt")));
    let run = |ca| {
        let query = format!("ssl-mode=VERIFY_IDENTITY&ssl-ca={}", pki.path(ca));
        run_at(&room, &url(&room, "admin", &query)).run()
    };
    run("root.crt").exits(0).silently();
    run("ca.crt").refuses(69, "cannot trust");
}

fn a_dump_that_locks_our_table_is_told_the_cure(kind: Kind) {
    let room = Room::on(Server::start(kind));
    assert!(!room.server.audit().contains("--single-transaction"));
    // More than a pipe holds, so that the dump lasts until it is read.
    room.server
        .sql("CREATE TABLE notes AS SELECT REPEAT('n', 3000000) AS body");
    assert!(room.server.audit().contains("--single-transaction"));
    let dump = |option: &str| {
        let program = crate::support::servers::cache().join("mysql/bin/mysqldump");
        format!(
            "{} --no-defaults --column-statistics=0 -h 127.0.0.1 -P {} -u admin {option} app | \
             (head -c 100000 >/dev/null; work)",
            program.display(),
            room.server.port
        )
    };
    let mut leader = room.leader("", &dump("--single-transaction"));
    room.assert_survives(&mut leader, kind.ttl());
    leader.terminate();
    let ended = room.job("b", "--ttl 9", &dump("")).run();
    ended.exits(122).says("--single-transaction");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn perconas_cluster_is_seen_as_galera() {
    let room = Room::new(Kind::MariaDb);
    // There, only a session has `wsrep_on`.
    let port = crate::support::link::rewriting(room.server.port, |packet| {
        let text = String::from_utf8_lossy(packet);
        if !text.contains("wsrep_on") || text.contains("GLOBAL") {
            return packet.to_vec();
        }
        let query = b"\x03SELECT 'wsrep_on', 'ON'";
        [&[query.len() as u8, 0, 0, 0], &query[..]].concat()
    });
    let endpoint = format!("mysql://admin@127.0.0.1:{port}/app?ssl-mode=DISABLED");
    assert!(
        audit(&endpoint, &room.name)
            .concat()
            .contains("each member of this cluster")
    );
}

fn a_failed_handshake_is_named(kind: Kind) {
    let room = with_certificate(kind, &Pki::new(), "--tls-version=TLSv1.3");
    let ended = run_at(&room, &url(&room, "admin", "tls-version=TLSv1.2")).run();
    assert!(
        !ended
            .exits(69)
            .says("TLS 1.2 or 1.3")
            .stderr
            .contains("is up")
    );
}

fn a_user_needs_its_password_and_three_rights(kind: Kind) {
    let room = Room::on(Server::start(kind));
    room.server.sql(
        "CREATE USER app IDENTIFIED BY 's3cr@t/ü'; GRANT SELECT, INSERT, UPDATE ON app.* TO app",
    );
    let endpoint = |login| url(&room, login, "ssl-mode=DISABLED");
    let run = |login| run_at(&room, &endpoint(login));
    // On MySQL, the first login sends the password under the server's key.
    run("app:s3cr%40t%2Fü").run().refuses(77, "CREATE");
    room.run("-- true").exits(0);
    run("app:s3cr@t/ü").run().exits(0).silently();
    let in_query = url(&room, "app", "passwd=s3cr@t/ü");
    run_at(&room, &in_query).run().exits(0);
    for variable in ["LEAD_EXEC_TOKEN", "MYSQL_PWD"] {
        run("app").env(variable, "s3cr@t/ü").run().exits(0);
    }
    run("app").run().refuses(77, "--token-file");
    let wrong = run("app:s3cr-wrong").run().refuses(77, "Access denied");
    assert!(!wrong.stderr.contains("s3cr"));
    let too_long = "x".repeat(1000);
    run("app").env("LEAD_EXEC_TOKEN", too_long).run().exits(77);

    let mut job = room.command("-- printenv LEAD_EXEC_ENDPOINT");
    let ended = job
        .env("LEAD_EXEC_ENDPOINT", endpoint("app:s3cr@t/ü"))
        .run();
    assert!(!ended.exits(0).stdout.contains("s3cr"));
}

fn a_job_outlives_odd_defaults_and_a_locked_row(kind: Kind) {
    let settings = [
        "--autocommit=0",
        "--wait-timeout=1",
        "--transaction-isolation=SERIALIZABLE",
    ];
    let room = Room::on(Server::start_with(kind, &settings));
    let mut leader = room.leader("--ttl 9 --grace 0", "work");
    let _standby = room.standby();
    room.server
        .sql("BEGIN; SELECT * FROM lead_exec_leases FOR UPDATE; DO SLEEP(3); COMMIT");
    room.assert_survives(&mut leader, Duration::from_secs(9));
}

fn replicas_are_sent_rows_or_we_refuse(kind: Kind) {
    let settings = ["--log-bin=log", "--server-id=1", "--binlog-format=MIXED"];
    let room = Room::on(Server::start_with(kind, &settings));
    room.run("--once-per 1h -- true").exits(0).silently();
    let log = room.server.sql("SHOW BINLOG EVENTS");
    let mut statements = log.lines().filter(|event| event.contains("\tQuery\t"));
    assert!(
        !statements.any(|event| event.contains("read_only")),
        "{log}"
    );
    assert!(log.contains("Write_rows") && log.contains("Update_rows"));

    room.server.sql("SET GLOBAL binlog_format = STATEMENT");
    room.run("-- echo ran").refuses(69, "ROW or MIXED");
    let delayed = room.run("--campaign-delay 1 -- echo ran");
    delayed.refuses(69, "ROW or MIXED");
    assert!(room.run("doctor").exits(69).stdout.contains("ROW or MIXED"));
    let accepting = url(&room, "admin", "accept_loss=true");
    run_at(&room, &accepting).run().exits(0).silently();
}

fn a_replica_that_takes_writes_is_refused(kind: Kind) {
    let primary = Room::on(Server::primary(kind));
    primary.run("-- true").exits(0);
    let room = Room::on(primary.server.replica());
    let rows = "SELECT * FROM lead_exec_leases";
    for command in ["-- echo ran", "pause"] {
        room.run(command).refuses(69, "name the primary");
    }
    room.run("status");
    assert!(room.server.audit().contains("name the primary"));
    // Our row would stop it when it is started again.
    room.server.sql("STOP REPLICA SQL_THREAD");
    room.run("-- echo ran").refuses(69, "name the primary");
    assert_eq!(room.server.sql(rows), primary.server.sql(rows));
    room.server.promote();
    room.run("-- true").exits(0);
}

fn old_and_new_connections_agree_on_the_epoch(kind: Kind) {
    let room = Room::on(Server::start(kind));
    let _leader = room.leader("", "work");
    let _standby = room.standby();
    room.server
        .sql("SET GLOBAL innodb_flush_log_at_trx_commit = 1");
    room.run("-r other --wait 40 -- true").exits(0);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn doctor_names_replication_that_can_lose_a_write() {
    let primary = Server::primary(Kind::MariaDb);
    let _replica = primary.replica();
    let names_lag = || primary.audit().contains("semi-synchronous");
    assert!(names_lag());
    primary.sql("SET GLOBAL rpl_semi_sync_master_enabled = ON");
    assert!(names_lag() && primary.audit().contains("sync_binlog=1"));
    primary.sql(
        "SET GLOBAL rpl_semi_sync_master_timeout = 86400000, GLOBAL sync_binlog = 1, \
         GLOBAL innodb_flush_log_at_trx_commit = 1",
    );
    assert_eq!(primary.audit(), "");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn the_urls_of_applications_name_one_store() {
    let room = Room::new(Kind::MariaDb);
    let _leader = room.leader("", "work");
    let host = format!("127.0.0.1:{}", room.server.port);
    let socket = room.server.path("socket");
    for endpoint in [
        format!("mariadb://admin@{host}/app/"),
        format!("MySQL://admin:@{host}/app?charset=utf8mb4&connection_limit=5"),
        format!("mysql2://admin@{host}/app?encoding=utf8&reconnect=true&pool=5"),
        format!("mysql+pymysql://admin@{host}/app"),
        format!("mysql://admin@tcp({host})/app?parseTime=true&loc=Local"),
        format!("jdbc:mysql://{host}/app?user=admin&useSSL=false&serverTimezone=UTC"),
        format!("jdbc:mysql://{host}/app?user=admin&socketTimeout=9&createDatabaseIfNotExist=true"),
        format!(
            "jdbc:mysql://{host}/app?user=admin&allowPublicKeyRetrieval=true&databaseTerm=SCHEMA"
        ),
        format!("mysql://admin@{host}/app?socket_timeout=5&supportBigNumbers=true&ssl_disabled=1"),
        format!("mysql://admin@localhost/app?socket={}", socket.display()),
    ] {
        run_at(&room, &endpoint).run().exits(75);
    }
    let run = |rest: &str| run_at(&room, &format!("mysql://admin@{host}/{rest}")).run();
    run("app?ssl-mode=REQUIRED").refuses(69, "does not offer TLS");
    run("other").refuses(69, "Unknown database");
}

#[test]
fn a_bad_url_is_refused_without_its_password() {
    let room = Room::local();
    for (rest, words) in [
        ("u:s3cret@127.0.0.1", "no database"),
        ("127.0.0.1/app", "no user"),
        ("u:s3cret@/app", "no server"),
        ("u:s3cret@127.0.0.1:1,127.0.0.1:2/app", "name one server"),
        ("u:s3cret@127.0.0.1:99999/app", "a port is a number"),
        ("u:s3cret/app", "a port is a number"),
        ("u:s3cret@127.0.0.1/app?ssl-mode=maybe", "VERIFY_IDENTITY"),
        ("u:s3cret@127.0.0.1/app?ssl-mod=REQUIRED", "is not known"),
        ("u:s3cret@127.0.0.1/app?socksProxyHost=h", "is not known"),
        ("u:s3cret@127.0.0.1/app?port=1", "is not known"),
        ("u:s3cret@127.0.0.1/app?tls-version=TLSv1.1", "TLSv1.2"),
    ] {
        let ended = run_at(&room, &format!("mysql://{rest}")).run();
        assert!(!ended.refuses(64, words).stderr.contains("s3cret"));
    }
}

#[test]
fn what_is_not_mysql_is_refused() {
    let room = Room::local();
    let status_at = |port| room.run(&format!("status -e mysql://u@127.0.0.1:{port}/app"));
    status_at(free_port()).refuses(69, "cannot reach MySQL");
    let greetings: [&[u8]; 3] = [b"SSH-2.0-OpenSSH\r\n", b"\x02\0\0\0\x0a\0", b"\0\0\0\0"];
    for greeting in greetings {
        let (listener, port) = crate::support::listen();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let _ = stream.write_all(greeting);
            }
        });
        status_at(port).refuses(69, "does not speak MySQL");
    }
}
