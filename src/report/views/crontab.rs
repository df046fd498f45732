//! The table of `cron --check`.

use super::table::{Style, Table, Tone};
use super::words::{roughly, to_the_second};
use crate::core::crontab::CronJob;
use crate::core::time::WallTime;

pub fn table(jobs: &[CronJob], now: WallTime, style: Style) -> String {
    let mut table = Table::new(&["LINE", "ROOM", "NEXT", "IN", "SCHEDULE"]);
    for job in jobs {
        let next = job.schedule.after(now);
        table.add(
            Tone::Plain,
            &[
                job.line.to_string(),
                job.room.clone(),
                next.map_or("-".to_owned(), to_the_second),
                next.map_or("-".to_owned(), |next| roughly(next.since(now))),
                job.schedule.to_stored().to_string(),
            ],
        );
    }
    table.render(style)
}
