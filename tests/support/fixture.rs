//! The rooms that the fixtures of MySQL, Redis and S3 all hold.

use super::servers::Server;
use super::{block_on, records, repository};
use lead_exec::core::lease::{Campaign, Term};
use lead_exec::core::time::WallTime;
use lead_exec::store::names::Part;
use lead_exec::store::{Bid, Room};
use std::rc::Rc;
use std::time::Duration;

pub fn read(name: &str) -> String {
    std::fs::read_to_string(repository("tests/fixtures/v1").join(name)).unwrap()
}

/// `server` has been filled with its fixture.
pub fn assert_opens(server: &Server) {
    let store = server.store(server.port);
    let open = |room, part| {
        let bid = Bid::new(room, "new", Duration::from_secs(30));
        Room::new(Rc::clone(&store), Bid { part, ..bid })
    };
    let name = "nightly-cleanup";
    block_on(async {
        for (slot, id, term) in [(0, "web-1", 1843), (1, "web-3", 1844)] {
            let campaign = open(name, Part::Slot(slot)).lease.campaign().await;
            let Campaign::Held(leader) = campaign.unwrap() else {
                panic!("slot {slot} was won")
            };
            assert_eq!(leader.id, id);
            assert_eq!(leader.term, Some(Term(term)));
            assert_eq!(leader.tick, Some(WallTime(1_798_167_600_000)));
        }
        let receipts = open(name, Part::Slot(0)).all_receipts().await.unwrap();
        assert_eq!((receipts[0].term, receipts[0].status), (Term(1842), 3));
        for (record, word) in [(Part::Controls, "controls"), (Part::Ledger, "ledger")] {
            let text = records::text(&*store, name, record).await.unwrap();
            assert_eq!(text, format!(r#"{{"sample":"{word}"}}"#));
        }
        // Its term is far ahead of the clock.
        let campaign = open("db/backup", Part::Slot(0)).lease.campaign().await;
        let Campaign::Won(grant) = campaign.unwrap() else {
            panic!("it is held")
        };
        assert_eq!(grant.term, Term(9_000_000_000_000_001));
    });
}
