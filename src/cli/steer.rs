//! `lead-exec pause`, `resume`, `standbys`, `step-down` and `trigger`.

use super::options::{Pause, Resume, Standbys, StepDown, Trigger};
use super::output::{complain, print};
use super::store_client::StoreClient;
use crate::core::exit::{Exit, Fatal};
use crate::core::overview::Overview;
use crate::core::pause::Group;
use crate::core::text::printable;
use crate::report::views::{Style, standbys, status};
use crate::run::steering::{self, PauseRequest, StepDownRequest, Summary};
use crate::store::{Room, listing, names};
use crate::sys::input;
use futures_util::{StreamExt, stream};
use std::collections::HashSet;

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
            return pause_all(&client, &request).await;
        }
        let room = client.named_room(&options.target)?;
        let subject = subject(&client, &room);
        let stored = steering::store_pause(&room, &request)
            .await
            .map_err(|fatal| about(&subject, fatal))?;
        let summary = steering::await_pause(&room, &request, stored).await;
        match steering::is_crontab(&room).await {
            Ok(true) => {}
            Err(failure) if summary.is_ok() => {
                let fatal = steering::stays_paused(failure.into());
                return report(&client, &subject, Err(fatal));
            }
            Ok(false) | Err(_) => return report(&client, &subject, summary),
        }
        // The scheduler has stopped by now, so it declares no job after we have listed them.
        let jobs = jobs_of(&client, &room.name).await?;
        let group = Some(Group::Crontab(room.name.clone()));
        let of_jobs = pause_rooms(&client, &jobs, &PauseRequest { group, ..request }).await?;
        let of_crontab = report(&client, &subject, summary)?;
        Ok(worst([of_crontab, of_jobs]))
    })
}

async fn pause_all(client: &StoreClient, request: &PauseRequest) -> Result<Exit, Fatal> {
    let rooms = all_rooms(client).await?;
    let of_rooms = pause_rooms(client, &rooms, request).await?;
    // A scheduler can declare new jobs until it has stopped.
    let mut new = all_rooms(client).await?;
    let known: HashSet<_> = rooms.iter().map(|room| &room.name).collect();
    new.retain(|room| !known.contains(&room.name));
    Ok(worst([of_rooms, pause_rooms(client, &new, request).await?]))
}

/// Stores every pause before it waits for any job, so that the jobs stop together.
async fn pause_rooms(
    client: &StoreClient,
    rooms: &[Room],
    request: &PauseRequest,
) -> Result<Exit, Fatal> {
    let store = async |room| match is_nameless(room) {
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
        let is_crontab = steering::is_crontab(&room).await;
        let jobs = match is_crontab.map_err(|it| about(&subject(&client, &room), it.into()))? {
            true => jobs_of(&client, &room.name).await?,
            false => vec![],
        };
        let of_jobs =
            resume_rooms(&client, &jobs, Some(&Group::Crontab(room.name.clone()))).await?;
        Ok(worst([
            of_jobs,
            resume_rooms(&client, &[room], None).await?,
        ]))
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
    let listed = listing::list(&*client.store).await?;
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

/// The rooms that `crontab` has declared, or that were paused with it.
async fn jobs_of(client: &StoreClient, crontab: &str) -> Result<Vec<Room>, Fatal> {
    let listed = listing::list(&*client.store).await.map_err(|failure| {
        Fatal::new(
            failure.exit(),
            format!(
                "cannot list the jobs of crontab {crontab}, so they are as before: {}",
                failure.message
            ),
        )
    })?;
    let group = Group::Crontab(crontab.to_owned());
    let is_job = |room: &&Overview| {
        room.is_job_of(crontab) || room.pause().is_some_and(|it| it.is_of(Some(&group)))
    };
    Ok(listed
        .iter()
        .filter(is_job)
        .map(|job| client.room(job.name()))
        .collect())
}

pub fn trigger(options: &Trigger) -> Result<Exit, Fatal> {
    let client = StoreClient::open_for("trigger", &options.target.connection)?;
    let room = client.named_room(&options.target)?;
    let subject = subject(&client, &room);
    client.run(async {
        let accepted = steering::trigger(&room, operator())
            .await
            .map_err(|fatal| about(&subject, fatal))?;
        report(
            &client,
            &subject,
            Ok(format!("{} has taken up the request", accepted.scheduler)),
        )?;
        if options.no_wait {
            return Ok(Exit::SUCCESS);
        }
        let run = steering::await_run(&room, &accepted)
            .await
            .map_err(|fatal| about(&subject, fatal))?;
        report(&client, &subject, Ok(status::sentence(&run)))?;
        Ok(run.status.map_or(Exit::LOST, Exit::Code))
    })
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
    let report = |(room, summary)| report(client, &subject(client, room), summary);
    let exits: Result<Vec<_>, _> = rooms.iter().zip(summaries).map(report).collect();
    Ok(worst(exits?))
}

/// The first exit that is no success.
fn worst(exits: impl IntoIterator<Item = Exit>) -> Exit {
    exits
        .into_iter()
        .find(|exit| *exit != Exit::SUCCESS)
        .unwrap_or(Exit::SUCCESS)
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
