//! D1's own traps.

use crate::support::harness::*;
use crate::support::http::{Scripted, respond};

/// It says that `left` requests are left for the next 200 s.
fn api_with(room: &Room, left: u32) -> Scripted {
    let port = room.server.port;
    Scripted::new(move |request, out| {
        let header = format!("Ratelimit: \"default\";r={left};t=200\r\n");
        respond(out, 200, &header, &request.forward(port).1.to_string());
    })
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn refusals_name_their_cause() {
    let room = Room::new(Kind::D1);
    let with_token = |token, options| room.command(options).env("LEAD_EXEC_TOKEN", token).run();
    for token in ["wrong", "malformed", "revoked"] {
        with_token(token, "-- echo ran").refuses(77, "a valid API token");
    }
    with_token("reader", "-- echo ran").refuses(77, "the token needs the D1 Edit");
    with_token("reader", "status").exits(1).silently();
    room.run("-e d1://other/database -- echo ran")
        .refuses(77, "D1 Edit");
    room.run("-e d1://account/other -- echo ran")
        .refuses(69, "database ids");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_standby_polls_by_the_lease_and_yields_when_the_budget_is_low() {
    let room = Room::new(Kind::D1);
    let _leader = room.lead(room.job("a", "", "work").env_remove("LEAD_EXEC_TTL"));
    let first_retry = |left: u32| {
        let api = api_with(&room, left);
        let said = room
            .job("b", "--log-format json", "work")
            .env("LEAD_EXEC_D1_API", api.url())
            .waiting()
            .terminate()
            .stderr;
        assert_eq!(api.requests().len(), 1);
        serde_json::from_str::<Value>(&said).unwrap()["retry_in_ms"]
            .as_u64()
            .unwrap()
    };
    assert!((35_000..=60_500).contains(&first_retry(900)));
    assert!((190_000..=200_500).contains(&first_retry(50)));
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn doctor_warns_when_the_budget_is_low() {
    let room = Room::new(Kind::D1);
    let warns = |left: u32| {
        let api = api_with(&room, left);
        let mut doctor = room.command("doctor");
        let said = doctor.env("LEAD_EXEC_D1_API", api.url()).run().exits(0);
        said.stdout.contains("account-owned token")
    };
    assert_eq!([900, 50].map(warns), [false, true]);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_start_leaves_the_reserve_to_the_leaders_but_a_pause_does_not_wait() {
    let room = Room::new(Kind::D1);
    room.run("-- true").exits(0);
    let run = |left, options: &str| {
        let api = api_with(&room, left);
        let ended = room
            .command(options)
            .env("LEAD_EXEC_D1_API", api.url())
            .run();
        (ended, api.requests().len())
    };
    for options in ["--wait 1 -- echo ran", "--wait 1 --once-per 1h -- echo ran"] {
        let (ended, requests) = run(50, options);
        assert_eq!(ended.exits(69).says("no job starts for").stdout, "");
        assert!(requests <= 2, "{requests}");
    }
    // The costs that the docs give.
    let (ended, requests) = run(900, "--once-per 1h -- echo ran");
    assert_eq!(ended.exits(0).stdout, "ran\n");
    assert!(requests <= 12, "{requests}");
    assert_eq!(run(900, "--once-per 1h -- echo ran").1, 1);
    run(50, "pause --create").0.exits(0);
}
