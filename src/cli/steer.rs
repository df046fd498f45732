//! `lead-exec pause`, `resume`, `standbys` and `step-down`.

use super::options::{Pause, Resume, Standbys, StepDown};
use super::output::{complain, print};
use super::store_client::{StoreClient, TIMEOUT};
use crate::core::controls::Group;
use crate::core::exit::{Exit, Fatal};
use crate::core::overview::Overview;
use crate::core::text::printable;
use crate::report::views::{Style, standbys};
use crate::run::steering::{self, PauseRequest, StepDownRequest, Summary};
use crate::store::{Room, listing, names};
use crate::sys::input;
use futures_util::{StreamExt, stream};

/// How many rooms of a group are changed at a time.
const AT_ONCE: usize = 8;

pub fn pause(options: Pause) -> Result<Exit, Fatal> {
    let request = PauseRequest {
        by: operator(),
        reason: options.reason,
        span: options.span,
        drain: options.drain,
        grace: options.grace,
        wait: options.wait,
        create: options.create,
        group: options.all.then_some(Group::All),
    };
    let client = StoreClient::open_for("pause", &options.target.connection)?;
    client.run(async {
        if options.all {
            return pause_rooms(&client, &all_rooms(&client).await?, &request).await;
        }
        let room = client.named_room(&options.target)?;
        pause_rooms(&client, &[room], &request).await
    })
}

/// Stores every pause before it waits for any job, so that the jobs stop together.
async fn pause_rooms(
    client: &StoreClient,
    rooms: &[Room],
    request: &PauseRequest,
) -> Result<Exit, Fatal> {
    let store = async |room| match request.group.is_some() && is_nameless(room) {
        true => Err(Fatal::new(
            Exit::BUSY,
            "is listed without its name; pause it by that name",
        )),
        false => steering::store_pause(room, request).await,
    };
    let stored: Vec<_> = stream::iter(rooms)
        .map(store)
        .buffered(AT_ONCE)
        .collect()
        .await;
    let wait = async |(room, stored): (_, Result<_, _>)| {
        steering::await_pause(room, request, stored?).await
    };
    let summaries = stream::iter(rooms.iter().zip(stored))
        .map(wait)
        .buffered(AT_ONCE);
    report_each(client, rooms, summaries.collect().await)
}

/// A listing shows a room by its hash if none of its records tells its name.
fn is_nameless(room: &Room) -> bool {
    names::parse(&room.name).is_some_and(|(name, _)| name.plain.is_none())
}

pub fn resume(options: &Resume) -> Result<Exit, Fatal> {
    let client = StoreClient::open_for("resume", &options.target.connection)?;
    client.run(async {
        if options.all {
            return resume_rooms(&client, &all_rooms(&client).await?, Some(&Group::All)).await;
        }
        let room = client.named_room(&options.target)?;
        resume_rooms(&client, &[room], None).await
    })
}

async fn resume_rooms(
    client: &StoreClient,
    rooms: &[Room],
    group: Option<&Group>,
) -> Result<Exit, Fatal> {
    let summaries = stream::iter(rooms)
        .map(|room| steering::resume(room, group))
        .buffered(AT_ONCE);
    report_each(client, rooms, summaries.collect().await)
}

/// Every listed room, but that of a job that gives the command and would so stop itself.
async fn all_rooms(client: &StoreClient) -> Result<Vec<Room>, Fatal> {
    let own = input::environment_variable("LEASE_ROOM").map_err(Fatal::usage)?;
    let listed = listing::list(&*client.backend, TIMEOUT * 4).await?;
    if listed.is_empty() {
        let label = &client.config.label;
        return Err(Fatal::usage(format!(
            "{label} has no rooms; check the endpoint"
        )));
    }
    let names = listed
        .iter()
        .map(Overview::name)
        .filter(|name| Some(*name) != own.as_deref());
    Ok(names.map(|name| client.room(name)).collect())
}

pub fn standbys(options: &Standbys) -> Result<Exit, Fatal> {
    let client = StoreClient::open_for("standbys", &options.target.connection)?;
    let room = client.named_room(&options.target)?;
    client.run(async {
        let called = steering::roll_call(&room, &operator(), None, options.wait).await;
        let replies = called.map_err(|fatal| about(&subject(&client, &room), fatal))?;
        if replies.is_empty() {
            let fatal = Fatal::new(
                Exit::NO,
                "no standby has answered; check the name, and the hosts",
            );
            return Err(about(&subject(&client, &room), fatal));
        }
        print(&match options.json {
            true => standbys::json(&replies),
            false => standbys::table(&replies, Style::of_stdout()),
        })?;
        Ok(Exit::SUCCESS)
    })
}

pub fn step_down(options: StepDown) -> Result<Exit, Fatal> {
    let request = StepDownRequest {
        by: operator(),
        slot: options.slot,
        to: options.to,
        grace: options.grace,
        wait: options.wait,
    };
    let client = StoreClient::open_for("step-down", &options.target.connection)?;
    let room = client.named_room(&options.target)?;
    let subject = match options.slot {
        0 => subject(&client, &room),
        slot => format!("slot {slot} of {}", subject(&client, &room)),
    };
    client.run(async {
        report(
            &client,
            &subject,
            steering::step_down(&room, &request).await,
        )
    })
}

/// Prints a line for each room, and gives the exit of the first that failed.
fn report_each(
    client: &StoreClient,
    rooms: &[Room],
    summaries: Vec<Summary>,
) -> Result<Exit, Fatal> {
    let mut first_failure = None;
    for (room, summary) in rooms.iter().zip(summaries) {
        let exit = report(client, &subject(client, room), summary)?;
        first_failure = first_failure.or((exit != Exit::SUCCESS).then_some(exit));
    }
    Ok(first_failure.unwrap_or(Exit::SUCCESS))
}

fn report(client: &StoreClient, subject: &str, summary: Summary) -> Result<Exit, Fatal> {
    match summary {
        Ok(summary) => {
            print(&(printable(&format!("{subject}: {summary}")) + "\n"))?;
            Ok(Exit::SUCCESS)
        }
        Err(fatal) => {
            let fatal = client.config.explain(about(subject, fatal));
            complain(&fatal.message);
            Ok(fatal.exit)
        }
    }
}

fn subject(client: &StoreClient, room: &Room) -> String {
    format!("room {} on {}", room.name, client.config.label)
}

fn about(subject: &str, fatal: Fatal) -> Fatal {
    Fatal::new(fatal.exit, format!("{subject}: {}", fatal.message))
}

/// Who gives the command, as `USER@HOST`. Under `sudo` that is the person who called it.
fn operator() -> String {
    let behind_sudo = input::variable("SUDO_USER").ok().flatten();
    match behind_sudo.or_else(input::user_name) {
        Some(user) => format!("{user}@{}", input::host_name()),
        None => input::host_name(),
    }
}
