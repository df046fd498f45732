//! The release steers and lists a crontab's jobs, and keeps what it does not know of them.

use super::fleet::{self, Released, Today};
use crate::support::harness::*;

on_stores!([Local]:
    the_releases_pause_stops_a_crontabs_job_and_keeps_its_declaration,
);

fn the_releases_pause_stops_a_crontabs_job_and_keeps_its_declaration(kind: Kind) {
    let room = fleet::room(kind);
    let job = format!("# lead-exec: -r {}\n*/2 * * * * * * touch ran\n", room.name);
    room.write("crontab", &job);
    let mut command = Today.command(&room, &format!("cron -r {}-cron crontab", room.name));
    let scheduler = command.start();
    room.await_file("ran");
    Released.run(&room, "pause").exits(0);
    scheduler.await_message("paused by");
    fs::remove_file(room.path("ran")).unwrap();
    Released.run(&room, "resume").exits(0);
    room.await_file("ran");
    assert_eq!(
        Today.status(&room)["crontab"],
        format!("{}-cron", room.name)
    );
    let released = Released.status(&room);
    assert_eq!(
        [&released["schedule"], &released["damage"]],
        [&json!("*/2 * * * * *"), &json!([])]
    );
    scheduler.terminate().exits(0);
}
