//! Damaged replies. A scripted server plays a winning exchange, with its decisive reply damaged.

use crate::support::block_on;
use crate::support::http::{Request, Scripted, respond};
use fastrand::Rng;
use lead_exec::core::failure::{Failure, FailureKind};
use lead_exec::core::lease::{Campaign, Renewal};
use lead_exec::net::{Credentials, Token};
use lead_exec::store::endpoint::Endpoint;
use lead_exec::store::kubernetes;
use lead_exec::store::{Bid, Lease};
use reqwest::Url;
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[derive(Clone, Debug)]
enum Damage {
    None,
    CutAt(usize),
    Status(u16),
    Set(String, Value),
    Body(u16, Value),
}

struct Exchange {
    endpoint: fn(Url) -> Endpoint,
    /// The healthy reply, and whether it is the one that decides.
    reply: fn(&Request) -> (Value, bool),
    /// Fields without which the decisive reply says nothing.
    vital: &'static [&'static str],
}

const OCTOSTORE: Exchange = Exchange {
    endpoint: Endpoint::OctoStore,
    reply: |_| {
        (
            json!({"status": "leader", "leader": {"candidate_id": "a", "term": 7}, "leader_token": "secret", "retry_after_ms": 5}),
            true,
        )
    },
    vital: &["/status", "/leader", "/leader/term", "/leader_token"],
};

const D1: Exchange = Exchange {
    endpoint: |api| Endpoint::D1 {
        api,
        account: "a".into(),
        database: "d".into(),
    },
    reply: |request| {
        let sent: Value = serde_json::from_str(&request.body).unwrap();
        // Only a write has a token among its parameters.
        let token = sent["params"].get(2);
        let row = match token {
            Some(token) => json!({"format": 1, "term": 7, "token": token, "remaining_ms": 30_000}),
            None => json!({"wall_ms": 7}),
        };
        let result = json!({"success": true, "results": [row], "meta": {"changes": 1}});
        (
            json!({"success": true, "errors": [], "result": [result]}),
            token.is_some(),
        )
    },
    vital: &[
        "/success",
        "/result",
        "/result/0",
        "/result/0/success",
        "/result/0/results",
        "/result/0/results/0/term",
        "/result/0/results/0/token",
    ],
};

const ETCD: Exchange = Exchange {
    endpoint: |url| Endpoint::Etcd {
        members: vec![url],
        user: None,
    },
    reply: |request| {
        let header =
            json!({"cluster_id": "14841639068965178418", "revision": "7", "raft_term": "2"});
        let lease = json!({"header": header, "ID": "255", "TTL": "30"});
        // The key is `room/ff`.
        let found = json!({"response_range": {"kvs": [{"key": "cm9vbS9mZg==", "create_revision": "7", "lease": "255"}]}});
        match &request.head {
            head if head.contains("lease/keepalive") => (json!({"result": lease}), false),
            head if head.contains("lease/") => (lease, false),
            _ => (
                json!({"header": header, "succeeded": true, "responses": [{"response_put": {}}, found, found]}),
                true,
            ),
        }
    },
    vital: &[
        "/header",
        "/responses",
        "/responses/1/response_range/kvs/0/create_revision",
        "/responses/2/response_range/kvs/0/key",
    ],
};

const KUBERNETES: Exchange = Exchange {
    endpoint: |api| Endpoint::Kubernetes(kubernetes::Address::at(api).into()),
    reply: |request| match serde_json::from_str(&request.body) {
        Ok(written) => (written, true),
        Err(_) => (
            json!({"kind": "Lease", "metadata": {"uid": "u", "resourceVersion": "7"}, "spec": {}}),
            false,
        ),
    },
    vital: &[
        "/kind",
        "/metadata",
        "/metadata/annotations/lead-exec~1term",
        "/metadata/annotations/lead-exec~1claim",
        "/spec",
        "/spec/holderIdentity",
    ],
};

struct Stage {
    exchange: Exchange,
    server: Scripted,
    /// And whether it hits every reply, or only the decisive one.
    damage: Arc<Mutex<(Damage, bool)>>,
}

impl Stage {
    fn new(exchange: Exchange) -> Self {
        let damage = Arc::new(Mutex::new((Damage::None, false)));
        let planned = damage.clone();
        let server = Scripted::new(move |request, out| {
            let (mut body, is_decisive) = (exchange.reply)(request);
            let (damage, hits_all) = planned.lock().unwrap().clone();
            match if is_decisive || hits_all {
                damage
            } else {
                Damage::None
            } {
                Damage::None => respond(out, 200, "", &body.to_string()),
                Damage::CutAt(length) => respond(
                    out,
                    200,
                    "",
                    &body.to_string()[..length.min(body.to_string().len() - 1)],
                ),
                Damage::Status(status) => respond(out, status, "", &body.to_string()),
                Damage::Body(status, body) => respond(out, status, "", &body.to_string()),
                Damage::Set(pointer, value) => {
                    body.pointer_mut(&pointer)
                        .into_iter()
                        .for_each(|field| *field = value.clone());
                    respond(out, 200, "", &body.to_string());
                }
            }
        });
        Self {
            exchange,
            server,
            damage,
        }
    }

    fn store(&self, damage: Damage, hits_all: bool) -> Box<dyn Lease> {
        *self.damage.lock().unwrap() = (damage, hits_all);
        let credentials = Credentials {
            token: Some(Token::Value("t".into())),
            ..Credentials::default()
        };
        (self.exchange.endpoint)(self.server.url().parse().unwrap())
            .open(credentials)
            .unwrap()
            .lease(Bid::new("room", "a", Duration::from_secs(30)))
    }

    async fn leader_meeting(&self, damage: Damage) -> Box<dyn Lease> {
        let store = self.store(Damage::None, false);
        assert!(matches!(store.campaign().await, Ok(Campaign::Won(grant)) if grant.term.0 == 7));
        assert!(matches!(store.renew().await, Ok(Renewal::Renewed(_))));
        *self.damage.lock().unwrap() = (damage, false);
        store
    }
}

fn pointers(value: &Value, at: String, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(name, field)| {
            pointers(field, format!("{at}/{}", name.replace('/', "~1")), found)
        }),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| pointers(item, format!("{at}/{index}"), found)),
        _ => {}
    }
    found.push(at);
}

fn check(exchange: Exchange) {
    let stage = Stage::new(exchange);
    let unreadable = || {
        (0..400)
            .step_by(13)
            .map(Damage::CutAt)
            .chain([301, 400, 404, 409, 429, 500, 503].map(Damage::Status))
    };
    let wrong_types = [Value::Null, json!(false), json!(-1.5), json!("")];
    let gutted = stage.exchange.vital.iter().flat_map(|field| {
        wrong_types
            .clone()
            .map(|value| Damage::Set((*field).to_owned(), value))
    });
    block_on(async {
        for damage in unreadable().chain(gutted) {
            let answer = stage.store(damage.clone(), false).campaign().await;
            assert!(
                !matches!(answer, Ok(Campaign::Won(_))),
                "a win from {damage:?}"
            );
            assert!(!format!("{answer:?}").contains("secret"));
        }
        for damage in unreadable().chain([
            Damage::Body(200, json!({})),
            Damage::Body(404, json!({"message": "no route"})),
        ]) {
            let answer = stage.leader_meeting(damage.clone()).await.renew().await;
            assert!(answer.is_err(), "{damage:?} was taken for {answer:?}");
        }

        // Whatever any field holds, nothing panics, and a win has a usable term.
        let mut fields = vec![];
        stage
            .server
            .requests()
            .iter()
            .rev()
            .take(8)
            .for_each(|request| {
                pointers(
                    &(stage.exchange.reply)(request).0,
                    String::new(),
                    &mut fields,
                )
            });
        let values = [
            json!(u64::MAX),
            json!(i64::MIN),
            json!("9223372036854775807"),
            json!("-1"),
            json!([]),
            json!({}),
            json!([[]]),
            json!("ä\u{1b}"),
            Value::Null,
            json!(true),
        ];
        let mut random = Rng::with_seed(1);
        for _ in 0..120 {
            let damage = Damage::Set(
                random.choice(&fields).unwrap().clone(),
                random.choice(&values).unwrap().clone(),
            );
            let store = stage.store(damage.clone(), true);
            assert!(
                !matches!(store.campaign().await, Ok(Campaign::Won(grant)) if grant.term.0 == 0 || grant.ttl.is_zero()),
                "{damage:?}"
            );
            let _ = (
                store.renew().await,
                store.leader().await,
                store.receipts().await,
                store.resign().await,
            );
        }
    });
}

#[test]
fn octostore_never_decides_by_a_damaged_reply() {
    check(OCTOSTORE);
}

#[test]
fn d1_never_decides_by_a_damaged_reply() {
    check(D1);
}

#[test]
fn etcd_never_decides_by_a_damaged_reply() {
    check(ETCD);
}

#[test]
fn kubernetes_never_decides_by_a_damaged_reply() {
    check(KUBERNETES);
}

fn failure_of(stage: &Stage, status: u16, body: Value) -> Failure {
    block_on(async {
        let store = stage.leader_meeting(Damage::None).await;
        *stage.damage.lock().unwrap() = (Damage::Body(status, body), true);
        store.renew().await.unwrap_err()
    })
}

#[test]
fn the_errors_of_etcd_3_4_to_3_6_are_understood() {
    let stage = Stage::new(ETCD);
    for (code, status, kind) in [
        (14, 503, FailureKind::Transient),
        (7, 403, FailureKind::Denied),
        (16, 401, FailureKind::Denied),
    ] {
        let shapes = [
            (
                status,
                json!({"error": "the words", "message": "the words", "code": code}),
            ),
            (
                200,
                json!({"error": {"grpc_code": code, "http_code": status, "message": "the words"}}),
            ),
            (status, json!({"code": code, "message": "the words"})),
            (
                200,
                json!({"error": {"code": code, "message": "the words"}}),
            ),
        ];
        for (status, body) in shapes {
            let failure = failure_of(&stage, status, body);
            assert!(
                failure.kind == kind && failure.message.contains("the words"),
                "{failure:?}"
            );
        }
    }
}

#[test]
fn an_etcd_keepalive_from_a_deposed_member_does_not_count() {
    let stage = Stage::new(ETCD);
    block_on(async {
        let store = stage
            .leader_meeting(Damage::Set("/header/raft_term".into(), json!("3")))
            .await;
        assert!(
            store
                .renew()
                .await
                .unwrap_err()
                .message
                .contains("changed its leader")
        );
    });
}

#[test]
fn the_errors_of_d1_are_understood() {
    let stage = Stage::new(D1);
    let cases = [
        (400, 7500, FailureKind::Transient),
        (429, 971, FailureKind::Transient),
        (400, 7429, FailureKind::Transient),
        (400, 7403, FailureKind::Denied),
        (200, 10000, FailureKind::Denied),
        (400, 6003, FailureKind::Denied),
        (400, 9106, FailureKind::Denied),
        (404, 7404, FailureKind::Unusable),
    ];
    for (status, code, kind) in cases {
        let failure = failure_of(
            &stage,
            status,
            json!({"success": false, "result": null, "errors": [{"code": code, "message": "the words"}]}),
        );
        assert!(
            failure.kind == kind && failure.message.contains("the words"),
            "{failure:?}"
        );
    }
}

#[test]
fn a_watch_that_the_server_gives_up_is_a_failure() {
    let endings = [
        (
            ETCD,
            json!({"result": {"canceled": true, "compact_revision": "8"}}),
        ),
        (
            KUBERNETES,
            json!({"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"}}),
        ),
    ];
    for (exchange, ending) in endings {
        let server = Scripted::new(move |request, out| {
            let body = match request.head.contains("watch") {
                true => ending.clone(),
                false => (exchange.reply)(request).0,
            };
            respond(out, 200, "", &format!("{body}\n"));
        });
        let store = (exchange.endpoint)(server.url().parse().unwrap())
            .open(Credentials::default())
            .unwrap()
            .lease(Bid::new("room", "a", Duration::from_secs(30)));
        // A watch may open with the present state.
        let failure = block_on(async { store.watch().await.and(store.watch().await) }).unwrap_err();
        assert!(
            failure.kind == FailureKind::Transient && failure.message.contains("ended the watch"),
            "{failure:?}"
        );
    }
}

#[test]
fn a_deleted_kubernetes_lease_is_waited_out_from_when_that_is_noticed() {
    let stage = Stage::new(KUBERNETES);
    let spec = json!({"holderIdentity": "other", "leaseDurationSeconds": 60});
    let store = stage.store(Damage::Set("/spec".into(), spec), true);
    let remaining = async || {
        tokio::time::sleep(Duration::from_millis(20)).await;
        store.leader().await.unwrap().unwrap().remaining
    };
    block_on(async {
        remaining().await;
        tokio::time::sleep(Duration::from_secs(2)).await;
        let before = remaining().await;
        let gone = json!({"reason": "NotFound", "details": {"kind": "leases"}});
        *stage.damage.lock().unwrap() = (Damage::Body(404, gone), true);
        let afresh = remaining().await;
        assert!(afresh > before + Duration::from_secs(1), "{afresh:?}");
        assert!(remaining().await < afresh);
    });
}
