//! `lead-exec status`: reads a room, and never campaigns.

use super::options::Status;
use super::output::{complain, print};
use super::store_client::{StoreClient, TIMEOUT};
use crate::core::exit::{Exit, Fatal};
use crate::core::overview::Overview;
use crate::core::report::Report;
use crate::core::text::{json_line, printable};
use crate::core::time::brief;
use crate::report::views::{json, status};
use crate::store::Room;
use std::time::Duration;

/// `--watch` looks at least this often, as some changes bring no notification.
const SLOWEST_POLL: Duration = Duration::from_secs(15);
const AFTER_FAILURE: Duration = Duration::from_secs(1);

pub fn run(options: Status) -> Result<Exit, Fatal> {
    let client = match options.max_age {
        Some(_) => StoreClient::open_for("--max-age", &options.target.connection)?,
        None => StoreClient::open(&options.target.connection)?,
    };
    let room = client.named_room(&options.target)?;
    client.run(async {
        let overview = room.overview(TIMEOUT).await?;
        if options.watch {
            return follow(&room, overview, options.json).await;
        }
        print(&if options.json {
            json_line(&json::room(&overview))
        } else {
            status::table(&overview)
        })?;
        match options.max_age {
            Some(max_age) => judge_age(&overview, max_age),
            None if overview.leader().is_some() => Ok(Exit::SUCCESS),
            None => Ok(Exit::NO),
        }
    })
}

fn judge_age(room: &Overview, max_age: Duration) -> Result<Exit, Fatal> {
    let age = room
        .last_successful_receipt()
        .map(|run| room.contents.at.since(run.finished()));
    let cause = match (age, room.last_receipt()) {
        (Some(age), _) if age <= max_age => return Ok(Exit::SUCCESS),
        (Some(age), _) => format!(
            "the last successful run ended {} ago, and --max-age is {}",
            brief(age),
            brief(max_age)
        ),
        (None, Some(last)) => format!("no run has succeeded; the last was by {last}"),
        (None, None) if room.is_unused() => {
            "it has never been used; check its name and the endpoint".to_owned()
        }
        (None, None) => {
            "no run with --once-per has ended, and only those count; see 'lead-exec history'"
                .to_owned()
        }
    };
    Err(Fatal::new(
        Exit::NO,
        format!("room {}: {cause}", room.name()),
    ))
}

/// Prints each change of the room, for `--watch`. It outlasts outages, with one line for each.
async fn follow(room: &Room, mut overview: Overview, as_json: bool) -> Result<Exit, Fatal> {
    let mut shown = None;
    let mut is_failing = false;
    loop {
        let summary = status::summary(&overview);
        if shown.as_ref() != Some(&summary) {
            let line = printable(&format!("{} {summary}", overview.contents.at)) + "\n";
            print(&if as_json {
                json_line(&json::room(&overview))
            } else {
                line
            })?;
            shown = Some(summary);
        }
        await_change(room, &overview).await;
        let next = room.overview(TIMEOUT).await;
        let was_failing = std::mem::replace(&mut is_failing, next.is_err());
        match next {
            Ok(next) => overview = next,
            Err(failure) => {
                if !was_failing {
                    complain(&Report::Unreachable(failure.message).message(&room.name));
                }
                tokio::time::sleep(failure.retry_after.unwrap_or_default().max(AFTER_FAILURE))
                    .await;
            }
        }
    }
}

async fn await_change(room: &Room, overview: &Overview) {
    let capabilities = room.store.capabilities();
    let look_in = match &overview.contents.leaders[..] {
        [Some(leader)] => leader.retry_after.max(Duration::from_millis(50)),
        [None] => SLOWEST_POLL,
        // Only slot 0 is watched, so the other slots need a faster poll.
        _ => (capabilities.poll_interval * 8).min(SLOWEST_POLL),
    };
    let has_failed = tokio::select! {
        watched = room.lease.watch() => watched.is_err(),
        () = tokio::time::sleep(look_in) => false,
    };
    if has_failed {
        tokio::time::sleep(AFTER_FAILURE).await;
    }
}
