//! What is special to Redis and Valkey.

macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        on_network_stores!(@ redis Redis $($test)*);
        on_network_stores!(@ valkey Valkey $($test)*);
    };
}

mod failover;

use crate::support::harness::*;
use crate::support::pki::Pki;
use crate::support::{fixture, free_port};
use std::collections::HashMap;

on_both!(
    the_stored_format_opens,
    a_cluster_is_refused_by_name,
    a_restart_without_persistence_is_waited_out,
    a_flush_is_waited_out,
    eviction_is_refused_and_a_full_server_still_renews,
    a_user_needs_its_password_and_the_documented_rights,
);

fn run_at(room: &Room, endpoint: &str) -> Command {
    let mut command = room.command("-n -- echo ran");
    command.env("LEAD_EXEC_ENDPOINT", endpoint);
    command
}

fn the_stored_format_opens(kind: Kind) {
    let server = Server::start(kind);
    let keys: HashMap<String, HashMap<String, String>> =
        serde_json::from_str(&fixture::read("redis.json")).unwrap();
    for (key, fields) in &keys {
        for (field, value) in fields {
            server.redis(&["HSET", key, field, value]);
        }
    }
    fixture::assert_opens(&server);
    assert_eq!(server.audit(), "");

    let room = Room::on(server);
    let key = "lead-exec:db/backup";
    let run = || room.run("--room db/backup -- true");
    room.server.redis(&["HSET", key, "format", "2"]);
    run().refuses(69, "upgrade");
    room.server
        .redis(&["HSET", key, "format", "1", "term", "x"]);
    run().refuses(69, "malformed");
    room.server.redis(&["SET", key, "x"]);
    run().refuses(69, "must be left to lead-exec");
}

fn a_cluster_is_refused_by_name(kind: Kind) {
    let bus = free_port().to_string();
    let settings = ["--cluster-enabled", "yes", "--cluster-port", &bus];
    let room = Room::on(Server::forgetful_redis(kind, &settings));
    room.run("-- echo ran")
        .refuses(69, "Redis Cluster is not supported");
}

/// A new candidate, which has never seen the leader, comes right after `forget`.
fn forgetting_is_waited_out(kind: Kind, forget: impl Fn(&Server)) {
    let room = Room::on(Server::forgetful_redis(kind, &[]));
    let link = room.link();
    let leader = room.lead(
        room.job("a", "--grace 0", "work")
            .envs(room.variables(&link)),
    );
    // So the leader works on until its deadline.
    link.set(Mode::BlackHole);
    forget(&room.server);
    let standby = room.job("b", "", "work").start();
    // While the old job works, the room must not be called vacant.
    let is_held = !room.status()["leader"].is_null();
    assert!(is_held || room.job_processes("a").is_empty());
    standby.await_message("may have forgotten a lease");
    room.assert_takeover();
    leader.end().exits(122);
    assert!(room.server.audit().contains("appendonly yes"));
}

fn a_restart_without_persistence_is_waited_out(kind: Kind) {
    forgetting_is_waited_out(kind, Server::restart);
}

fn a_flush_is_waited_out(kind: Kind) {
    forgetting_is_waited_out(kind, |server| _ = server.redis(&["FLUSHALL"]));
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_pause_waits_for_a_job_whose_lease_was_forgotten() {
    let room = Room::on(Server::forgetful_redis(Kind::Redis, &[]));
    let link = room.link();
    let mut job = room.job("a", "--grace 0", "work");
    let leader = room.lead(job.envs(room.variables(&link)));
    link.set(Mode::BlackHole);
    room.server.restart();
    room.run("pause --create").exits(0);
    let count = room.beats().len();
    leader.end().exits(122);
    assert_eq!(room.beats().len(), count);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_pause_that_any_crash_would_end_is_refused() {
    let room = Room::on(Server::forgetful_redis(Kind::Redis, &[]));
    room.run("-- true").exits(0);
    let pause = format!(
        "pause --create -e redis://127.0.0.1:{}?max_ttl=5",
        room.server.port
    );
    room.run(&pause).refuses(69, "appendonly yes");
    let _replica = room.server.replica();
    room.run(&pause).exits(0);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn doctor_says_why_a_new_server_cannot_be_won_yet() {
    let room = Room::on(Server::forgetful_redis(Kind::Redis, &[]));
    let endpoint = format!("redis://127.0.0.1:{}?max_ttl=300", room.server.port);
    let ended = room.run(&format!("doctor -e {endpoint}"));
    let said = ended.stdout + &ended.stderr;
    assert!(said.contains("may have forgotten a lease"), "{said}");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn an_empty_server_is_waited_for_once() {
    let room = Room::on(Server::forgetful_redis(Kind::Redis, &[]));
    room.run("-n -- echo ran").refuses(69, "cannot be won for");
    room.run("-- true").exits(0);
    room.run("-n -- true").exits(0).silently();
    // The default TTL follows max_ttl down.
    let mut command = room.command("-n -- true");
    command.env_remove("LEAD_EXEC_TTL").run().exits(0);
    room.run("--ttl 6 -- echo ran").refuses(64, "?max_ttl=");
}

fn eviction_is_refused_and_a_full_server_still_renews(kind: Kind) {
    let room = Room::on(Server::start(kind));
    let set = |name, value| room.server.redis(&["CONFIG", "SET", name, value]);
    set("maxmemory-policy", "allkeys-lru");
    room.run("-- true").exits(0).silently();
    set("maxmemory", "100mb");
    room.run("-- echo ran").refuses(69, "allkeys-lru");
    let accepting = format!("redis://127.0.0.1:{}?accept_loss=true", room.server.port);
    run_at(&room, &accepting).run().exits(0).silently();
    assert!(room.server.audit().contains("noeviction"));

    set("maxmemory-policy", "volatile-lru");
    set("maxmemory", "1");
    assert!(room.server.redis(&["SET", "x", "y"]).contains("OOM"));
    let mut leader = room.leader("", "work");
    room.assert_survives(&mut leader, kind.ttl());
    assert_eq!(leader.stderr(), "");
}

fn a_user_needs_its_password_and_the_documented_rights(kind: Kind) {
    let room = Room::on(Server::start(kind));
    let rights = lead_exec::store::redis::RIGHTS;
    let page = fs::read_to_string(repository("docs/stores/redis.md")).unwrap();
    assert!(page.contains(rights));
    for (user, less) in [("app", ""), ("blind", "-info"), ("mute", "resetchannels")] {
        let command = format!("ACL SETUSER {user} on >s3cr@t {rights} {less}");
        room.server
            .redis(&command.split_whitespace().collect::<Vec<_>>());
    }
    room.server
        .redis(&["CONFIG", "SET", "requirepass", "s3cr-default"]);
    let endpoint = |login| format!("redis://{login}127.0.0.1:{}?max_ttl=300", room.server.port);
    let run = |login| run_at(&room, &endpoint(login));
    run("app:s3cr%40t@").run().exits(0).silently();
    run(":s3cr-default@").run().exits(0);
    let mut alone = room.command("-v -- printenv LEAD_EXEC_ENDPOINT");
    let ended = alone.env("LEAD_EXEC_ENDPOINT", endpoint("s3cr-default@"));
    assert!(!format!("{:?}", ended.run().exits(0)).contains("s3cr"));
    run("app@").env("LEAD_EXEC_TOKEN", "s3cr@t").run().exits(0);
    run("")
        .env("LEAD_EXEC_TOKEN", "s3cr-default")
        .run()
        .exits(0);
    run("").run().refuses(77, "--token-file");
    run("blind:s3cr@t@").run().refuses(77, "+info");
    let wrong = run("app:s3cr-wrong@")
        .run()
        .refuses(77, "refuses the login");
    assert!(!wrong.stderr.contains("s3cr"));

    // Without the channels, a standby polls.
    let job = |id, script| {
        let mut command = room.job(id, "--ttl 300", script);
        command.env("LEAD_EXEC_ENDPOINT", endpoint("mute:s3cr@t@"));
        command
    };
    let leader = room.lead(&mut job("a", "hold go"));
    let _standby = job("b", "work").waiting();
    room.write("go", "");
    leader.end().exits(0).silently();
    room.assert_takeover();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn each_form_of_endpoint_reaches_its_database() {
    let pki = Pki::new();
    let tls_port = free_port();
    let settings = format!(
        "--unixsocket socket --tls-port {tls_port} --tls-auth-clients no --tls-cert-file {} \
         --tls-key-file {}",
        pki.path("server.crt"),
        pki.path("server.key")
    );
    let settings: Vec<_> = settings.split_whitespace().collect();
    let room = Room::on(Server::start_with(Kind::Redis, &settings));
    let _leader = room.leader("", "work");
    let host = format!("127.0.0.1:{}", room.server.port);
    let ca = pki.path("ca.crt");
    for endpoint in [
        format!("Valkey://{host}/0/"),
        format!("redis://{host}/3?db=0&max_ttl=1m"),
        format!("redis+unix://{}", room.server.path("socket").display()),
        format!("rediss://localhost:{tls_port}?ssl_ca_certs={ca}"),
        format!("unix://{}?db=0", room.server.path("socket").display()),
        format!(
            "redis+socket://{}?virtual_host=0",
            room.server.path("socket").display()
        ),
        format!("redis://{host}?family=0&socket_timeout=5&health_check_interval=30"),
        format!("rediss://127.0.0.1:{tls_port}/0?ssl_cert_reqs=none"),
        format!("rediss://localhost:{tls_port}?ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={ca}"),
        format!("rediss://127.0.0.1:{tls_port}?ssl_ca_certs={ca}&ssl_check_hostname=False"),
    ] {
        let ended = run_at(&room, &endpoint).run().exits(75);
        assert!(!ended.stderr.contains("forgotten"), "{ended:?}");
    }
    let unchecked = format!("rediss://127.0.0.1:{tls_port}?ssl_cert_reqs=none");
    assert!(
        audit(&unchecked, &room.name)
            .concat()
            .contains("ssl_cert_reqs=required")
    );
    let run = |endpoint: String| run_at(&room, &endpoint).run();
    run(format!("rediss://localhost:{tls_port}")).refuses(69, "cannot trust");
    run(format!("rediss://127.0.0.1:{tls_port}?ssl_ca_certs={ca}")).refuses(69, "cannot trust");
    run(format!("redis://127.0.0.1:{tls_port}")).refuses(69, "use rediss://");
    room.server.redis(&[
        "CONFIG",
        "SET",
        "tls-ca-cert-file",
        &ca,
        "tls-auth-clients",
        "yes",
    ]);
    run(format!("rediss://localhost:{tls_port}?ssl_ca_certs={ca}")).refuses(77, "--cert-file");
    run(format!("redis://{host}/99")).refuses(69, "out of range");
    let mut elsewhere = room.command("--ttl 2 -- true");
    elsewhere.env("LEAD_EXEC_ENDPOINT", format!("redis://{host}/3?max_ttl=2"));
    elsewhere.run().exits(0);
    let mut shorter = room.command("-n --ttl 2 -- true");
    shorter.env("LEAD_EXEC_ENDPOINT", format!("redis://{host}?max_ttl=2"));
    shorter.run().exits(75).says("the same ?max_ttl=");
}

#[test]
fn a_bad_url_is_refused_without_its_password() {
    let room = Room::local();
    for (endpoint, words) in [
        ("redis+cluster://:s3cret@127.0.0.1", "Redis Cluster"),
        ("redis://:s3cret@127.0.0.1:1,127.0.0.1:2", "name one server"),
        ("redis://:s3cret@127.0.0.1/zero", "the database is a number"),
        ("redis://:s3cret@127.0.0.1?max_ttl=0", "max_ttl must be"),
        ("redis://:s3cret@127.0.0.1?replicas=all", "replicas must be"),
        ("redis://s3cret@127.0.0.1?replica=2", "is not known"),
        (
            "rediss://s3cret@127.0.0.1?ssl_cert_reqs=no",
            "none or required",
        ),
        ("sentinel://:s3cret@a:1;sentinel://:s3cret@b:1", "/NAME"),
        ("redis://:s3cret@127.0.0.1?ssl=true", "rediss://"),
        (
            "redis+sentinel://127.0.0.1?sentinel_password=s3cret",
            "/NAME",
        ),
    ] {
        let ended = run_at(&room, endpoint).run();
        assert!(!ended.refuses(64, words).stderr.contains("s3cret"));
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_server_that_forbids_info_in_scripts_is_refused_by_name() {
    let room = Room::new(Kind::Redis);
    // Redis keeps SAVE from scripts, as Redis Cloud does INFO.
    let port = crate::support::link::rewriting(room.server.port, |request| {
        let call = "('INFO', 'server', 'replication')";
        let forbidden = format!("{:1$}", "('SAVE')", call.len());
        String::from_utf8_lossy(request)
            .replace(call, &forbidden)
            .into()
    });
    let ended = run_at(&room, &format!("redis://127.0.0.1:{port}")).run();
    ended.refuses(69, "forbids INFO in scripts, as Redis Cloud");
}

#[test]
fn an_endless_reply_is_cut_off() {
    let (listener, port) = crate::support::listen();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reply = std::io::Read::chain(&b"$999999999\r\n"[..], std::io::repeat(b'x'));
            let _ = std::io::copy(&mut reply, &mut stream);
        }
    });
    let status = format!("status -e redis://127.0.0.1:{port}");
    Room::local().run(&status).refuses(69, "over 32 MiB");
}

#[test]
fn what_is_not_a_recent_redis_is_refused() {
    let room = Room::local();
    for (reply, words) in [
        ("HTTP/1.1 400 Bad Request\r\n\r\n", "does not speak Redis"),
        ("$19\r\nredis_version:6.2.1\r\n", "use 7.0 or later"),
        ("$19\r\nupstash_version:1.1\r\n", "is Upstash"),
        ("$19\r\nredis_version:7.2.1\r\n", "when it has restarted"),
    ] {
        let (listener, port) = crate::support::listen();
        std::thread::spawn(move || {
            let mut streams = vec![];
            for mut stream in listener.incoming().flatten() {
                let _ = std::io::Write::write_all(&mut stream, reply.as_bytes());
                streams.push(stream);
            }
        });
        let endpoint = format!("redis://127.0.0.1:{port}");
        run_at(&room, &endpoint).run().refuses(69, words);
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_user_whose_password_is_in_a_file_is_passed_on_to_the_job() {
    let room = Room::on(Server::start(Kind::Redis));
    let port = room.server.port;
    room.server.redis(&[
        "ACL", "SETUSER", "app", "on", ">secret", "~*", "&*", "+@all",
    ]);
    room.write("password", "secret");
    let mut job = room.job("a", "", "lead-exec status");
    job.env(
        "LEAD_EXEC_ENDPOINT",
        format!("redis://app@127.0.0.1:{port}"),
    );
    job.env("LEAD_EXEC_TOKEN_FILE", "password").run().exits(0);
}
