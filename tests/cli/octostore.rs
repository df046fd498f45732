//! OctoStore's own traps.

use crate::support::harness::*;
use crate::support::http::{self, Scripted, respond};
use crate::support::pki::Pki;
use std::sync::Mutex;
use std::time::Instant;

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_lease_won_with_curl_keeps_us_waiting() {
    let room = Room::new(Kind::OctoStore);
    let curl = |call: &str, body: Value| -> Value {
        let url = format!(
            "http://127.0.0.1:{}/elections/{}/{call}",
            room.server.port, room.name
        );
        serde_json::from_str(&output_of(room.program("curl").args([
            "-sS",
            "-H",
            "Content-Type: application/json",
            "-d",
            &body.to_string(),
            &url,
        ])))
        .unwrap()
    };
    let won = curl(
        "campaign",
        json!({"candidate_id": "curl", "ttl_seconds": 300}),
    );
    let standby = room.standby();
    assert!(standby.stderr().contains("curl (term") && room.beats().is_empty());
    curl("resign", json!({"leader_token": won["leader_token"]}));
    assert!(
        wait_for("it takes over", || room.beats().pop()).term
            > won["leader"]["term"].as_u64().unwrap()
    );
    assert_eq!(
        curl("campaign", json!({"candidate_id": "curl"}))["leader"]["candidate_id"],
        "b"
    );
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn short_names_work_and_new_room_asks_the_server() {
    let room = Room::on(Server::start(Kind::OctoStore));
    assert_eq!(
        room.run("-r X -- printenv LEASE_ROOM")
            .exits(0)
            .silently()
            .stdout,
        "X\n"
    );
    let link = room.link();
    let name = room
        .command("new-room")
        .envs(room.variables(&link))
        .run()
        .exits(0)
        .stdout;
    assert!(name.len() == 33 && !name.starts_with('-') && link.count("POST /elections ") >= 1);
}

#[test]
fn new_room_passes_over_an_id_that_looks_like_an_option() {
    let ids = Mutex::new(vec!["second-id", "-first-id"]);
    let server = Scripted::new(move |_, out| {
        respond(
            out,
            201,
            "",
            &json!({"election_id": ids.lock().unwrap().pop()}).to_string(),
        )
    });
    assert_eq!(
        Room::local()
            .run(&format!("new-room -e {}", server.url()))
            .exits(0)
            .stdout,
        "second-id\n"
    );
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn both_statuses_of_a_loss_stop_the_job_at_once() {
    for has_successor in [false, true] {
        let room = Room::new(Kind::OctoStore);
        let link = room.link();
        let leader = room.lead(
            room.job("a", "-v", "trap '' TERM; work")
                .envs(room.variables(&link)),
        );
        let token = wait_for("a renewal shows the token", || {
            Some(
                link.sent()
                    .split_once("\"leader_token\":\"")?
                    .1
                    .split_once('"')?
                    .0
                    .to_owned(),
            )
        });
        let call = |call, body| {
            http::call(
                room.server.port,
                &format!("POST /elections/{}/{call}", room.name),
                &body,
            )
            .unwrap()
        };
        call("resign", json!({"leader_token": token}));
        if has_successor {
            call("campaign", json!({"candidate_id": "other"}));
        }
        assert!(
            !leader
                .end()
                .exits(122)
                .says("no longer ours")
                .stderr
                .contains(&token)
        );
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_win_whose_reply_was_lost_starts_nothing() {
    let room = Room::new(Kind::OctoStore);
    let link = room.link();
    link.lose_reply_to("/campaign");
    room.command("-n -E 0 --ttl 60 -- echo ran")
        .envs(room.variables(&link))
        .run()
        .refuses(69, "reply to our winning campaign was lost");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_term_during_a_slow_win_gives_the_lease_back() {
    let room = Room::new(Kind::OctoStore);
    let link = room.link();
    link.set(Mode::SlowReplies(Duration::from_millis(800)));
    let candidate = room
        .job("a", "--ttl 300", "work")
        .envs(room.variables(&link))
        .start();
    until("the campaign is sent", || link.count("/campaign") == 1);
    candidate.terminate().dies_of(Signal::SIGTERM);
    room.run("status").exits(1);
    assert_eq!(room.processes(""), []);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn slow_replies_keep_a_job_alive_but_never_past_its_lease() {
    let room = Room::new(Kind::OctoStore);
    let link = room.link();
    let mut leader = room.lead(
        room.job("a", "--ttl 6 --grace 0.1", "work")
            .envs(room.variables(&link)),
    );
    let _standby = room.standby();
    // Slower than the wait for one renewal, so the first must stay open beside the second.
    link.set(Mode::SlowReplies(Duration::from_millis(1500)));
    let before = link.count("/renew");
    until("slow renewals have been answered", || {
        link.count("/renew") >= before + 7
    });
    assert!(!leader.has_ended() && room.history() == ["a"]);
    link.set(Mode::BlackHole);
    room.assert_takeover();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_refused_watch_falls_back_to_polling() {
    let room = Room::on(Server::start_with(
        Kind::OctoStore,
        &["PUBLIC_ELECTION_WATCH_STREAMS_PER_CLIENT=1"],
    ));
    let leader = room.leader("--ttl 300", "hold go");
    let (first, second) = (room.link(), room.link());
    let _watcher = room
        .command("status --watch")
        .envs(room.variables(&first))
        .start();
    until("the only stream is taken", || first.count("/watch") == 1);
    let _standby = room
        .job("b", "--ttl 300", "work")
        .envs(room.variables(&second))
        .waiting();
    until("it polls", || {
        second.count(&format!("{} HTTP", room.name)) >= 2
    });
    room.write("go", "");
    leader.end().exits(0);
    room.assert_takeover();
    assert_eq!(second.count("/campaign"), 2);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn retry_after_is_obeyed() {
    let room = Room::new(Kind::OctoStore);
    let (port, refused_at) = (room.server.port, Mutex::new(None));
    let gate = Scripted::new(move |request, out| {
        match *refused_at.lock().unwrap().get_or_insert(Instant::now()) {
            at if at.elapsed() < Duration::from_secs(2) => {
                respond(out, 429, "Retry-After: 2\r\n", r#"{"code":"rate_limited"}"#)
            }
            _ => respond(out, 200, "", &request.forward(port).1.to_string()),
        }
    });
    room.run(&format!("-e {} --ttl 60 -- true", gate.url()))
        .exits(0);
    assert_eq!(
        gate.requests()
            .iter()
            .filter(|request| request.head.contains("/campaign"))
            .count(),
        2
    );
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn tls_and_a_bearer_token_work_through_a_proxy() {
    let (room, pki) = (Room::new(Kind::OctoStore), Pki::new());
    room.write("token", "\u{feff}hunter2\r\n");
    let run = |certificate, host, options: &str, variables: &[(&str, String)]| {
        let proxy = Scripted::tls_proxy(
            pki.server_config(certificate),
            "Bearer hunter2\r\n",
            room.server.port,
        );
        room.command(&format!(
            "-e https://{host}:{}/ {options} -- echo ran",
            proxy.port
        ))
        .envs(variables.to_vec())
        .run()
    };
    let trusting = |ca: &str| format!("--token-file token --ca-file {}", pki.path(ca));
    run("server", "localhost", &trusting("ca.crt"), &[])
        .exits(0)
        .silently();
    run("own", "localhost", &trusting("own.crt"), &[]).exits(0);
    run(
        "server",
        "localhost",
        "--token-file token",
        &[("SSL_CERT_FILE", pki.path("ca.crt"))],
    )
    .exits(0);
    run("server", "localhost", "--token-file token", &[]).refuses(69, "--ca-file");
    run("server", "127.0.0.1", &trusting("ca.crt"), &[]).refuses(69, "not valid for name");
    run("own", "localhost", &trusting("ca.crt"), &[]).refuses(69, "cannot trust");
    run("expired", "localhost", &trusting("expired.crt"), &[]).refuses(69, "xpired");
    run(
        "server",
        "localhost",
        "",
        &[("LEAD_EXEC_CA_FILE", pki.path("ca.crt"))],
    )
    .refuses(77, "--token-file");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_shorter_ttl_than_was_asked_for_is_the_one_that_counts() {
    let room = Room::new(Kind::OctoStore);
    let port = room.server.port;
    let stingy = Scripted::new(move |request, out| {
        let mut request = request.clone();
        request.body = request
            .body
            .replace(r#""ttl_seconds":300"#, r#""ttl_seconds":5"#);
        let (status, body) = request.forward(port);
        respond(out, status, "", &body.to_string());
    });
    let link = Link::to(stingy.port);
    let mut command = room.job("a", "--ttl 300 --grace 1", "work");
    let mut leader = room.lead(command.envs(room.variables(&link)));
    let _standby = room.standby();
    room.assert_survives(&mut leader, Duration::from_secs(6));
    link.set(Mode::BlackHole);
    room.assert_takeover();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn an_unreadable_receipt_keeps_the_round_from_running() {
    let room = Room::new(Kind::OctoStore);
    let link = room.link();
    let run = |id| room.job(id, "--once-per 1h", "beat");
    // A look at the round shows the side room of its receipt, between its two neighbours.
    let holder = room.leader("", "work");
    run("b").envs(room.variables(&link)).run().exits(75);
    holder.terminate();
    let sent = link.sent();
    let mut side_rooms = sent
        .split([' ', '/'])
        .filter(|word| word.starts_with("lxh-"));
    let side_room = side_rooms.nth(1);
    let call = format!("POST /elections/{}/campaign", side_room.unwrap());
    let receipt = json!({"candidate_id": "x", "ttl_seconds": 300, "metadata": "{\"tick\":"});
    assert_eq!(
        http::call(room.server.port, &call, &receipt).unwrap().0,
        200
    );
    run("c")
        .run()
        .refuses(69, "receipt of this round is unreadable");
    assert_eq!(room.history(), ["a"]);
}
