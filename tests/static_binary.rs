//! The static binary, as PID 1 in a root that holds nothing else. `tests/installs.sh` runs this.

mod support;

use std::fs;
use std::process::Command;
use support::http::Scripted;
use support::pki::Pki;
use support::servers::{Kind, Server};

#[test]
#[ignore = "needs tests/installs.sh"]
fn it_resolves_a_name_and_speaks_tls_in_an_empty_root() {
    let (server, pki, root) = (
        Server::start(Kind::OctoStore),
        Pki::new(),
        tempfile::tempdir().unwrap(),
    );
    let proxy = Scripted::tls_proxy(pki.server_config("server"), "", server.port);
    fs::copy(
        std::env::var("LEAD_EXEC_STATIC").unwrap(),
        root.path().join("lead-exec"),
    )
    .unwrap();
    fs::copy(pki.path("ca.crt"), root.path().join("ca.crt")).unwrap();
    // A container runtime provides this file.
    fs::create_dir(root.path().join("etc")).unwrap();
    fs::write(root.path().join("etc/hosts"), "127.0.0.1 localhost\n").unwrap();

    let mut command = Command::new("unshare");
    command
        .args(["--pid", "--fork", "--root"])
        .arg(root.path())
        .args("/lead-exec --id only -- /lead-exec status".split(' '));
    command.envs([
        ("LEAD_EXEC_ROOM", "X"),
        ("LEAD_EXEC_CA_FILE", "/ca.crt"),
        (
            "LEAD_EXEC_ENDPOINT",
            &format!("https://localhost:{}", proxy.port),
        ),
    ]);
    let output = command.output().unwrap();
    assert!(
        output.status.success()
            && String::from_utf8_lossy(&output.stdout).contains("leader       only"),
        "{output:?}"
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("/proc is not mounted"));
}

#[test]
#[ignore = "needs tests/installs.sh"]
fn it_looks_up_a_user_that_the_host_lacks() {
    let crontab = tempfile::NamedTempFile::new().unwrap();
    fs::write(&crontab, "@daily no-such-user true\n").unwrap();
    let output = Command::new(std::env::var("LEAD_EXEC_STATIC").unwrap())
        .args(["cron", "--check", "--system"])
        .arg(crontab.path())
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains("no user 'no-such-user'"), "{output:?}");
}
