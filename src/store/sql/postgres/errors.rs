//! What PostgreSQL's errors mean to us, and their cures.

use crate::core::failure::Failure;
use crate::core::text::excerpt;
use crate::net::tls::Fault;
use crate::net::{connection_failure, root_cause};
use tokio_postgres::Error;
use tokio_postgres::error::{DbError, SqlState};

/// tokio-postgres tells its own errors apart only by their words.
fn says(error: &Error, words: &str) -> bool {
    error.as_db_error().is_none() && root_cause(error).contains(words)
}

pub fn lacks_password(error: &Error) -> bool {
    says(error, "password missing")
}

pub fn lacks_table(error: &Error) -> bool {
    let codes = [SqlState::UNDEFINED_TABLE, SqlState::INVALID_SCHEMA_NAME];
    error.code().is_some_and(|code| codes.contains(code))
}

/// The function is forbidden, unknown, or does not work on this kind of server.
pub fn is_unavailable_function(error: &Error) -> bool {
    let code = error.code();
    code.is_some_and(|code| is_in_class(code, &["42", "0A", "55"]))
}

fn is_in_class(code: &SqlState, classes: &[&str]) -> bool {
    classes.iter().any(|class| code.code().starts_with(class))
}

pub fn is_read_only(error: &Error) -> bool {
    error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION)
}

pub fn not_primary(server: &str) -> Failure {
    Failure::transient(format!(
        "{server} is a replica, or read-only for this role; name the primary in the endpoint, \
         or list all servers as in postgres://HOST1,HOST2/DATABASE"
    ))
}

pub fn explain(server: &str, error: &Error) -> Failure {
    if is_read_only(error) {
        return not_primary(server);
    }
    if let Some(refusal) = error.as_db_error() {
        return explain_refusal(server, refusal);
    }
    let cause = root_cause(error);
    if says(error, "does not support TLS") {
        Failure::unusable(format!(
            "{server} does not offer TLS; switch it on there, or lower sslmode"
        ))
    } else if says(error, "unsupported authentication method") {
        Failure::denied(format!(
            "{server} wants Kerberos; let pg_hba.conf take a password or a client certificate"
        ))
    } else if says(error, "did not use channel binding") {
        Failure::denied(format!(
            "{server} did not use channel binding; it needs TLS and scram-sha-256"
        ))
    } else if Fault::behind(error) == Some(Fault::Untrusted) {
        Failure::unusable(format!(
            "cannot trust {server}: {cause}; give its CA with sslrootcert or --ca-file, and for \
             sslmode=verify-full use a host name that its certificate bears"
        ))
    } else {
        connection_failure(server, error)
    }
}

fn explain_refusal(server: &str, refusal: &DbError) -> Failure {
    let said = format!("{server} answered: {}", excerpt(refusal.message()));
    let code = refusal.code().code();
    // PgBouncer has one code for all its errors.
    let is_login = code.starts_with("28") || refusal.message().contains("authentication failed");
    if code == "42501" {
        Failure::denied(format!(
            "{said}; the role needs SELECT, INSERT and UPDATE on lead_exec_leases, and CREATE on \
             the schema if that table does not exist"
        ))
    } else if is_login {
        Failure::denied(format!(
            "{said}; check the user, the password and pg_hba.conf"
        ))
    } else if is_in_class(refusal.code(), &["3D", "3F", "42"]) {
        Failure::unusable(format!(
            "{said}; check the endpoint's database and its table lead_exec_leases"
        ))
    } else {
        Failure::transient(said)
    }
}
