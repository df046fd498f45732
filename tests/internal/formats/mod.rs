//! What released versions stored. Every later version must open it, so never change `fixtures/v1`.

mod crontab;
mod records;

use crate::support::block_on;
use crate::support::http::{Scripted, respond};
use crate::support::repository;
use lead_exec::cli::fence;
use lead_exec::core::lease::{Campaign, Term};
use lead_exec::core::receipts::Round;
use lead_exec::core::time::WallTime;
use lead_exec::net::{Credentials, Token};
use lead_exec::report::state_file::State;
use lead_exec::store::endpoint::Endpoint;
use lead_exec::store::kubernetes;
use lead_exec::store::names::{self, Part};
use lead_exec::store::{Bid, Room};
use serde_json::{Value, json};
use std::fs;
use std::time::Duration;

const TICK: WallTime = WallTime(1_798_167_600_000);

fn fixture(name: &str) -> Vec<u8> {
    fs::read(repository("tests/fixtures/v1").join(name)).unwrap()
}

fn open(endpoint: Endpoint) -> Room {
    let credentials = Credentials {
        token: Some(Token::Value("t".into())),
        ..Credentials::default()
    };
    let bid = Bid::new("nightly-cleanup", "new", Duration::from_secs(30));
    Room::new(endpoint.open(credentials).unwrap(), bid)
}

async fn assert_has_the_receipt(store: &Room) {
    let round = Round {
        tick: TICK,
        period: Duration::from_secs(3600),
    };
    let receipt = store.receipts(&round).await.unwrap().remove(0);
    assert_eq!(
        (
            receipt.tick,
            receipt.term,
            receipt.candidate.as_str(),
            receipt.status,
            receipt.duration_ms
        ),
        (TICK, Term(1842), "web-2", 3, 1500)
    );
}

#[test]
fn room_names_map_as_released() {
    // The hashes are the first 40 digits from sha256sum.
    assert_eq!(
        names::for_octostore("X", Part::Slot(0)),
        "lxh-4b68ab3847feda7d6c62c1fbcbeebfa35eab7351"
    );
    assert_eq!(
        names::for_etcd("db/backup", Part::Slot(0)),
        "lxh-e84d5207da00eaef3c9d9f79c53cf46eb2b05fd3"
    );
    assert_eq!(
        names::for_kubernetes("Nächtlich", Part::Slot(0)),
        "lxh-8b89bd5a090c6192a7d505b0e189e40df0622ead"
    );
    assert_eq!(
        names::for_rows("lxh-a", Part::Slot(0)),
        "lxh-379eaa661000ef09ae111eb959bb94d13172d52c"
    );
    assert_eq!(
        [
            names::for_rows("db/backup", Part::Slot(0)),
            names::for_etcd("X", Part::Slot(0)),
            names::for_kubernetes("a.b-c", Part::Slot(0)),
            names::for_octostore("-Eight_8", Part::Slot(0))
        ],
        ["db/backup", "X", "a.b-c", "-Eight_8"]
    );
}

#[test]
fn fence_and_state_files_open() {
    assert_eq!(fence::read_term(&fixture("fence")[..]).unwrap(), Term(1843));
    let state = State::parse(str::from_utf8(&fixture("state.json")).unwrap()).unwrap();
    assert_eq!(
        [
            (129_449, true),
            (129_450, true),
            (129_450, false),
            (130_000, false)
        ]
        .map(|(now, leader)| state.judge(now, leader).is_ok()),
        [true, false, true, false]
    );
}

#[test]
fn the_embedded_database_opens_and_a_lease_of_an_earlier_boot_is_over() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("db"), fixture("leases.db")).unwrap();
    let store = open(Endpoint::Sqlite(folder.path().join("db")));
    block_on(async {
        assert_has_the_receipt(&store).await;
        let won = store.lease.campaign().await.unwrap();
        // Its term is far ahead of the clock.
        assert!(matches!(won, Campaign::Won(grant) if grant.term == Term(9_000_000_000_000_001)));
    });
}

/// Each fixture lists words of a request, and the reply that a store holding our data gives to it.
#[test]
fn what_the_network_stores_hold_opens() {
    type At = fn(reqwest::Url) -> Endpoint;
    let endpoints: [(&str, At); 4] = [
        ("octostore.json", Endpoint::OctoStore),
        ("etcd.json", |url| Endpoint::Etcd {
            members: vec![url],
            user: None,
        }),
        ("kubernetes.json", |api| {
            Endpoint::Kubernetes(kubernetes::Address::at(api).into())
        }),
        ("d1.json", |api| Endpoint::D1 {
            api,
            account: "a".into(),
            database: "d".into(),
        }),
    ];
    for (file, endpoint) in endpoints {
        let replies: Vec<(String, Value)> = serde_json::from_slice(&fixture(file)).unwrap();
        let server = Scripted::new(move |request, out| {
            let reply = replies
                .iter()
                .find(|(words, _)| request.head.contains(words) || request.body.contains(words));
            let mut reply = reply.unwrap().1.clone();
            // etcd's queue is read in one transaction with the controls, which format 1 lacks.
            if request.head.contains("kv/txn") {
                let ranges = [&reply, &json!({})].map(|it| json!({"response_range": it}));
                reply = json!({"header": reply["header"], "responses": ranges});
            }
            respond(out, 200, "", &reply.to_string());
        });
        let store = open(endpoint(server.url().parse().unwrap()));
        block_on(async {
            let leader = store.lease.leader().await.unwrap().unwrap();
            assert_eq!(
                (leader.id.as_str(), leader.term, leader.tick),
                ("web-1", Some(Term(1843)), Some(TICK)),
                "{file}"
            );
            assert_has_the_receipt(&store).await;
        });
    }
}
