//! Each reads the other's state and fence files.

use super::fleet::{self, PAIRS};
use crate::support::harness::*;

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn each_checks_the_others_state_file() {
    for (writer, reader) in PAIRS {
        let room = fleet::room(Kind::Local);
        let leader = room.lead(&mut writer.job(&room, "a", "--state-file a", "work"));
        let _standby = writer.job(&room, "b", "--state-file b", "work").waiting();
        room.await_file("b");
        reader.run(&room, "check a --leader").exits(0);
        reader.run(&room, "check b").exits(0);
        reader.run(&room, "check b --leader").exits(1);
        leader.signal(Signal::SIGKILL);
        room.assert_takeover();
        reader.run(&room, "check a --leader").exits(1);
        reader.run(&room, "check b --leader").exits(0);
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn each_obeys_the_others_fence() {
    for (writer, reader) in PAIRS {
        let room = fleet::room(Kind::Local);
        writer.run(&room, "fence --term 7 fence -- true").exits(0);
        let stale = reader.run(&room, "fence --term 6 fence -- echo ran");
        stale.refuses(122, "stale");
        reader.run(&room, "fence --term 8 fence -- true").exits(0);
        let stale = writer.run(&room, "fence --term 7 fence -- echo ran");
        stale.refuses(122, "stale");
    }
}
