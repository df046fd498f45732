//! Keeps the passwords in endpoints out of messages, process lists and the job's environment.

use crate::core::text::excerpt;

/// Splits a URL at its query. A `?` before an `@` may instead be part of a password.
pub fn split_query(text: &str) -> (&str, &str) {
    let starts_query = |at: &usize| {
        let (address, query) = (&text[..*at], &text[at + 1..]);
        let has_path = address
            .rsplit("://")
            .next()
            .is_some_and(|rest| rest.contains('/'));
        let name = query.split_once('=').map_or("", |(name, _)| name);
        let is_name = name.len() >= 4
            && name
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        !query.contains('@') || (is_name && (has_path || name == "password" || name == "user"))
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

/// The same endpoint for those who must not learn its password.
pub fn without_password(text: &str) -> String {
    if text
        .get(..7)
        .is_some_and(|scheme| scheme.eq_ignore_ascii_case("sqlite:"))
    {
        return text.to_owned();
    }
    let [scheme, login, place, query] = split_login(text);
    let user = login.split_once(':').map_or(login, |(user, _)| user);
    let harmless: Vec<_> = query
        .split('&')
        .filter(|pair| !pair.is_empty() && !pair.to_ascii_lowercase().contains("password="))
        .collect();
    format!(
        "{scheme}{user}{place}{}{}",
        if harmless.is_empty() { "" } else { "?" },
        harmless.join("&")
    )
}

/// For a message about an endpoint that is malformed, and so could hold a secret anywhere.
pub fn redacted(text: &str) -> String {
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
