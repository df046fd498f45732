//! The parameters that applications' drivers add to a URL.

use super::syntax::{Pairs, Syntax, split_ports};
use crate::store::url::is_listed;
use anyhow::{Result, bail};

/// Prisma's own. Its `schema` is the application's, and never moves our table.
const PRISMA: &str = "schema connection_limit pool_timeout pgbouncer socket_timeout \
    statement_cache_size max_connection_lifetime max_idle_connection_lifetime sslaccept";

/// These tune a pool, a cache or the reading of values, and say nothing of where to connect or how
/// safely. They are Supabase's, node-postgres's, asyncpg's, pgx's, Rails's, and then JDBC's.
const TUNING: &str = "supa workaround uselibpqcompat statement_timeout \
    prepared_statement_cache_size prepare_threshold async_fallback \
    pool_max_conns pool_min_conns pool_max_conn_lifetime pool_max_conn_idle_time \
    pool_health_check_period default_query_exec_mode statement_cache_capacity timezone \
    pool encoding charset prepared_statements reconnect timeout serverversion \
    currentschema logintimeout sockettimeout tcpkeepalive tcpnodelay preparethreshold \
    preparedstatementcachequeries preparedstatementcachesizemib preferquerymode stringtype \
    rewritebatchedinserts defaultrowfetchsize binarytransfer autosave loggerlevel \
    assumeminserverversion loadbalancehosts hostrecheckseconds characterencoding useunicode";

/// Gives libpq's parameters, and leaves in those that nobody knows.
pub fn translate(syntax: Syntax, mut given: Pairs) -> Result<Pairs> {
    if syntax == Syntax::SqlAlchemy {
        gather_hosts(&mut given);
    }
    let has = |wanted: &str| given.iter().any(|(name, _)| name == wanted);
    let is_prisma = given.iter().any(|(name, _)| is_listed(PRISMA, name));
    let cert_is_ca = is_prisma && !has("sslkey") && !has("sslrootcert");
    // JDBC checks the certificate unless it is told not to.
    let jdbc_checks = syntax == Syntax::Jdbc && !has("sslfactory");
    let verifies = |(name, mode): &(String, String)| {
        name == "sslmode" && mode.to_lowercase().starts_with("verify")
    };
    // Whichever comes last, `ssl=true` does not weaken that.
    let mode_stands = given.iter().any(verifies) || (syntax == Syntax::Jdbc && has("sslmode"));
    let mut translated = vec![];
    for (name, value) in &given {
        let (name, value) = match (name.as_str(), &*value.to_lowercase()) {
            ("ssl", _) if mode_stands => continue,
            ("ssl", "true") if jdbc_checks => ("sslmode", "verify-full"),
            ("ssl", "true" | "1") | ("sslmode", "no-verify") => ("sslmode", "require"),
            ("ssl", "false" | "0") => continue,
            ("ssl", _) => ("sslmode", value.as_str()),
            ("sslfactory", "org.postgresql.ssl.nonvalidatingfactory") => continue,
            ("sslcert", _) if cert_is_ca => ("sslrootcert", value.as_str()),
            ("sslaccept", "strict" | "accept_invalid_certs") => continue,
            ("sslaccept", _) => bail!("sslaccept must be strict or accept_invalid_certs"),
            ("sslidentity", _) => bail!("sslidentity is not read; give sslcert and sslkey in PEM"),
            ("targetServerType", "secondary" | "slave") => ("target_session_attrs", "standby"),
            ("targetServerType", _) => continue,
            ("ApplicationName", _) => ("application_name", value.as_str()),
            ("connectTimeout", _) => ("connect_timeout", value.as_str()),
            ("channelBinding", _) => ("channel_binding", value.as_str()),
            ("gssEncMode", _) => ("gssencmode", value.as_str()),
            ("sslNegotiation", _) => ("sslnegotiation", value.as_str()),
            (name, _) if is_listed(PRISMA, name) || is_listed(TUNING, name) => continue,
            (name, _) => (name, value.as_str()),
        };
        translated.push((name.to_owned(), value.to_owned()));
    }
    let is_strict = |(name, value): &(String, String)| {
        name == "sslaccept" && value.eq_ignore_ascii_case("strict")
    };
    if given.iter().any(is_strict) {
        translated.push(("sslmode".to_owned(), "verify-full".to_owned()));
    }
    Ok(translated)
}

/// SQLAlchemy writes several servers as `?host=a:5432&host=b:5433`.
fn gather_hosts(given: &mut Pairs) {
    let servers: Pairs = given.extract_if(.., |(name, _)| name == "host").collect();
    let (hosts, ports) = split_ports(servers.iter().map(|(_, server)| server.as_str()));
    given.push(("host".to_owned(), hosts));
    if !ports.trim_matches(',').is_empty() {
        given.push(("port".to_owned(), ports));
    }
}
