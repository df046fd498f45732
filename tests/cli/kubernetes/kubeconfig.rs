//! The kubeconfig, as people and their tools write it.

use super::kubectl;
use crate::support::harness::*;
use crate::support::pki::Pki;
use base64::{Engine, prelude::BASE64_STANDARD};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// As on a laptop: with none of our own settings for the cluster.
pub fn on_laptop(mut command: Command) -> Command {
    command.env("LEAD_EXEC_ENDPOINT", "kubernetes://");
    for name in ["KUBERNETES_API", "TOKEN", "CA_FILE"] {
        command.env_remove(format!("LEAD_EXEC_{name}"));
    }
    command
}

pub fn run(room: &Room, options: &str) -> Ended {
    on_laptop(room.command(options)).run()
}

fn data_of(path: impl AsRef<Path>) -> String {
    BASE64_STANDARD.encode(fs::read(path).unwrap())
}

/// `user` is YAML on one line.
fn config(room: &Room, user: &str) -> String {
    let ca = data_of(room.server.path("apiserver.crt"));
    let port = room.server.port;
    format!(
        "\
apiVersion: v1
kind: Config
clusters:
- cluster:
    certificate-authority-data: {ca}
    server: https://127.0.0.1:{port}
  name: test
contexts:
- context:
    cluster: test
    user: me
  name: mine
current-context: mine
preferences: {{}}
users:
- name: me
  user: {user}
"
    )
}

fn save(room: &Room, text: impl AsRef<[u8]>) {
    fs::create_dir_all(room.path(".kube")).unwrap();
    fs::write(room.path(".kube/config"), text).unwrap();
}

pub fn save_user(room: &Room, user: &str) {
    save(room, config(room, user));
}

/// The plug-in is `~/.kube/plugin`. `more` holds further fields of `exec`, each after a comma.
pub fn save_plugin(room: &Room, script: &str, more: &str) {
    let version = "client.authentication.k8s.io/v1";
    let exec = format!("command: ./plugin, apiVersion: {version}{more}");
    save_user(room, &format!("{{exec: {{{exec}}}}}"));
    let prelude = r#"#!/bin/bash
cd "$ROOM_DIR"; echo >>runs
answer() { echo "{\"kind\": \"ExecCredential\", \"status\": {$1}}"; }
"#;
    room.write(".kube/plugin", &format!("{prelude}{script}"));
    fs::set_permissions(room.path(".kube/plugin"), PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn it_works_as_kubectl_and_editors_save_it() {
    let room = Room::new(Kind::Kubernetes);
    let plain = config(&room, "{token: t}");
    save(&room, &plain);
    let view = |format| {
        let mut command = room.program("kubectl");
        output_of(command.args(["config", "view", "--raw", "-o", format]))
    };
    let utf16 = format!("\u{feff}{plain}");
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let anchored = plain.replace("{token: t}", "{<<: *login}");
    let spellings: [Vec<u8>; 8] = [
        view("yaml").into(),
        view("json").replace("    ", "\t").into(),
        format!("\u{feff}# mine\n---\n{plain}")
            .replace('\n', "\r\n")
            .into(),
        plain.replace('\n', "\r").into(),
        utf16,
        plain.replace("mine", "007").into(),
        plain.replace("https://", "").into(),
        format!("shared: &login {{token: 't'}} # for all\n{anchored}").into(),
    ];
    for text in spellings {
        save(&room, text);
        run(&room, "-- true").exits(0).silently();
    }
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn several_files_are_merged_and_each_has_its_own_relative_paths() {
    let room = Room::new(Kind::Kubernetes);
    kubectl(&room, "create namespace ROOM");
    fs::create_dir(room.path("team")).unwrap();
    fs::copy(room.server.path("apiserver.crt"), room.path("team/ca")).unwrap();
    room.write("token", "admin-token\r\n");
    let server = format!("https://127.0.0.1:{}/", room.server.port);
    let first = json!({
        "current-context": "own",
        "users": [{"name": "me", "user": {"tokenFile": "token", "token": "outdated"}}],
        "contexts": [
            {"name": "own", "context": {"cluster": "c", "user": "me", "namespace": room.name}},
        ],
    });
    let second = json!({
        "current-context": "arn:aws:eks/a b",
        "clusters": [{"name": "c", "cluster": {"server": server, "certificate-authority": "ca"}}],
        "users": [{"name": "me", "user": {"token": "shadowed"}}],
        "contexts": [{"name": "arn:aws:eks/a b", "context": {"cluster": "c", "user": "me"}}],
    });
    room.write("first", &first.to_string());
    room.write("team/second", &second.to_string());
    room.write("empty", "");
    let run = |endpoint: &str, name: &str| {
        let mut command = on_laptop(room.command(&format!("-e {endpoint} -r {name} -- true")));
        command.env("KUBECONFIG", "missing::empty:~/first:team/second");
        command.run().exits(0).silently()
    };
    let other = "?context=arn:aws:eks/a%20b";
    run("kubernetes://", "one");
    run(&format!("kubernetes://{other}"), &room.name);
    run(&format!("kubernetes://{}/{other}", room.name), "two");
    kubectl(&room, "get lease one two -n ROOM");
    kubectl(&room, "get lease ROOM -n default");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn the_clusters_tls_settings_are_obeyed() {
    let room = Room::new(Kind::Kubernetes);
    let with = |settings: &str, options: &str| {
        let config = config(&room, "{token: t}");
        save(
            &room,
            config.replace("certificate-authority-data:", settings),
        );
        run(&room, &format!("{options} -- echo ran"))
    };
    let named = |name| format!("tls-server-name: {name}\n    certificate-authority-data:");
    with(&named("kubernetes.default"), "").exits(0);
    with(&named("other.example"), "").refuses(69, "cannot trust");
    with("unused:", "").refuses(69, "cannot trust");
    let insecure = "insecure-skip-tls-verify: true\n    unused:";
    with(insecure, "").exits(0);
    let pki = Pki::new();
    with(insecure, &format!("--ca-file {}", pki.path("ca.crt"))).refuses(69, "cannot trust");
    let nobody = crate::support::free_port();
    let proxied = format!("proxy-url: http://127.0.0.1:{nobody}\n    certificate-authority-data:");
    with(&proxied, "-n").exits(69);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn our_own_token_comes_first_and_impersonation_is_obeyed() {
    let room = Room::new(Kind::Kubernetes);
    room.write("token", "t");
    for (user, code, words) in [
        ("{token: hunter2}", 77, "kubectl --context mine"),
        ("{auth-provider: {name: oidc}}", 64, "auth-provider"),
        ("{username: me, password: hunter2}", 64, "username and"),
    ] {
        save_user(&room, user);
        let refusal = run(&room, "-- echo ran").refuses(code, words);
        assert!(!refusal.stderr.contains("hunter2"));
        run(&room, "--token-file token -- true").exits(0);
    }
    save_user(&room, "{token: admin-token, as: nobody}");
    run(&room, "-- echo ran").refuses(77, "User \"nobody\" cannot get");
    let master = "{token: admin-token, as: nobody, as-groups: [x, 'system:masters']}";
    save_user(&room, master);
    run(&room, "-- true").exits(0);
}

/// The user of the certificate `named` may lead it.
fn room_that_trusts(pki: &Pki) -> Room {
    let trust = format!("--client-ca-file={}", pki.path("ca.crt"));
    let room = Room::on(Server::start_with(Kind::Kubernetes, &[&trust]));
    kubectl(
        &room,
        "create rolebinding ROOM --role=lead-exec --user=named",
    );
    room.server.await_kubernetes_rights("named");
    room
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn client_certificates_work_as_files_as_data_and_from_a_plugin() {
    let pki = Pki::new();
    let room = room_that_trusts(&pki);
    let [cert, key] = ["named.crt", "named.key"].map(|name| pki.path(name));
    let [cert_data, key_data] = [&cert, &key].map(data_of);
    for user in [
        format!("{{client-certificate: {cert}, client-key: {key}}}"),
        format!("{{client-certificate-data: {cert_data}, client-key-data: {key_data}}}"),
    ] {
        save_user(&room, &user);
        run(&room, "-- true").exits(0).silently();
    }
    // The first certificate is refused, so the second must replace it on a new connection.
    for (run, name) in [(1, "own"), (2, "named")] {
        let pem = |kind| fs::read_to_string(pki.path(&format!("{name}.{kind}"))).unwrap();
        let status = json!({"clientCertificateData": pem("crt"), "clientKeyData": pem("key")});
        room.write(
            &format!("answer{run}"),
            &json!({"status": status}).to_string(),
        );
    }
    save_plugin(&room, "cat answer$(wc -l <runs)", "");
    run(&room, "-- true").exits(0).silently();
    assert_eq!(room.read("runs").len(), 2);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_job_outlives_a_certificate_that_was_replaced_on_disk() {
    let pki = Pki::new();
    let room = room_that_trusts(&pki);
    let [cert, key] = ["named.crt", "named.key"].map(|name| pki.path(name));
    save_user(
        &room,
        &format!("{{client-certificate: {cert}, client-key: {key}}}"),
    );
    let lifetime = Duration::from_secs(10);
    pki.renew("named", lifetime);
    let mut leader = room.lead(&mut on_laptop(room.job("a", "", "work")));
    pki.renew("named", lifetime * 100);
    room.assert_survives(&mut leader, lifetime + Kind::Kubernetes.ttl());
    assert_eq!(leader.stderr(), "");
}

#[test]
fn a_bad_one_is_named_in_one_line_without_its_secrets() {
    let room = Room::local();
    let refuses = |options: &str, words: &str| {
        let refusal = run(&room, &format!("{options} -- echo ran")).refuses(64, words);
        assert!(!refusal.stderr.contains("hunter2"), "{refusal:?}");
    };
    refuses("", "no kubeconfig at");
    let good = "\
current-context: a
contexts: [{name: a, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]
users: [{name: u, user: {token: hunter2}}]
";
    let user = |fields: &str| good.replace("token: hunter2", fields);
    let exec = |fields: &str| user(&format!("exec: {{command: x, {fields}}}"));
    let doubling = |level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1);
    let bomb: String = (1..25).map(doubling).collect();
    for (text, words) in [
        (String::new(), "no current context"),
        ("hunter2".into(), "not what a kubeconfig has"),
        (user("token: 'hunter2"), "not valid YAML"),
        (format!("a:\n{}", "- ".repeat(100_000)), "nested too deep"),
        (format!("a0: &a0 x\n{bomb}"), "aliases expand"),
        ("#".repeat(5 << 20), "over 4194304 bytes"),
        (good.replace("name: c", "name: d"), "no cluster 'c'"),
        (good.replace("name: u", "name: v"), "no user 'u'"),
        (
            good.replace("https://", "https://me:hunter2@"),
            "bad server",
        ),
        (
            good.replace("server", "proxy-url: 'socks5://x', server"),
            "proxy-url",
        ),
        (
            good.replace("user: u", "user: u, namespace: a/b"),
            "namespace's name",
        ),
        (user("client-certificate-data: hunter2"), "not base64"),
        (user("client-certificate: x"), "no client-key"),
        (user("tokenFile: gone"), ".kube/gone"),
        (user("as-user-extra: {a: [b]}"), "as-user-extra"),
        (exec("apiVersion: v0"), "apiVersion"),
        (exec("interactiveMode: Always"), "terminal"),
    ] {
        save(&room, text);
        refuses("", words);
    }
    save(&room, good);
    refuses("-e kubernetes://?context=b", "no context 'b'");
    refuses("-e kubernetes://?context=", "?context=NAME");
    refuses("-e kubernetes://?cluster=c", "?context=NAME");
    let mut both = room.command("-e kubernetes://?context=a -- echo ran");
    both.env("LEAD_EXEC_KUBERNETES_API", "https://127.0.0.1:1");
    both.run().refuses(64, "names a cluster too");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn kubeconfig_counts_inside_a_pod() {
    let room = Room::new(Kind::Kubernetes);
    let _leader = room.leader("", "work");
    save_user(&room, "{token: t}");
    let mut command = on_laptop(room.command("-n -- echo ran"));
    command
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env(
            "KUBERNETES_SERVICE_PORT",
            crate::support::free_port().to_string(),
        )
        .env("KUBECONFIG", room.path(".kube/config"));
    command.run().exits(75);
}
