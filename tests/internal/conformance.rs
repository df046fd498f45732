//! What every store must do, checked on real servers.

use crate::support::servers::{Kind, Server};
use crate::support::{PATIENCE, fresh_name};
use crate::{bid, block_on};
use futures_util::future::join_all;
use lead_exec::core::failure::{Answer, FailureKind};
use lead_exec::core::lease::{Campaign, Grant, Leader, Renewal, Term};
use lead_exec::core::receipts::{Receipt, Round};
use lead_exec::core::time::WallTime;
use lead_exec::net::{Credentials, Token};
use lead_exec::store::endpoint::Endpoint;
use lead_exec::store::{Bid, Store};
use lead_exec::sys::clock;
use std::time::{Duration, Instant};

const LONG: Duration = Duration::from_secs(120);

on_every_store!(
    one_of_thirty_racers_wins_an_empty_store,
    terms_rise_across_resign_expiry_and_restart,
    a_stranger_can_neither_renew_nor_resign,
    a_lease_is_counted_from_before_the_reply,
    similar_names_are_separate_rooms,
    receipts_outlive_their_lease,
);

fn open(server: &Server, bid: Bid) -> Box<dyn Store> {
    let variables = server.variables(server.port);
    let variable = |name: &str| {
        variables
            .iter()
            .find(|(key, _)| key.ends_with(name))
            .map(|(_, value)| value.clone())
    };
    let api = || variable("_API").unwrap().parse().unwrap();
    let endpoint = match server.kind {
        Kind::D1 => Endpoint::D1 {
            api: api(),
            account: "account".into(),
            database: "database".into(),
        },
        Kind::Kubernetes => Endpoint::Kubernetes {
            api: api(),
            in_cluster: false,
            namespace: None,
        },
        _ => Endpoint::parse(&variable("ENDPOINT").unwrap()).unwrap(),
    };
    let mut credentials = Credentials {
        token: variable("TOKEN").map(Token::Value),
        ..Credentials::default()
    };
    credentials.tls.ca = variable("CA_FILE").map(Into::into);
    endpoint.open(credentials, bid).unwrap()
}

/// Retries as the election does. A server may close an idle connection just as it is reused.
async fn answer<T>(ask: impl AsyncFn() -> Answer<T>) -> T {
    let began = Instant::now();
    loop {
        match ask().await {
            Ok(answer) => return answer,
            Err(failure) => assert!(
                failure.kind == FailureKind::Passing && began.elapsed() < PATIENCE,
                "{failure:?}"
            ),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn win(store: &dyn Store) -> Grant {
    match answer(async || store.campaign().await).await {
        Campaign::Won(grant) => grant,
        Campaign::Held(leader) => panic!("{leader} leads"),
    }
}

async fn lose(store: &dyn Store) -> Leader {
    match answer(async || store.campaign().await).await {
        Campaign::Won(grant) => panic!("won with {grant:?}"),
        Campaign::Held(leader) => leader,
    }
}

async fn win_eventually(store: &dyn Store) -> Grant {
    let began = Instant::now();
    loop {
        match store.campaign().await {
            Ok(Campaign::Won(grant)) => return grant,
            other => assert!(began.elapsed() < PATIENCE, "{other:?}"),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn one_of_thirty_racers_wins_an_empty_store(kind: Kind) {
    // A new SQL server has no table yet. The others need no set-up, and are slower to start.
    let server = if matches!(kind, Kind::D1 | Kind::Postgres) {
        Server::start(kind)
    } else {
        Server::shared(kind)
    };
    let (room, start) = (fresh_name(), std::sync::Barrier::new(30));
    let race = |racer: usize| {
        let store = open(&server, bid(&room, &format!("racer-{racer}"), LONG));
        start.wait();
        block_on(answer(async || store.campaign().await))
    };
    let results: Vec<_> = std::thread::scope(|scope| {
        let racers: Vec<_> = (0..30)
            .map(|racer| scope.spawn(move || race(racer)))
            .collect();
        racers
            .into_iter()
            .map(|racer| racer.join().unwrap())
            .collect()
    });
    let winners: Vec<_> = (0..30)
        .filter(|racer| matches!(results[*racer], Campaign::Won(_)))
        .collect();
    assert_eq!(winners.len(), 1, "{results:?}");
    for result in &results {
        if let Campaign::Held(leader) = result {
            assert_eq!(leader.id, format!("racer-{}", winners[0]));
        }
    }
}

fn terms_rise_across_resign_expiry_and_restart(kind: Kind) {
    let (server, room) = (Server::start(kind), fresh_name());
    let candidate = |ttl| open(&server, bid(&room, "same-name", ttl));
    block_on(async {
        let first = candidate(kind.ttl());
        let before_resign = win(&*first).await;
        answer(async || first.resign().await).await;
        let expiring = win(&*first).await;
        assert!(expiring.term > before_resign.term);

        let second = candidate(LONG);
        let after_expiry = win_eventually(&*second).await;
        assert!(
            clock::now() >= expiring.counted_from + expiring.ttl - Duration::from_millis(5),
            "the lease ended early"
        );
        assert!(after_expiry.term > expiring.term);
        assert!(matches!(
            answer(async || first.renew().await).await,
            Renewal::Lost
        ));
        answer(async || first.resign().await).await;

        server.restart();
        let third = candidate(kind.ttl());
        assert_eq!(
            lose(&*third).await.term,
            Some(after_expiry.term),
            "a late resign or the restart freed the room"
        );
        answer(async || second.resign().await).await;
        let after_restart = win_eventually(&*third).await;
        assert!(after_restart.term > after_expiry.term);

        // A late renewal fails even when nobody has taken over. etcd notices an expiry a little late.
        tokio::time::sleep(after_restart.ttl).await;
        while kind == Kind::Etcd && answer(async || second.leader().await).await.is_some() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        assert!(matches!(
            answer(async || third.renew().await).await,
            Renewal::Lost
        ));
    });
}

fn a_stranger_can_neither_renew_nor_resign(kind: Kind) {
    let (server, room) = (Server::shared(kind), fresh_name());
    let [leader, stranger] = [(); 2].map(|()| open(&server, bid(&room, "same-name", LONG)));
    block_on(async {
        // The stranger holds the secret of an earlier lease.
        win(&*stranger).await;
        answer(async || stranger.resign().await).await;
        let grant = win(&*leader).await;
        assert!(matches!(
            answer(async || stranger.renew().await).await,
            Renewal::Lost
        ));
        answer(async || stranger.resign().await).await;
        let seen = lose(&*stranger).await;
        assert!(
            seen.term == Some(grant.term) && seen.remaining > LONG / 4 && !seen.is_our_ghost,
            "{seen:?}"
        );
        answer(async || stranger.resign().await).await;
        // Renewals may overlap.
        for renewal in join_all([leader.renew(), leader.renew(), leader.renew()]).await {
            assert!(
                matches!(renewal.unwrap(), Renewal::Renewed(renewed) if renewed.term == grant.term)
            );
        }
        answer(async || leader.resign().await).await;
        assert!(answer(async || stranger.leader().await).await.is_none());
    });
}

fn a_lease_is_counted_from_before_the_reply(kind: Kind) {
    let server = Server::shared(kind);
    let store = open(&server, bid(&fresh_name(), "a", LONG));
    block_on(async {
        let asked_at = clock::now();
        let grant = win(&*store).await;
        let leader = answer(async || store.leader().await).await.unwrap();
        assert!(grant.counted_from >= asked_at && grant.ttl == LONG);
        let expiry = clock::now() + leader.remaining + Duration::from_millis(2);
        assert!(
            grant.counted_from + grant.ttl <= expiry,
            "we count on more than the store gives"
        );

        // The first poll sends the request, and cannot yet have its reply.
        let mut renewal = store.renew();
        let mut first_wait = None;
        let renewed = std::future::poll_fn(|context| {
            let poll = renewal.as_mut().poll(context);
            first_wait.get_or_insert(clock::now());
            poll
        });
        let Renewal::Renewed(grant) = renewed.await.unwrap() else {
            panic!("lost")
        };
        assert!(Some(grant.counted_from) <= first_wait);
    });
}

fn similar_names_are_separate_rooms(kind: Kind) {
    let (server, base) = (Server::shared(kind), fresh_name());
    let endings = [
        "/b",
        "",
        "B",
        "b",
        ".b",
        "0",
        " ä'\"; --?#%{now}",
        &"x".repeat(179),
    ];
    block_on(async {
        for ending in endings {
            let (room, id) = (format!("{base}{ending}"), "Zoë's \"host\" $1 ?2");
            win(&*open(&server, bid(&room, id, LONG))).await;
            assert_eq!(
                lose(&*open(&server, bid(&room, "other", LONG))).await.id,
                id
            );
        }
    });
}

fn receipts_outlive_their_lease(kind: Kind) {
    let (server, room) = (Server::shared(kind), fresh_name());
    let period = Duration::from_secs(60);
    let at = |tick| {
        open(
            &server,
            Bid {
                round: Some(Round {
                    tick: WallTime(tick),
                    period,
                }),
                ..bid(&room, "a", LONG)
            },
        )
    };
    let receipt = |tick| Receipt {
        tick: WallTime(tick),
        term: Term(7),
        candidate: "a".into(),
        status: 3,
        started: WallTime(tick),
        duration_ms: 5,
    };
    block_on(async {
        assert_eq!(answer(async || at(600_000).receipts().await).await, []);
        for tick in [600_000, 660_000] {
            let leader = at(tick);
            win(&*leader).await;
            // The second is a retry after a lost reply.
            answer(async || leader.record(&receipt(tick)).await).await;
            answer(async || leader.record(&receipt(tick)).await).await;
            answer(async || leader.resign().await).await;
        }
        for tick in [570_001, 600_000, 629_999] {
            let found = answer(async || at(tick).receipts().await).await;
            assert_eq!(
                found
                    .iter()
                    .filter(|kept| **kept == receipt(600_000))
                    .count(),
                1,
                "{found:?}"
            );
        }
    });
}
