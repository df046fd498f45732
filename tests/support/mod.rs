//! Servers, faulty links and certificates for the tests and the benchmark, all on loopback.
#![allow(
    dead_code,
    unused_imports,
    unused_macros,
    reason = "each of its users needs a different part"
)]

pub mod cgroup;
pub mod debian_cron;
pub mod fixture;
pub mod harness;
pub mod http;
pub mod link;
pub mod pki;
pub mod records;
pub mod servers;
mod transcript;

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// Only a test that fails waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(90);

#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < TIMEOUT, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Below the ephemeral range, so that no outgoing connection takes it while its server restarts.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(0..20_000).into());
    loop {
        let port = (10_000 + NEXT.fetch_add(1, Ordering::Relaxed) % 20_000) as u16;
        // A probe that listened could be inherited by another thread's child, and keep the port.
        let probe = tokio::net::TcpSocket::new_v4().unwrap();
        if probe
            .set_reuseaddr(true)
            .and_then(|()| probe.bind(([127, 0, 0, 1], port).into()))
            .is_ok()
        {
            return port;
        }
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build().unwrap().block_on(future)
}

pub fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

pub fn repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn fresh_name() -> String {
    format!("room-{:016x}", fastrand::u64(..))
}

/// Runs a helper program that must succeed, and gives its output.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// Makes a module of tests for each store, from functions that take its `Kind`.
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        mod local {
            $(#[test] fn $test() { super::$test(super::Kind::Local) })*
        }
        on_network_stores!($($test),*);
    };
}

/// The same without OctoStore, which keeps no data.
macro_rules! on_stores_with_data {
    ($($test:ident),* $(,)?) => {
        mod local {
            $(#[test] fn $test() { super::$test(super::Kind::Local) })*
        }
        on_servers_with_data!($($test),*);
    };
}

/// As `on_every_store`, and also for the second server of a store that has two.
macro_rules! on_every_server {
    ($($test:ident),* $(,)?) => {
        on_every_store!($($test),*);
        #[cfg(feature = "mysql")]
        on_network_stores!(@ mariadb MariaDb $($test)*);
        #[cfg(feature = "redis")]
        on_network_stores!(@ valkey Valkey $($test)*);
    };
}

/// The servers that have replicas and dumps.
macro_rules! on_replicating_servers {
    ($($test:ident),* $(,)?) => {
        on_sql_servers!($($test),*);
        #[cfg(feature = "redis")]
        on_network_stores!(@ redis Redis $($test)*);
    };
}

macro_rules! on_sql_servers {
    ($($test:ident),* $(,)?) => {
        #[cfg(feature = "postgres")]
        on_network_stores!(@ postgres Postgres $($test)*);
        #[cfg(feature = "mysql")]
        on_network_stores!(@ mysql MySql $($test)*);
        #[cfg(feature = "mysql")]
        on_network_stores!(@ mariadb MariaDb $($test)*);
    };
}

macro_rules! on_servers_with_data {
    ($($test:ident),* $(,)?) => {
        on_network_stores!(@ etcd Etcd $($test)*);
        on_network_stores!(@ kubernetes Kubernetes $($test)*);
        on_network_stores!(@ d1 D1 $($test)*);
        #[cfg(feature = "postgres")]
        on_network_stores!(@ postgres Postgres $($test)*);
        #[cfg(feature = "mysql")]
        on_network_stores!(@ mysql MySql $($test)*);
        #[cfg(feature = "redis")]
        on_network_stores!(@ redis Redis $($test)*);
        #[cfg(feature = "s3")]
        on_network_stores!(@ s3 S3 $($test)*);
    };
}

macro_rules! on_network_stores {
    ($($test:ident),* $(,)?) => {
        on_network_stores!(@ octostore OctoStore $($test)*);
        on_servers_with_data!($($test),*);
    };
    (@ $module:ident $kind:ident $($test:ident)*) => {
        mod $module {
            $(
                #[test]
                #[ignore = "needs tests/with-servers.sh"]
                fn $test() { super::$test(super::Kind::$kind) }
            )*
        }
    };
}
