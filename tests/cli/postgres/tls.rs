//! TLS, beside psql.

use super::*;
use crate::support::pki::Pki;
use crate::support::servers::give_to_server_user;
use std::os::unix::fs::PermissionsExt;

/// Its server shows the certificate `server` of `pki`.
fn tls_room(pki: &Pki, settings: &[&str]) -> Room {
    protect_key(pki);
    let cert = format!("--ssl_cert_file={}", pki.path("server.crt"));
    let key = format!("--ssl_key_file={}", pki.path("server.key"));
    // With fsync, a restart for a new certificate is not waited out.
    let usual = [
        "--ssl=on",
        "--log_connections=on",
        "--fsync=on",
        &cert,
        &key,
    ];
    room_with(&[&usual, settings].concat())
}

fn protect_key(pki: &Pki) {
    give_to_server_user(pki.path("server.key").as_ref());
    fs::set_permissions(pki.path("server.key"), PermissionsExt::from_mode(0o600)).unwrap();
}

fn url_of(room: &Room, host: &str, query: &str) -> String {
    let port = room.server.port;
    format!("postgres://admin@{host}:{port}/postgres?hostaddr=127.0.0.1&{query}")
}

fn put_in_home(room: &Room, name: &str, source: String) {
    fs::create_dir_all(room.path(".postgresql")).unwrap();
    let path = room.path(".postgresql").join(name);
    fs::copy(source, &path).unwrap();
    fs::set_permissions(path, PermissionsExt::from_mode(0o600)).unwrap();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn sslmode_means_what_it_does_to_libpq() {
    let pki = Pki::new();
    let room = tls_room(&pki, &[]);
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
fn certificates_from_plain_openssl_commands_are_judged_as_psql_judges_them() {
    let pki = Pki::new();
    let room = tls_room(&pki, &[]);
    pki.openssl("own root root; own rival root");
    let v3 =
        |extension| format!("new server db.test; sign server root -extfile <(echo {extension})");
    let below = |extension| {
        format!(
            "new mid mid; sign mid root -extfile <(echo {extension})
             new server db.test; sign server mid; cat mid.crt >>server.crt"
        )
    };
    let signed = "new server db.test; sign server root";
    let rsa = "openssl req -nodes -newkey rsa:2048 -keyout server.key -out server.csr \
               -subj '/CN=*.test.test'; sign server root";
    // How it is made, the CA that we name, the host, and whether it is good.
    let cases: [(&str, &str, &str, bool); 14] = [
        (signed, "root", "db.test", true),
        (signed, "root", "other.test", false),
        (signed, "rival", "db.test", false),
        (&format!("{signed} -days -1"), "root", "db.test", false),
        (rsa, "root", "db.test.test", true),
        (rsa, "root", "a.db.test.test", false),
        ("own server db.test", "server", "db.test", true),
        ("own server 127.0.0.1", "server", "127.0.0.1", true),
        (
            "own server db.test -CA root.crt -CAkey root.key",
            "root",
            "db.test",
            true,
        ),
        (&v3("basicConstraints=CA:FALSE"), "root", "db.test", true),
        (
            &v3("subjectAltName=DNS:other.test"),
            "root",
            "db.test",
            false,
        ),
        (&v3("extendedKeyUsage=clientAuth"), "root", "db.test", false),
        (&below("basicConstraints=CA:TRUE"), "root", "db.test", true),
        (
            &below("basicConstraints=CA:FALSE"),
            "root",
            "db.test",
            false,
        ),
    ];
    for (script, ca, host, is_good) in cases {
        pki.openssl(script);
        protect_key(&pki);
        room.server.restart();
        let ca = pki.path(&format!("{ca}.crt"));
        for version in ["TLSv1.2", "TLSv1.3"] {
            let query =
                format!("sslmode=verify-full&sslrootcert={ca}&ssl_max_protocol_version={version}");
            let agreed = agrees_with_psql(&room, &url_of(&room, host, &query), &[]);
            assert_eq!(agreed, is_good, "{script}, for {host}");
        }
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn root_crt_is_trusted_and_a_mismatch_warns() {
    let pki = Pki::new();
    let room = tls_room(&pki, &[]);
    let url = |mode| url_of(&room, "localhost", &format!("sslmode={mode}"));
    put_in_home(&room, "root.crt", pki.path("ca.crt"));
    for mode in ["prefer", "require", "verify-ca", "verify-full"] {
        assert!(agrees_with_psql(&room, &url(mode), &[]));
        run_at(&room, &url(mode)).run().exits(0).silently();
    }
    for wrong in ["own.crt", "own.key"] {
        put_in_home(&room, "root.crt", pki.path(wrong));
        psql_at(&room, &url("require")).run().exits(2);
        let ended = run_at(&room, &url("require")).run();
        ended.exits(0).says("root.crt does not vouch for");
        run_at(&room, &url("verify-full"))
            .run()
            .refuses(69, "cannot trust");
        run_at(&room, &url("disable")).run().exits(0).silently();
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn the_client_certificate_in_the_home_folder_is_shown_but_never_in_the_way() {
    let pki = Pki::new();
    pki.openssl("own root root; new client bearer; sign client root");
    let room = tls_room(&pki, &[&format!("--ssl_ca_file={}", pki.path("root.crt"))]);
    room.server.sql("CREATE ROLE bearer LOGIN SUPERUSER");
    let rules = "host all admin all trust\nhostssl all bearer all cert\n";
    fs::write(room.server.path("db/pg_hba.conf"), rules).unwrap();
    room.server.restart();
    let url = url_of(&room, "localhost", "sslmode=require&user=bearer");
    assert!(!agrees_with_psql(&room, &url, &[]));
    let (cert, key) = (pki.path("client.crt"), pki.path("client.key"));
    assert!(agrees_with_psql(
        &room,
        &url,
        &[("PGSSLCERT", &cert), ("PGSSLKEY", &key)]
    ));
    let pipes = format!("--cert-file <(cat {cert}) --key-file <(cat {key})");
    let script = format!("lead-exec -e '{url}' {pipes} -- true");
    room.shell(&script).run().exits(0);
    put_in_home(&room, "postgresql.crt", cert);
    put_in_home(&room, "postgresql.key", key);
    assert!(agrees_with_psql(&room, &url, &[]));
    run_at(&room, &format!("{url}&sslcertmode=disable"))
        .run()
        .exits(77);

    put_in_home(&room, "postgresql.crt", pki.path("named.crt"));
    put_in_home(&room, "postgresql.key", pki.path("named.key"));
    let url = url_of(&room, "localhost", "sslmode=require");
    run_at(&room, &url).run().exits(0).silently();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn prefer_goes_without_tls_if_the_handshake_fails() {
    let pki = Pki::new();
    let room = tls_room(&pki, &["--ssl_min_protocol_version=TLSv1.3"]);
    let url = url_of(&room, "localhost", "ssl_max_protocol_version=TLSv1.2");
    assert!(agrees_with_psql(&room, &url, &[]));
    let mut command = room.command(&format!("status -e {url}&sslmode=require"));
    command.run().exits(69);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn drivers_that_check_the_certificate_make_us_check_it() {
    let pki = Pki::new();
    let room = tls_room(&pki, &[]);
    let place = format!("localhost:{}/postgres?user=admin", room.server.port);
    let ca = pki.path("ca.crt");
    let lax = "sslfactory=org.postgresql.ssl.NonValidatingFactory";
    for (url, code) in [
        (format!("jdbc:postgresql://{place}&ssl=true"), 69),
        (
            format!("jdbc:postgresql://{place}&ssl=true&sslrootcert={ca}"),
            0,
        ),
        (format!("jdbc:postgresql://{place}&ssl=true&{lax}"), 0),
        (format!("postgres://{place}&ssl=true"), 0),
        (format!("postgres://{place}&sslmode=verify-full&ssl=1"), 69),
        (format!("postgres://{place}&sslaccept=strict"), 69),
        (
            format!("postgres://{place}&sslaccept=strict&sslcert={ca}"),
            0,
        ),
    ] {
        run_at(&room, &url).run().exits(code);
    }
}

/// PostgreSQL 17 takes such a handshake only with this name in it.
#[test]
fn a_direct_handshake_comes_first_and_names_the_protocol() {
    let (listener, port) = crate::support::listen();
    let room = Room::local();
    let url = format!(
        "{}?sslmode=require&sslnegotiation=direct",
        url_at("admin", port)
    );
    let _client = run_at(&room, &url).start();
    let (mut socket, _) = listener.accept().unwrap();
    let mut acceptor = rustls::server::Acceptor::default();
    let accepted = wait_for("it has said hello", || {
        acceptor.read_tls(&mut socket).unwrap();
        acceptor.accept().unwrap()
    });
    let protocols: Vec<_> = accepted.client_hello().alpn().unwrap().collect();
    assert_eq!(protocols, [b"postgresql"]);
}
