//! PostgreSQL.

use super::{Daemon, Server};
use crate::support::output_of;
use nix::unistd::{User, geteuid};
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

impl Server {
    pub(super) fn start_postgres(&self, settings: &[&str]) -> Daemon {
        let data = self.path("db");
        give_to_server_user(&self.path(""));
        output_of(as_server_user("initdb").arg("-D").arg(&data).args([
            "-U",
            "admin",
            "-A",
            "trust",
            "--no-sync",
            "--locale=C",
            "-E",
            "UTF8",
        ]));
        let rules = "local all all trust\nhost all admin 127.0.0.1/32 trust\n\
            host replication admin 127.0.0.1/32 trust\n\
            hostnossl all tlsonly 127.0.0.1/32 reject\n\
            host all all 127.0.0.1/32 scram-sha-256\n";
        fs::write(data.join("pg_hba.conf"), rules).unwrap();
        self.run_postgres(settings)
    }

    pub(super) fn postgres_replica(&self) -> Arc<Self> {
        let mut replica = Self::unstarted(self.kind);
        give_to_server_user(&replica.path(""));
        let mut copy = as_server_user("pg_basebackup");
        copy.args([
            "-h",
            "127.0.0.1",
            "-U",
            "admin",
            "-p",
            &self.port.to_string(),
        ]);
        output_of(
            copy.args(["-RN", "-c", "fast", "-D"])
                .arg(replica.path("db")),
        );
        replica.daemons.push(replica.run_postgres(&[]));
        replica.into()
    }

    fn run_postgres(&self, settings: &[&str]) -> Daemon {
        let (data, port) = (self.path("db"), self.port);
        let mut command = as_server_user("postgres");
        command
            .arg("-D")
            .arg(data)
            .args(["-p", &port.to_string(), "-h", "127.0.0.1", "-F", "-k"])
            .arg(self.path(""))
            .args(settings);
        Daemon::start(command, self.path("log"), move || {
            psql(port)
                .args(["-c", "SELECT 1"])
                .output()
                .unwrap()
                .status
                .success()
        })
    }
}

pub(super) fn psql(port: u16) -> Command {
    let mut command = Command::new("psql");
    command.args([
        "-XAtq",
        "-v",
        "ON_ERROR_STOP=1",
        &format!("postgres://admin@127.0.0.1:{port}/postgres?sslmode=disable"),
    ]);
    command
}

/// PostgreSQL and PgBouncer refuse to run as root.
fn server_user() -> Option<User> {
    geteuid()
        .is_root()
        .then(|| User::from_name("nobody").unwrap().unwrap())
}

pub fn as_server_user(program: &str) -> Command {
    let mut command = Command::new(program);
    if let Some(user) = server_user() {
        command
            .uid(user.uid.into())
            .gid(user.gid.into())
            .current_dir("/");
    }
    command
}

pub fn give_to_server_user(path: &Path) {
    std::os::unix::fs::chown(path, server_user().map(|user| user.uid.into()), None).unwrap();
}
