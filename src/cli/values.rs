//! Values as people type them.

use crate::core::lease::Term;
use crate::core::rounds::Cadence;
use crate::core::schedule::{self, Schedule};
use crate::core::settings::Format;
use crate::core::signal::Signal;
use crate::core::text::{excerpt, excerpt_of, tidy};
use crate::sys::{clock, input};
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::error::{ContextKind, ErrorKind};
use jiff::tz::TimeZone;
use std::ffi::OsString;
use std::time::Duration;

/// An error repeats at most this many characters of a bad value.
const LONGEST_ECHO: usize = 60;

const LONGEST_DURATION: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
const LONGEST_REASON: usize = 300;
const LONGEST_NAME: usize = 200;

pub fn duration(text: &str) -> Result<Duration> {
    let text = tidy(text);
    // To humantime `5M` is five months, which nobody who types it here means.
    let is_ambiguous = text
        .split(|c: char| !c.is_alphabetic())
        .any(|unit| unit == "M");
    ensure!(
        !is_ambiguous,
        "M could be minutes or months; write m or month"
    );
    let is_bare = text
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'.');
    let spelled = if is_bare {
        format!("{text}s")
    } else {
        text.to_lowercase()
    };
    let spelled = if spelled.starts_with('.') {
        format!("0{spelled}")
    } else {
        spelled
    };
    let duration = sum_of_terms(&spelled).context("write a duration like 90, 500ms or 1h30m")?;
    ensure!(
        duration <= LONGEST_DURATION,
        "the longest duration is 100 years"
    );
    Ok(duration)
}

/// humantime panics if a sum overflows by its last carry, so it gets one term at a time.
fn sum_of_terms(text: &str) -> Option<Duration> {
    let mut sum = None;
    let mut rest = text;
    while !rest.is_empty() {
        let unit_at = rest.find(char::is_alphabetic)?;
        let length = rest[unit_at..]
            .find(|c: char| c.is_ascii_digit())
            .map_or(rest.len(), |at| unit_at + at);
        let (term, later) = rest.split_at(length);
        let term = humantime::parse_duration(term).ok()?;
        sum = Some(term.saturating_add(sum.unwrap_or_default()));
        rest = later;
    }
    sum
}

pub fn positive_duration(text: &str) -> Result<Duration> {
    Some(duration(text)?)
        .filter(|duration| !duration.is_zero())
        .context("it must be above zero; leave the option out for no limit")
}

pub fn a_second_or_more(text: &str) -> Result<Duration> {
    Some(duration(text)?)
        .filter(|duration| duration.as_secs() >= 1)
        .context("it must be 1s or more")
}

pub fn boolean(text: &str) -> Result<bool> {
    match tidy(text).to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => bail!("it must be true or false"),
    }
}

/// A duration, or a schedule with an optional `CRON_TZ=ZONE ` before it.
pub fn cadence(text: &str) -> Result<Cadence> {
    let text = tidy(text);
    ensure!(
        !is_systemd_calendar(text),
        "write systemd's OnCalendar= as a cron schedule: 'Mon..Fri *-*-* 09:30' is '30 9 * * 1-5', \
         '*:0/15' is '*/15 * * * *', and 'quarterly' is '0 0 1 */3 *'"
    );
    let could_be_schedule = text.contains(['*', '@', '='])
        || text.split_whitespace().count() >= 4
        || schedule::nickname(text).is_some();
    match duration(text) {
        Ok(period) if period.as_secs() >= 1 => Ok(Cadence::Every(period)),
        _ if could_be_schedule => Ok(Cadence::Scheduled(zoned_schedule(text)?.into())),
        Ok(_) => bail!("it must be 1s or more"),
        Err(error) => bail!("{error}, or a schedule like '0 3 * * *' or @daily"),
    }
}

/// Whether `text` has a time of day, a date or a word that only `OnCalendar=` takes.
fn is_systemd_calendar(text: &str) -> bool {
    const WORDS: [&str; 4] = ["minutely", "quarterly", "semiannually", "oncalendar="];
    let text = text.to_lowercase();
    // A zone in POSIX form may hold a colon.
    let mut fields = text
        .split_whitespace()
        .filter(|field| !field.contains("tz="));
    WORDS.iter().any(|word| text.starts_with(word))
        || fields.any(|field| [":", "..", "*-*"].iter().any(|mark| field.contains(mark)))
}

/// cronie fires by `CRON_TZ`, and exports it to the job.
pub fn default_zone() -> Result<TimeZone> {
    match input::environment_variable("CRON_TZ")? {
        Some(name) => clock::zone(&name).map_err(|error| anyhow!("in CRON_TZ, {error}")),
        None => clock::host_zone(),
    }
}

fn zoned_schedule(text: &str) -> Result<Schedule> {
    let Some((name, rest)) = text.split_once('=') else {
        return Schedule::parse(text, default_zone()?);
    };
    let is_zone = ["CRON_TZ", "TZ"].contains(&name.trim().to_uppercase().as_str());
    let parts = rest
        .trim_start()
        .split_once(char::is_whitespace)
        .filter(|_| is_zone);
    let (zone, expression) =
        parts.context("write a zone like 'CRON_TZ=Europe/Berlin 0 3 * * *'")?;
    Schedule::parse(expression, clock::zone(zone.trim_matches(['"', '\'']))?)
}

pub fn term(text: &str) -> Result<Term> {
    tidy(text)
        .parse()
        .ok()
        .map(Term)
        .context("a term is a whole number of at most 64 bits")
}

pub fn stop_signal(text: &str) -> Result<Signal> {
    let name = tidy(text).to_uppercase();
    let name = name.strip_prefix("SIG").unwrap_or(&name);
    let is_named = |signal: &Signal| {
        signal.number().to_string() == name || signal.to_string().strip_prefix("SIG") == Some(name)
    };
    let signal = Signal::all()
        .find(is_named)
        .context("write a signal like TERM, SIGINT or 3")?;
    let only_pauses =
        Signal::JOB_CONTROL.contains(&signal) || matches!(signal, Signal::STOP | Signal::CONT);
    ensure!(
        !only_pauses,
        "{signal} does not ask a job to end; use one like TERM or INT"
    );
    Ok(signal)
}

/// Reads a room's name or a candidate's id. Stray spaces around it must not make a second room.
pub fn name(option: &str, text: &str) -> Result<String> {
    let name = tidy(text);
    ensure!(
        (1..=LONGEST_NAME).contains(&name.len()),
        "{option} must be 1 to {LONGEST_NAME} bytes long, not {}",
        name.len()
    );
    ensure!(
        !name.contains(char::is_control),
        "{option} '{}' must not hold control characters",
        excerpt(name)
    );
    Ok(name.to_owned())
}

pub fn log_format(text: &str) -> Result<Format> {
    match tidy(text).to_lowercase().as_str() {
        "text" => Ok(Format::Text),
        "json" => Ok(Format::Json),
        _ => bail!("it must be text or json"),
    }
}

/// The parser for `--log-format`, which also tells `--help` and the completions its choices.
pub fn log_formats() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(["text", "json"]).try_map(|name| log_format(&name))
}

/// The parser for a shell command. An empty one is most likely a variable that is not set.
pub fn scripts() -> impl TypedValueParser<Value = OsString> {
    OsStringValueParser::new().try_map(|script| {
        ensure!(
            !script.as_encoded_bytes().trim_ascii().is_empty(),
            "it is empty; give a shell command, or leave the option out"
        );
        Ok(script)
    })
}

pub fn count<const LEAST: u8, const MOST: u8>(text: &str) -> Result<u8> {
    let number = tidy(text)
        .parse()
        .ok()
        .filter(|number| (LEAST..=MOST).contains(number));
    number.with_context(|| format!("write a number from {LEAST} to {MOST}"))
}

/// Reads a pause's reason, which is stored as it is and escaped when it is shown.
pub fn reason(text: &str) -> Result<String> {
    let reason = tidy(text);
    ensure!(
        (1..=LONGEST_REASON).contains(&reason.len()),
        "it must be 1 to {LONGEST_REASON} bytes long"
    );
    Ok(reason.to_owned())
}

/// The option's value, else that of the variable `name`.
pub fn or_variable<T: From<String>>(option: Option<T>, name: &str) -> Result<Option<T>> {
    match option {
        Some(value) => Ok(Some(value)),
        None => Ok(input::variable(name)?.map(T::from)),
    }
}

/// The option's value, else that of the variable `name`, which `parse` reads.
pub fn or_parsed<T>(
    option: Option<T>,
    name: &str,
    parse: fn(&str) -> Result<T>,
) -> Result<Option<T>> {
    match (option, input::variable(name)?) {
        (None, Some(text)) => parse(&text)
            .map(Some)
            .with_context(|| format!("bad {name} '{}'", excerpt(&text))),
        (option, _) => Ok(option),
    }
}

/// The word that clap has no place for, unless it looks like an option.
pub fn stray_word(error: &clap::Error) -> Option<String> {
    let is_stray = matches!(
        error.kind(),
        ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand | ErrorKind::ArgumentConflict
    );
    let word = error.get(ContextKind::InvalidArg);
    let word = word
        .or(error.get(ContextKind::InvalidSubcommand))?
        .to_string();
    (is_stray && !word.starts_with('-')).then_some(word)
}

/// What clap has to say, without its usage lines.
pub fn sentence(error: &clap::Error) -> String {
    let mut text = error.to_string();
    if let Some(value) = error
        .get(ContextKind::InvalidValue)
        .map(ToString::to_string)
    {
        text = text.replacen(&value, &excerpt_of(&value, LONGEST_ECHO), 1);
    }
    let is_needed =
        |line: &&str| !line.starts_with("Usage:") && !line.starts_with("For more information");
    let lines: Vec<_> = text
        .lines()
        .take_while(is_needed)
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    let sentence = lines.join(" ").replace(" tip: ", "; ");
    sentence.trim_start_matches("error: ").to_owned()
}
