//! Keeps the passwords in endpoints out of messages, process lists and the job's environment.

pub mod key_values;

use crate::core::text::{excerpt, tidy};
use key_values::{KeyValue, is_key_values, split_key_values};

/// A setting whose name ends like this is a secret.
const SECRET_NAMES: [&str; 4] = ["password", "secret", "scram_client_key", "scram_server_key"];

fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_NAMES.iter().any(|secret| name.ends_with(secret))
}

/// Where the first word begins that may name a secret.
fn find_secret(text: &str) -> Option<usize> {
    let text = text.to_ascii_lowercase();
    let found = SECRET_NAMES.iter().filter_map(|secret| text.find(secret));
    found.min()
}

fn key_values_without_password(text: &str) -> String {
    let Some(mut settings) = split_key_values(text) else {
        let cut = find_secret(text).unwrap_or(text.len());
        return url_without_password(&text[..cut]);
    };
    let count = settings.len();
    settings.retain(|setting| !is_secret(setting.name));
    let mut harmless: Vec<_> = settings.iter().map(|found| found.text.to_owned()).collect();
    // `NAME=URL` is no endpoint of ours, but people paste it, and .NET's `Host=h;Password=p` too.
    for text in &mut harmless {
        if text.contains("://") {
            *text = url_without_password(text);
        } else if let Some(cut) = text.to_ascii_lowercase().find(";password=") {
            text.truncate(cut);
        }
    }
    let is_untouched = |(kept, found): (&String, &KeyValue)| kept == found.text;
    if harmless.len() == count && harmless.iter().zip(&settings).all(is_untouched) {
        return text.to_owned();
    }
    harmless.join(" ")
}

/// Splits a URL at its query. A `?` before an `@` may instead be part of a password.
pub fn split_query(text: &str) -> (&str, &str) {
    let starts_query = |at: &usize| {
        let address = &text[..*at];
        let query = &text[at + 1..];
        let has_path = address
            .rsplit("://")
            .next()
            .is_some_and(|rest| rest.contains('/'));
        let name = query.split_once('=').map_or("", |(name, _)| name);
        let is_name = name.len() >= 4
            && name
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        let is_known = ["password", "user", "ssl"].contains(&name);
        // JDBC has no login before the host, and capitals in its names.
        let is_jdbc = address.starts_with("jdbc:") && !address.contains('@') && has_path;
        let holds_secret = query.split(['&', '=']).rev().skip(1).any(is_secret);
        !query.contains('@') || is_known || is_jdbc || (has_path && (is_name || holds_secret))
    };
    let start = text.match_indices('?').map(|(at, _)| at).find(starts_query);
    start.map_or((text, ""), |at| (&text[..at], &text[at + 1..]))
}

/// The parts of a URL around its login: scheme, login, the rest of the address, and query.
fn split_login(text: &str) -> [&str; 4] {
    let (address, query) = split_query(text);
    let (before, place) = address.split_at(address.rfind('@').unwrap_or(0));
    let (scheme, login) = before.split_at(before.find("://").map_or(0, |at| at + 3));
    [scheme, login, place, query]
}

/// The same endpoint for those who must not learn its password. It may follow `--option=`.
pub fn without_password(text: &str) -> String {
    match text.split_once('=') {
        Some((option, value)) if text.starts_with("--") && is_key_values(text) => {
            format!("{option}={}", endpoint_without_password(value))
        }
        _ => endpoint_without_password(text),
    }
}

fn endpoint_without_password(text: &str) -> String {
    if is_key_values(tidy(text)) {
        return key_values_without_password(tidy(text));
    }
    if text
        .get(..7)
        .is_some_and(|scheme| scheme.eq_ignore_ascii_case("sqlite:"))
    {
        return text.to_owned();
    }
    url_without_password(text)
}

fn url_without_password(text: &str) -> String {
    let [scheme, login, place, query] = split_login(text);
    let user = login.split_once(':').map_or(login, |(user, _)| user);
    let harmless: Vec<_> = query
        .split('&')
        .filter(|pair| !pair.is_empty() && !pair.split('=').rev().skip(1).any(is_secret))
        .collect();
    format!(
        "{scheme}{user}{place}{}{}",
        if harmless.is_empty() { "" } else { "?" },
        harmless.join("&")
    )
}

/// For a message about an endpoint that is malformed, and so could hold a secret anywhere.
pub fn redacted(text: &str) -> String {
    // An `@` in such a password would make its end look like a host.
    let cut = find_secret(text).filter(|_| is_key_values(text));
    if let Some(cut) = cut {
        return excerpt(&text[..cut.min(text.find("://").unwrap_or(cut))]) + "...";
    }
    let [scheme, _, place, _] = split_login(text);
    let shown = format!("{scheme}{}", place.trim_start_matches('@'));
    // A colon that no port follows may begin a password whose `@` is missing.
    let hosts_at = shown.find("://").map_or(0, |at| at + 3);
    let is_port = |rest: &str| {
        rest.split(['/', ','])
            .next()
            .is_some_and(|port| port.parse::<u16>().is_ok())
    };
    let mut colons = shown
        .match_indices(':')
        .map(|(at, _)| at)
        .filter(|at| hosts_at > 0 && *at >= hosts_at);
    let suspects = [
        colons.find(|at| !is_port(&shown[at + 1..])),
        shown.to_ascii_lowercase().find("password"),
    ];
    match suspects.into_iter().flatten().min() {
        Some(cut) => excerpt(&shown[..cut]) + "...",
        None => excerpt(&shown),
    }
}
