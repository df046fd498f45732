//! `lead-exec doctor`: the settings, where each came from, and what would weaken the promise here.

use super::config_file::{PREFIX, VARIABLES};
use super::options;
use super::output::print;
use super::settings::{self, Origin};
use super::store_client::{self, StoreClient, block_on};
use super::values::{or_parsed, or_variable};
use super::{run, values};
use crate::core::exit::{Exit, Fatal};
use crate::core::text::{excerpt, printable};
use crate::core::time::brief;
use crate::core::timing::Timing;
use crate::run::doctor::{Doctor, Finding};
use crate::sys::files::open_for_appending;
use crate::sys::input::{environment_variable, variable};
use crate::sys::mechanisms;
use anyhow::{Context, Result};
use std::path::PathBuf;

/// Without `--room`, the probe is filed under this name.
const ANY_ROOM: &str = "lead-exec-doctor";

pub fn run(options: &options::Doctor) -> Result<Exit, Fatal> {
    let client = StoreClient::open(&options.target.connection)?;
    let (room, timing) = check(options, &client).map_err(Fatal::usage)?;
    print(&settings_table(options, &client, timing).map_err(Fatal::usage)?)?;

    let name = room.as_deref().unwrap_or(ANY_ROOM);
    let mut findings = vec![];
    let of_settings = run::warnings(&client.config, name)
        .into_iter()
        .map(|report| report.message(name));
    let warnings = of_settings
        .chain(unread_variables())
        .chain(mechanisms::missing());
    findings.extend(
        warnings.map(|text| Finding::Warning(text.trim_start_matches("warning: ").to_owned())),
    );
    block_on(async {
        let mut doctor = Doctor::new(client.room(name), timing, findings);
        let result = doctor.run(room.is_some()).await;
        store_client::close(&*client.store).await;
        print(&doctor.findings.iter().map(line).collect::<String>())?;
        result.map_err(|refusal| client.config.explain(refusal.into()))?;
        mechanisms::require().map_err(Fatal::internal)?;
        print("\nA job can run here.\n")?;
        Ok(Exit::SUCCESS)
    })
}

/// Refuses the settings that a run would refuse before it asks the store.
fn check(options: &options::Doctor, client: &StoreClient) -> Result<(Option<String>, Timing)> {
    let is_named = or_variable(options.target.given(), "LEAD_EXEC_ROOM")?.is_some();
    let room = is_named
        .then(|| settings::room(options.target.given()))
        .transpose()?;
    let store = client.store.capabilities();
    let ttl = or_parsed(options.ttl, "LEAD_EXEC_TTL", values::duration)?;
    let timing = Timing::new(ttl.unwrap_or(store.default_ttl), None)?;
    store.require_ttl(timing.ttl)?;
    or_parsed(None, "LEAD_EXEC_ID", |id| values::name("--id", id))?;
    or_parsed(None, "LEAD_EXEC_KEEP_OUTPUT", values::boolean)?;
    or_parsed(None, "LEAD_EXEC_LOG_FORMAT", values::log_format)?;
    if let Some(path) = or_variable::<PathBuf>(None, "LEAD_EXEC_LOG_FILE")? {
        open_for_appending(&path).with_context(|| {
            format!(
                "cannot write the log file {}; choose a writable path",
                path.display()
            )
        })?;
    }
    Ok((room, timing))
}

fn settings_table(
    options: &options::Doctor,
    client: &StoreClient,
    timing: Timing,
) -> Result<String> {
    let config = &client.config;
    let connection = &options.target.connection;
    let file = config
        .file
        .as_ref()
        .map(|file| file.path.display().to_string());
    let origin = match &config.origin {
        Origin::Option => "the option".to_owned(),
        Origin::Variable => "LEAD_EXEC_ENDPOINT".to_owned(),
        Origin::File(path) => path.display().to_string(),
    };
    let mut text = format!(
        "{:<16}{}\n",
        "config",
        printable(file.as_deref().unwrap_or("none"))
    );
    text += &row("endpoint", &config.label, &origin);
    let shown = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
    for name in &VARIABLES[1..] {
        let (option, default) = match *name {
            "LEAD_EXEC_ROOM" => (options.target.given(), None),
            "LEAD_EXEC_ID" => (None, Some(run::default_id())),
            "LEAD_EXEC_TTL" => (options.ttl.map(brief), Some(brief(timing.ttl))),
            "LEAD_EXEC_TOKEN_FILE" => (shown(&connection.token_file), None),
            "LEAD_EXEC_CA_FILE" => (shown(&connection.ca_file), None),
            "LEAD_EXEC_CERT_FILE" => (shown(&connection.cert_file), None),
            "LEAD_EXEC_KEY_FILE" => (shown(&connection.key_file), None),
            "LEAD_EXEC_LOG_FORMAT" => (None, Some("text".to_owned())),
            _ => (None, None),
        };
        let sources = [
            (option, "the option"),
            (environment_variable(name)?, name),
            (variable(name)?, file.as_deref().unwrap_or_default()),
            (default, "the default"),
        ];
        let label = name
            .trim_start_matches(PREFIX)
            .to_lowercase()
            .replace('_', "-");
        match sources
            .into_iter()
            .find_map(|(value, origin)| Some((value?, origin)))
        {
            Some((_, origin)) if label == "token" => text += &row(&label, "(hidden)", origin),
            Some((value, origin)) => text += &row(&label, &value, origin),
            None => {}
        }
    }
    let (zone, origin) = time_zone()?;
    Ok(text + &row("time-zone", &zone, origin) + "\n")
}

/// The zone of a schedule that names none, and where that comes from.
fn time_zone() -> Result<(String, &'static str)> {
    let origin = match (
        environment_variable("CRON_TZ")?,
        environment_variable("TZ")?,
    ) {
        (Some(_), _) => "CRON_TZ",
        (None, Some(_)) => "TZ",
        (None, None) => "the host",
    };
    // Only a job with a schedule needs a zone, so a bad one is shown and not refused.
    let shown = match values::default_zone() {
        Ok(zone) => {
            let offset = zone.to_offset(jiff::Timestamp::now());
            format!(
                "{}, now UTC{offset}",
                zone.iana_name().unwrap_or("a zone without a name")
            )
        }
        Err(error) => error.to_string(),
    };
    Ok((shown, origin))
}

fn row(label: &str, value: &str, origin: &str) -> String {
    printable(&format!("{label:<16}{value}  (from {origin})")) + "\n"
}

fn unread_variables() -> Vec<String> {
    let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    let is_unread = |name: &String| {
        let is_ours = name.to_uppercase().replace('-', "_").starts_with(PREFIX);
        is_ours && name != "LEAD_EXEC_CONFIG" && !VARIABLES.contains(&name.as_str())
    };
    let warn = |name: String| {
        format!(
            "nothing reads the variable {}; correct its name, or give the option",
            excerpt(&name)
        )
    };
    names.filter(is_unread).map(warn).collect()
}

fn line(finding: &Finding) -> String {
    let (label, text) = match finding {
        Finding::Good(text) => ("ok", text),
        Finding::Warning(text) => ("warning", text),
    };
    format!("{label:<9}{}\n", printable(text))
}
