//! Where passwords come from, and where they must not go.

use super::*;
use std::os::unix::fs::PermissionsExt;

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
    run("app", "PGPASSWORD", "hunter@2").refuses(77, "the role app cannot create it");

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

fn write_private(room: &Room, name: &str, text: &str) {
    room.write(name, text);
    fs::set_permissions(room.path(name), PermissionsExt::from_mode(0o600)).unwrap();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn the_password_file_is_read_as_psql_reads_it() {
    let room = room_with(&["--log_connections=on"]);
    let port = room.server.port;
    room.server
        .sql(r"CREATE ROLE app LOGIN SUPERUSER PASSWORD 'a:b\c'");
    let url = url_at("app", port);
    let files = [
        (r"127.0.0.1:PORT:postgres:app:a\:b\\c", true),
        ("# note\r\nother:*:*:*:no\r\n*:*:*:*:a\\:b\\\\c\r\n", true),
        (r"*:*:*:app:a\:b\\c:ignored", true),
        ("*:*:*:*:first\n*:*:*:*:a\\:b\\\\c", false),
        (r"localhost:*:*:*:a\:b\\c", false),
        (r"*:1:*:*:a\:b\\c", false),
        (r"*:*:app:*:a\:b\\c", false),
        (r"\*:*:*:*:a\:b\\c", false),
        ("*:*:*:app", false),
    ];
    for (text, works) in files {
        write_private(&room, ".pgpass", &text.replace("PORT", &port.to_string()));
        assert_eq!(agrees_with_psql(&room, &url, &[]), works, "{text}");
    }
    write_private(&room, "own", r"*:*:*:*:a\:b\\c");
    assert!(agrees_with_psql(&room, &url, &[("PGPASSFILE", "own")]));
    let url = format!("{url}?passfile=own");
    assert!(agrees_with_psql(&room, &url, &[("PGPASSFILE", "none")]));
    assert!(!agrees_with_psql(&room, &url, &[("PGPASSWORD", "wrong")]));
    fs::set_permissions(room.path("own"), PermissionsExt::from_mode(0o644)).unwrap();
    assert!(!agrees_with_psql(&room, &url, &[]));
    run_at(&room, &url).run().refuses(77, "chmod 600");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_pipe_in_the_place_of_one_of_libpqs_files_is_passed_over() {
    let room = Room::new(Kind::Postgres);
    let script = "mkdir .postgresql && \
                  mkfifo -m 600 .pgpass .postgresql/{root.crt,postgresql.crt,postgresql.key}";
    room.shell(script).run().exits(0);
    room.run("-- true").exits(0).silently();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn the_job_never_sees_a_password_in_any_form_of_endpoint() {
    let room = Room::new(Kind::Postgres);
    let port = room.server.port;
    let show = "env; cat /proc/$PPID/cmdline /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/cmdline";
    for endpoint in [
        format!("password = 'a hunter@2' host=127.0.0.1 port={port} user=admin dbname=postgres"),
        format!("jdbc:postgresql://127.0.0.1:{port}/postgres?user=admin&password=hunter@2"),
        format!("postgresql+asyncpg://admin:hunter2@127.0.0.1:{port}/postgres"),
    ] {
        let mut by_variable = room.job("a", "-v", show);
        by_variable.env("LEAD_EXEC_ENDPOINT", &endpoint);
        let mut by_argument = room.command("-v");
        by_argument.args(["-e", &endpoint, "--", "sh", "-c", show]);
        for mut command in [by_variable, by_argument] {
            let ended = command.run().exits(0);
            assert!(!format!("{ended:?}").contains("hunter"), "{ended:?}");
        }
    }
}
