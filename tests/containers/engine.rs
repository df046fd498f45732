//! A Podman of a test's own, which shares no images or containers with the machine's.

use crate::support::harness::*;
use std::path::PathBuf;

pub const BUSYBOX: &str = "/bin/busybox";

pub struct Engine<'a> {
    room: &'a Room,
    folder: PathBuf,
}

impl<'a> Engine<'a> {
    pub fn new(room: &'a Room, name: &str) -> Self {
        let folder = room.path(name);
        fs::create_dir_all(folder.join("context")).unwrap();
        let path = folder.display();
        // Podman's default limits are higher than a sandbox may grant.
        let containers = format!(
            r#"
            [containers]
            default_ulimits = ["nofile=4096:4096", "nproc=1024:1024"]
            netns = "none"
            [engine]
            cgroup_manager = "cgroupfs"
            events_logger = "file"
            lock_type = "file"
            pull_policy = "never"
            runtime = "runc"
            tmp_dir = "{path}/tmp"
            [network]
            network_config_dir = "{path}/networks"
            "#
        );
        let storage = format!(
            r#"
            [storage]
            driver = "vfs"
            graphroot = "{path}/root"
            runroot = "{path}/run"
            "#
        );
        fs::write(folder.join("containers.conf"), containers).unwrap();
        fs::write(folder.join("storage.conf"), storage).unwrap();
        Self { room, folder }
    }

    /// A program whose `podman` and `docker` use this engine.
    pub fn program(&self, program: &str) -> Command {
        let mut command = self.room.program(program);
        command.env("CONTAINERS_CONF", self.folder.join("containers.conf"));
        command.env("CONTAINERS_STORAGE_CONF", self.folder.join("storage.conf"));
        command.env("DOCKER_HOST", self.address());
        command
    }

    /// `arguments` are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program("podman");
        command.args(arguments.split_whitespace());
        command
    }

    /// Runs a command that must succeed, and gives its output.
    #[track_caller]
    pub fn podman(&self, arguments: &str) -> String {
        output_of(&mut self.command(arguments))
    }

    /// The place of a file that a Dockerfile copies.
    pub fn context(&self, name: &str) -> PathBuf {
        let path = self.folder.join("context").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn build(&self, tag: &str, dockerfile: &str) {
        fs::write(self.context("Dockerfile"), dockerfile).unwrap();
        let options = "--format docker --layers=false --pull=never --network none";
        let mut build = self.command(&format!("build {options} --tag {tag}"));
        output_of(build.arg(self.context("")));
    }

    /// Serves Docker's API. As under Docker, the containers are then no children of the client.
    pub fn serve(&self) -> Running {
        let mut service = self.command("system service --time 0");
        let service = service.arg(self.address()).start();
        until("the service answers", || {
            self.program("docker").arg("ps").run().status.success()
        });
        service
    }

    fn address(&self) -> String {
        format!("unix://{}/socket", self.folder.display())
    }
}

impl Drop for Engine<'_> {
    fn drop(&mut self) {
        let _ = self.command("rm --all --force --time 0").output();
    }
}
