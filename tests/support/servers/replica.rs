//! Replicas and dumps, by which a real server goes back in time.

use super::{Kind, Server, cache, mysql, postgres};
use crate::support::{fresh_name, output_of, until};
use std::fs::{self, File};
use std::process::Command;
use std::sync::Arc;

impl Server {
    /// One that can have replicas. On Redis, its waits are real.
    pub fn primary(kind: Kind) -> Arc<Self> {
        match kind {
            Kind::Redis | Kind::Valkey => Self::forgetful_redis(kind, &[]),
            Kind::MySql | Kind::MariaDb => {
                let id = format!("--server-id={}", fastrand::u32(2..));
                Self::start_with(kind, &["--log-bin=log", "--log-slave-updates", &id])
            }
            _ => Self::start(kind),
        }
    }

    /// A server that follows this one, and has all that it holds so far.
    pub fn replica(&self) -> Arc<Self> {
        let port = self.port;
        let replica = match self.kind {
            Kind::Postgres => self.postgres_replica(),
            kind => Self::primary(kind),
        };
        match self.kind {
            Kind::Postgres => String::new(),
            Kind::MySql => replica.sql(&format!(
                "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, \
                 SOURCE_USER = 'admin'; START REPLICA"
            )),
            Kind::MariaDb => replica.sql(&format!(
                "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, \
                 MASTER_USER = 'admin'; START SLAVE"
            )),
            _ => replica.redis(&["REPLICAOF", "127.0.0.1", &port.to_string()]),
        };
        self.await_copy_on(&replica);
        replica
    }

    fn await_copy_on(&self, replica: &Self) {
        let mark = format!("mark_{}", fresh_name().replace('-', "_"));
        if self.kind.is_redis() {
            let online = format!("port={},state=online", replica.port);
            return until("the replica follows", || {
                self.redis(&["INCR", &mark]);
                self.redis(&["INFO", "replication"]).contains(&online)
                    && replica.redis(&["EXISTS", &mark]) == "1"
            });
        }
        self.sql(&format!("CREATE TABLE {mark} (id INT)"));
        let count =
            format!("SELECT count(*) FROM information_schema.tables WHERE table_name = '{mark}'");
        until("the replica follows", || replica.sql(&count) == "1");
        self.sql(&format!("DROP TABLE {mark}"));
    }

    pub fn promote(&self) {
        match self.kind {
            Kind::Postgres => self.sql("SELECT pg_promote()"),
            Kind::MySql | Kind::MariaDb => self.sql("STOP REPLICA; RESET REPLICA ALL"),
            _ => self.redis(&["REPLICAOF", "NO", "ONE"]),
        };
    }

    /// The table, or on Redis the whole server, as the server's own tool saves it.
    pub fn dump(&self) -> Vec<u8> {
        let port = format!("--port={}", self.port);
        let mut tool = match self.kind {
            Kind::Postgres => Command::new("pg_dump"),
            Kind::MySql | Kind::MariaDb => Command::new(cache().join("mysql/bin/mysqldump")),
            _ => {
                self.redis(&["SAVE"]);
                return fs::read(self.path("dump.rdb")).unwrap();
            }
        };
        let options = match self.kind {
            Kind::Postgres => "--clean --username=admin --table=lead_exec_leases postgres",
            _ => "--no-defaults --column-statistics=0 --user=admin app lead_exec_leases",
        };
        tool.args(options.split(' '));
        output_of(tool.args(["--host=127.0.0.1", &port])).into()
    }

    pub fn restore(&self, dump: &[u8]) {
        if self.kind.is_redis() {
            fs::write(self.path("dump.rdb"), dump).unwrap();
            return self.restart();
        }
        fs::write(self.path("dump.sql"), dump).unwrap();
        // A leader that writes its history just then makes the table anew, which fails the dump.
        until("the dump is loaded", || {
            let mut client = match self.kind {
                Kind::Postgres => postgres::psql(self.port),
                _ => mysql::client(self.port),
            };
            client.stdin(File::open(self.path("dump.sql")).unwrap());
            client.output().unwrap().status.success()
        });
    }
}
