//! What is asked of the catalogue beside the statements on the table.

use super::connection::Connection;
use super::encryption::in_home;
use super::errors;
use super::table::{ALL_TABLES, EPOCH, NOW, ON_PRIMARY, Table};
use crate::core::failure::{Answer, Failure};
use crate::core::text::excerpt;
use crate::store::hazards::Warnings;
use crate::store::sql::statements::TABLE as NAME;
use crate::sys::input::variable;

/// libpq's variables that would make psql stricter than we are.
const UNREAD: [&str; 7] = [
    "PGCHANNELBINDING",
    "PGREQUIREAUTH",
    "PGREQUIREPEER",
    "PGREQUIRESSL",
    "PGSSLCRL",
    "PGSSLCRLDIR",
    "PGSSLMINPROTOCOLVERSION",
];

const SETTINGS: &str = "
SELECT current_setting('fsync') = 'on' AS syncs,
  current_setting('synchronous_commit') = 'local' AS ignores_replicas,
  current_setting('synchronous_standby_names') <> '' AS names_replicas,
  EXISTS (SELECT FROM pg_stat_replication) AS has_replicas,
  (SELECT string_agg(CAST(CAST(relnamespace AS regnamespace) AS TEXT), ', ') FROM pg_class
   WHERE relname = $2 AND oid IS DISTINCT FROM to_regclass($1)) AS other_schemas";

/// `$1` is the schema that the endpoint names, or empty.
const RIGHT_TO_CREATE: &str = "
SELECT to_regnamespace(NULLIF($1, '')) IS NOT NULL AS has_schema,
  CASE WHEN $1 = '' THEN has_schema_privilege(current_schema(), 'CREATE')
       WHEN to_regnamespace($1) IS NULL THEN has_database_privilege(current_database(), 'CREATE')
       ELSE has_schema_privilege(to_regnamespace($1), 'CREATE') END AS may_create,
  CAST(current_user AS TEXT) AS role";

/// No row if the default table is missing, or is ours.
const DEFAULT_TABLE: &str = "
SELECT has_table_privilege(to_regclass($2), 'SELECT') AS is_readable
WHERE to_regclass($2) IS NOT NULL AND to_regclass($2) IS DISTINCT FROM to_regclass($1)";

/// `None` if there is no such table.
pub async fn is_unlogged(connection: &Connection, table: &Table) -> Answer<Option<bool>> {
    let sql =
        "SELECT relpersistence = 'u' AS is_unlogged FROM pg_class WHERE oid = to_regclass($1)";
    Ok(connection.row(sql, &[&table.name()]).await?["is_unlogged"].as_bool())
}

/// The hazard of an unlogged table. No wait helps, as a crash takes the record of the epoch too.
pub fn unlogged(table: &Table) -> String {
    let name = table.name();
    format!(
        "the table {name} is unlogged, so a crash or a failover of PostgreSQL forgets its leases, \
         and two jobs can run; run ALTER TABLE {name} SET LOGGED"
    )
}

/// A hosted server may refuse the functions that tell its epoch.
pub async fn tells_epoch(connection: &Connection) -> Answer<bool> {
    if let Some(known) = connection.tells_epoch.get() {
        return Ok(known);
    }
    let sql = format!("SELECT {EPOCH} WHERE {ON_PRIMARY}");
    let tells = match connection.run(&sql, &[] as &[&str]).await {
        Ok(_) => true,
        Err(error) if errors::is_unavailable_function(&error) => false,
        Err(error) => return Err(errors::explain(&connection.server, &error)),
    };
    connection.tells_epoch.set(Some(tells));
    Ok(tells)
}

/// For a role whose `search_path` shows no table: the one in another schema, if there is one.
pub async fn table_elsewhere(connection: &Connection) -> Answer<Option<Table>> {
    let sql = format!(
        "SELECT count(*) AS count, CAST(min(schema) AS TEXT) AS schema, \
           string_agg(quote_ident(schema), ', ') AS schemas, bool_and(is_usable) AS is_usable \
         FROM (SELECT (SELECT nspname FROM pg_namespace WHERE oid = relnamespace) AS schema, \
           has_schema_privilege(relnamespace, 'USAGE') AS is_usable FROM {ALL_TABLES}) AS tables"
    );
    let found = connection.row(&sql, &[]).await?;
    let schemas = excerpt(found["schemas"].as_str().unwrap_or_default());
    match found["schema"].as_str() {
        None => Ok(None),
        Some(_) if found["count"] != 1 => Err(Failure::unusable(format!(
            "the schemas {schemas} each have a table {NAME}, and this role's search_path shows \
             none; give all hosts ?lease_schema= with the one that they should share"
        ))),
        Some(_) if found["is_usable"] == false => Err(Failure::denied(format!(
            "the election is held in the table {NAME} of the schema {schemas}, which this role \
             cannot use; grant it USAGE on that schema, and SELECT, INSERT and UPDATE on the table"
        ))),
        Some(schema) => Ok(Some(Table::in_schema(schema))),
    }
}

pub async fn audit(
    connection: &Connection,
    table: &Table,
    has_several: bool,
) -> Answer<Vec<String>> {
    let sql = format!("{SETTINGS} WHERE {ON_PRIMARY}");
    let found = connection.row(&sql, &[&table.name(), NAME]).await?;
    let mut findings = vec![];
    if found["syncs"] == false {
        findings.push(
            "PostgreSQL runs with fsync=off, so a crash of its host can forget receipts and pauses; \
             set fsync=on"
                .to_owned(),
        );
    }
    if is_unlogged(connection, table).await? == Some(true) {
        findings.push(unlogged(table));
    }
    if !tells_epoch(connection).await? {
        findings.push(
            "PostgreSQL does not tell its system id and timeline, so after a failover only the \
             candidates that saw the last leader wait for it; grant EXECUTE on pg_control_system, \
             pg_current_wal_lsn and pg_walfile_name, or fence the job's writes"
                .to_owned(),
        );
    }
    let can_fail_over = found["has_replicas"] == true || has_several;
    if can_fail_over && found["names_replicas"] == false {
        findings.push(
            "PostgreSQL waits for no replica, so a failover can forget receipts and pauses; \
             set synchronous_standby_names and promote only those"
                .to_owned(),
        );
    }
    if found["names_replicas"] == true && found["ignores_replicas"] == true {
        findings.push(
            "with synchronous_commit=local our writes wait for no replica, so a failover can \
             forget receipts and pauses; run ALTER ROLE ... SET synchronous_commit=on for this role"
                .to_owned(),
        );
    }
    if let Some(schemas) = found["other_schemas"].as_str() {
        findings.push(format!(
            "there is another table {NAME} in {}, and a host that uses it elects its own leader; \
             give all hosts the same lease_schema, and drop the table that is left over",
            excerpt(schemas)
        ));
    }
    findings.extend(unread_settings());
    Ok(findings)
}

fn unread_settings() -> Vec<String> {
    let is_set = |name: &&str| matches!(variable(name), Ok(Some(_)));
    let variables = UNREAD.into_iter().filter(is_set).map(str::to_owned);
    let revocations = in_home("root.crl").map(|path| path.display().to_string());
    let describe = |what| {
        format!(
            "psql obeys {what}, and lead-exec does not; ask for what you need in the endpoint, \
             such as sslmode=verify-full"
        )
    };
    variables.chain(revocations).map(describe).collect()
}

/// For a table that is missing: whether its `lease_schema` exists. Fails if it cannot be made.
pub async fn ensure_creatable(connection: &Connection, table: &Table) -> Answer<bool> {
    let sql = format!("{RIGHT_TO_CREATE} WHERE {ON_PRIMARY}");
    let schema = table.schema.as_deref().unwrap_or_default();
    let found = connection.row(&sql, &[schema]).await?;
    if found["may_create"] == true {
        return Ok(found["has_schema"] == true);
    }
    let place = match &table.schema {
        Some(schema) if found["has_schema"] == true => format!("the schema {schema}"),
        Some(_) => "the database".to_owned(),
        None => "the first schema in its search_path".to_owned(),
    };
    Err(Failure::denied(format!(
        "{} has no table {}, and the role {} cannot create it; grant it CREATE on {place}, or \
         have an administrator make the table and grant SELECT, INSERT and UPDATE on it",
        connection.server,
        table.name(),
        excerpt(found["role"].as_str().unwrap_or_default())
    )))
}

/// A table under `lease_schema` is another store, so hosts that lack that parameter would run too.
pub async fn ensure_default_table_is_vacant(
    connection: &Connection,
    table: &Table,
    row: &str,
    warnings: &Warnings,
) -> Answer<()> {
    let default = connection
        .row(DEFAULT_TABLE, &[&table.name(), NAME])
        .await?;
    match default["is_readable"].as_bool() {
        None => return Ok(()),
        Some(true) => {}
        Some(false) => {
            warnings.add(format!(
                "this role cannot read the default table {NAME}, where hosts without lease_schema \
                 may run the same job; grant it SELECT there, or drop that table"
            ));
            return Ok(());
        }
    }
    let live = format!("SELECT term FROM {NAME} WHERE room = $1 AND expires_ms > {NOW}");
    if connection.row(&live, &[row]).await?.is_null() {
        return Ok(());
    }
    Err(Failure::unusable(format!(
        "this room has a leader in the default table {NAME}, which lease_schema does not use; \
         stop the hosts whose endpoint lacks lease_schema first"
    )))
}
