//! What is special to S3. The harness switches off the search for an instance's credentials.

mod credentials;
mod services;

use crate::support::harness::*;
use crate::support::http::{Scripted, respond};
use crate::support::servers::{S3_KEY_ID, S3_SECRET};
use crate::support::{block_on, fixture};
use lead_exec::core::lease::Renewal;
use lead_exec::net::{Credentials, Token};
use lead_exec::store::Bid;
use lead_exec::store::endpoint::Endpoint;
use lead_exec::sys::clock;

fn run_at(room: &Room, endpoint: &str) -> Command {
    let mut command = room.command("-n -- echo ran");
    command.env("LEAD_EXEC_ENDPOINT", endpoint);
    command
}

fn run_on(service: &Scripted) -> Ended {
    let endpoint = format!("s3://bucket?endpoint={}", service.url());
    let room = Room::local();
    let mut command = run_at(&room, &endpoint);
    command
        .env("LEAD_EXEC_TOKEN", "id:s3cret:session-s3cret")
        .run()
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn the_stored_format_opens() {
    let server = Server::start(Kind::S3);
    let objects: serde_json::Map<_, _> = serde_json::from_str(&fixture::read("s3.json")).unwrap();
    for (key, document) in objects {
        server.s3("PUT", &format!("bucket/{key}"), &document.to_string());
    }
    fixture::assert_opens(&server);
    assert_eq!(server.audit(), "");
    let versioning = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
    server.s3("PUT", "bucket?versioning=", versioning);
    // The first audit makes the first version.
    server.audit();
    assert!(server.audit().contains("a version for each renewal"));

    let room = Room::on(server);
    let path = format!("bucket/rooms/{}.lead-exec.json", room.name);
    for (body, words) in [(r#"{"format":2}"#, "upgrade"), ("{}", "malformed")] {
        room.server.s3("PUT", &path, body);
        room.run("-- echo ran").refuses(69, words);
        assert_eq!(room.server.s3("GET", &path, ""), body);
    }
}

#[test]
fn a_service_without_conditions_is_refused() {
    let service = Scripted::always(501, "", "<Error><Code>NotImplemented</Code></Error>");
    run_on(&service).refuses(69, "conditional writes");
}

#[test]
fn only_the_services_own_word_makes_a_room_vacant() {
    for (status, body) in [
        (404, "<html>Not Found</html>"),
        (200, "<html>Welcome</html>"),
    ] {
        let service = Scripted::new(move |request, out| match request.head.split(' ').next() {
            Some("GET") => respond(out, status, "", body),
            _ => respond(out, 412, "", ""),
        });
        run_on(&service).refuses(69, "check the endpoint");
    }
}

#[test]
fn an_error_that_quotes_the_request_is_not_quoted() {
    let service = Scripted::new(|request, out| {
        let body = format!(
            "<Error><Code>SignatureDoesNotMatch</Code><Message>{}</Message></Error>",
            request.head
        );
        respond(out, 403, "", &body);
    });
    let ended = run_on(&service).refuses(77, "SignatureDoesNotMatch");
    assert!(!ended.stderr.contains("s3cret") && !ended.stderr.contains("Signature="));
    for request in service.requests() {
        assert!(!request.head.lines().next().unwrap().contains("s3cret"));
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn the_region_is_learnt_and_the_prefix_is_text() {
    let room = Room::on(Server::start_with(Kind::S3, &["MINIO_REGION=eu-west-3"]));
    let service = format!("http://127.0.0.1:{}", room.server.port);
    let endpoint = format!("S3://bucket//zoë's jobs+100%25/?endpoint={service}/");
    let _leader = room.lead(
        room.job("a", "", "work")
            .env("LEAD_EXEC_ENDPOINT", &endpoint),
    );
    let mut rival = run_at(
        &room,
        "s3://bucket/zo%C3%AB's%20jobs+100%25?region=eu-west-3",
    );
    rival.env("AWS_ENDPOINT_URL", &service).run().exits(75);
    let credentials = Credentials {
        token: Some(Token::Value(format!("{S3_KEY_ID}:{S3_SECRET}"))),
        ..Credentials::default()
    };
    let store = Endpoint::parse(&endpoint)
        .unwrap()
        .open(credentials)
        .unwrap();
    let page = block_on(store.list(None)).unwrap();
    let mut names = page.items.iter().map(|(name, _)| name.plain.as_ref());
    assert!(names.any(|name| name == Some(&room.name)));

    let run = |place| run_at(&room, &format!("s3://{place}?endpoint={service}")).run();
    run("bucket").exits(0).silently();
    run("missing").refuses(69, "create the bucket");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_renewal_just_before_a_deletion_is_waited_out_too() {
    let room = Room::new(Kind::S3);
    let bid = |id| Bid::new(&room.name, id, Kind::S3.ttl());
    let [leader, standby] = ["a", "b"].map(|id| room.server.store(room.server.port).lease(bid(id)));
    block_on(async {
        leader.campaign().await.unwrap();
        assert!(standby.leader().await.unwrap().is_some());
        tokio::time::sleep(Duration::from_secs(1)).await;
        let Renewal::Renewed(grant) = leader.renew().await.unwrap() else {
            panic!("lost")
        };
        let path = format!("bucket/rooms/{}.lead-exec.json", room.name);
        room.server.s3("DELETE", &path, "");
        while standby.leader().await.unwrap().is_some() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        assert!(clock::now() >= grant.counted_from + grant.ttl);
    });
}

#[test]
fn a_bad_endpoint_is_refused() {
    let room = Room::local();
    for (place, words) in [
        ("", "s3://BUCKET/PREFIX"),
        ("id:s3cret@bucket/x", "with no login"),
        ("bucket/a/../b", "no . or .."),
        ("bucket?region=a.b/c", "region must be"),
        ("bucket?profile=none", "no AWS profile 'none'"),
        ("bucket?sse=yes", "sse must be"),
        (
            "bucket?sse=AES256&sse_kms_key_id=k",
            "goes with sse=aws:kms",
        ),
        ("bucket?acl=private", "only parameters"),
        ("bucket?endpoint=127.0.0.1", "bad ?endpoint="),
    ] {
        let mut command = run_at(&room, &format!("s3://{place}"));
        let ended = command.env("AWS_ENDPOINT_URL", "http://127.0.0.1:1").run();
        assert!(!ended.refuses(64, words).stderr.contains("s3cret"));
    }
}
