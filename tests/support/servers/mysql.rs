//! MySQL and MariaDB, from a copy of the data that `tests/with-servers.sh` has made.

use super::{Daemon, Kind, Server, cache, listens};
use crate::support::output_of;
use std::path::PathBuf;
use std::process::Command;

const LIGHT: &str = "\
    --user=root --bind-address=127.0.0.1 --skip-name-resolve --max-connections=400 \
    --performance-schema=OFF --innodb-buffer-pool-size=16M --innodb-use-native-aio=OFF \
    --innodb-read-io-threads=1 --innodb-write-io-threads=2 --innodb-doublewrite=0 \
    --innodb-flush-log-at-trx-commit=2";

impl Server {
    pub(super) fn start_mysql(&self, settings: &[&str]) -> Daemon {
        let (program, data, own_settings) = match self.kind {
            Kind::MySql => (
                cache().join("mysql/bin/mysqld"),
                "mysql-data",
                "--mysqlx=OFF --skip-log-bin --innodb-redo-log-capacity=8M",
            ),
            _ => (
                PathBuf::from("mariadbd"),
                "mariadb-data",
                "--innodb-log-file-size=4M --aria-pagecache-buffer-size=1M --key-buffer-size=64K",
            ),
        };
        let mut copy = Command::new("cp");
        output_of(copy.arg("-r").arg(cache().join(data)).arg(self.path("db")));
        // It holds MySQL's identity, of which each server needs its own.
        let _ = std::fs::remove_file(self.path("db/auto.cnf"));
        let port = self.port;
        let mut command = Command::new(program);
        command
            .arg("--no-defaults")
            .arg(format!("--datadir={}", self.path("db").display()))
            .arg(format!("--socket={}", self.path("socket").display()))
            .arg(format!("--tmpdir={}", self.path("").display()))
            .arg(format!("--port={port}"))
            .args(LIGHT.split_whitespace())
            .args(own_settings.split_whitespace())
            .args(settings);
        let answers = move || client(port).args(["-e", "DO 1"]).output().unwrap();
        Daemon::start(command, self.path("log"), move || {
            listens(port)() && answers().status.success()
        })
    }
}

pub(super) fn client(port: u16) -> Command {
    let mut command = Command::new(cache().join("mysql/bin/mysql"));
    command
        .args(["--no-defaults", "--batch", "--raw", "--skip-column-names"])
        .args(["--host=127.0.0.1", "--user=admin", "--database=app"])
        .arg(format!("--port={port}"));
    command
}
