//! Kubernetes' API server, on an etcd of its own.

use super::{Daemon, Server, etcd, is_healthy, listens};
use crate::support::{free_port, output_of, until};
use std::fs;
use std::path::Path;
use std::process::Command;

impl Server {
    pub(super) fn start_kubernetes(&mut self, settings: &[&str]) -> Daemon {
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
            "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
            --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens.csv \
            --authorization-mode=RBAC --service-account-key-file=accounts.key \
            --service-account-signing-key-file=accounts.key \
            --service-account-issuer=https://localhost --service-cluster-ip-range=10.0.0.0/24 \
            --feature-gates=WatchList=false"
                .split_whitespace(),
        );
        command.args(settings);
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
        until("RBAC applies", || {
            self.kubectl()
                .args(["auth", "can-i", "get", "leases", "--as", user])
                .output()
                .unwrap()
                .status
                .success()
        });
    }

    pub fn kubectl(&self) -> Command {
        kubectl(&self.path(""), self.port)
    }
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
