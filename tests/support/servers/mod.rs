//! Real servers, each in a folder and a process group of its own.

mod client;
mod d1;
mod daemon;
mod etcd;
mod kubernetes;
mod minio;
mod mysql;
mod postgres;
mod redis;
mod replica;

pub use d1::d1_query;
pub use daemon::{Daemon, is_healthy, listens};
pub use etcd::etcd;
pub use minio::{S3_KEY_ID, S3_SECRET};
pub use postgres::{as_server_user, give_to_server_user};
pub use redis::redis_cli;

use super::{free_port, output_of, repository};
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::Duration;
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Local,
    OctoStore,
    Etcd,
    Kubernetes,
    D1,
    Postgres,
    MySql,
    MariaDb,
    Redis,
    Valkey,
    S3,
}

impl Kind {
    /// Short, yet long enough for a healthy job on a busy machine.
    pub fn ttl(self) -> Duration {
        Duration::from_secs(if self == Self::Local { 3 } else { 5 })
    }

    /// Its standbys look at the room every second or so.
    pub fn polls(self) -> bool {
        matches!(self, Self::MySql | Self::MariaDb | Self::S3)
    }

    pub fn has_replicas(self) -> bool {
        self.is_redis() || matches!(self, Self::Postgres | Self::MySql | Self::MariaDb)
    }

    pub fn is_redis(self) -> bool {
        matches!(self, Self::Redis | Self::Valkey)
    }
}

/// Where `tests/with-servers.sh` puts what it installs.
pub fn cache() -> PathBuf {
    std::env::var_os("LEAD_EXEC_SERVERS")
        .expect("run this test through tests/with-servers.sh")
        .into()
}

pub struct Server {
    pub kind: Kind,
    pub port: u16,
    /// The last is the one that clients talk to.
    daemons: Vec<Daemon>,
    folder: TempDir,
    /// The parameters of a Redis endpoint.
    query: &'static str,
}

impl Server {
    /// One that tests share, while any of them runs. They must not break it.
    pub fn shared(kind: Kind) -> Arc<Self> {
        type Slot = Arc<Mutex<Weak<Server>>>;
        static RUNNING: LazyLock<Mutex<HashMap<Kind, Slot>>> = LazyLock::new(Mutex::default);
        if kind == Kind::Local {
            return Self::start(kind);
        }
        let slot = RUNNING.lock().unwrap().entry(kind).or_default().clone();
        let mut slot = slot.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let server = slot.upgrade().unwrap_or_else(|| Self::start(kind));
        *slot = Arc::downgrade(&server);
        server
    }

    pub fn start(kind: Kind) -> Arc<Self> {
        // All tests come from one address.
        let generous = [
            "PUBLIC_ELECTION_REQUESTS_PER_MINUTE=1000000",
            "PUBLIC_ELECTION_WATCH_STREAMS_PER_CLIENT=1000",
        ];
        Self::start_with(
            kind,
            if kind == Kind::OctoStore {
                &generous
            } else {
                &[]
            },
        )
    }

    fn unstarted(kind: Kind) -> Self {
        Self {
            kind,
            port: free_port(),
            daemons: vec![],
            folder: TempDir::new().unwrap(),
            query: "max_ttl=300",
        }
    }

    /// `settings` are variables for OctoStore and MinIO, and arguments for the others.
    pub fn start_with(kind: Kind, settings: &[&str]) -> Arc<Self> {
        let mut server = Self::unstarted(kind);
        let (port, log) = (server.port, server.path("log"));
        let daemon = match kind {
            Kind::Local => return server.into(),
            Kind::OctoStore => {
                let mut command = Command::new("octostore");
                command
                    .arg("serve")
                    .current_dir(server.path(""))
                    .env("BIND_ADDR", format!("127.0.0.1:{port}"))
                    .env("DATABASE_URL", server.path("db"));
                command.envs(
                    settings
                        .iter()
                        .filter_map(|setting| setting.split_once('=')),
                );
                Daemon::start(command, log, is_healthy(port))
            }
            Kind::Etcd => {
                let mut command = etcd(
                    &server.path("etcd"),
                    &format!("http://127.0.0.1:{port}"),
                    &[free_port()],
                    0,
                );
                command.args(settings);
                Daemon::start(command, log, is_healthy(port))
            }
            Kind::D1 => {
                let mut command = Command::new("node");
                command
                    .arg(repository("tests/support/d1-adapter.mjs"))
                    .arg(cache().join("d1"))
                    .arg(port.to_string())
                    .arg(server.path("db"));
                command.env("TMPDIR", server.path(""));
                Daemon::start(command, log, move || d1_query(port, "SELECT 1").is_some())
            }
            Kind::Postgres => server.start_postgres(settings),
            Kind::Kubernetes => server.start_kubernetes(settings),
            Kind::MySql | Kind::MariaDb => server.start_mysql(settings),
            Kind::Redis | Kind::Valkey => {
                server.start_redis(&[&["--appendonly", "yes"], settings].concat())
            }
            Kind::S3 => server.start_minio(settings),
        };
        server.daemons.push(daemon);
        if kind.is_redis() {
            server.skip_redis_wait();
        }
        if kind == Kind::Kubernetes {
            output_of(
                server
                    .kubectl()
                    .args(["apply", "-f"])
                    .arg(repository("examples/kubernetes/role.yaml")),
            );
            output_of(server.kubectl().args([
                "create",
                "rolebinding",
                "tests",
                "--role=lead-exec",
                "--user=lead",
            ]));
            server.await_kubernetes_rights("lead");
        }
        server.into()
    }

    pub fn daemon(&self) -> &Daemon {
        self.daemons.last().expect("this store has no server")
    }

    /// The embedded store has no server, and each handle opens it anew.
    pub fn restart(&self) {
        if let Some(daemon) = self.daemons.last() {
            daemon.crash();
            super::until("the port is free", || !listens(self.port)());
            daemon.revive();
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The variables that lead a client here, through `port`.
    pub fn variables(&self, port: u16) -> Vec<(&'static str, String)> {
        let (host, token) = (
            format!("127.0.0.1:{port}"),
            ("LEAD_EXEC_TOKEN", "t".to_owned()),
        );
        let (endpoint, more) = match self.kind {
            Kind::Local => (
                format!("sqlite:{}", self.path("leases.db").display()),
                vec![],
            ),
            Kind::OctoStore => (format!("http://{host}"), vec![]),
            Kind::Etcd => (format!("etcd://{host}"), vec![]),
            Kind::Postgres => (format!("postgres://admin@{host}/postgres"), vec![]),
            // Without TLS, so that a link can read the requests.
            Kind::MySql | Kind::MariaDb => (
                format!("mysql://admin@{host}/app?ssl-mode=DISABLED"),
                vec![],
            ),
            Kind::Redis | Kind::Valkey => (format!("redis://{host}?{}", self.query), vec![]),
            Kind::S3 => (
                format!("s3://bucket/rooms?endpoint=http://{host}"),
                vec![
                    ("LEAD_EXEC_TOKEN", format!("{S3_KEY_ID}:{S3_SECRET}")),
                    ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
                ],
            ),
            Kind::D1 => (
                "d1://account/database".to_owned(),
                vec![
                    token,
                    ("LEAD_EXEC_D1_API", format!("http://{host}/client/v4")),
                ],
            ),
            Kind::Kubernetes => {
                let ca = (
                    "LEAD_EXEC_CA_FILE",
                    self.path("apiserver.crt").display().to_string(),
                );
                (
                    "kubernetes://default".to_owned(),
                    vec![
                        token,
                        ca,
                        ("LEAD_EXEC_KUBERNETES_API", format!("https://{host}")),
                    ],
                )
            }
        };
        [vec![("LEAD_EXEC_ENDPOINT", endpoint)], more].concat()
    }

    pub fn sql(&self, statements: &str) -> String {
        match self.kind {
            Kind::Postgres => output_of(postgres::psql(self.port).args(["-c", statements])),
            _ => output_of(mysql::client(self.port).args(["-e", statements])),
        }
    }
}
