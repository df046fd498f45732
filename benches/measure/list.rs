//! `list` of many rooms, each with a used lease, a full set of receipts and a full history.

use crate::peers::median;
use crate::support::harness::*;
use crate::support::records;
use futures_util::{StreamExt, stream};
use lead_exec::core::failure::Answer;
use lead_exec::core::lease::Campaign;
use lead_exec::store::names::Part;
use lead_exec::store::{Bid, Store};
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

const KINDS: [Kind; 8] = [
    Kind::Local,
    Kind::Postgres,
    Kind::MySql,
    Kind::Redis,
    Kind::Etcd,
    Kind::Kubernetes,
    Kind::D1,
    Kind::S3,
];
const SIZES: [usize; 2] = [1_000, 10_000];
const SAMPLES: usize = 5;

/// What a nightly job has stored after some months.
struct Contents {
    ledger: String,
    receipts: String,
}

fn contents() -> Contents {
    let room = Room::local();
    for days_ago in (0..50).rev() {
        let mut night = room.command("--once-per @daily -- true");
        night.clock_off_by(-days_ago * 86_400_000).run().exits(0);
    }
    let store = room.server.store(room.server.port);
    let lease = store.clone().lease(Bid::onlooker(&room.name, &*store));
    block_on(async {
        let ledger = records::text(&*store, &room.name, Part::Ledger).await;
        Contents {
            ledger: ledger.unwrap().replace(&room.name, "ROOM"),
            receipts: lease.receipts().await.unwrap(),
        }
    })
}

async fn fill(store: Rc<dyn Store>, number: usize, contents: &Contents) {
    let room = format!("job-{number}");
    let bid = Bid::new(&room, "host", Duration::from_secs(120));
    let lease = store.clone().lease(bid);
    let campaign = with_one_retry(async || lease.campaign().await).await;
    assert!(matches!(campaign, Campaign::Won(_)));
    assert!(with_one_retry(async || lease.set_receipts(&contents.receipts).await).await);
    with_one_retry(async || lease.resign().await).await;
    let ledger = contents.ledger.replace("ROOM", &room);
    with_one_retry(async || records::set_text(&*store, &room, Part::Ledger, &ledger).await).await;
}

/// A server can close an idle connection just as a request is sent over it. The product's
/// `with_retries` gives up after 5 s, and the D1 emulator can take longer while it is filled.
async fn with_one_retry<T>(request: impl AsyncFn() -> Answer<T>) -> T {
    match request().await {
        Ok(answer) => answer,
        Err(_) => request().await.unwrap(),
    }
}

fn add_rooms(server: &Server, numbers: Range<usize>, contents: &Contents) {
    block_on(async {
        let store = server.store(server.port);
        let fill = |number| fill(store.clone(), number, contents);
        stream::iter(numbers).for_each_concurrent(8, fill).await;
    });
}

fn median_seconds(room: &Room, rooms: usize) -> f64 {
    let sample = |_| {
        let began = Instant::now();
        let listed = output_of(&mut room.command("list --json"));
        let seconds = began.elapsed().as_secs_f64();
        assert_eq!(listed.lines().count(), rooms);
        seconds
    };
    median((0..SAMPLES).map(sample).collect())
}

pub fn run(only: Option<&str>) {
    let contents = contents();
    println!("| `list`, s | 1,000 rooms | 10,000 | ratio |\n|---|--:|--:|--:|");
    for kind in KINDS {
        let name = format!("{kind:?}");
        if only.is_some_and(|only| !only.eq_ignore_ascii_case(&name)) {
            continue;
        }
        let room = Room::on(Server::start(kind));
        let mut rooms = 0;
        let [few, many] = SIZES.map(|size| {
            add_rooms(&room.server, rooms..size, &contents);
            rooms = size;
            median_seconds(&room, rooms)
        });
        println!("| {name} | {few:.2} | {many:.2} | {:.1}× |", many / few);
    }
}
