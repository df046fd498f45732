//! The released binary, built from this repository's history.

use crate::support::servers::cache;
use crate::support::{output_of, repository};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const COMMIT: &str = "332aea7d4420349b9bceb1d5d616ed012852cb0d";

/// It is built once, and kept with the servers.
pub fn binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = cache().join(format!("release-{COMMIT}"));
        fs::create_dir_all(&folder).unwrap();
        let lock = File::create(folder.join("lock")).unwrap();
        lock.lock().unwrap();
        let binary = folder.join("lead-exec");
        if !binary.exists() {
            build(&folder.join("source"), &binary);
        }
        binary
    });
    &BINARY
}

/// A file as it was released.
pub fn file(path: &str) -> String {
    output_of(git().args(["show", &format!("{COMMIT}:{path}")]))
}

fn git() -> Command {
    let git = || {
        let mut command = Command::new("git");
        command.current_dir(repository(""));
        command
    };
    let found = git().args(["cat-file", "-e", COMMIT]).output();
    assert!(
        found.is_ok_and(|found| found.status.success()),
        "git cannot find the released commit {COMMIT}; use a clone with the whole history \
         (git fetch --unshallow)"
    );
    git()
}

fn build(source: &Path, binary: &Path) {
    fs::create_dir_all(source).unwrap();
    let archive = source.join("source.tar");
    output_of(git().args(["archive", COMMIT, "-o"]).arg(&archive));
    output_of(
        Command::new("tar")
            .arg("-xf")
            .arg(&archive)
            .current_dir(source),
    );
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--locked", "--target-dir", "target"]);
    output_of(cargo.current_dir(source).env_remove("CARGO_BUILD_TARGET"));
    fs::rename(source.join("target/debug/lead-exec"), binary).unwrap();
    fs::remove_dir_all(source).unwrap();
}
