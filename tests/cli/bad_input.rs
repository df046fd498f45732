//! Bad input gives one clear line, the right exit status, and no job.

use crate::support::harness::*;
use crate::support::http::{Scripted, respond};

#[test]
fn bad_usage() {
    let room = Room::local();
    room.write("two-lines", "a\nb");
    let cases = [
        ("echo ran", "put -- before the command"),
        ("--ttl 5 ./job -x", "put -- before the command"),
        ("--", "no command"),
        ("--bogus -- echo", "--bogus"),
        ("stauts", "did you mean 'status'"),
        ("Stepdown -r x", "did you mean 'step-down'"),
        ("-r x -c echo ran", "one pair of quotes"),
        ("-r x -c date -- echo ran", "-c"),
        (
            "-r x --once-per 1h --once-per @daily -- echo ran",
            "repeated only with schedules",
        ),
        ("-r x --once-per 1h --late 0 -- echo ran", "1s or more"),
        (
            "-r x --once-per 1h --retry-delay 1 -- echo ran",
            "--retries",
        ),
        (
            "-r x --once-per 1h --share-status=maybe -- echo ran",
            "true or false",
        ),
        ("--room --rejoin -- echo", "is a variable unset"),
        ("-nr --ttl 5 -- echo", "no value before '--ttl'"),
        ("-r -nq -- echo", "no value before '-nq'"),
        ("--room -- echo", "no value before '--'"),
        ("status --room --json", "no value before '--json'"),
        ("--ttl 18446744073709551615s1000ms -- echo", "100 years"),
        ("--wait 18446744073709551615s999ms1ms -- echo", "100 years"),
        ("--once-per 1h --retries 101 -- echo", "0 to 100"),
        ("--config missing -- echo", "cannot read missing"),
        ("--ttl 0 -- echo", "raise --ttl"),
        ("--ttl -5 -- echo", "write a duration"),
        ("--ttl 25h -- echo", "over 24h"),
        ("--ttl 5 --grace 4 -- echo", "--ttl 5s with --grace 4s"),
        ("--timeout 0 -- echo", "above zero"),
        ("--once-per 5M -- echo", "minutes or months"),
        ("-E 256 -- echo", "0 to 255"),
        ("-n -w 5 -- echo", "cannot be used with"),
        ("--stop-signal NOPE -- echo", "like TERM"),
        ("--stop-signal STOP -- echo", "does not ask a job to end"),
        ("--room= -- echo", "1 to 200 bytes"),
        (
            &format!("--room {} -- echo", "x".repeat(201)),
            "1 to 200 bytes",
        ),
        ("--room a\u{1b}b -- echo", "a\\u001bb"),
        ("-e localhost:3000 -- echo", "https://HOST"),
        ("-e http:// -- echo", "not a URL"),
        ("-e sqlite: -- echo", "name a file"),
        ("-e d1://account -- echo", "ACCOUNT_ID/DATABASE_ID"),
        ("-e d1://account/database -- echo", "needs an API token"),
        ("-e etcd://user@127.0.0.1:1 -- echo", "needs a password"),
        ("-e kubernetes:// -- echo", "LEAD_EXEC_KUBERNETES_API"),
        ("-e https://hunter2@127.0.0.1:1 -- echo", "--token-file"),
        ("-e https://127.0.0.1:1/?token=hunter2 -- echo", "base URL"),
        ("-e etcd://user:hunter2@127.0.0.1:1 -- echo", "--token-file"),
        ("-e http://127.0.0.1:1 --ttl 4 -- echo", "from 5s to 300s"),
        ("-e http://127.0.0.1:1 --ttl 301 -- echo", "from 5s to 300s"),
        (
            "-e https://127.0.0.1:1 --ttl 5 --ca-file two-lines -- echo",
            "not a PEM file",
        ),
        ("--token-file missing -- echo", "cannot read missing"),
        ("--token-file two-lines -- echo", "one line"),
        ("--token-file /dev/zero -- echo", "over 65536 bytes"),
        ("--log-file missing/log -- echo", "--log-file"),
        ("--state-file missing/state -- echo", "--state-file"),
        ("--state-file two-lines -- echo", "not a state file"),
        ("fence file -- echo", "no term"),
        ("fence --term -1 file -- echo", "whole number"),
    ];
    for (options, words) in cases {
        assert!(
            !room
                .run(options)
                .refuses(64, words)
                .stderr
                .contains("hunter2")
        );
    }
    assert_eq!(room.read("two-lines"), "a\nb");
    for (name, value, words) in [
        ("ROOM", "", "--room NAME"),
        ("TTL", "soon", "LEAD_EXEC_TTL"),
        ("LOG_FORMAT", "xml", "text or json"),
    ] {
        room.command("-- echo")
            .env(format!("LEAD_EXEC_{name}"), value)
            .run()
            .refuses(64, words);
    }
}

/// Runs a candidate of each HTTP store against `server`.
fn on_each_http_store(server: &Scripted, check: impl Fn(Ended)) {
    let room = Room::local();
    for endpoint in [
        server.url(),
        format!("etcd://127.0.0.1:{}", server.port),
        "kubernetes://".into(),
        "d1://a/b".into(),
    ] {
        let mut command = room.command(&format!("-e {endpoint} --ttl 30 -- echo ran"));
        command
            .env("LEAD_EXEC_D1_API", server.url())
            .env("LEAD_EXEC_KUBERNETES_API", server.url())
            .env("LEAD_EXEC_TOKEN", "t");
        check(command.run());
    }
}

#[test]
fn a_url_that_is_not_a_store() {
    on_each_http_store(
        &Scripted::always(200, "", "<!doctype html><h1>Welcome"),
        |ended| _ = ended.refuses(69, "a web page"),
    );
    on_each_http_store(&Scripted::always(404, "", "<h1>Not found"), |ended| {
        _ = ended.refuses(69, "check the endpoint")
    });
    on_each_http_store(&Scripted::always(401, "", ""), |ended| {
        _ = ended.refuses(77, "token")
    });
}

#[test]
fn an_endless_reply() {
    let server = Scripted::new(|_, out| {
        let _ = out.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
        while out.write_all(&[b' '; 65536]).is_ok() {}
    });
    on_each_http_store(&server, |ended| _ = ended.refuses(69, "over 1 MiB"));
}

#[test]
fn neither_a_redirect_nor_a_proxy_gets_our_token() {
    let elsewhere = Scripted::always(500, "", "");
    let server = Scripted::always(307, &format!("Location: {}\r\n", elsewhere.url()), "");
    on_each_http_store(&server, |ended| {
        _ = ended.refuses(69, "redirects are not followed")
    });
    let room = Room::local();
    let proxies = ["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, elsewhere.url()));
    room.command(&format!("-e {} --ttl 5 -- echo", server.url()))
        .envs(proxies)
        .run()
        .refuses(69, "redirects");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn help_is_given_however_it_is_asked_for() {
    let room = Room::local();
    let help = |options| room.run(options).exits(0).silently().stdout;
    assert_eq!(help("help"), help("--help"));
    assert_eq!(help("help pause"), help("pause --help"));
    assert!(help("pause -h").contains("--drain"));
    for typed in ["--help", "pause --help", "cron --help"] {
        let text = help(typed);
        assert_eq!(text.lines().find(|line| line.len() > 100), None);
    }
    let (short, long) = (help("-h"), help("--help"));
    assert!(
        short.lines().count() < 24 && short.lines().all(|line| line.len() <= 80),
        "{short}"
    );
    for option in short
        .split_whitespace()
        .filter(|word| word.starts_with("--"))
    {
        assert!(long.contains(option.trim_end_matches(',')), "{option}");
    }
    // The spelling for a room that really looks like an option.
    room.run("--room=--rejoin -- true").exits(0);
}

#[test]
fn no_pipe_outlasts_the_wait() {
    let room = Room::local();
    // Nobody ever opens `idle` for writing.
    for option in ["--token-file", "--config", "--ca-file", "--cert-file"] {
        let options = format!("-e https://127.0.0.1:1 --ttl 5 --wait 0.2 {option} idle -- echo");
        room.run(&options).refuses(64, "nothing came in time");
    }
    let from_command =
        "lead-exec --config <(sleep 0.2; echo LEAD_EXEC_ID=late) -- printenv LEASE_CANDIDATE";
    assert_eq!(room.shell(from_command).run().exits(0).stdout, "late\n");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_sidecars_early_404_is_waited_out() {
    for kind in [Kind::OctoStore, Kind::Etcd] {
        let room = Room::new(kind);
        let port = room.server.port;
        let refusals = std::sync::atomic::AtomicU32::new(0);
        let sidecar = Scripted::new(move |request, out| {
            if refusals.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < 6 {
                return respond(out, 404, "", "");
            }
            let (status, body) = request.forward(port);
            respond(out, status, "", &body.to_string());
        });
        let run = |options| {
            room.command(options)
                .envs(room.server.variables(sidecar.port))
                .run()
        };
        run("-- echo ran").refuses(69, "404");
        run("--wait 1m --ttl 30 -- true").exits(0).silently();
    }
}
