//! Services other than MinIO, as stand-ins that each have one trait from their documents.

use crate::support::harness::*;
use crate::support::http::{Request, Scripted, respond};
use base64::{Engine, prelude::BASE64_STANDARD};
use md5::{Digest, Md5};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

#[derive(Clone, Copy, PartialEq)]
enum Trait {
    /// Ceph's gateway heeds `If-Match` only without the quotes.
    BareEtag,
    /// R2 takes one write a second to a key. Here, one that is refused counts too.
    SlowKey,
    /// A policy refuses each write that does not ask for encryption.
    DemandsEncryption,
    /// Object Lock wants a checksum.
    DemandsChecksum,
    IgnoresIfNoneMatch,
    IgnoresIfMatch,
    /// It heeds `If-Match` in quotes, always refusing, and ignores a bare one.
    IgnoresBareEtag,
    RefusesEveryEtag,
    /// The first write meets a conflict.
    Conflicts,
}

#[derive(Default)]
struct Key {
    body: Option<String>,
    tried_at: Option<Instant>,
}

fn header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    let mut lines = request.head.lines();
    lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

fn checksum(body: &str) -> String {
    BASE64_STANDARD.encode(Md5::digest(body))
}

fn status_of_put(has: Trait, request: &Request, key: &mut Key) -> u16 {
    let is_too_soon = key.tried_at.is_some_and(|at| at.elapsed().as_secs() < 1);
    if has == Trait::SlowKey && is_too_soon {
        return 429;
    }
    let is_first = key.tried_at.replace(Instant::now()).is_none();
    let is_creation = header(request, "if-none-match").is_some();
    let matches = header(request, "if-match").is_none_or(|etag| match has {
        Trait::IgnoresIfMatch => true,
        Trait::IgnoresBareEtag => !etag.starts_with('"'),
        Trait::RefusesEveryEtag => false,
        Trait::BareEtag => key.body.as_deref().map(checksum).as_deref() == Some(etag),
        _ => key.body.as_deref().map(checksum).as_deref() == Some(etag.trim_matches('"')),
    });
    match has {
        Trait::DemandsEncryption if header(request, "x-amz-server-side-encryption").is_none() => {
            403
        }
        Trait::DemandsChecksum
            if header(request, "content-md5") != Some(&checksum(&request.body)) =>
        {
            400
        }
        Trait::Conflicts if is_first => 409,
        Trait::IgnoresIfNoneMatch if is_creation => 200,
        _ if !matches || (is_creation && key.body.is_some()) => 412,
        _ => 200,
    }
}

fn service(has: Trait) -> Scripted {
    changing_service(Arc::new(Mutex::new((has, Duration::ZERO))))
}

/// `state` is its trait, and how old it says that its objects are.
fn changing_service(state: Arc<Mutex<(Trait, Duration)>>) -> Scripted {
    let keys = Mutex::<HashMap<String, Key>>::default();
    Scripted::new(move |request, out| {
        let (has, age) = *state.lock().unwrap();
        let mut keys = keys.lock().unwrap();
        let key = keys
            .entry(request.head.split(' ').nth(1).unwrap().to_owned())
            .or_default();
        if request.head.starts_with("PUT") {
            match status_of_put(has, request, key) {
                200 => key.body = Some(request.body.clone()),
                403 => return respond(out, 403, "", "<Error><Code>AccessDenied</Code></Error>"),
                status => return respond(out, status, "", ""),
            }
        }
        let Some(body) = &key.body else {
            return respond(out, 404, "", "<Error><Code>NoSuchKey</Code></Error>");
        };
        let date = httpdate::fmt_http_date(SystemTime::now());
        let written = httpdate::fmt_http_date(SystemTime::now() - age);
        let etag = checksum(body);
        let headers = format!("ETag: \"{etag}\"\r\nDate: {date}\r\nLast-Modified: {written}\r\n");
        respond(out, 200, &headers, body);
    })
}

fn on(service: &Scripted, query: &str, mut command: Command) -> Command {
    let endpoint = format!("s3://bucket?endpoint={}{query}", service.url());
    command.envs([
        ("LEAD_EXEC_ENDPOINT", &*endpoint),
        ("LEAD_EXEC_TOKEN", "id:key"),
    ]);
    command
}

fn writes(service: &Scripted, name: &str) -> Vec<Request> {
    let is_wanted =
        |request: &Request| request.head.starts_with("PUT") && request.head.contains(name);
    service.requests().into_iter().filter(is_wanted).collect()
}

#[test]
fn a_lease_is_renewed_and_won_again_whatever_the_service_demands() {
    for has in [
        Trait::BareEtag,
        Trait::SlowKey,
        Trait::DemandsChecksum,
        Trait::Conflicts,
    ] {
        let (room, service) = (Room::local(), service(has));
        let mut leader = room.lead(&mut on(&service, "", room.job("a", "--ttl 6", "hold go")));
        let before = writes(&service, &room.name).len();
        until("it has renewed twice", || {
            assert!(!leader.has_ended(), "{}", leader.stderr());
            writes(&service, &room.name).len() >= before + 2
        });
        room.write("go", "");
        leader.end().exits(0);
        on(&service, "", room.command("--wait 20 -- true"))
            .run()
            .exits(0);
    }
}

#[test]
fn only_the_first_start_makes_the_write_that_must_pass() {
    let (room, service) = (Room::local(), service(Trait::BareEtag));
    let run = || on(&service, "", room.command("-n -- true")).run().exits(0);
    run();
    let before = writes(&service, "lxh-conditions").len();
    run();
    assert_eq!(writes(&service, "lxh-conditions").len(), before + 2);
}

#[test]
fn a_service_that_changes_its_form_of_etag_is_reported_and_after_a_day_followed() {
    let state = Arc::new(Mutex::new((Trait::DemandsChecksum, Duration::ZERO)));
    let (room, service) = (Room::local(), changing_service(Arc::clone(&state)));
    let run = |options| on(&service, "", room.command(options)).run();
    run("-n -- true").exits(0);
    state.lock().unwrap().0 = Trait::BareEtag;
    let said = run("doctor").stdout;
    assert!(said.contains("delete the object lxh-conditions"), "{said}");
    state.lock().unwrap().1 = Duration::from_secs(25 * 3600);
    run("-n -- true").exits(0).silently();
}

#[test]
fn encryption_is_asked_for_or_named_as_the_cure() {
    let (room, service) = (Room::local(), service(Trait::DemandsEncryption));
    let run = |query| on(&service, query, room.command("-n -- true")).run();
    run("").refuses(77, "?sse=AES256");
    run("&sse=aes256").exits(0).silently();
    run("&sse_kms_key_id=arn:aws:kms:eu-west-1:1:alias/jobs").exits(0);
    let last = writes(&service, &room.name).pop().unwrap();
    assert_eq!(
        header(&last, "x-amz-server-side-encryption"),
        Some("aws:kms")
    );
    let id = header(&last, "x-amz-server-side-encryption-aws-kms-key-id");
    assert_eq!(id, Some("arn:aws:kms:eu-west-1:1:alias/jobs"));
}

#[test]
fn a_service_whose_conditions_are_wrong_is_refused_before_any_win() {
    for (has, words) in [
        (Trait::IgnoresIfNoneMatch, "ignores If-None-Match"),
        (Trait::IgnoresIfMatch, "ignores If-Match"),
        (Trait::IgnoresBareEtag, "ignores If-Match"),
        (Trait::RefusesEveryEtag, "no lease could be renewed"),
    ] {
        let (room, service) = (Room::local(), service(has));
        // The second start finds what the first has left.
        for _ in 0..2 {
            on(&service, "", room.command("-n -- echo ran"))
                .run()
                .refuses(69, words);
        }
        assert_eq!(
            writes(&service, "lxh-conditions").len(),
            writes(&service, "").len()
        );
    }
}
