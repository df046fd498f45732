//! What every store must do, checked on real servers.

use crate::support::block_on;
use crate::support::link::Link;
use crate::support::records::{set_text, text};
use crate::support::servers::{Kind, Server};
use crate::support::{TIMEOUT, fresh_name};
use futures_util::FutureExt;
use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::future::join_all;
use lead_exec::core::entry::{Read, Write, Written};
use lead_exec::core::failure::{Answer, FailureKind};
use lead_exec::core::lease::{Campaign, Grant, Leader, Renewal, Term};
use lead_exec::core::receipts::{Receipt, Round};
use lead_exec::core::time::WallTime;
use lead_exec::store::names::{self, Part};
use lead_exec::store::traits::{Change, Item};
use lead_exec::store::{Bid, Key, Lease, Room, Store};
use lead_exec::sys::clock;
use std::collections::HashSet;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

const LONG: Duration = Duration::from_secs(120);

on_every_server!(
    one_of_thirty_racers_wins_an_empty_store,
    terms_rise_across_resign_expiry_and_restart,
    a_stranger_can_neither_renew_nor_resign,
    a_lease_is_counted_from_before_the_reply,
    a_dropped_call_spoils_no_later_one,
    similar_names_are_separate_rooms,
    receipts_outlive_their_lease,
    a_record_is_written_only_over_what_was_read,
    leases_that_share_a_store_are_separate,
    a_vacancy_and_new_controls_are_news,
    a_listing_has_every_piece_of_a_room,
    controls_that_come_with_a_win_are_no_older_than_it,
);

/// No `put` can lower a term on etcd, Kubernetes or OctoStore.
mod on_stores_that_swap {
    use super::*;

    mod local {
        #[test]
        fn an_older_state_is_waited_out() {
            super::an_older_state_is_waited_out(super::Kind::Local);
        }
    }
    on_replicating_servers!(an_older_state_is_waited_out);
    on_network_stores!(@ d1 D1 an_older_state_is_waited_out);
    #[cfg(feature = "s3")]
    on_network_stores!(@ s3 S3 an_older_state_is_waited_out);
}

fn open(server: &Server, bid: Bid) -> Box<dyn Lease> {
    connect(server).lease(bid)
}

fn connect(server: &Server) -> Rc<dyn Store> {
    server.store(server.port)
}

/// Retries as the election does. A server may close an idle connection just as it is reused.
async fn answer<T>(ask: impl AsyncFn() -> Answer<T>) -> T {
    let began = Instant::now();
    loop {
        match ask().await {
            Ok(answer) => return answer,
            Err(failure) => assert!(
                failure.kind == FailureKind::Transient && began.elapsed() < TIMEOUT,
                "{failure:?}"
            ),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn win(store: &dyn Lease) -> Grant {
    match answer(async || store.campaign().await).await {
        Campaign::Won(grant) => grant,
        Campaign::Held(leader) => panic!("{leader} leads"),
    }
}

async fn lose(store: &dyn Lease) -> Leader {
    match answer(async || store.campaign().await).await {
        Campaign::Won(grant) => panic!("won with {grant:?}"),
        Campaign::Held(leader) => leader,
    }
}

async fn win_eventually(store: &dyn Lease) -> Grant {
    let began = Instant::now();
    loop {
        match store.campaign().await {
            Ok(Campaign::Won(grant)) => return grant,
            other => assert!(began.elapsed() < TIMEOUT, "{other:?}"),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn one_of_thirty_racers_wins_an_empty_store(kind: Kind) {
    // A new SQL server has no table yet. The others need no set-up, and are slower to start.
    let server = if matches!(
        kind,
        Kind::D1 | Kind::Postgres | Kind::MySql | Kind::MariaDb
    ) {
        Server::start(kind)
    } else {
        Server::shared(kind)
    };
    let (room, start) = (fresh_name(), std::sync::Barrier::new(30));
    let race = |racer: usize| {
        let store = open(&server, Bid::new(&room, &format!("racer-{racer}"), LONG));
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
    let candidate = |ttl| open(&server, Bid::new(&room, "same-name", ttl));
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
        assert_eq!(
            lose(&*candidate(kind.ttl())).await.term,
            Some(after_expiry.term),
            "a late resign or the restart freed the room"
        );
        answer(async || second.resign().await).await;
        if kind.is_redis() {
            let newcomer = candidate(kind.ttl());
            assert!(
                lose(&*newcomer).await.is_forgotten,
                "it may have lost a write"
            );
            server.skip_redis_wait();
        }
        let third = candidate(kind.ttl());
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

/// As after D1's time travel, or when an older version of an S3 object is put back.
fn an_older_state_is_waited_out(kind: Kind) {
    let (server, room) = (Server::shared(kind), fresh_name());
    let [leader, standby] = [(); 2].map(|()| open(&server, Bid::new(&room, "a", kind.ttl())));
    let (store, key) = (connect(&server), Key::new(&room, Part::Slot(0)));
    block_on(async {
        let earlier = win(&*leader).await;
        answer(async || leader.resign().await).await;
        let forgotten = win(&*leader).await;
        lose(&*standby).await;
        let earlier_win = Write::Win {
            term: earlier.term,
            token: "earlier".to_owned(),
            note: Default::default(),
            ttl: kind.ttl(),
        };
        for write in [earlier_win, Write::Release] {
            let read = answer(async || store.get(key).await).await;
            answer(async || store.put(key, read.expected(), &write).await).await;
        }
        let noticed_at = clock::now();
        assert!(lose(&*standby).await.is_forgotten);
        let next = win_eventually(&*standby).await;
        assert!(next.counted_from >= noticed_at + kind.ttl() && next.term > forgotten.term);
    });
}

fn a_stranger_can_neither_renew_nor_resign(kind: Kind) {
    let (server, room) = (Server::shared(kind), fresh_name());
    let [leader, stranger] = [(); 2].map(|()| open(&server, Bid::new(&room, "same-name", LONG)));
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

/// Polls a call once, which sends its request but cannot yet have the reply.
async fn send_only<T>(server: &Server, call: &mut LocalBoxFuture<'_, T>) {
    // The embedded store would answer within that poll, unless another writer makes it wait.
    let _writer = (server.kind == Kind::Local).then(|| {
        let writer = rusqlite::Connection::open(server.path("leases.db")).unwrap();
        writer.execute_batch("BEGIN IMMEDIATE").unwrap();
        writer
    });
    let poll = std::future::poll_fn(|context| Poll::Ready(call.poll_unpin(context))).await;
    assert!(poll.is_pending());
}

fn a_dropped_call_spoils_no_later_one(kind: Kind) {
    let server = Server::shared(kind);
    let store = open(&server, Bid::new(&fresh_name(), "a", LONG));
    block_on(async {
        let grant = win(&*store).await;
        send_only(&server, &mut store.renew()).await;
        // It must not take the renewal's reply for its own.
        let leader = answer(async || store.leader().await).await.unwrap();
        assert_eq!(leader.term, Some(grant.term));
        let renewal = answer(async || store.renew().await).await;
        assert!(matches!(renewal, Renewal::Renewed(renewed) if renewed.term == grant.term));
    });
}

fn a_lease_is_counted_from_before_the_reply(kind: Kind) {
    let server = Server::shared(kind);
    let store = open(&server, Bid::new(&fresh_name(), "a", LONG));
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

        let mut renewal = store.renew();
        send_only(&server, &mut renewal).await;
        let sent_by = clock::now();
        let Renewal::Renewed(grant) = renewal.await.unwrap() else {
            panic!("lost")
        };
        assert!(grant.counted_from <= sent_by);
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
            win(&*open(&server, Bid::new(&room, id, LONG))).await;
            assert_eq!(
                lose(&*open(&server, Bid::new(&room, "other", LONG)))
                    .await
                    .id,
                id
            );
        }
    });
}

fn receipts_outlive_their_lease(kind: Kind) {
    let (server, room) = (Server::shared(kind), fresh_name());
    let period = Duration::from_secs(60);
    let round = |tick| Round {
        tick: WallTime(tick),
        period,
    };
    let at = |tick| {
        Room::new(
            connect(&server),
            Bid {
                tick: Some(WallTime(tick)),
                ..Bid::new(&room, "a", LONG)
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
        job: None,
    };
    block_on(async {
        assert_eq!(
            answer(async || at(600_000).receipts(&round(600_000)).await).await,
            []
        );
        for tick in [600_000, 660_000] {
            let leader = at(tick);
            win(&*leader.lease).await;
            // The second is a retry after a lost reply.
            answer(async || leader.add_receipt(&round(tick), &receipt(tick)).await).await;
            answer(async || leader.add_receipt(&round(tick), &receipt(tick)).await).await;
            answer(async || leader.lease.resign().await).await;
        }
        for tick in [570_001, 600_000, 629_999] {
            let found = answer(async || at(tick).receipts(&round(tick)).await).await;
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

fn a_record_is_written_only_over_what_was_read(kind: Kind) {
    let (server, room) = (Server::shared(kind), fresh_name());
    let store = connect(&server);
    let keeps_data = store.capabilities().keeps_data();
    let records = if keeps_data {
        vec![Part::Controls, Part::Ledger]
    } else {
        vec![Part::Receipt(7)]
    };
    block_on(async {
        for record in records {
            let key = Key::new(&room, record);
            let read = async || answer(async || store.get(key).await).await;
            let write = async |over: &Read, text: &str| {
                let write = Write::Text(text.to_owned());
                let put = answer(async || store.put(key, over.expected(), &write).await);
                matches!(put.await, Written::Done(_))
            };
            let absent = read().await;
            assert!(absent.entry.is_none());
            let odd = "Zoë's \"text\" $1 ?2 {now} \\";
            assert!(write(&absent, odd).await);
            assert!(!write(&absent, "a second creation").await);
            let first = read().await;
            assert_eq!(first.text(), odd);
            if !keeps_data {
                continue;
            }
            let skew = first.at.unwrap().0.abs_diff(clock::wall().0);
            assert!(
                Duration::from_millis(skew) < TIMEOUT,
                "the store's clock is not the time"
            );
            assert!(write(&first, "second").await);
            assert!(!write(&first, "stale").await);
            assert_eq!(read().await.text(), "second");
        }
        // No record takes the room, and a lease leaves the records alone.
        let lease = Rc::clone(&store).lease(Bid::new(&room, "a", LONG));
        win(&*lease).await;
        answer(async || lease.resign().await).await;
        if keeps_data {
            let controls = answer(async || text(&*store, &room, Part::Controls).await).await;
            assert_eq!(controls, "second");
        }
    });
}

fn leases_that_share_a_store_are_separate(kind: Kind) {
    let (server, room) = (Server::shared(kind), fresh_name());
    let store = connect(&server);
    let lease = |part| {
        Rc::clone(&store).lease(Bid {
            part,
            ..Bid::new(&room, "a", LONG)
        })
    };
    let parts = [Part::Slot(0), Part::Slot(1), Part::Slot(10), Part::Probe];
    block_on(async {
        let holders = parts.map(lease);
        for (part, holder) in parts.into_iter().zip(&holders) {
            let grant = win(&**holder).await;
            let rival = lease(part);
            assert_eq!(lose(&*rival).await.term, Some(grant.term));
            answer(async || rival.resign().await).await;
        }
        answer(async || holders[1].resign().await).await;
        for (part, holder) in parts.into_iter().zip(&holders) {
            let is_held = answer(async || holder.leader().await).await.is_some();
            assert_eq!(is_held, part != Part::Slot(1), "{part:?}");
        }
    });
}

fn a_vacancy_and_new_controls_are_news(kind: Kind) {
    let (server, room) = (Server::shared(kind), fresh_name());
    let (actor, onlooker) = (connect(&server), connect(&server));
    if !onlooker.capabilities().notifies {
        return assert!(onlooker.capabilities().poll_interval <= Duration::from_secs(5));
    }
    let hear = async |parts: &[Part], part, act: &dyn Fn() -> LocalBoxFuture<'static, ()>| {
        let mut changes = Rc::clone(&onlooker).watch(&room, parts);
        assert_eq!(changes.next().await.unwrap().unwrap(), Change::Unknown);
        // Whatever a watch opens with must not pass for the news.
        while tokio::time::timeout(Duration::from_millis(500), changes.next())
            .await
            .is_ok()
        {}
        act().await;
        let heard = async {
            while ![Change::Of(part), Change::Unknown]
                .contains(&changes.next().await.unwrap().unwrap())
            {}
        };
        tokio::time::timeout(TIMEOUT, heard).await.unwrap();
    };
    block_on(async {
        let lease = |slot| {
            Rc::clone(&actor).lease(Bid {
                part: Part::Slot(slot),
                ..Bid::new(&room, "a", LONG)
            })
        };
        let holders = [0, 1, 2].map(|slot| Rc::<dyn Lease>::from(lease(slot)));
        for holder in &holders {
            win(&**holder).await;
        }
        for slot in [2, 0] {
            let resign = || {
                let holder = Rc::clone(&holders[usize::from(slot)]);
                async move { answer(async || holder.resign().await).await }.boxed_local()
            };
            hear(&[0, 1, 2].map(Part::Slot), Part::Slot(slot), &resign).await;
        }
        if actor.capabilities().keeps_data() {
            let write = || {
                let (actor, room) = (Rc::clone(&actor), room.clone());
                async move {
                    set_text(&*actor, &room, Part::Controls, "{}")
                        .await
                        .unwrap()
                }
                .boxed_local()
            };
            hear(&[Part::Controls], Part::Controls, &write).await;
        }
    });
}

fn controls_that_come_with_a_win_are_no_older_than_it(kind: Kind) {
    let (server, room) = (Server::shared(kind), fresh_name());
    let store = connect(&server);
    let [leader, standby] = ["a", "b"].map(|id| open(&server, Bid::new(&room, id, LONG)));
    block_on(async {
        win(&*leader).await;
        lose(&*standby).await;
        let keeps_data = store.capabilities().keeps_data();
        if keeps_data {
            answer(async || set_text(&*store, &room, Part::Controls, "new").await).await;
        }
        answer(async || leader.resign().await).await;
        while kind != Kind::D1 && answer(async || standby.watch().await).await.is_some() {}
        let grant = win(&*standby).await;
        let with_win = standby.take_controls(Some(grant.term));
        assert!(with_win.is_none_or(|controls| controls.text == "new"));
        answer(async || standby.renew().await).await;
        let with_renewal = standby.take_controls(Some(grant.term));
        assert!(with_renewal.is_none_or(|controls| controls.text == "new" && keeps_data));
    });
}

fn a_listing_has_every_piece_of_a_room(kind: Kind) {
    let server = Server::shared(kind);
    let store = connect(&server);
    if !store.capabilities().keeps_data() {
        return assert!(block_on(store.list(None)).is_err());
    }
    // Most stores must hash the second name.
    for room in [fresh_name(), fresh_name() + "/Ä"] {
        let lease = |part, id| {
            Rc::clone(&store).lease(Bid {
                part,
                ..Bid::new(&room, id, LONG)
            })
        };
        let mut pieces = vec![];
        block_on(async {
            let own = lease(Part::Slot(0), "a");
            win(&*own).await;
            assert!(answer(async || own.set_receipts("[]").await).await);
            win(&*lease(Part::Slot(3), "b")).await;
            win(&*lease(Part::Probe, "hidden")).await;
            for (record, text) in [(Part::Ledger, "L"), (Part::Controls, "C")] {
                answer(async || set_text(&*store, &room, record, text).await).await;
            }
            let mut after = None;
            loop {
                let page = answer(async || store.list(after.as_deref()).await).await;
                let ours = page
                    .items
                    .into_iter()
                    .filter(|(name, _)| name.hashed == names::hashed(&room));
                pieces.extend(ours.map(|(_, item)| match item {
                    Item::Slot(slot, leader) => format!("{slot}:{}", leader.unwrap().id),
                    Item::Receipts(text) | Item::Ledger(text) | Item::Controls(text) => text,
                }));
                after = page.next;
                if after.is_none() {
                    break;
                }
            }
        });
        pieces.sort();
        assert_eq!(pieces, ["0:a", "3:b", "C", "L", "[]"]);
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn requests_for_a_vacancy_grow_no_faster_than_the_standbys() {
    let cases: &[(Kind, &str)] = &[
        #[cfg(feature = "mysql")]
        (Kind::MySql, "innodb_read_only"),
        #[cfg(feature = "redis")]
        (Kind::Redis, "\"action\""),
        #[cfg(feature = "s3")]
        (Kind::S3, " HTTP/1.1"),
    ];
    for &(kind, mark_of_request) in cases {
        let server = Server::shared(kind);
        for count in [2, 8, 32] {
            let requests = block_on(requests_for_a_vacancy(&server, count, mark_of_request));
            println!("{kind:?}: {count} standbys, {requests} requests");
            assert!(
                (count..=6 * count).contains(&requests),
                "{kind:?}: {requests}"
            );
        }
    }
}

/// At worst: each standby sees the vacancy, and all campaign at once.
async fn requests_for_a_vacancy(server: &Server, count: usize, mark_of_request: &str) -> usize {
    let room = fresh_name();
    let link = Link::to(server.port);
    let leader = open(server, Bid::new(&room, "leader", LONG));
    win(&*leader).await;
    let standby = async |_| {
        let store = server.store(link.port);
        // As a run does first. On S3 this takes requests of its own.
        answer(async || store.require_safe(Part::Slot(0)).await).await;
        store.lease(Bid::new(&room, "b", LONG))
    };
    let standbys = join_all((0..count).map(standby)).await;
    join_all(standbys.iter().map(|standby| lose(&**standby))).await;
    answer(async || leader.resign().await).await;

    let before = link.count(mark_of_request);
    let looks = standbys
        .iter()
        .map(|standby| answer(async || standby.watch().await));
    assert!(join_all(looks).await.iter().all(Option::is_none));
    let campaigns = standbys
        .iter()
        .map(|standby| answer(async || standby.campaign().await));
    let results = join_all(campaigns).await;
    let wins = results
        .iter()
        .filter(|result| matches!(result, Campaign::Won(_)));
    assert_eq!(wins.count(), 1);
    link.count(mark_of_request) - before
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_listing_of_many_rooms_comes_in_pages() {
    let cases: &[(Kind, usize)] = &[
        #[cfg(feature = "mysql")]
        (Kind::MariaDb, 600),
        #[cfg(feature = "redis")]
        (Kind::Redis, 1500),
        #[cfg(feature = "s3")]
        (Kind::S3, 120),
    ];
    for &(kind, count) in cases {
        let server = Server::start(kind);
        let store = connect(&server);
        let mut missing: HashSet<_> = (0..count).map(|room| room.to_string()).collect();
        let mut pages = 0;
        block_on(async {
            for room in &missing {
                set_text(&*store, room, Part::Ledger, room).await.unwrap();
            }
            let mut after = None;
            while pages == 0 || after.is_some() {
                let page = answer(async || store.list(after.as_deref()).await).await;
                for (name, item) in page.items {
                    let Item::Ledger(room) = item else {
                        panic!("{name:?} is no ledger")
                    };
                    assert_eq!(name.hashed, names::hashed(&room));
                    missing.remove(&room);
                }
                after = page.next;
                pages += 1;
            }
        });
        assert!(missing.is_empty() && pages > 1, "{kind:?}: {pages} pages");
    }
}

#[test]
fn a_deleted_row_is_waited_out_for_its_leaders_whole_ttl() {
    let server = Server::start(Kind::Local);
    let leader = open(&server, Bid::new("room", "a", LONG));
    let standby = open(&server, Bid::new("room", "b", Kind::Local.ttl()));
    block_on(async {
        win(&*leader).await;
        lose(&*standby).await;
        // The leader may have renewed since the standby last looked.
        let file = rusqlite::Connection::open(server.path("leases.db")).unwrap();
        file.execute_batch("DELETE FROM lead_exec_leases").unwrap();
        let deleted_at = clock::now();
        let remaining = lose(&*standby).await.remaining;
        assert!(clock::now() + remaining >= deleted_at + LONG);
    });
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn on_d1_a_standby_looks_again_soon_at_a_new_leader() {
    let (server, room) = (Server::shared(Kind::D1), fresh_name());
    let [first, second, standby] =
        ["a", "b", "c"].map(|id| open(&server, Bid::new(&room, id, LONG)));
    block_on(async {
        win(&*first).await;
        assert!(lose(&*standby).await.retry_after > LONG / 2);
        answer(async || first.resign().await).await;
        win(&*second).await;
        assert!(lose(&*standby).await.retry_after < LONG / 10);
        assert!(lose(&*standby).await.retry_after > LONG / 2);
    });
}
