//! A kubeconfig's `exec` plug-ins.

use super::kubeconfig::{on_laptop, run, save_plugin};
use crate::support::harness::*;

const TOKEN: &str = r#"answer '"token": "t"'"#;

fn runs(room: &Room) -> usize {
    room.read("runs").len()
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn it_runs_once_with_its_settings_and_is_not_taken_for_the_job() {
    let room = Room::new(Kind::Kubernetes);
    let script =
        format!(r#"echo "$1|$2|$REGION" >given; echo "$KUBERNETES_EXEC_INFO" >info; {TOKEN}"#);
    let more = ", args: ['a b', 7], env: [{name: REGION, value: north}], provideClusterInfo: true";
    save_plugin(&room, &script, more);
    let job = room.job("a", "--once-per 1h", "echo \"out$REGION\"; exit 3");
    assert_eq!(on_laptop(job).run().exits(3).silently().stdout, "out\n");
    assert_eq!(runs(&room), 1);
    assert_eq!(room.read("given"), "a b|7|north\n");
    let info: Value = serde_json::from_str(&room.read("info")).unwrap();
    assert_eq!(info["spec"]["interactive"], false);
    let server = format!("https://127.0.0.1:{}", room.server.port);
    assert_eq!(info["spec"]["cluster"]["server"], server);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_slow_or_failing_refresh_delays_no_renewal() {
    let room = Room::new(Kind::Kubernetes);
    // The second run fails, and the third takes longer than the lease can wait.
    let script = r#"
case $(wc -l <runs) in 2) exit 9 ;; 3) sleep 3 ;; esac
answer "\"token\": \"t\", \"expirationTimestamp\": \"$(TZ=UTC-2 date -Is -d '48 seconds')\"""#;
    save_plugin(&room, script, "");
    let mut leader = room.lead(&mut on_laptop(room.job("a", "", "work")));
    until("it has run three times", || runs(&room) == 3);
    room.assert_survives(&mut leader, Duration::from_secs(7));
    assert_eq!(runs(&room), 3);
    assert_eq!(leader.stderr(), "");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_token_that_has_expired_or_is_refused_is_fetched_again() {
    let room = Room::new(Kind::Kubernetes);
    let script = format!(r#"[ $(wc -l <runs) = 1 ] && answer '"token": "old"' || {TOKEN}"#);
    save_plugin(&room, &script, "");
    run(&room, "-- true").exits(0).silently();
    assert_eq!(runs(&room), 2);
    let expired = r#"answer '"token": "t", "expirationTimestamp": "2001-01-01T00:00:00Z"'"#;
    save_plugin(&room, expired, "");
    run(&room, "-- true").exits(0).silently();
    assert!(runs(&room) >= 5);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn what_it_leaves_running_holds_nothing_up() {
    let room = Room::new(Kind::Kubernetes);
    save_plugin(&room, &format!("BROWSER=1 sleep 300 & {TOKEN}"), "");
    run(&room, "status").exits(1).silently();
    until("it lives on", || room.processes("BROWSER=1").len() == 1);
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn one_that_fails_or_hangs_is_named_and_ended() {
    let room = Room::new(Kind::Kubernetes);
    for (script, words) in [
        ("echo 'session expired' >&2; exit 1", "(session expired)"),
        ("echo hunter2", "gave no credentials"),
        ("yes '[' | head -c 9000000", "gave no credentials"),
        (r#"answer '"password": "hunter2"'"#, "no ExecCredential"),
        (r#"answer '"token": "hunter2"'"#, "log in again"),
    ] {
        save_plugin(&room, script, "");
        let refusal = run(&room, "--ttl 30 -- echo ran").refuses(77, words);
        assert!(!refusal.stderr.contains("hunter2"));
    }
    save_plugin(&room, "sleep 300; :", ", installHint: \"Get it\\nfrom us\"");
    run(&room, "status").refuses(69, "./plugin did not answer");
    until("it is gone", || room.processes("").is_empty());
    fs::remove_file(room.path(".kube/plugin")).unwrap();
    run(&room, "-- echo ran").refuses(77, "No such file or directory; Get it from us");
}
