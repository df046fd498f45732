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
        ("LEAD_EXEC_ROOM=x", "config sets no LEAD_EXEC_ENDPOINT"),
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
#[ignore = "needs root"]
fn the_two_files_in_etc_must_agree_as_root() {
    let room = Room::local();
    let run = |config: Option<&str>, endpoint: Option<&str>| {
        let _ = fs::remove_dir_all(room.path("lead-exec"));
        fs::create_dir(room.path("lead-exec")).unwrap();
        for (name, contents) in [("config", config), ("endpoint", endpoint)] {
            contents.inspect(|contents| room.write(&format!("lead-exec/{name}"), contents));
        }
        let script = "mount -t tmpfs none /etc && cp -r lead-exec /etc && lead-exec -- true";
        room.program("unshare")
            .args(["-m", "sh", "-c", script])
            .env_remove("LEAD_EXEC_ENDPOINT")
            .run()
    };
    let config = Some("LEAD_EXEC_ENDPOINT=sqlite:a.db");
    run(config, None).exits(0).silently();
    run(config, Some("SQLite:a.db\n")).exits(0).silently();
    run(config, Some("sqlite:b.db")).refuses(64, "older releases read only the second");
    run(Some("LEAD_EXEC_TTL=9"), Some("# the store\rsqlite:c.db\r"))
        .exits(0)
        .silently();
    assert_eq!(
        ["a.db", "b.db", "c.db"].map(|name| room.path(name).exists()),
        [true, false, true]
    );
    run(None, Some("# nothing\n")).refuses(0, "/etc/lead-exec/endpoint names no endpoint");
    run(Some(""), None).refuses(0, "/etc/lead-exec/config names no endpoint");
}
