//! A PostgreSQL endpoint, read as libpq reads it.

mod drivers;
mod parameters;
mod service;
mod ssl;
mod syntax;

pub use ssl::{Mode, Ssl};

use super::server::{Server, Tuning};
use super::table::Table;
use crate::store::url::flag;
use crate::sys::input::variable;
use anyhow::{Context, Result, bail, ensure};
use parameters::Parameters;
use std::path::PathBuf;
use std::time::Duration;
use syntax::Syntax;
use tokio_postgres::Config;
use tokio_postgres::config::ChannelBinding;

/// libpq's variables that say where to connect, and the parameters that override each. They are
/// the job's: a shell and cron do not share them, so to read them would split a fleet.
const UNREAD: [(&str, &str); 6] = [
    ("PGHOST", "host"),
    ("PGHOSTADDR", "host"),
    ("PGPORT", "port"),
    ("PGDATABASE", "dbname"),
    ("PGUSER", "user"),
    ("PGSERVICE", "host"),
];

#[derive(Clone, Debug)]
pub struct PostgresUrl {
    /// Never empty.
    pub(super) servers: Vec<Server>,
    /// What is the same for all of them. Its `Debug` hides the password.
    pub(super) login: Config,
    pub(super) passfile: Option<PathBuf>,
    pub(super) ssl: Ssl,
    pub(super) tuning: Tuning,
    /// A primary whose sessions are read-only will not do either.
    pub(super) needs_writes: bool,
    pub(super) table: Table,
    pub(super) accepts_loss: bool,
    /// Says how psql, given the same text here, may reach another database.
    pub(super) difference: Option<String>,
}

impl PostgresUrl {
    /// `None` if `endpoint` names another kind of store.
    pub fn recognize(endpoint: &str) -> Result<Option<Self>> {
        let Some((syntax, mut pairs, query)) = syntax::recognize(endpoint)? else {
            return Ok(None);
        };
        pairs.extend(drivers::translate(syntax, query)?);
        let mut given = Parameters::new(pairs)?;
        let difference = difference_from_psql(&given);
        // With a URL, fleets already run like this.
        if let (Some(difference), Syntax::KeyValues) = (&difference, syntax) {
            bail!("{difference}");
        }
        let ssl = Ssl::take_from(&mut given)?;
        let url = Self {
            servers: servers(&mut given, syntax, ssl.mode)?,
            login: login(&mut given)?,
            passfile: given.take("passfile").map(PathBuf::from),
            ssl,
            tuning: tuning(&mut given)?,
            needs_writes: needs_writes(&mut given)?,
            table: Table::new(given.take("lease_schema").as_deref())?,
            accepts_loss: given
                .take("accept_loss")
                .map_or(Ok(false), |text| flag("accept_loss", &text))?,
            difference,
        };
        given.finish()?;
        Ok(Some(url))
    }
}

fn difference_from_psql(given: &Parameters) -> Option<String> {
    let is_given = |name| given.has(name) || (name == "host" && given.has("hostaddr"));
    let matters = |name, value: &str| !is_given(name) && (name, value) != ("port", "5432");
    let (unread, name) = UNREAD.into_iter().find(|(unread, name)| {
        let value = variable(unread).ok().flatten();
        value.is_some_and(|value| matters(name, &value))
    })?;
    Some(format!(
        "psql would read {unread} here, and lead-exec does not; put the {name} into the endpoint"
    ))
}

fn servers(given: &mut Parameters, syntax: Syntax, mode: Mode) -> Result<Vec<Server>> {
    let mut list = |name| -> Vec<String> {
        let text = given.take(name);
        let items = text.iter().flat_map(|text| text.split(','));
        items.map(|item| item.trim().to_owned()).collect()
    };
    let hosts = list("host");
    let addresses = list("hostaddr");
    let ports = list("port");
    let count = hosts.len().max(addresses.len()).max(1);
    ensure!(
        hosts.is_empty() || addresses.is_empty() || hosts.len() == addresses.len(),
        "give one hostaddr for each host"
    );
    ensure!(
        ports.len() <= 1 || ports.len() == count,
        "give one port, or one for each host"
    );
    let item = |list: &[String], index: usize| {
        let found = list.get(index).or(list.first());
        found.filter(|item| !item.is_empty()).cloned()
    };
    let mut servers = vec![];
    for index in 0..count {
        let port = item(&ports, index).map_or(Ok(5432), |port| port.parse());
        let port =
            port.context("a port is a number; write @, / and ? in a password as %40, %2F and %3F")?;
        let address = item(&addresses, index).map(|address| address.parse());
        let address = address.transpose().context("hostaddr is an IP address")?;
        let mut host = item(&hosts, index);
        if syntax == Syntax::Jdbc {
            host.get_or_insert_with(|| "localhost".to_owned());
        }
        ensure!(
            host.is_some() || address.is_none() || mode != Mode::VerifyFull,
            "sslmode=verify-full needs a host name beside hostaddr"
        );
        servers.push(Server::new(host, address, port));
    }
    Ok(servers)
}

fn login(given: &mut Parameters) -> Result<Config> {
    let mut login = Config::new();
    if let Some(user) = given.take("user") {
        login.user(user);
    }
    if let Some(password) = given.take("password") {
        login.password(password);
    }
    if let Some(database) = given.take("dbname") {
        login.dbname(database);
    }
    if let Some(options) = given.take("options") {
        login.options(options);
    }
    let application = given.take("application_name");
    login.application_name(application.as_deref().unwrap_or("lead-exec"));
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    if let Some(binding) = given.take_choice("channel_binding", &bindings)? {
        login.channel_binding(binding);
    }
    Ok(login)
}

fn tuning(given: &mut Parameters) -> Result<Tuning> {
    let seconds = |number: u32| Duration::from_secs(number.into());
    let millis = |number: u32| Duration::from_millis(number.into());
    // This is tokio-postgres's name for the count.
    let retries = given.take_positive("keepalives_retries")?;
    Ok(Tuning {
        connect_timeout: given.take_positive("connect_timeout")?.map(seconds),
        user_timeout: given.take_positive("tcp_user_timeout")?.map(millis),
        keepalives: !given.has("keepalives") || given.take_positive("keepalives")?.is_some(),
        idle: given.take_positive("keepalives_idle")?.map(seconds),
        interval: given.take_positive("keepalives_interval")?.map(seconds),
        count: given.take_positive("keepalives_count")?.or(retries),
    })
}

fn needs_writes(given: &mut Parameters) -> Result<bool> {
    let wanted = given.take("target_session_attrs").unwrap_or_default();
    match wanted.to_lowercase().as_str() {
        "" | "any" | "primary" | "prefer-standby" => Ok(false),
        "read-write" => Ok(true),
        _ => bail!("leases are on the primary, so target_session_attrs must be primary, or absent"),
    }
}
