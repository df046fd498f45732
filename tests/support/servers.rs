//! Real servers, each in a folder and a process group of its own.

use super::{PATIENCE, free_port, http, output_of, repository};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, User, geteuid};
use serde_json::Value;
use std::collections::HashMap;
use std::fs::{self, File};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::{Duration, Instant};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Local,
    OctoStore,
    Etcd,
    Kubernetes,
    D1,
    Postgres,
}

impl Kind {
    /// Short, yet long enough for a healthy job on a busy machine.
    pub fn ttl(self) -> Duration {
        Duration::from_secs(if self == Self::Local { 3 } else { 5 })
    }
}

/// Where `tests/with-servers.sh` puts what it installs.
pub fn cache() -> PathBuf {
    std::env::var_os("LEAD_EXEC_SERVERS")
        .expect("run this test through tests/with-servers.sh")
        .into()
}

type Probe = Box<dyn Fn() -> bool + Send + Sync>;

/// A program that runs until this is dropped.
pub struct Daemon {
    command: Mutex<Command>,
    child: Mutex<Option<Child>>,
    is_ready: Probe,
    log: PathBuf,
    stop_signal: Signal,
}

impl Daemon {
    pub fn start(
        mut command: Command,
        log: PathBuf,
        is_ready: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        let output = File::options()
            .append(true)
            .create(true)
            .open(&log)
            .unwrap();
        command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(output.try_clone().unwrap())
            .stderr(output);
        // PostgreSQL's children leave its group, so it must end them itself.
        let stop_signal = if command.get_program() == "postgres" {
            Signal::SIGQUIT
        } else {
            Signal::SIGKILL
        };
        let daemon = Self {
            command: command.into(),
            child: Mutex::default(),
            is_ready: Box::new(is_ready),
            log,
            stop_signal,
        };
        daemon.revive();
        daemon
    }

    pub fn revive(&self) {
        let mut command = self.command.lock().unwrap();
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        *self.child.lock().unwrap() = Some(child);
        let began = Instant::now();
        while !(self.is_ready)() {
            let ended = self
                .child
                .lock()
                .unwrap()
                .as_mut()
                .unwrap()
                .try_wait()
                .unwrap()
                .is_some();
            assert!(
                !ended && began.elapsed() < PATIENCE * 2,
                "{command:?} did not start:\n{}",
                self.log()
            );
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(child) = &*self.child.lock().unwrap() {
            let _ = killpg(Pid::from_raw(child.id() as i32), signal);
        }
    }

    /// Without a clean shutdown.
    pub fn crash(&self) {
        self.signal(self.stop_signal);
        if let Some(mut child) = self.child.lock().unwrap().take() {
            child.wait().unwrap();
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.crash();
    }
}

pub fn listens(port: u16) -> impl Fn() -> bool {
    move || TcpStream::connect(("127.0.0.1", port)).is_ok()
}

pub fn is_healthy(port: u16) -> impl Fn() -> bool {
    move || http::call(port, "GET /health", &Value::Null).is_some_and(|(status, _)| status == 200)
}

pub struct Server {
    pub kind: Kind,
    pub port: u16,
    /// The last is the one that clients talk to.
    daemons: Vec<Daemon>,
    folder: TempDir,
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

    /// `settings` are variables for OctoStore, and arguments for the others.
    pub fn start_with(kind: Kind, settings: &[&str]) -> Arc<Self> {
        let mut server = Self {
            kind,
            port: free_port(),
            daemons: vec![],
            folder: TempDir::new().unwrap(),
        };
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
            Kind::Kubernetes => server.start_kubernetes(),
        };
        server.daemons.push(daemon);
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

    fn start_postgres(&self, settings: &[&str]) -> Daemon {
        let (data, port) = (self.path("db"), self.port);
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
        let rules = "local all all trust\nhost all admin 127.0.0.1/32 trust\nhostnossl all tlsonly 127.0.0.1/32 reject\nhost all all 127.0.0.1/32 scram-sha-256\n";
        fs::write(data.join("pg_hba.conf"), rules).unwrap();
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

    fn start_kubernetes(&mut self) -> Daemon {
        let (port, etcd_port) = (self.port, free_port());
        let etcd_url = format!("http://127.0.0.1:{etcd_port}");
        self.daemons.push(Daemon::start(
            etcd(&self.path("etcd"), &etcd_url, &[free_port()], 0),
            self.path("etcd.log"),
            is_healthy(etcd_port),
        ));
        output_of(
            Command::new("openssl")
                .args([
                    "ecparam",
                    "-genkey",
                    "-name",
                    "prime256v1",
                    "-noout",
                    "-out",
                ])
                .arg(self.path("accounts.key")),
        );
        let users = "admin-token,admin,1,system:masters\nt,lead,2\nreader-token,reader,3\n";
        fs::write(self.path("tokens.csv"), users).unwrap();
        let mut command = Command::new("kube-apiserver");
        command
            .current_dir(self.path(""))
            .arg(format!("--etcd-servers={etcd_url}"))
            .arg(format!("--secure-port={port}"));
        command.args(
            "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. \
            --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-key-file=accounts.key \
            --service-account-signing-key-file=accounts.key --service-account-issuer=https://localhost \
            --service-cluster-ip-range=10.0.0.0/24 --feature-gates=WatchList=false"
                .split_whitespace(),
        );
        let folder = self.path("");
        Daemon::start(command, self.path("log"), move || {
            listens(port)()
                && kubectl(&folder, port)
                    .args(["get", "--raw", "/readyz"])
                    .output()
                    .unwrap()
                    .status
                    .success()
        })
    }

    /// A new binding takes a moment to apply.
    pub fn await_kubernetes_rights(&self, user: &str) {
        super::until("RBAC applies", || {
            self.kubectl()
                .args(["auth", "can-i", "get", "leases", "--as", user])
                .output()
                .unwrap()
                .status
                .success()
        });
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

    pub fn kubectl(&self) -> Command {
        kubectl(&self.path(""), self.port)
    }

    pub fn etcdctl(&self) -> Command {
        let mut command = Command::new("etcdctl");
        command.arg(format!("--endpoints=127.0.0.1:{}", self.port));
        command
    }

    pub fn sql(&self, statements: &str) -> String {
        output_of(psql(self.port).args(["-c", statements]))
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

fn kubectl(folder: &Path, port: u16) -> Command {
    let mut command = Command::new("kubectl");
    command.env("HOME", folder).env_remove("KUBECONFIG").args([
        "--token=admin-token",
        &format!("--server=https://127.0.0.1:{port}"),
    ]);
    command
        .arg("--certificate-authority")
        .arg(folder.join("apiserver.crt"));
    command
}

fn psql(port: u16) -> Command {
    let mut command = Command::new("psql");
    command.args([
        "-XAtq",
        "-v",
        "ON_ERROR_STOP=1",
        &format!("postgres://admin@127.0.0.1:{port}/postgres?sslmode=disable"),
    ]);
    command
}

pub fn d1_query(port: u16, sql: &str) -> Option<Value> {
    let (status, body) = http::call(
        port,
        "POST /client/v4/accounts/account/d1/database/database/query",
        &serde_json::json!({"sql": sql}),
    )?;
    (status == 200).then_some(body)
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
