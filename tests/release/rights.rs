//! The rights that the release documents, taken from its own files where it has them.

use super::build;
use crate::support::harness::*;
use std::sync::Mutex;

/// The variables of a user who has those rights and no others.
pub fn as_released(room: &Room) -> Vec<(&'static str, String)> {
    match room.server.kind {
        Kind::Postgres => postgres(room),
        Kind::Etcd => etcd(room),
        Kind::Kubernetes => kubernetes(room),
        // The others have no rights to choose from.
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

fn postgres(room: &Room) -> Vec<(&'static str, String)> {
    once_for_server(room, || {
        let page = build::file("docs/stores.md");
        let (_, from_block) = page.split_once("```sql").unwrap();
        let (table_and_grant, _) = from_block.split_once("```").unwrap();
        room.server.sql("CREATE ROLE app LOGIN PASSWORD 'secret'");
        room.server
            .sql("REVOKE CREATE ON SCHEMA public FROM PUBLIC");
        room.server
            .sql("REVOKE ALL ON DATABASE postgres FROM PUBLIC");
        room.server.sql("GRANT CONNECT ON DATABASE postgres TO app");
        room.server.sql(table_and_grant);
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
