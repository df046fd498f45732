//! The rights that the release documents, taken from its own files where it has them.

use super::build;
use crate::support::harness::*;
use std::sync::Mutex;

/// The variables of a user who has those rights and no others.
pub fn as_released(room: &Room) -> Vec<(&'static str, String)> {
    match room.server.kind {
        Kind::Postgres => postgres(room),
        Kind::MySql => mysql(room),
        Kind::Redis => redis(room),
        Kind::Etcd => etcd(room),
        Kind::Kubernetes => kubernetes(room),
        // The others have no rights to choose from, or none that their test servers check.
        _ => vec![],
    }
}

fn once_for_server(room: &Room, set_up: impl FnOnce()) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let mark = room.server.path("has-released-rights");
    if !mark.exists() {
        set_up();
        fs::write(mark, "").unwrap();
    }
}

fn table_and_grant(store: &str) -> String {
    let page = build::file(&format!("docs/stores/{store}.md"));
    let (_, from_block) = page.split_once("```sql").unwrap();
    from_block.split_once("```").unwrap().0.to_owned()
}

fn mysql(room: &Room) -> Vec<(&'static str, String)> {
    once_for_server(room, || {
        room.server.sql("CREATE USER app IDENTIFIED BY 'secret'");
        room.server.sql(&table_and_grant("mysql"));
    });
    login(format!("mysql://app@127.0.0.1:{}/app", room.server.port))
}

fn redis(room: &Room) -> Vec<(&'static str, String)> {
    once_for_server(room, || {
        let page = build::file("docs/stores/redis.md").replace("PASSWORD", "secret");
        for line in page.lines().filter(|line| line.contains("ACL SETUSER")) {
            let command: Vec<_> = line.split_whitespace().collect();
            room.server.redis(&command);
        }
    });
    let port = room.server.port;
    login(format!("redis://app@127.0.0.1:{port}?max_ttl=300"))
}

fn postgres(room: &Room) -> Vec<(&'static str, String)> {
    once_for_server(room, || {
        room.server.sql("CREATE ROLE app LOGIN PASSWORD 'secret'");
        room.server
            .sql("REVOKE CREATE ON SCHEMA public FROM PUBLIC");
        room.server
            .sql("REVOKE ALL ON DATABASE postgres FROM PUBLIC");
        room.server.sql("GRANT CONNECT ON DATABASE postgres TO app");
        room.server.sql(&table_and_grant("postgresql"));
    });
    let endpoint = format!("postgres://app@127.0.0.1:{}/postgres", room.server.port);
    login(endpoint)
}

/// "USER needs `readwrite` on the keys that begin with the room's name."
fn etcd(room: &Room) -> Vec<(&'static str, String)> {
    let etcdctl = |arguments: &str| {
        let arguments = arguments.replace("ROOM", &room.name);
        output_of(room.server.etcdctl().args(arguments.split(' ')));
    };
    etcdctl("role add app");
    etcdctl("role grant-permission app --prefix readwrite ROOM");
    etcdctl("user add app:secret");
    etcdctl("user grant-role app app");
    etcdctl("user add root:root");
    etcdctl("user grant-role root root");
    etcdctl("auth enable");
    login(format!("etcd://app@127.0.0.1:{}", room.server.port))
}

fn login(endpoint: String) -> Vec<(&'static str, String)> {
    vec![
        ("LEAD_EXEC_ENDPOINT", endpoint),
        ("LEAD_EXEC_TOKEN", "secret".to_owned()),
    ]
}

fn kubernetes(room: &Room) -> Vec<(&'static str, String)> {
    let kubectl = |arguments: &str| {
        let mut command = room.server.kubectl();
        command.current_dir(room.server.path(""));
        command.args(["-n", "released"]).args(arguments.split(' '));
        command
    };
    let token = room.server.path("released-token");
    once_for_server(room, || {
        let role = build::file("examples/kubernetes/role.yaml");
        fs::write(room.server.path("released.yaml"), role).unwrap();
        output_of(&mut kubectl("create namespace released"));
        output_of(&mut kubectl("apply -f released.yaml"));
        let issued = output_of(&mut kubectl("create token lead-exec --duration 24h"));
        fs::write(&token, issued).unwrap();
        let question = "auth can-i get leases --as system:serviceaccount:released:lead-exec";
        until("RBAC applies", || {
            kubectl(question).output().unwrap().status.success()
        });
    });
    vec![
        ("LEAD_EXEC_ENDPOINT", "kubernetes://released".to_owned()),
        ("LEAD_EXEC_TOKEN", fs::read_to_string(token).unwrap()),
    ]
}
