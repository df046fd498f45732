//! Proxies and name look-ups.

use crate::support::free_port;
use crate::support::harness::*;
use crate::support::http::Scripted;

/// Runs the rest of its arguments where the room's file `hosts` is all that is known of names.
const OWN_HOSTS: &str = "unshare -m sh own-hosts";
/// The only kind of name that kube-apiserver's certificate bears.
const NAME: &str = "kubernetes";

fn write_hosts(room: &Room, names: &str) {
    room.write("hosts", &format!("127.0.0.1 {names}\n"));
    room.write("nsswitch.conf", "hosts: files\n");
    let script = "mount --bind hosts /etc/hosts && \
                  mount --bind nsswitch.conf /etc/nsswitch.conf && exec \"$@\"";
    room.write("own-hosts", script);
}

/// The variables that lead to the store through `link`, by `NAME`.
fn by_name(room: &Room, link: &Link) -> Vec<(&'static str, String)> {
    let mut variables = room.variables(link);
    for (_, value) in &mut variables {
        *value = value.replace("127.0.0.1", NAME);
    }
    variables
}

fn break_connections(link: &Link) {
    link.set(Mode::Reset);
    link.set(Mode::Pass);
}

mod shortages {
    use super::*;

    on_network_stores!(a_leader_reconnects_without_threads_or_names_as_root);

    fn a_leader_reconnects_without_threads_or_names_as_root(kind: Kind) {
        let room = Room::new(kind);
        let link = room.link();
        write_hosts(&room, NAME);
        // The limit on processes does not bind root.
        let as_user = "setpriv --reuid 43211 --inh-caps +dac_override --ambient-caps +dac_override";
        let mut command = room.job_under(&format!("{OWN_HOSTS} {as_user}"), "a", "", "work");
        let mut leader = room.lead(command.envs(by_name(&room, &link)));
        let limit = format!("{as_user} prlimit --nproc=1 --pid {}", leader.pid());
        room.shell(&limit).run().exits(0);
        room.write("hosts", "");
        let before = link.connections();
        break_connections(&link);
        room.assert_survives(&mut leader, kind.ttl());
        assert!(link.connections() > before);
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_name_is_looked_up_even_if_no_thread_can_ever_start_as_root() {
    let room = Room::new(Kind::Etcd);
    let script = format!(
        "setpriv --reuid 43212 --inh-caps +dac_override --ambient-caps +dac_override \
         prlimit --nproc=1 {BINARY} status -e etcd://localhost:{}",
        room.server.port
    );
    let ended = room.shell(&script).run().exits(1);
    assert!(ended.stdout.contains("none"), "{ended:?}");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_leader_renews_with_no_descriptor_to_spare() {
    let room = Room::new(Kind::D1);
    room.write("token", "t");
    let link = room.link();
    let mut job = room.job("a", "--token-file token --ttl 9", "work");
    let mut leader = room.lead(job.envs(room.variables(&link)));
    until("renewals have the connection to themselves", || {
        room.run("history").stdout.contains("running")
    });
    // A new one gets the lowest number, so the limit will let it be replaced if the store is slow.
    let connections = link.connections();
    link.set(Mode::Reset);
    link.set(Mode::Pass);
    until("it connects again", || link.connections() > connections);
    let pid = leader.pid().to_string();
    // Those that are open stay usable, and no other can be had.
    let is_open = |fd: &u32| fs::exists(format!("/proc/{pid}/fd/{fd}")).unwrap();
    let limit = format!("--nofile={}:", (0..).take_while(is_open).count());
    output_of(Command::new("prlimit").args([&limit, "--pid", &pid]));
    room.assert_survives(&mut leader, Duration::from_secs(9));
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn no_proxy_means_what_it_does_to_curl_as_root() {
    let room = Room::local();
    write_hosts(&room, "db.corp.test");
    let store = Scripted::always(401, "", "");
    let proxy = Scripted::always(407, "", "");
    // Linux takes 0.0.0.0 for this host, yet it is no loopback address.
    let hosts = ["db.corp.test", "0.0.0.0"];
    let lists = [
        "*",
        "corp.test",
        ".corp.test",
        "orp.test",
        "*.corp.test",
        "DB.Corp.Test.",
        "other.test, db.corp.test",
        "other.test corp.test",
        "0.0.0.0",
        "0.0.0.0/8",
        "10.0.0.0/8,::1",
        "0.0",
        ",",
    ];
    for (host, list) in hosts.iter().flat_map(|host| lists.map(|list| (host, list))) {
        let url = format!("http://{host}:{}", store.port);
        let uses_proxy = |program: &str| {
            let before = proxy.requests().len();
            let mut command = room.shell(&format!("{OWN_HOSTS} {program} {url}"));
            command.env("http_proxy", proxy.url()).env("no_proxy", list);
            command.run();
            proxy.requests().len() > before
        };
        let ours = uses_proxy("lead-exec status -e");
        assert_eq!(ours, uses_proxy("curl -s"), "{host} with no_proxy={list}");
    }
    assert!(!store.requests().is_empty() && !proxy.requests().is_empty());
}

#[test]
fn a_proxy_that_fails_is_named_without_its_password() {
    let room = Room::local();
    let wants_login = Scripted::always(407, "", "");
    let has_no_route = Scripted::always(502, "", "");
    for port in [free_port(), wants_login.port, has_no_route.port] {
        for scheme in ["http", "https"] {
            let variable = format!("{scheme}_proxy");
            let mut command = room.command(&format!("status -e {scheme}://0.0.0.0:{port}"));
            let command = command.env(&variable, format!("me:hunter2@127.0.0.1:{port}"));
            let ended = command.run().says(&format!("the proxy 127.0.0.1:{port}"));
            let ended = ended.says(&format!("check {variable}"));
            assert!(!ended.stderr.contains("hunter2"), "{ended:?}");
        }
    }
}
