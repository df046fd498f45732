//! The ways to write an endpoint.

use super::*;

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
            "postgres://admin@127.0.0.1:{},127.0.0.1:{port}/postgres\
             ?target_session_attrs=read-write",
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

/// A room whose server has the database `my db` and the role `me@corp`, and a function that fills
/// in the server's `PORT` and `FOLDER`, and a port that is `DEAD`.
fn room_for_strings() -> (Room, impl Fn(&str) -> String) {
    let room = room_with(&["--log_connections=on"]);
    room.server.sql("CREATE DATABASE \"my db\"");
    room.server
        .sql("CREATE ROLE \"me@corp\" LOGIN SUPERUSER PASSWORD 'it''s a+b'");
    let port = room.server.port.to_string();
    let folder = room.server.path("").display().to_string();
    let dead = free_port().to_string();
    let fill = move |text: &str| {
        let text = text.replace("PORT", &port).replace("DEAD", &dead);
        text.replace("FOLDER", &folder)
    };
    (room, fill)
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn where_psql_connects_so_do_we() {
    let (room, fill) = room_for_strings();
    let services = "# note\n[other]\nport=1\n[jobs]\nhost=127.0.0.1\nport=PORT\nuser=admin\n\
                    dbname=my db\n[last]\nport=2\n";
    room.write(".pg_service.conf", &fill(services));
    let good = [
        "host=127.0.0.1 port=PORT user=admin dbname=postgres",
        r"host = 127.0.0.1  port='PORT' user=me@corp password='it\'s a+b' dbname=my\ db",
        "host=FOLDER port=PORT user=admin dbname=missing dbname=postgres sslmode=verify-full",
        "hostaddr=127.0.0.1 port=PORT user=admin dbname=postgres",
        "host=a,b hostaddr=127.0.0.1,127.0.0.1 port=DEAD,PORT user=admin dbname=postgres",
        "service=jobs",
        "postgres:///postgres?service=jobs",
        "postgres://me%40corp:it's%20a+b@127.0.0.1:PORT/my%20db",
        "postgres://127.0.0.1:PORT/?user=me@corp&password=it's%20a+b&dbname=my%20db",
        "postgres://admin@127.0.0.1:DEAD,localhost:PORT/postgres",
    ];
    for text in good {
        assert!(agrees_with_psql(&room, &fill(text), &[]), "{text}");
    }
    let queries = [
        "target_session_attrs=primary",
        "target_session_attrs=prefer-standby",
        "keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=5",
        "keepalives=0&tcp_user_timeout=9000&connect_timeout=2147483647",
        "gssencmode=disable&krbsrvname=x&gsslib=gssapi",
        "client_encoding=auto&application_name=x&fallback_application_name=y",
        "options=-c%20work_mem%3D8MB&channel_binding=prefer&replication=false",
        "sslcompression=0&sslsni=0&sslpassword=x&ssl_min_protocol_version=TLSv1.2&requiressl=0",
    ];
    let with = |query| fill(&format!("postgres://admin@127.0.0.1:PORT/postgres?{query}"));
    for query in queries {
        assert!(agrees_with_psql(&room, &with(query), &[]), "{query}");
    }
    let bad = [
        "ssl=true",
        "requiressl=1",
        "channel_binding=require",
        "gssencmode=require",
        "target_session_attrs=standby",
        "sslmod=require",
        "service=missing",
        "connect_timeout=99999999999999999999",
        "port=65536",
        "user=a%00b",
        "ssl_max_protocol_version=TLSv1",
    ];
    for query in bad {
        assert!(!agrees_with_psql(&room, &with(query), &[]), "{query}");
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn the_urls_of_applications_reach_their_database_and_its_default_table() {
    let (room, fill) = room_for_strings();
    let urls = [
        "postgresql+psycopg2://admin@127.0.0.1:PORT/my%20db",
        "postgresql+asyncpg://admin@127.0.0.1:PORT/my%20db?ssl=prefer\
         &prepared_statement_cache_size=0",
        "postgresql+psycopg://admin@/my%20db?host=127.0.0.1:PORT&host=127.0.0.1:DEAD",
        "jdbc:postgresql://127.0.0.1:PORT/my%20db?ApplicationName=a\
         &user=me@corp&password=it's+a%2Bb",
        "jdbc:postgresql://:PORT/my%20db?user=admin&currentSchema=app&ssl=false&connectTimeout=9",
        "postgresql://admin@127.0.0.1:PORT/my%20db?schema=app&connection_limit=1&pgbouncer=true",
        "postgres://admin@127.0.0.1:PORT/my%20db?supa=base-pooler.x\
         &workaround=supabase-pooler.vercel",
        "postgis://admin@127.0.0.1:PORT/my%20db?pool=5&encoding=unicode",
    ];
    let plain = fill("postgres://admin@127.0.0.1:PORT/my%20db");
    let mut command = room.job("a", "--ttl 300", "work");
    let _leader = room.lead(command.env("LEAD_EXEC_ENDPOINT", plain));
    for url in urls {
        room.run(&format!("status -e {}", fill(url)))
            .exits(0)
            .silently();
    }
}

#[test]
fn what_would_be_unsafe_to_ignore_is_refused_by_name() {
    let room = Room::local();
    for query in [
        "require_auth=scram-sha-256",
        "requirepeer=postgres",
        "sslcrl=root.crl",
        "sslcrldir=crls",
        "sslcertmode=require",
        "sslidentity=me.p12",
        "sslfactory=my.Factory",
        "sslnegotiation=direct",
        "gssencmode=require",
        "replication=database",
        "target_session_attrs=read-only",
        "keepalives_count=4294967296",
        "lease_schema=pg_catalog",
    ] {
        let url = format!("{}?{query}", url_at("admin", free_port()));
        let (name, _) = query.split_once('=').unwrap();
        run_at(&room, &url).run().refuses(64, name);
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn no_variable_moves_a_fleet_to_another_database() {
    let (room, fill) = room_for_strings();
    room.server.sql("CREATE DATABASE admin");
    room.write(".pg_service.conf", "[jobs]\ndbname=postgres\n");
    let url = fill("postgres://admin@127.0.0.1:PORT");
    let variables = [
        ("PGDATABASE", "postgres"),
        ("PGSERVICE", "jobs"),
        ("PGOPTIONS", "-c search_path=missing"),
    ];
    let login = login_of(&room, run_at(&room, &url).envs(variables));
    assert_eq!(login.unwrap(), "user=admin database=admin");
    let mut command = run_at(&room, &fill("host=127.0.0.1 port=PORT user=admin"));
    command
        .envs(variables)
        .run()
        .refuses(64, "psql would read PGDATABASE");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn the_largest_values_do_no_harm() {
    let room = Room::new(Kind::Postgres);
    let names =
        "keepalives_idle keepalives_interval keepalives_count tcp_user_timeout connect_timeout";
    for value in [i32::MAX, i32::MIN] {
        let query: String = names
            .split(' ')
            .map(|name| format!("&{name}={value}"))
            .collect();
        let url = format!("{}?{query}", url_at("admin", room.server.port));
        run_at(&room, &url).run().exits(0).silently();
    }
}

#[test]
#[ignore = "needs root"]
fn a_uid_with_no_name_is_told_to_name_a_user_as_root() {
    let as_nobody = "setpriv --reuid 43213 --inh-caps +dac_override --ambient-caps +dac_override";
    let options = format!("-e postgres://127.0.0.1:{}/db", free_port());
    let room = Room::local();
    let mut command = room.job_under(as_nobody, "a", &options, "work");
    command.run().refuses(64, "our UID has no name");
}
