//! Passwords, rights and TLS.

use super::etcdctl;
use crate::support::harness::*;
use crate::support::http::{Scripted, respond};
use crate::support::servers::{Daemon, etcd, is_healthy};
use crate::support::{free_port, http, pki::Pki};
use lead_exec::net::{Credentials, Token};
use lead_exec::store::endpoint::Endpoint;
use lead_exec::store::names::Part;

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_url_in_etcds_own_spelling_is_told_ours() {
    let room = Room::new(Kind::Etcd);
    let address = format!("127.0.0.1:{}", room.server.port);
    for command in ["status -e http://ADDRESS", "-e http://ADDRESS/ -- echo ran"] {
        room.run(&command.replace("ADDRESS", &address)).refuses(
            69,
            &format!("is etcd; write the endpoint as etcd://{address}"),
        );
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn passwords_rights_and_expiring_tokens() {
    let room = Room::on(Server::start_with(
        Kind::Etcd,
        &["--auth-token-ttl=1", "--bcrypt-cost=4"],
    ));
    let as_user = |options: &str, password: &str| {
        let mut command = room.job(
            "a",
            &format!("-e etcd://app@127.0.0.1:{} {options}", room.server.port),
            "hold go",
        );
        command.env("LEAD_EXEC_TOKEN", password);
        command
    };
    room.write("go", "");
    as_user("", "authentication is off").run().exits(0);
    for arguments in [
        "user add root:root",
        "user add app:hunter2",
        "role add app",
        "role grant-permission app --prefix readwrite room",
        "user grant-role app app",
        "auth enable",
    ] {
        etcdctl(&room, arguments);
    }
    room.run("-- echo ran").refuses(77, "etcd://USER@");
    let mut doctor = room.command(&format!(
        "doctor -e etcd://app@127.0.0.1:{}",
        room.server.port
    ));
    let said = doctor.env("LEAD_EXEC_TOKEN", "hunter2").run().exits(0);
    assert!(said.stdout.contains("etcd has one member"), "{said:?}");
    assert!(
        !as_user("", "hunter3")
            .run()
            .refuses(77, "authentication failed")
            .stderr
            .contains("hunter")
    );
    as_user("-r other", "hunter2")
        .run()
        .refuses(77, "readwrite on the prefix 'other'");
    // A name with a slash is hashed, so the right on `room` does not cover it.
    let hashed = "lxh-f1a6f1e589e5477581998abd7d8d45abeba185f4";
    for options in ["-r room/a", "-r room/a --once-per 1h"] {
        as_user(options, "hunter2")
            .run()
            .refuses(77, &format!("the prefix '{hashed}'"));
    }
    etcdctl(
        &room,
        &format!("--user root:root role grant-permission app --prefix readwrite {hashed}"),
    );
    as_user("-r room/a --once-per 1h", "hunter2")
        .run()
        .exits(0)
        .silently();

    fs::remove_file(room.path("go")).unwrap();
    fs::remove_file(room.path("beats")).unwrap();
    let mut leader = room.lead(&mut as_user("--ttl 9 --once-per 1h", "hunter2"));
    room.assert_survives(&mut leader, Duration::from_secs(9));
    room.write("go", "");
    leader.end().exits(0).silently();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn tls_with_client_certificates() {
    let (room, pki, port, plain_port) = (Room::local(), Pki::new(), free_port(), free_port());
    let mut command = etcd(
        &room.path("etcd"),
        &format!("https://127.0.0.1:{port},http://127.0.0.1:{plain_port}"),
        &[free_port()],
        0,
    );
    command.args([
        "--client-cert-auth",
        "--bcrypt-cost=4",
        "--trusted-ca-file",
        &pki.path("ca.crt"),
        "--cert-file",
        &pki.path("server.crt"),
        "--key-file",
        &pki.path("server.key"),
    ]);
    let _server = Daemon::start(command, room.path("etcd.log"), is_healthy(plain_port));
    let run = |user: &str, identity: Option<&str>| {
        let mut command = room.command(&format!(
            "-q --ttl 30 -e etcds://{user}localhost:{port} --ca-file {}",
            pki.path("ca.crt")
        ));
        command.envs(identity.into_iter().flat_map(|name| {
            [
                ("LEAD_EXEC_CERT_FILE", pki.path(&format!("{name}.crt"))),
                ("LEAD_EXEC_KEY_FILE", pki.path(&format!("{name}.key"))),
            ]
        }));
        command
            .env("LEAD_EXEC_TOKEN", "root")
            .args(["--", "true"])
            .run()
    };
    run("", Some("named")).exits(0);
    run("", None).refuses(77, "client certificate");
    for (call, body) in [
        ("user/add", json!({"name": "root", "password": "root"})),
        ("role/add", json!({"name": "root"})),
        ("user/grant", json!({"user": "root", "role": "root"})),
        ("enable", json!({})),
    ] {
        assert_eq!(
            http::call(plain_port, &format!("POST /v3/auth/{call}"), &body)
                .unwrap()
                .0,
            200
        );
    }
    run("root@", Some("named")).refuses(77, "without a CN");
    run("root@", Some("client")).exits(0);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn passing_over_silent_members_costs_no_new_login() {
    let room = Room::on(Server::start_with(Kind::Etcd, &["--bcrypt-cost=4"]));
    for arguments in [
        "user add root:root",
        "user grant-role root root",
        "auth enable",
    ] {
        etcdctl(&room, arguments);
    }
    let port = room.server.port;
    let silent = Scripted::new(move |request, out| {
        if request.head.contains("auth/authenticate") {
            respond(out, 200, "", &request.forward(port).1.to_string());
        } else {
            std::thread::sleep(Duration::from_secs(10));
        }
    });
    let working = room.link();
    // Passing over two takes longer than the silence after which a token is dropped.
    let members = [silent.port, silent.port, working.port].map(|port| format!("127.0.0.1:{port}"));
    let endpoint = Endpoint::parse(&format!("etcd://root@{}", members.join(","))).unwrap();
    let credentials = Credentials {
        token: Some(Token::Value("root".to_owned())),
        ..Credentials::default()
    };
    let store = endpoint.open(credentials).unwrap();
    block_on(store.get(lead_exec::store::Key::new(&room.name, Part::Ledger))).unwrap();
    assert_eq!(working.count("kv/range"), 1);
    assert_eq!(working.count("authenticate"), 0);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_sidecars_early_404_is_waited_out() {
    let room = Room::new(Kind::Etcd);
    let (port, ready) = (room.server.port, room.path("ready"));
    let sidecar = Scripted::new(move |request, out| {
        let (status, body) = match ready.exists() {
            true => request.forward(port),
            false => (404, Value::Null),
        };
        respond(out, status, "", &body.to_string());
    });
    let endpoint = format!("-e etcd://127.0.0.1:{}", sidecar.port);
    room.run(&format!("{endpoint} -- echo ran"))
        .refuses(69, "no v3 JSON gateway");
    let waiter = room
        .command(&format!("{endpoint} --wait 80 -- true"))
        .start();
    waiter.await_message("no v3 JSON gateway");
    room.write("ready", "");
    waiter.end().exits(0);
}
