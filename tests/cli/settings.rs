//! The config file, and the order in which settings count.

use super::recipes::recipe;
use crate::support::harness::*;

fn with_config(room: &Room, contents: &[u8], options: &str) -> Command {
    fs::write(room.path("config"), contents).unwrap();
    let mut command = room.command(&format!("--config config {options}"));
    command
        .env_remove("LEAD_EXEC_ENDPOINT")
        .env_remove("LEAD_EXEC_ROOM");
    command
}

#[test]
fn the_file_is_read_as_people_save_it() {
    let plain = "LEAD_EXEC_ENDPOINT=sqlite:x.db\nLEAD_EXEC_ROOM=a#1 $b\n";
    let utf16 = format!("\u{feff}{plain}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let saved: [Vec<u8>; 7] = [
        plain.into(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")).into(),
        format!("# old Mac\r{}", plain.replace('\n', "\r")).into(),
        utf16,
        "; note\n\n  export LEAD_EXEC_ENDPOINT = 'sqlite:x.db' # here\nexport\tLEAD_EXEC_ROOM=\"a#1 \\$b\"".into(),
        "lead_exec_endpoint=sqlite:x.db  # here\nLEAD_EXEC_ROOM=first\nLEAD_EXEC_ROOM=a#1 $b \nLEAD_EXEC_TTL=".into(),
        format!("{plain}LEAD_EXEC_TOKEN=\"\"\nLEAD_EXEC_ID= # none").into(),
    ];
    for contents in saved {
        let room = Room::local();
        let ended = with_config(&room, &contents, "-- printenv LEASE_ROOM").run();
        assert_eq!(ended.exits(0).silently().stdout, "a#1 $b\n");
        assert!(room.path("x.db").exists());
    }
}

#[test]
fn a_bad_file_is_named_by_its_line_and_shows_no_secret() {
    let room = Room::local();
    for (contents, words) in [
        (
            "\n\npostgres://u:hunter2@db/app?x=y",
            "line 3 of config: write each line as",
        ),
        (
            "LEAD_EXEC_TOKEN='hunter2",
            "line 1 of config: its quote is not closed",
        ),
        ("LEAD_EXEC_TOKEN='hunter'2", "after its closing quote"),
        ("LEAD_EXEC_ROOM", "line 1 of config: write each line as"),
        ("LEAD-EXEC-ROOM=x", "line 1 of config: write each line as"),
        ("LEAD_EXEC_ROOM=\"a-${STAGE}\"", "LEAD_EXEC_ROOM holds '${'"),
        (
            "LEAD_EXEC_ENDPOINT=redis://:hunter2@${HOST}",
            "nothing in this file is expanded",
        ),
        (
            "KEY=\"hunter2\nLEAD_EXEC_ROOM=\"x\"",
            "line 1 of config: its quote is not closed",
        ),
        ("LEAD_EXEC_ENDPOINT=locale", "in config: bad endpoint"),
        (&"#".repeat(70_000), "over 65536 bytes"),
    ] {
        let ended = with_config(&room, contents.as_bytes(), "-- echo ran").run();
        assert!(!ended.refuses(64, words).stderr.contains("hunter"));
    }
    let misspelt = b"LEAD_EXEC_ENDPOINT=local\nLEAD_EXEC_TLL=5";
    let ended = with_config(&room, misspelt, "-r x -- true").run();
    ended.refuses(
        0,
        "line 2 of config sets LEAD_EXEC_TLL, which is no setting",
    );
}

#[test]
fn an_option_comes_before_a_variable_and_that_before_the_file() {
    let room = Room::local();
    let contents = b"LEAD_EXEC_ENDPOINT=local\nLEAD_EXEC_ROOM=file\nLEAD_EXEC_TOKEN_FILE=missing";
    let command = |options: &str| {
        let mut command = with_config(&room, contents, &format!("{options} -- env"));
        command.env("LEAD_EXEC_TOKEN", "t");
        command
    };
    let seen = command("").run().exits(0).stdout;
    assert!(
        seen.contains("LEASE_ROOM=file\n") && !seen.contains("LEAD_EXEC_ENDPOINT"),
        "{seen}"
    );
    for (options, name) in [("", "variable"), ("-r option", "option")] {
        let seen = command(options)
            .env("LEAD_EXEC_ROOM", "variable")
            .run()
            .stdout;
        assert!(seen.contains(&format!("LEASE_ROOM={name}\n")), "{seen}");
    }
    command("")
        .env_remove("LEAD_EXEC_TOKEN")
        .run()
        .refuses(64, "cannot read missing");
    room.command("status")
        .env("LEAD_EXEC_CONFIG", "missing")
        .run()
        .refuses(64, "cannot read missing");
}

#[test]
fn the_documented_file_is_read_and_every_variable_is_known() {
    use lead_exec::cli::config_file::{ConfigFile, VARIABLES};
    let text = recipe("docs/settings.md", "Give a whole host its settings");
    let file = ConfigFile::parse("config".as_ref(), &text).unwrap();
    assert_eq!((file.values.len(), file.warnings.len()), (3, 0));
    let named = output_of(
        Command::new("grep")
            .arg("-rhoE")
            .arg("\"LEAD_EXEC_[A-Z0-9_]+\"")
            .arg(repository("src")),
    );
    for name in named.lines().map(|name| name.trim_matches('"')) {
        assert!(
            VARIABLES.contains(&name) || name == "LEAD_EXEC_CONFIG",
            "{name}"
        );
    }
}

#[test]
fn an_applications_env_file_serves_in_silence() {
    let contents = r#"
APP_NAME="Joe's \"shop\"" # quoted
APP_URL=https://${HOST}/it's
spring.profiles-active=live
PASSED_THROUGH
GREETING='it'\''s'
PRIVATE_KEY="-----BEGIN KEY-----
a/b+c==
-----END KEY-----"
LEAD_EXEC_ENDPOINT=sqlite:x.db
LEAD_EXEC_TOKEN=pa${ss
LEAD_EXEC_ROOM=shop
"#;
    let room = Room::local();
    let ended = with_config(&room, contents.as_bytes(), "-- printenv LEASE_ROOM").run();
    assert_eq!(ended.exits(0).silently().stdout, "shop\n");
}

#[test]
fn every_command_refuses_in_two_lines_when_no_store_is_named() {
    let room = Room::local();
    for command in [
        "-q -E 0 -- echo ran",
        "status",
        "list --check",
        "history",
        "forget",
        "pause",
        "resume",
        "step-down",
        "doctor",
        "new-room",
    ] {
        let ended = room.command(command).env_remove("LEAD_EXEC_ENDPOINT").run();
        let ended = ended
            .exits(64)
            .says("add: -e local\n")
            .says("set LEAD_EXEC_ENDPOINT=");
        assert_eq!((ended.stderr.lines().count(), &*ended.stdout), (2, ""));
    }
    assert!(!room.path(".local").exists());
    let ended = with_config(&room, b"LEAD_EXEC_ROOM=x", "-- echo ran").run();
    ended.exits(64).says("the environment or config\n");
}

#[test]
#[ignore = "needs root and tests/with-servers.sh"]
fn a_crontab_line_runs_only_on_the_host_whose_store_is_named_as_root() {
    let room = Room::local();
    let crond = |host: &str, config: &str| {
        fs::create_dir(room.path(host)).unwrap();
        let line = "lead-exec --room X -- ./cleanup.sh";
        let crontab = format!("* * * * * cd $ROOM_DIR/{host}; {line} >>mail 2>&1; echo $? >exit\n");
        room.write(&format!("{host}/root"), &crontab);
        let script = format!(
            "set -e; cd {host}; echo 'touch cleaned' >cleanup.sh; chmod +x cleanup.sh
            mkdir etc; cp /etc/passwd /etc/group etc; {config}
            mount --bind etc /etc; mount -t tmpfs none /run; exec busybox crond -f -c $PWD"
        );
        let mut command = room.program("unshare");
        command.args(["-m", "sh", "-c", &script]);
        command.env_remove("LEAD_EXEC_ENDPOINT").start()
    };
    let config = "mkdir etc/lead-exec; echo LEAD_EXEC_ENDPOINT=sqlite:x.db >etc/lead-exec/config";
    let _cronds = [crond("named", config), crond("unnamed", ":")];
    let exit_on = |host: &str| {
        wait_for("cron has run the line", || {
            Some(room.read(&format!("{host}/exit"))).filter(|exit| !exit.is_empty())
        })
    };
    assert_eq!([exit_on("named"), exit_on("unnamed")], ["0\n", "64\n"]);
    assert!(room.path("named/cleaned").exists() && !room.path("unnamed/cleaned").exists());
    assert_eq!(room.read("named/mail"), "");
    assert!(room.read("unnamed/mail").contains("no store is named"));
}

#[test]
#[cfg(feature = "redis")]
#[ignore = "needs tests/with-servers.sh"]
fn a_lead_exec_inside_a_job_says_that_the_password_was_withheld() {
    let room = Room::on(Server::start(Kind::Redis));
    let port = room.server.port;
    assert_eq!(
        room.server
            .redis(&["CONFIG", "SET", "requirepass", "hunter2"]),
        "OK"
    );
    let plain = format!("redis://127.0.0.1:{port}");
    let with_password = plain.replace("//", "//:hunter2@");
    for inner in ["list", "doctor", "-r inner -- true"] {
        let nested = || room.command(&format!("-- lead-exec {inner}"));
        let ended = nested().env("LEAD_EXEC_ENDPOINT", &with_password).run();
        ended.exits(77).says("has withheld the password");
        let ended = nested().env("LEAD_EXEC_TOKEN", "hunter2").run();
        ended.exits(77).says("has withheld the password");
        assert!(!room.run(inner).exits(77).stderr.contains("withheld"));
    }
    room.write("password", "hunter2");
    let mut nested = room.command("-- lead-exec -r inner -- true");
    nested
        .env("LEAD_EXEC_TOKEN_FILE", "password")
        .run()
        .exits(0);
}

#[test]
fn a_password_that_has_run_into_the_path_is_not_shown() {
    let room = Room::local();
    for endpoint in [
        "postgres://app@127.0.0.1:1/app,password=secret",
        "redis://127.0.0.1:1/0,password=secret",
        "redis://127.0.0.1:1/0 -a secret",
    ] {
        let ended = room.command("doctor -e").arg(endpoint).run().exits(64);
        assert!(!format!("{ended:?}").contains("secret"), "{ended:?}");
    }
}
