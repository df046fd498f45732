//! Crontabs as people write and save them.

use crate::support::harness::*;

const SAMPLE: &str = "# the shop\nCRON_TZ=Europe/Berlin\nGREETING = \"grüß dich\"\n\n\
                      */5 * * * *\tcd /srv/app && ./manage.py clearsessions\n\
                      # lead-exec: --room backup --timeout 2h\n\
                      0 3 * * *   pg_dump app | gzip >/backups/$(date +\\%F).gz\n\
                      @daily      TOKEN='a b' /usr/bin/report --all\n\
                      30 12 * * Mon-Fri TOKEN='a b' /usr/bin/report --all\n";

fn check(room: &Room, options: &str, contents: &[u8]) -> Ended {
    fs::write(room.path("crontab"), contents).unwrap();
    let mut command = room.command(&format!("cron --check -r shop {options} crontab"));
    command.env_remove("LEAD_EXEC_ENDPOINT").run()
}

/// The line, room and schedule of each job.
fn jobs(checked: Ended) -> Vec<String> {
    let row = |line: &str| {
        let mut cells = line.split_whitespace();
        let schedule = &line[line.find('\'').unwrap()..];
        format!(
            "{} {} {schedule}",
            cells.next().unwrap(),
            cells.next().unwrap()
        )
    };
    checked
        .exits(0)
        .silently()
        .stdout
        .lines()
        .skip(1)
        .map(row)
        .collect()
}

#[test]
fn check_names_each_room_without_a_store_however_the_file_was_saved() {
    let room = Room::local();
    // Rooms are stored, so these hashes must never change.
    let expected = [
        "5 shop/manage.py-4c511894 '*/5 * * * *' in Europe/Berlin",
        "7 backup '0 3 * * *' in Europe/Berlin",
        "8 shop/report-46576e1f '0 0 * * *' in Europe/Berlin and '30 12 * * Mon-Fri' in Europe/Berlin",
    ];
    let in_utf16 = "\u{feff}".encode_utf16().chain(SAMPLE.encode_utf16());
    for contents in [
        SAMPLE.into(),
        SAMPLE.trim_end().into(),
        SAMPLE.replace('\n', "\r\n").into(),
        SAMPLE.replace('\n', "\r").into(),
        SAMPLE.replace('\n', " \t\n  ").into(),
        format!("\u{feff}{SAMPLE}").into(),
        in_utf16.flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
    ] {
        assert_eq!(jobs(check(&room, "", &contents)), expected);
    }
}

#[test]
fn a_bad_line_is_named_with_its_cure_and_nothing_runs() {
    let room = Room::local();
    for (lines, cure) in [
        ("0 3 * * * date +%F", "write \\%"),
        ("0 3 * * * echo \\\\%", "write \\%"),
        ("30 2 * * 1 * true", "write five fields, or seven"),
        ("0 30 2 * * MON true", "write five fields, or seven"),
        ("0 30 2 * * * 2030 true", "must be *"),
        ("0 3 * *", "write five fields"),
        ("0 3 * * PASSWORD=secret now", "the weekday must be"),
        ("0 24 * * * true", "the hour must be 0 to 23"),
        ("61 * * * * * * true", "the second must be"),
        ("# lead-exec: --on-finish curl https://secret", "in quotes"),
        ("0 0 30 2 * true", "never fires"),
        ("@fortnightly true", "@daily"),
        ("@reboot true", "own cron"),
        ("@daily", "no command"),
        ("@daily a \\", "join the lines"),
        ("0 3 * * * root true", "--system"),
        ("export A=1", "write NAME=value"),
        ("A='x' # note", "must end with its quote"),
        ("true", "write a job like"),
        ("CRON_TZ=Mars/Olympus", "Europe/Berlin"),
        ("MAILTO=-oQ/tmp", "plain addresses"),
        ("MAILTO=|prog", "plain addresses"),
        (
            "LEAD_EXEC_ENDPOINT=postgres://u:secret@db/app",
            "set it for 'lead-exec cron' itself",
        ),
        ("LEAD_EXEC_TTL=1h", "set it for 'lead-exec cron' itself"),
        ("A=1\n@daily touch ran", "--room NAME"),
        ("# lead-exec: --endpoint local", "'lead-exec cron --help'"),
        ("# lead-exec: --timeout soon", "write a duration"),
        ("# lead-exec: --on-stop 'a", "not closed"),
        ("# lead-exec: --grace 1h", "--grace"),
        ("# lead-exec --timeout 1h", "need a colon"),
        ("# lead-exec: --timeout 1h", "above their job"),
        ("# lead-exec: -r x\n#0 3 * * * old", "remove those too"),
        (
            "# lead-exec: -r x\n@daily a\n# lead-exec: -r x\n@daily b",
            "its own --room",
        ),
        ("# lead-exec: -r shop\n@daily a", "give the job another"),
    ] {
        room.write(
            "crontab",
            &format!("# jobs\n* * * * * * * touch ran\n{lines}\n"),
        );
        let place = format!("crontab: line {}: ", 2 + lines.lines().count());
        let refusal = room
            .run("cron -r shop crontab")
            .refuses(64, &place)
            .says(cure);
        assert!(!refusal.stderr.to_lowercase().contains("secret"));
    }
    assert!(!room.path("ran").exists());
}

#[test]
fn limits_hold_and_a_file_needs_a_job() {
    let room = Room::local();
    let many = |count| {
        (0..count)
            .map(|n| format!("@daily echo {n}\n"))
            .collect::<String>()
    };
    assert_eq!(jobs(check(&room, "", many(1000).as_bytes())).len(), 1000);
    check(&room, "", many(1001).as_bytes()).refuses(64, "line 1001: a crontab may have at most");
    check(&room, "", "#\n".repeat(1 << 20).as_bytes()).refuses(64, "over 1048576 bytes");
    let long = format!("@daily echo {}", "x".repeat(1 << 16));
    check(&room, "", long.as_bytes()).refuses(64, "over 64 KiB");
    check(&room, "", b"# nothing\nA=1\n").refuses(64, "has no jobs");
    check(&room, "", b"@daily a\n# caf\xe9\n").refuses(64, "line 2: save the file as UTF-8");
    room.run("cron one two").refuses(64, "cron takes one file");
    room.run("cron /").refuses(64, "name a file");
    room.run("cron missing").refuses(64, "cannot read missing");
}

#[test]
fn what_only_looks_ambiguous_is_taken() {
    let room = Room::local();
    let text = "LEAD_EXEC_TTL=3s\nLEAD_EXEC_ENDPOINT=local\nMAILTO=\"\"\n@daily sync -f /\n@daily backup\n0 3 * * * 7z a x\n\
                # lead-exec is what runs this\n0 4 * * * /2\n";
    assert_eq!(jobs(check(&room, "", text.as_bytes())).len(), 4);
    assert_eq!(
        jobs(check(&room, "--system", b"@daily nobody true\n")).len(),
        1
    );
    let odd = jobs(check(&room, "", b"@daily PW=x;mysql secret | tr -d '\r'\n"));
    assert!(odd[0].starts_with("1 shop/job-"), "{odd:?}");
    check(&room, "--system", b"@daily backup.sh now\n").refuses(64, "no user 'backup.sh'");
    check(&room, "--system", b"@daily PASSWORD=secret now\n").refuses(64, "write a user");
}

#[test]
fn options_may_stand_before_the_word_cron() {
    let room = Room::local();
    room.write(
        "crontab",
        "# lead-exec: --timeout 1h\n* * * * * * * touch ran\n",
    );
    let _leader = room.command("--id a cron crontab").start();
    room.await_file("ran");
}
