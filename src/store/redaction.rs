//! What may be shown of an endpoint: in messages, in process lists and in the job's environment.
//!
//! A list of secrets would always be short of one. So the endpoint is taken apart, and put together
//! again from the parts that are known to be harmless.

use super::url::key_values::{is_key_values, split_key_values};
use super::url::{Parts, decoded, is_listed, is_plain, normal_name};
use crate::core::text::{excerpt, tidy};

/// Stands for what was not understood.
const HIDDEN: &str = "...";

/// The parameters that say where the election is, or how safely it is reached. A lead-exec inside a
/// job sees only these, so each one that a store obeys must be here, unless it is a secret.
const HARMLESS: &str = "host hostaddr port dbname user username service passfile options socket \
    unixsocket socketpath leaseschema acceptloss applicationname targetsessionattrs \
    targetservertype connecttimeout tcpusertimeout keepalives keepalivesidle keepalivesinterval \
    keepalivescount keepalivesretries \
    ssl tls usessl requiressl sslmode sslaccept sslfactory sslnegotiation sslsni sslcertmode \
    channelbinding sslca sslrootcert serversslcert sslcert sslkey verifyca verifyidentity \
    sslverifycert sslverifyidentity verifyservercertificate sslminprotocolversion \
    sslmaxprotocolversion enabledtlsprotocols enabledsslprotocolsuites tlsversion tlsversions \
    schema connectionlimit pooltimeout pgbouncer sockettimeout statementcachesize \
    maxconnectionlifetime maxidleconnectionlifetime \
    db maxttl replicas sentineluser sentinelusername sslcacerts sslcertfile sslkeyfile sslcertreqs \
    sslcheckhostname skipverify virtualhost ssldisabled trustservercertificate localsocket \
    endpoint region profile sse ssekmskeyid context";

/// How the value of PostgreSQL's `options` begins: a server's switch, or a provider's route.
const OPTIONS: [&str; 4] = ["-", "endpoint=", "project=", "reference="];

/// What people put between a path and a setting, in place of `?`.
const PATH_SEPARATORS: [char; 5] = [';', '&', '#', ' ', ','];

/// With these, a login without a colon is a user. With Redis's and the web's it is a secret.
const SCHEMES_WITH_USERS: [&str; 5] = ["postg", "mysql", "mariadb", "etcd", "jdbc:"];
const REDIS_SCHEMES: [&str; 3] = ["redis", "valkey", "unix"];

fn is_harmless(name: &str) -> bool {
    is_listed(HARMLESS, &normal_name(name))
}

/// Whether another setting may have run into `text`, as in `app;Pwd=x`.
fn hides_setting(text: &str, separators: &[char]) -> bool {
    let tail = text.split_once(separators);
    tail.is_some_and(|(_, tail)| tail.contains('='))
}

/// Whether a password or another setting may have run into a setting's value.
fn is_run_on(name: &str, typed_value: &str) -> bool {
    let value = decoded(typed_value);
    let login = value.rsplit_once('@').map(|(login, _)| login);
    // OpenShift's contexts are named as `PROJECT/HOST:PORT/USER@DOMAIN`.
    let holds_login = login.is_some_and(|login| login.contains(':')) && name != "context";
    let takes_equals = name == "options" && OPTIONS.iter().any(|start| value.starts_with(start));
    // libpq reads `user= password=x` as one setting.
    let holds_equals = typed_value.contains('=') && !takes_equals;
    holds_login || holds_equals || hides_setting(&value, &[';', '&', '?'])
}

/// `typed` is how the setting was written. `None` if its name is not known.
fn shown_setting(name: &str, value: &str, typed: &str) -> Option<String> {
    // To leave such a setting out could name another election.
    let shown = match is_run_on(name, value) {
        true => format!("{name}={HIDDEN}"),
        false => typed.to_owned(),
    };
    is_harmless(name).then_some(shown)
}

fn shown_key_values(text: &str) -> String {
    let settings = split_key_values(text).unwrap_or_default();
    let shown = settings
        .iter()
        .filter_map(|setting| shown_setting(setting.name, &setting.value, setting.text));
    match shown.collect::<Vec<_>>().join(" ") {
        nothing if nothing.is_empty() => HIDDEN.to_owned(),
        shown => shown,
    }
}

/// The scheme with its `://`, or nothing, and the rest.
fn split_scheme(text: &str) -> (&str, &str) {
    let is_scheme = |at: &usize| !text[..*at].replace("jdbc:", "").contains([':', '=', '@']);
    text.split_at(text.find("://").filter(is_scheme).map_or(0, |at| at + 3))
}

/// An S3 prefix may hold an `@`.
fn parts_of<'a>(scheme: &str, rest: &'a str) -> Parts<'a> {
    let of_s3 = Parts::without_login(rest).filter(|_| scheme.eq_ignore_ascii_case("s3://"));
    of_s3.unwrap_or_else(|| Parts::of(rest))
}

/// What may be shown of `login`, with its `@`.
fn shown_login(scheme: &str, login: &str) -> String {
    let scheme = scheme.to_lowercase();
    let is_one_of = |starts: &[&str]| starts.iter().any(|start| scheme.starts_with(start));
    let has_users = is_one_of(&SCHEMES_WITH_USERS);
    let (user, colon) = match login.split_once(':') {
        Some((user, _)) if has_users => (user, ""),
        // Without the colon, the user would be read as a password.
        Some((user, _)) if is_one_of(&REDIS_SCHEMES) => (user, ":"),
        None if has_users => (login, ""),
        _ => ("", ""),
    };
    match user {
        "" => String::new(),
        _ if user.contains('=') => format!("{HIDDEN}@"),
        _ => format!("{user}{colon}@"),
    }
}

/// The hosts and the path. `None` if they are malformed.
fn shown_place(parts: &Parts) -> Option<String> {
    let has_secret = hides_setting(parts.path, &PATH_SEPARATORS);
    let path = if has_secret { "/..." } else { parts.path };
    parts
        .has_valid_hosts()
        .then(|| format!("{}{path}", parts.hosts))
}

fn shown_url(text: &str) -> String {
    let (scheme, rest) = split_scheme(text);
    // A list of etcd's members may repeat the scheme.
    let rest = rest.replace(scheme, "");
    let parts = parts_of(scheme, &rest);
    let Some(place) = shown_place(&parts) else {
        return format!("{scheme}{HIDDEN}");
    };
    let login = parts.login.map(|login| shown_login(scheme, login));
    let shown_pair = |pair: &str| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        shown_setting(name, value, pair)
    };
    let pairs: Vec<_> = parts.pairs().filter_map(shown_pair).collect();
    let mark = if pairs.is_empty() { "" } else { "?" };
    let login = login.unwrap_or_default();
    format!("{scheme}{login}{place}{mark}{}", pairs.join("&"))
}

fn is_sqlite(text: &str) -> bool {
    let scheme = text.trim_start_matches("jdbc:").get(..7);
    scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case("sqlite:"))
}

/// The same endpoint for those who must not learn its password. It may follow `--option=`, and
/// a word that is plainly no endpoint stays as it is.
pub fn without_password(text: &str) -> String {
    let (option, value) = match text.split_once('=') {
        Some((option, _)) if option.starts_with("--") && is_plain(option, "-") => {
            text.split_at(option.len() + 1)
        }
        _ => ("", text),
    };
    let tidied = tidy(value);
    let may_be_url = tidied.contains(":/") || (tidied.contains(':') && tidied.contains('@'));
    // As in .NET's `Data Source=db;Password=x`.
    let may_be_settings = hides_setting(tidied, &[';', '?']);
    let shown = match tidied {
        _ if is_key_values(tidied) => shown_key_values(tidied),
        _ if (may_be_url || may_be_settings) && !is_sqlite(tidied) => shown_url(tidied),
        _ => tidied.to_owned(),
    };
    match shown == tidied {
        true => text.to_owned(),
        false => format!("{option}{shown}"),
    }
}

/// Writes `redis://WORD@HOST` as `redis://WORD:@HOST`, for where the word is known to be a user.
pub fn with_word_as_user(endpoint: &str) -> String {
    let (scheme, rest) = split_scheme(endpoint);
    let is_redis = REDIS_SCHEMES
        .iter()
        .any(|start| scheme.to_lowercase().starts_with(start));
    match Parts::of(rest).login {
        Some(word) if is_redis && !word.contains(':') => {
            format!("{scheme}{word}:{}", &rest[word.len()..])
        }
        _ => endpoint.to_owned(),
    }
}

/// For a message about an endpoint that is malformed, and so could hold a secret anywhere.
pub fn redacted(text: &str) -> String {
    if is_key_values(text) {
        return excerpt(&shown_key_values(text));
    }
    if is_sqlite(text) || !text.contains([':', '=', '@']) {
        return excerpt(text);
    }
    let (scheme, rest) = split_scheme(text);
    let parts = Parts::of(rest);
    // Before an `@` in the query, all of it may be a login. A path may hold a client's options.
    let is_unclear = parts.query.contains('@') || parts.path.contains([' ', '=']);
    let place = shown_place(&parts).filter(|_| !is_unclear);
    excerpt(&format!("{scheme}{}", place.as_deref().unwrap_or(HIDDEN)))
}

/// The parameter that a second `?` has made part of another's value, if it is one of ours.
pub fn parameter_behind_second_mark(endpoint: &str) -> Option<&str> {
    let query = Parts::of(endpoint.split_once("://")?.1).query;
    let mut names = query
        .split('?')
        .skip(1)
        .filter_map(|tail| Some(tail.split_once('=')?.0));
    names.find(|name| is_harmless(name) || ["password", "sentinel_password"].contains(name))
}

/// The names and values of a URL's parameters, or of libpq's `name=value` settings, in order.
fn settings(endpoint: &str) -> Vec<(&str, String)> {
    if is_key_values(endpoint) {
        let settings = split_key_values(endpoint).into_iter().flatten();
        return settings.map(|found| (found.name, found.value)).collect();
    }
    let (scheme, rest) = split_scheme(endpoint);
    let pairs = parts_of(scheme, rest).pairs();
    let pairs = pairs.filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(name, value)| (name, value.to_owned()))
        .collect()
}

/// Whether a part that a store obeys cannot be shown. Servers quote such parts in their errors, and
/// a job that is given the rest would reach another store.
pub fn has_run_on_part(endpoint: &str) -> bool {
    let is_obeyed_run_on =
        |(name, value): &(&str, String)| is_harmless(name) && is_run_on(name, value);
    let (scheme, rest) = split_scheme(endpoint);
    let parts = parts_of(scheme, rest);
    let login = parts.login.map(|login| shown_login(scheme, login));
    let in_address = parts.hosts.contains('=')
        || hides_setting(parts.path, &PATH_SEPARATORS)
        || login.is_some_and(|login| login.starts_with(HIDDEN));
    let in_settings = settings(endpoint).iter().any(is_obeyed_run_on);
    !is_sqlite(endpoint) && (in_settings || (in_address && !scheme.is_empty()))
}

fn is_password(name: &str) -> bool {
    let name = normal_name(name);
    ["password", "passwd", "pwd"]
        .iter()
        .any(|end| name.ends_with(end))
}

/// Whether the parameter `name` comes after a password, of which it may be the rest.
pub fn follows_password(endpoint: &str, name: &str) -> bool {
    let names = settings(endpoint).into_iter().map(|(name, _)| name);
    let mut later = names.skip_while(|name| !is_password(name)).skip(1);
    later.any(|later| normal_name(later) == normal_name(name))
}

pub fn has_password(endpoint: &str) -> bool {
    let (scheme, rest) = split_scheme(endpoint);
    let login = parts_of(scheme, rest).login.filter(|_| !scheme.is_empty());
    let in_login = login.is_some_and(|login| shown_login(scheme, login) != format!("{login}@"));
    in_login || settings(endpoint).iter().any(|(name, _)| is_password(name))
}
