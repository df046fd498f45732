//! The tools that are compared, each with a server of its own kind.

use crate::support::harness::*;
use crate::support::servers::{Daemon, cache};
use crate::support::{free_port, http};
use nix::unistd::Pid;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    LeadExec(Kind),
    Flock,
    Etcdctl,
    Consul,
    Supervisor,
}

pub struct Wrapper {
    pub tool: Tool,
    server: Arc<Server>,
    /// Of the server; 0 if there is none.
    pub port: u16,
    _consul: Option<Daemon>,
}

impl Wrapper {
    pub fn new(tool: Tool) -> Self {
        let server = Server::shared(match tool {
            Tool::LeadExec(kind) => kind,
            Tool::Flock | Tool::Consul => Kind::Local,
            Tool::Etcdctl => Kind::Etcd,
            Tool::Supervisor => Kind::OctoStore,
        });
        let port = if server.kind == Kind::Local && tool != Tool::Consul {
            0
        } else {
            server.port
        };
        Self {
            tool,
            port,
            _consul: (tool == Tool::Consul).then(|| start_consul(&server)),
            server,
        }
    }

    pub fn name(&self) -> String {
        match self.tool {
            Tool::LeadExec(kind) => format!("lead-exec on {kind:?}"),
            Tool::Flock => "flock".into(),
            Tool::Etcdctl => "etcdctl lock".into(),
            Tool::Consul => "consul lock".into(),
            Tool::Supervisor => "OctoStore's supervisor".into(),
        }
    }

    pub fn room(&self) -> Room {
        Room::on(self.server.clone())
    }

    /// Runs `program` while it leads `room`, reaching the server through `port`.
    pub fn command(&self, room: &Room, id: &str, port: u16, program: &str) -> Command {
        let (name, address) = (&room.name, format!("127.0.0.1:{port}"));
        let line = match self.tool {
            Tool::LeadExec(_) => format!("{BINARY} --ttl 5 --id {id} -- {program}"),
            Tool::Flock => format!("flock {name} {program}"),
            Tool::Etcdctl => format!("etcdctl --endpoints={address} lock --ttl=5 {name} {program}"),
            Tool::Consul => {
                format!("consul lock -http-addr={address} -shell=false {name} {program}")
            }
            Tool::Supervisor => format!(
                "{} election {name} {id} {program} -- octostore election hold {name} --candidate {id} --ttl 5 --server http://{address} --json",
                cache().join("octostore/bin/octostore-supervisor").display()
            ),
        };
        let mut words = line.split(' ');
        // A full path, so that no tool pays for a search of PATH.
        let mut command =
            room.program(&output_of(Command::new("which").arg(words.next().unwrap())));
        command
            .args(words)
            .envs(self.server.variables(port))
            .env("WRAPPER", id);
        command
    }

    pub fn start_job(&self, room: &Room, id: &str, port: u16, script: &str) -> Running {
        self.job(room, id, port, script).start()
    }

    pub fn job(&self, room: &Room, id: &str, port: u16, script: &str) -> Command {
        let path = room.path(id);
        // The peers give no term, so the order in which the jobs must run stands in.
        let term = id.as_bytes()[0];
        fs::write(&path, format!("#!/bin/bash\nexport LEASE_CANDIDATE={id} LEASE_TERM={term}\n{JOB_FUNCTIONS}echo $$ >{id}.pid\n{script}\n")).unwrap();
        fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        // A thread that forked while the script was open for writing keeps it busy for a moment.
        std::thread::sleep(Duration::from_millis(50));
        self.command(room, id, port, path.to_str().unwrap())
    }
}

/// The processes of the wrapper `id`, without those of its job.
pub fn wrapper_processes(room: &Room, id: &str) -> Vec<Pid> {
    let main = Pid::from_raw(room.read(&format!("{id}.pid")).trim().parse().unwrap());
    let job = [vec![main], children(main), room.job_processes(id)].concat();
    room.processes(&format!("WRAPPER={id}\0"))
        .into_iter()
        .filter(|pid| !job.contains(pid))
        .collect()
}

fn start_consul(server: &Server) -> Daemon {
    let port = server.port;
    let mut command = Command::new("consul");
    command.args([
        "agent",
        "-dev",
        "-bind=127.0.0.1",
        "-client=127.0.0.1",
        "-dns-port=-1",
        "-grpc-port=-1",
        "-hcl=disable_update_check=true",
    ]);
    command.arg(format!("-http-port={port}")).args(
        ["serf-lan", "serf-wan", "server"].map(|name| format!("-{name}-port={}", free_port())),
    );
    Daemon::start(command, server.path("log"), move || {
        http::call(port, "PUT /v1/session/create", &json!({}))
            .is_some_and(|(status, _)| status == 200)
    })
}

/// NaN if there is no sample.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// A figure of `/proc/PID/smaps_rollup`, summed, in KiB.
pub fn memory(processes: &[Pid], field: &str) -> u64 {
    let of = |pid| {
        let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        rollup.lines().find_map(|line| {
            line.strip_prefix(field)?
                .strip_prefix(':')?
                .trim_end_matches("kB")
                .trim()
                .parse::<u64>()
                .ok()
        })
    };
    processes.iter().filter_map(of).sum()
}
