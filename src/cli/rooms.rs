//! `lead-exec list`, `history`, `logs` and `forget`.

use super::options::{History, List, Logs, OneRoom};
use super::output::{complain, print, print_bytes};
use super::store_client::{StoreClient, TIMEOUT};
use crate::core::exit::{Exit, Fatal};
use crate::core::failure::Failure;
use crate::core::ledger::{Draft, Ledger, Outcome, Run};
use crate::core::overview::{Incident, Overview};
use crate::core::text::{json_line, printable};
use crate::core::time::brief;
use crate::net::within;
use crate::report::views::{Style, history, json, list, logs, prometheus, status};
use crate::store::names::Part;
use crate::store::{Room, listing};
use crate::sys::input;
use std::time::Duration;

pub fn list(options: &List) -> Result<Exit, Fatal> {
    let client = StoreClient::open_for("list", &options.connection)?;
    client.run(async {
        let mut rooms = listing::list(&*client.store).await?;
        let is_empty = rooms.is_empty();
        if options.check {
            keep_troubled(&mut rooms, options.since)?;
        }
        print(&render(&rooms, options))?;
        if options.check && !options.json && !options.prometheus {
            print_last_lines(&client, &rooms, options.since).await?;
        }
        if is_empty && (options.check || !(options.json || options.prometheus)) {
            complain(&format!(
                "{} has no rooms; check the endpoint",
                client.config.label
            ));
        }
        let has_trouble = options.check && (is_empty || !rooms.is_empty());
        Ok(if has_trouble { Exit::NO } else { Exit::SUCCESS })
    })
}

/// Leaves only the rooms that `--check` reports.
fn keep_troubled(rooms: &mut Vec<Overview>, since: Option<Duration>) -> Result<(), Fatal> {
    // As a job, the check fails with each alarm, and would then report itself for ever.
    let own = input::environment_variable("LEASE_ROOM").map_err(Fatal::usage)?;
    rooms.retain(|room| Some(room.name()) != own.as_deref());
    for room in &*rooms {
        if let Some(reach) = room.reach().filter(|reach| Some(*reach) < since) {
            complain(&format!(
                "room {} keeps only the runs of the last {}, which is less than --since",
                room.name(),
                brief(reach)
            ));
        }
    }
    let has_incidents =
        |room: &Overview| since.is_some_and(|span| !room.incidents(span).is_empty());
    rooms.retain(|room| room.needs_attention() || has_incidents(room));
    Ok(())
}

fn render(rooms: &[Overview], options: &List) -> String {
    if options.prometheus {
        return prometheus::metrics(rooms);
    }
    if options.json {
        let line = |room| {
            let mut object = json::room(room);
            if let Some(span) = options.since {
                object["incidents"] = json::incidents(room, span);
            }
            json_line(&object)
        };
        return rooms.iter().map(line).collect();
    }
    if rooms.is_empty() {
        return String::new();
    }
    let style = Style::of_stdout();
    let incidents = options
        .since
        .map(|span| list::incidents(rooms, span, style));
    list::table(rooms, style) + &incidents.unwrap_or_default()
}

/// Shows how each reported failure's output ended, where that was kept.
async fn print_last_lines(
    client: &StoreClient,
    rooms: &[Overview],
    since: Option<Duration>,
) -> Result<(), Fatal> {
    for room in rooms {
        let incidents = since.map(|span| room.incidents(span)).unwrap_or_default();
        let of_incidents = incidents.iter().filter_map(|incident| match incident {
            Incident::Failed(run) => Some(*run),
            Incident::Missed(_) => None,
        });
        let failed: Vec<_> = of_incidents
            .chain(room.failure())
            .filter(|run| run.kept_output)
            .collect();
        if failed.is_empty() {
            continue;
        }
        // The alarm stands without the output.
        let kept = within(TIMEOUT, client.room(room.name()).kept_output())
            .await
            .unwrap_or_default();
        if let Some(output) = kept
            .failure
            .filter(|kept| failed.iter().any(|run| run.is_same_run(&kept.run)))
        {
            print(&logs::last_lines(room.name(), &output))?;
        }
    }
    Ok(())
}

pub fn logs(options: &Logs) -> Result<Exit, Fatal> {
    let client = StoreClient::open_for("logs", &options.target.connection)?;
    let room = client.named_room(&options.target)?;
    client.run(print_logs(&room, options.failed))
}

async fn print_logs(room: &Room, of_failure: bool) -> Result<Exit, Fatal> {
    let kept = within(TIMEOUT, room.kept_output()).await?;
    let (output, what) = match of_failure {
        true => (kept.failure, "failure"),
        false => (kept.newest, "run"),
    };
    let Some(output) = output else {
        let message = format!(
            "room {} has no output of a {what}; check its name; output is kept when a run with \
             --keep-output ends",
            room.name
        );
        return Err(Fatal::new(Exit::NO, message));
    };
    let overview = room.overview(TIMEOUT).await?;
    let is_wanted =
        |run: &&Run| run.outcome != Outcome::Running && (!of_failure || run.is_failure());
    let newest = overview.runs.iter().rfind(is_wanted);
    let is_terminal = Style::of_stdout().is_terminal;
    let sentence = status::sentence(&output.run);
    if newest.is_some_and(|run| !run.kept_output || run.is_later_than(&output.run)) {
        complain(&format!(
            "the newest {what} kept no output; this is of an earlier one: {sentence}"
        ));
    } else if is_terminal {
        complain(&sentence);
    }
    match is_terminal {
        true => print(&logs::as_text(&output))?,
        false => print_bytes(&output.bytes())?,
    }
    Ok(Exit::SUCCESS)
}

pub fn history(options: &History) -> Result<Exit, Fatal> {
    let client = StoreClient::open_for("history", &options.target.connection)?;
    let room = client.named_room(&options.target)?;
    client.run(async {
        let overview = room.overview(TIMEOUT).await?;
        if options.json {
            let newest_first = overview.runs.iter().rev();
            print(
                &newest_first
                    .map(|run| json_line(&json::run(run)))
                    .collect::<String>(),
            )?;
        } else if !overview.runs.is_empty() {
            print(&history::table(&overview, Style::of_stdout()))?;
        }
        for damage in &overview.contents.damage {
            complain(&format!("room {}: {damage}", room.name));
        }
        if overview.is_unused() {
            complain(&format!(
                "room {} has never been used on {}; check its name",
                room.name, client.config.label
            ));
            return Ok(Exit::NO);
        }
        Ok(Exit::SUCCESS)
    })
}

pub fn forget(options: &OneRoom) -> Result<Exit, Fatal> {
    let client = StoreClient::open_for("forget", &options.connection)?;
    let room = client.named_room(options)?;
    let subject = format!("room {} on {}", room.name, client.config.label);
    client.run(async {
        let overview = room.overview(TIMEOUT).await?;
        let obstacle = match (overview.leader(), overview.pause()) {
            (_, Some(pause)) => Some(format!("it is {pause}; resume it first")),
            (Some(leader), _) => Some(format!("{leader} leads it")),
            (None, None) => still_fired(&client, &overview).await?,
        };
        let was_damaged = within(TIMEOUT, mark(&room, &overview, obstacle.is_none())).await?;
        if obstacle.is_none() && overview.contents.controls.crontab.is_some() {
            forget_jobs(&client, &room.name).await?;
        }
        let said = match (obstacle, was_damaged) {
            (Some(obstacle), false) => {
                return Err(Fatal::new(
                    Exit::BUSY,
                    format!("{subject} stays on the list: {obstacle}"),
                ));
            }
            (Some(obstacle), true) => {
                format!("its damaged ledger is cleared, but it stays on the list: {obstacle}")
            }
            (None, true) => {
                "its damaged ledger is cleared, and it is off the list until it runs again"
                    .to_owned()
            }
            (None, false) if overview.is_unused() => {
                "it has never been used, so check its name; it is off the list".to_owned()
            }
            (None, false) => "it is off the list until it runs again".to_owned(),
        };
        print(&(printable(&format!("{subject}: {said}")) + "\n"))?;
        Ok(Exit::SUCCESS)
    })
}

/// The obstacle, if a scheduler still fires this room. It relies on the room's declaration.
async fn still_fired(client: &StoreClient, room: &Overview) -> Result<Option<String>, Failure> {
    let Some(declared) = room.declaration().filter(|it| it.retired.is_none()) else {
        return Ok(None);
    };
    let leader = within(TIMEOUT, client.room(&declared.crontab).lease.leader()).await?;
    Ok(leader.map(|_| {
        format!(
            "crontab {} fires it; remove its line first",
            declared.crontab
        )
    }))
}

/// The jobs of a crontab that is gone would be `missed` for ever.
async fn forget_jobs(client: &StoreClient, crontab: &str) -> Result<(), Failure> {
    for job in listing::list(&*client.store).await? {
        if job.is_job_of(crontab) {
            within(TIMEOUT, mark(&client.room(job.name()), &job, true)).await?;
        }
    }
    Ok(())
}

/// Marks the ledger as forgotten, if asked to. Clears it if it is damaged, and says whether it was.
async fn mark(room: &Room, overview: &Overview, as_forgotten: bool) -> Result<bool, Failure> {
    if as_forgotten && overview.contents.controls.declaration.is_some() {
        room.change_controls(|controls| controls.declaration = None)
            .await?;
    }
    if as_forgotten && overview.runs.iter().any(|run| run.kept_output) {
        room.clear_output().await?;
    }
    let last_receipt = overview.last_receipt().map(|receipt| receipt.term);
    room.edit(Part::Ledger, async |found| {
        let is_damaged = Ledger::parse(&found.text).is_err();
        let kept = if is_damaged { "" } else { &found.text };
        let draft = Draft::open(kept, &room.name).map_err(Failure::unusable)?;
        let text = match (as_forgotten, is_damaged) {
            (true, _) => draft.forgotten(last_receipt),
            (false, true) => draft.into_text(),
            (false, false) => found.text.clone(),
        };
        Ok((text, is_damaged))
    })
    .await
}
