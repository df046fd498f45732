//! The Kubernetes Lease's own traps.

mod client_go;
mod expiry;
mod kubeconfig;
mod plugins;

use crate::support::harness::*;
use lead_exec::net::{Credentials, Token};
use lead_exec::store::Store;
use lead_exec::store::endpoint::Endpoint;
use lead_exec::store::kubernetes::Address;
use std::rc::Rc;

fn kubectl(room: &Room, arguments: &str) -> String {
    output_of(
        room.server
            .kubectl()
            .args(arguments.replace("ROOM", &room.name).split(' ')),
    )
}

/// A request for the room's Lease. On a busy machine, kubectl can take most of a TTL to start.
fn curl(room: &Room) -> Command {
    let leases = "apis/coordination.k8s.io/v1/namespaces/default/leases";
    let url = format!(
        "https://127.0.0.1:{}/{leases}/{}",
        room.server.port, room.name
    );
    let mut command = room.program("curl");
    command.args(["-fsS", "-H", "Authorization: Bearer admin-token", &url]);
    command
        .arg("--cacert")
        .arg(room.server.path("apiserver.crt"));
    command
}

fn lease(room: &Room) -> Value {
    output_of(&mut curl(room)).parse().unwrap()
}

fn patch_spec(room: &Room, spec: Value) {
    let mut command = curl(room);
    command.args([
        "-XPATCH",
        "-H",
        "Content-Type: application/merge-patch+json",
    ]);
    output_of(command.args(["-d", &json!({"spec": spec}).to_string()]));
}

fn store(room: &Room, token: &str) -> Rc<dyn Store> {
    let api = format!("https://127.0.0.1:{}", room.server.port);
    let mut credentials = Credentials::default();
    credentials.tls.ca = Some(room.server.path("apiserver.crt"));
    credentials.token = Some(Token::Value(token.to_owned()));
    let address = Address::at(api.parse().unwrap());
    Endpoint::Kubernetes(address.into())
        .open(credentials)
        .unwrap()
}

/// The token of a new service account, which is bound to a new role with these `rules`.
fn account(room: &Room, scope: &str, rules: &str) -> String {
    kubectl(room, "create serviceaccount ROOM");
    kubectl(
        room,
        &format!("create {scope} ROOM --resource=leases {rules}"),
    );
    let binding = format!("create {scope}binding ROOM --{scope}=ROOM");
    kubectl(room, &format!("{binding} --serviceaccount=default:ROOM"));
    let token = kubectl(room, "create token ROOM");
    until("RBAC applies", || {
        let mut status = room.command("status");
        status.env("LEAD_EXEC_TOKEN", &token).run().status.code() != Some(77)
    });
    token
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_lease_with_a_hashed_name_shows_its_room() {
    let room = Room::new(Kind::Kubernetes);
    let name = format!("DB/{}", room.name);
    room.run(&format!("-r {name} -- true")).exits(0);
    let hashed = lead_exec::store::names::hashed(&name);
    let shown = "-o jsonpath={.metadata.annotations.lead-exec/room}";
    assert_eq!(kubectl(&room, &format!("get lease {hashed} {shown}")), name);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_misspelt_or_terminating_namespace_is_named() {
    let room = Room::new(Kind::Kubernetes);
    let run = |token: &str, options| room.command(options).env("LEAD_EXEC_TOKEN", token).run();
    // This one may not read namespaces.
    let of_all_leases = account(&room, "clusterrole", "--verb=get,create");
    for token in ["admin-token", &of_all_leases] {
        run(token, "status -e kubernetes://defualt").refuses(69, "\"defualt\" not found");
        run(token, "status").exits(1).silently();
    }
    assert!(!kubectl(&room, "get leases").contains(&lead_exec::store::names::hashed("")));
    kubectl(&room, "create namespace ROOM");
    kubectl(&room, "delete namespace ROOM --wait=false");
    let options = format!("-e kubernetes://{} -- true", room.name);
    // The server's cache of namespaces lags a little.
    let refusal = wait_for("it is refused", || {
        let options = format!("-r {} {options}", crate::support::fresh_name());
        let ended = room
            .command(&options)
            .env("LEAD_EXEC_TOKEN", "admin-token")
            .run();
        Some(ended).filter(|ended| !ended.status.success())
    });
    assert!(
        !refusal
            .refuses(69, "being terminated")
            .stderr
            .contains("verb")
    );
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn the_audit_names_each_missing_verb() {
    let room = Room::new(Kind::Kubernetes);
    let audit = |token: &str| block_on(store(&room, token).audit(&room.name)).unwrap();
    assert_eq!(audit("t"), [""; 0]);
    let rules = "--verb=get,update --resource-name=ROOM";
    let findings = audit(&account(&room, "role", rules));
    let verbs = findings
        .iter()
        .map(|finding| finding.rsplit('\'').nth(1).unwrap());
    assert_eq!(
        Vec::from_iter(verbs),
        ["create", "watch", "get", "update", "list"]
    );
    assert!(findings[2].ends_with("-ledger") && findings[3].ends_with("-ledger"));
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_label_is_kept_and_is_no_loss() {
    let room = Room::new(Kind::Kubernetes);
    let mut leader = room.leader("", "work");
    assert_eq!(
        kubectl(&room, "get lease ROOM --no-headers")
            .split_whitespace()
            .nth(1),
        Some("a")
    );
    kubectl(&room, "label lease ROOM team=ops");
    room.assert_survives(&mut leader, Kind::Kubernetes.ttl());
    assert_eq!(
        kubectl(&room, "get lease ROOM -o jsonpath={.metadata.labels.team}"),
        "ops"
    );
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn another_programs_takeover_is_a_loss() {
    let room = Room::new(Kind::Kubernetes);
    let leader = room.leader("", "work");
    kubectl(
        &room,
        r#"patch lease ROOM -p {"spec":{"holderIdentity":"client-go","leaseDurationSeconds":300}}"#,
    );
    leader.end().exits(122).says("no longer ours");
    room.run("-n -- echo ran").refuses(75, "client-go leads");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn refusals_name_their_cause() {
    let room = Room::new(Kind::Kubernetes);
    let run = |token, options: &str| {
        room.command(&format!("{options} -- echo ran"))
            .env("LEAD_EXEC_TOKEN", token)
            .run()
    };
    run("wrong", "").refuses(77, "401");
    run("t", "-e kubernetes://kube-system").refuses(77, "verb 'get'");
    run("admin-token", "-e kubernetes://missing").refuses(69, "namespaces \"missing\" not found");
    kubectl(&room, "create role ROOM --verb=get --resource=leases");
    kubectl(&room, "create rolebinding ROOM --role=ROOM --user=reader");
    room.server.await_kubernetes_rights("reader");
    run("reader-token", "").refuses(77, "verb 'create'");
    run("t", "").exits(0);
    run("reader-token", "").refuses(77, "verb 'update'");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_watch_survives_a_restart_of_the_api_server() {
    let room = Room::on(Server::start(Kind::Kubernetes));
    let leader = room.leader("--ttl 300", "hold go");
    let standby = room.job("b", "--ttl 300 -v", "work").waiting();
    // Another Lease is written, so the version of ours will be too old to watch from.
    room.run("-r other -- true").exits(0);
    room.server.restart();
    standby.await_message("answers again");
    room.write("go", "");
    leader.end().exits(0);
    room.assert_takeover();
}

#[test]
#[ignore = "needs root and tests/with-servers.sh"]
fn the_shipped_manifests_work_in_a_pod_with_a_rotating_token_as_root() {
    let room = Room::new(Kind::Kubernetes);
    kubectl(&room, "create namespace ROOM");
    kubectl(
        &room,
        &format!(
            "apply -n ROOM --validate=strict -f {}",
            repository("examples/kubernetes").display()
        ),
    );
    until("RBAC applies", || {
        room.server
            .kubectl()
            .args([
                "auth",
                "can-i",
                "get",
                "leases",
                "-n",
                &room.name,
                &format!("--as=system:serviceaccount:{}:lead-exec", room.name),
            ])
            .output()
            .unwrap()
            .status
            .success()
    });
    let rotate = |secret: &str| {
        kubectl(&room, &format!("create secret generic {secret} -n ROOM"));
        room.write(
            "next",
            &kubectl(
                &room,
                &format!(
                    "create token lead-exec -n ROOM --bound-object-kind=Secret \
                     --bound-object-name={secret}"
                ),
            ),
        );
        fs::rename(room.path("next"), room.path("token")).unwrap();
    };
    rotate("first");
    room.write("namespace", &room.name);
    fs::copy(room.server.path("apiserver.crt"), room.path("ca.crt")).unwrap();
    room.write(
        "pod",
        "mount -t tmpfs none /run; mkdir -p /run/secrets/kubernetes.io; \
         ln -s $PWD /run/secrets/kubernetes.io/serviceaccount; exec \"$@\"",
    );
    let mut command = room.job_under("unshare -m sh pod", "a", "-e kubernetes://", "work");
    command
        .env_remove("LEAD_EXEC_KUBERNETES_API")
        .env_remove("LEAD_EXEC_TOKEN")
        .env_remove("LEAD_EXEC_CA_FILE");
    let mut leader = room.lead(
        command
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .env("KUBERNETES_SERVICE_PORT", room.server.port.to_string()),
    );
    assert_eq!(
        kubectl(
            &room,
            "get lease ROOM -n ROOM -o jsonpath={.spec.holderIdentity}"
        ),
        "a"
    );

    let old_token = room.read("token");
    rotate("second");
    kubectl(&room, "delete secret first -n ROOM --wait=false");
    until("the old token is refused", || {
        std::thread::sleep(Duration::from_millis(500));
        room.command("status")
            .env("LEAD_EXEC_TOKEN", &old_token)
            .run()
            .stderr
            .contains("401")
    });
    room.assert_survives(&mut leader, Kind::Kubernetes.ttl());
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn doctor_tells_a_role_that_lacks_a_verb_from_ours() {
    let room = Room::new(Kind::Kubernetes);
    assert!(
        !room
            .run("doctor")
            .exits(0)
            .stdout
            .contains("grant the verb")
    );
    let token = account(&room, "role", "--verb=get,create,update,watch");
    let said = room.command("doctor").env("LEAD_EXEC_TOKEN", token).run();
    assert!(said.exits(0).stdout.contains("grant the verb 'list'"));
}
