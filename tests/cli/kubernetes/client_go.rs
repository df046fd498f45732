//! A Lease that is shared with client-go's leader election, as a real kube-scheduler runs it.

use super::kubeconfig::save_user;
use super::lease;
use crate::support::harness::*;
use crate::support::servers::Daemon;

const ITS_TTL: Duration = Duration::from_secs(8);

fn scheduler(room: &Room) -> Daemon {
    save_user(room, "{token: admin-token}");
    let options = format!(
        "--kubeconfig=.kube/config --secure-port=0 --leader-elect-resource-namespace=default \
         --leader-elect-resource-name={} --leader-elect-lease-duration={ITS_TTL:?} \
         --leader-elect-renew-deadline=7s --leader-elect-retry-period=1s",
        room.name
    );
    let mut command = room.program("kube-scheduler");
    command.args(options.split_whitespace());
    let daemon = Daemon::start(command, room.path("scheduler.log"), || true);
    until("it campaigns", || {
        daemon
            .log()
            .to_lowercase()
            .contains("attempting to acquire")
    });
    daemon
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_scheduler_and_a_job_exclude_each_other() {
    let room = Room::new(Kind::Kubernetes);
    let holder = || lease(&room)["spec"]["holderIdentity"].clone();
    // Our renewals are then further apart than its own lease is long.
    let mut leader = room.leader("--ttl 36", "work");
    let scheduler = scheduler(&room);
    room.assert_survives(&mut leader, ITS_TTL * 3);
    assert_eq!(holder(), "a");

    leader.terminate();
    until("it leads", || {
        scheduler
            .log()
            .to_lowercase()
            .contains("successfully acquired")
    });
    room.run("-n -- echo ran").exits(75);
    room.run(&format!("--wait {:?} -- echo ran", ITS_TTL * 3))
        .exits(75);
    let _standby = room.standby();
    scheduler.crash();
    room.assert_takeover();
}
