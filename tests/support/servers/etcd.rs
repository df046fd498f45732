//! etcd.

use super::Server;
use std::path::Path;
use std::process::Command;

impl Server {
    pub fn etcdctl(&self) -> Command {
        let mut command = Command::new("etcdctl");
        command.arg(format!("--endpoints=127.0.0.1:{}", self.port));
        command
    }
}

/// Member `index` of a cluster whose members talk on the `peers` ports.
pub fn etcd(data: &Path, client_url: &str, peers: &[u16], index: usize) -> Command {
    let peer_url = |index: usize| format!("http://127.0.0.1:{}", peers[index]);
    let cluster: Vec<_> = (0..peers.len())
        .map(|index| format!("m{index}={}", peer_url(index)))
        .collect();
    let mut command = Command::new("etcd");
    command.arg("--data-dir").arg(data).args([
        "--name",
        &format!("m{index}"),
        "--initial-cluster",
        &cluster.join(","),
    ]);
    command.args([
        "--listen-client-urls",
        client_url,
        "--advertise-client-urls",
        client_url,
    ]);
    command.args([
        "--listen-peer-urls",
        &peer_url(index),
        "--initial-advertise-peer-urls",
        &peer_url(index),
    ]);
    command
}
