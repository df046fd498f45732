//! Redis and Valkey.

use super::{Daemon, Kind, Server, cache, listens};
use crate::support::output_of;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

impl Kind {
    pub fn redis_program(self) -> Command {
        Command::new(match self {
            Self::Valkey => cache().join("valkey/bin/valkey-server"),
            _ => PathBuf::from("redis-server"),
        })
    }
}

impl Server {
    /// One that keeps nothing over a restart, and whose wait after a start is real.
    pub fn forgetful_redis(kind: Kind, settings: &[&str]) -> Arc<Self> {
        let mut server = Self::unstarted(kind);
        server.query = "max_ttl=5&accept_loss=true";
        server.daemons.push(server.start_redis(settings));
        server.into()
    }

    pub(super) fn start_redis(&self, settings: &[&str]) -> Daemon {
        let port = self.port;
        let mut command = self.kind.redis_program();
        command
            .current_dir(self.path(""))
            .args(["--bind", "127.0.0.1", "--port", &port.to_string()])
            .args(["--save", "", "--repl-diskless-sync-delay", "0"])
            .args(settings);
        Daemon::start(command, self.path("log"), move || {
            listens(port)() && !redis_cli(port, &["PING"]).contains("LOADING")
        })
    }

    pub fn redis(&self, command: &[&str]) -> String {
        redis_cli(self.port, command)
    }

    /// Notes in the server that it has run for long, as tests cannot wait out a TTL of 300 s.
    pub fn skip_redis_wait(&self) {
        let info = self.redis(&["INFO"]);
        let field = |name| info.lines().find_map(|line| line.strip_prefix(name));
        let epoch = [field("run_id:"), field("master_replid2:")].map(Option::unwrap);
        let key = "lead-exec:lxh-server";
        self.redis(&["HSET", key, "epoch", &epoch.join(":"), "since", "0"]);
    }
}

pub fn redis_cli(port: u16, command: &[&str]) -> String {
    let mut client = Command::new("redis-cli");
    output_of(client.args(["-p", &port.to_string()]).args(command))
}
