//! Idle and crowded rooms. `benches/` has the measurements that take minutes.

use crate::support::harness::*;
use nix::unistd::Pid;

fn number(pid: Pid, field: &str) -> u64 {
    process_field(pid, field)
        .trim_end_matches(" kB")
        .parse()
        .unwrap()
}

mod idle {
    use super::*;

    on_every_store!(nobody_wakes_between_renewals);

    fn nobody_wakes_between_renewals(kind: Kind) {
        let room = Room::new(kind);
        let leader = room.leader("--ttl 300", "beat; nap 100");
        let standby = room.job("b", "--ttl 300", "work").waiting();
        // The leader's warden alone wakes, five times a second, to look for new process groups.
        let mut processes = vec![leader.pid(), standby.pid(), standby.warden()];
        if kind.polls() {
            // With no word from the store, a standby must look for itself.
            processes.retain(|pid| *pid != standby.pid());
        }
        let switches = |pid: &Pid| {
            number(*pid, "voluntary_ctxt_switches") + number(*pid, "nonvoluntary_ctxt_switches")
        };
        let wake_ups = || processes.iter().map(switches).sum::<u64>();
        let walks = || number(leader.warden(), "voluntary_ctxt_switches");
        until("two seconds pass without a wake-up", || {
            let before = wake_ups();
            let walks_before = walks();
            std::thread::sleep(Duration::from_secs(2));
            wake_ups() == before && walks() - walks_before <= 11
        });
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_hundred_standbys_behind_one_address_all_get_a_turn_under_default_limits() {
    let room = Room::on(Server::start_with(Kind::OctoStore, &[]));
    let standbys: Vec<_> = (0..100)
        .map(|n| {
            room.job(&format!("s{n}"), "-q --ttl 60", "beat; beat")
                .start()
        })
        .collect();
    standbys
        .into_iter()
        .for_each(|standby| _ = standby.end().exits(0));
    assert_eq!(room.history().len(), 100);
}
