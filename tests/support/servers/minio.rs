//! MinIO, with the bucket `bucket`.

use super::{Daemon, Server, cache, listens};
use crate::support::output_of;
use std::fs;
use std::process::Command;

pub const S3_KEY_ID: &str = "tester";
pub const S3_SECRET: &str = "very/secret+key";

impl Server {
    /// `settings` are variables.
    pub(super) fn start_minio(&self, settings: &[&str]) -> Daemon {
        let port = self.port;
        fs::create_dir_all(self.path("db/bucket")).unwrap();
        let mut command = Command::new(cache().join("minio/bin/minio"));
        command
            .arg("server")
            .arg(self.path("db"))
            .args(["--quiet", "--address", &format!("127.0.0.1:{port}")])
            .env("HOME", self.path(""))
            .env("MINIO_ROOT_USER", S3_KEY_ID)
            .env("MINIO_ROOT_PASSWORD", S3_SECRET)
            .envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")])
            // It then sets aside far less memory.
            .env("MINIO_CI_CD", "on")
            .envs(settings.iter().filter_map(|pair| pair.split_once('=')));
        Daemon::start(command, self.path("log"), move || {
            let status = || curl(port, "minio/health/cluster").output().unwrap().status;
            listens(port)() && status().success()
        })
    }

    /// A signed request for `path`, which begins with the bucket.
    pub fn s3(&self, method: &str, path: &str, body: &str) -> String {
        let mut command = curl(self.port, path);
        command
            .args(["--aws-sigv4", "aws:amz:us-east-1:s3", "-X", method])
            .args(["--user", &format!("{S3_KEY_ID}:{S3_SECRET}")])
            .args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        if !body.is_empty() {
            command.args(["-H", "content-type: text/plain", "--data-binary", body]);
        }
        output_of(&mut command)
    }
}

fn curl(port: u16, path: &str) -> Command {
    let mut command = Command::new("curl");
    command.args(["-sSf", "--noproxy", "*"]);
    command.arg(format!("http://127.0.0.1:{port}/{path}"));
    command
}
