//! From the text of `--endpoint` to a store.

use super::Store;
use super::etcd::Etcd;
use super::kubernetes::{self, Kubernetes};
use super::octostore::OctoStore;
use super::redaction::{follows_password, has_run_on_part, parameter_behind_second_mark, redacted};
#[cfg(feature = "redis")]
use super::redis::{Redis, RedisUrl};
#[cfg(feature = "s3")]
use super::s3::{S3, S3Address};
use super::sql::d1::D1;
#[cfg(feature = "mysql")]
use super::sql::mysql::{MySql, MySqlUrl};
#[cfg(feature = "postgres")]
use super::sql::postgres::{Postgres, PostgresUrl};
use super::sql::sqlite::Sqlite;
use super::url::web::{address_from, web_address};
use super::url::{UnknownParameter, decoded};
use crate::core::text::tidy;
use crate::net::{Credentials, is_loopback};
use crate::sys::input;
use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Url;
use std::path::PathBuf;
use std::rc::Rc;

const FORMS: &str = "use local, sqlite:PATH, https://HOST, postgres://USER@HOST/DATABASE, \
                     mysql://USER@HOST/DATABASE, redis://HOST, s3://BUCKET/PREFIX, \
                     etcd://HOST:PORT, kubernetes:// or d1://ACCOUNT/DATABASE";
const LONGEST: usize = 4096;

#[derive(Clone, Debug)]
pub enum Endpoint {
    Sqlite(PathBuf),
    OctoStore(Url),
    D1 {
        api: Url,
        account: String,
        database: String,
    },
    #[cfg(feature = "postgres")]
    Postgres(Box<PostgresUrl>),
    #[cfg(feature = "mysql")]
    MySql(Box<MySqlUrl>),
    #[cfg(feature = "redis")]
    Redis(Box<RedisUrl>),
    #[cfg(feature = "s3")]
    S3(Box<S3Address>),
    Etcd {
        members: Vec<Url>,
        user: Option<String>,
    },
    Kubernetes(Box<kubernetes::Address>),
}

impl Endpoint {
    pub fn parse(text: &str) -> Result<Self> {
        let text = tidy(text);
        let parsed = Self::parse_tidy(text).map_err(|error| match error.downcast_ref() {
            Some(UnknownParameter { name, cure }) if follows_password(text, name) => anyhow!(
                "a parameter after the password is not known; {cure}. If it is the rest of the \
                 password, write & as %26, or a password with spaces in single quotes"
            ),
            _ => error,
        });
        parsed.with_context(|| format!("bad endpoint '{}'", redacted(text)))
    }

    fn parse_tidy(text: &str) -> Result<Self> {
        ensure!(
            text.len() <= LONGEST && !text.contains(char::is_control),
            "it must be one line of at most {LONGEST} bytes"
        );
        if text.eq_ignore_ascii_case("local") {
            // Not `XDG_STATE_HOME`, which cron and systemd do not share with a login shell.
            return sqlite("~/.local/state/lead-exec/leases.db");
        }
        if let Some(name) = parameter_behind_second_mark(text) {
            bail!("a second ? hides the parameter {name}; write &{name}=, or %3F for a real ?");
        }
        ensure!(
            !has_run_on_part(text),
            "a password or another setting seems to have run into one of its parts; write \
             parameters as ?NAME=VALUE&NAME=VALUE and a real = as %3D, and give a password with \
             --token-file or LEAD_EXEC_TOKEN"
        );
        #[cfg(feature = "postgres")]
        if let Some(url) = PostgresUrl::recognize(text)? {
            return Ok(Self::Postgres(url.into()));
        }
        let text = text.strip_prefix("jdbc:").unwrap_or(text);
        let (scheme, rest) = text.split_once(':').context(FORMS)?;
        let scheme = scheme.to_lowercase();
        match (family(&scheme), rest.strip_prefix("//")) {
            ("sqlite", path) => sqlite(path.unwrap_or(rest).trim()),
            ("http" | "https", Some(_)) => web_address(text).map(Self::OctoStore),
            ("d1", Some(ids)) => d1(ids.trim_end_matches('/')),
            #[cfg(not(feature = "postgres"))]
            ("postgres" | "postgresql", Some(_)) => Err(left_out("PostgreSQL")),
            #[cfg(feature = "mysql")]
            ("mysql", Some(rest)) => Ok(Self::MySql(MySqlUrl::parse(rest)?.into())),
            #[cfg(not(feature = "mysql"))]
            ("mysql", Some(_)) => Err(left_out("MySQL")),
            #[cfg(feature = "redis")]
            ("redis", Some(rest)) => Ok(Self::Redis(RedisUrl::parse(&scheme, rest)?.into())),
            #[cfg(not(feature = "redis"))]
            ("redis", Some(_)) => Err(left_out("Redis")),
            #[cfg(feature = "s3")]
            ("s3", Some(rest)) => Ok(Self::S3(S3Address::parse(rest)?.into())),
            #[cfg(not(feature = "s3"))]
            ("s3", Some(_)) => Err(left_out("S3")),
            (scheme @ ("etcd" | "etcds"), Some(rest)) => etcd(scheme, rest),
            ("kubernetes", Some(rest)) => {
                Ok(Self::Kubernetes(kubernetes::Address::parse(rest)?.into()))
            }
            _ => bail!(FORMS),
        }
    }

    /// Sends nothing yet.
    pub fn open(&self, credentials: Credentials) -> Result<Rc<dyn Store>> {
        Ok(match self {
            Self::Sqlite(path) => Rc::new(Sqlite::new(path)?),
            Self::OctoStore(url) => Rc::new(OctoStore::new(url, credentials)?),
            Self::D1 {
                api,
                account,
                database,
            } => Rc::new(D1::new(api, account, database, credentials)?),
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => Rc::new(Postgres::new(url, credentials)?),
            #[cfg(feature = "mysql")]
            Self::MySql(url) => Rc::new(MySql::new(url, credentials)?),
            #[cfg(feature = "redis")]
            Self::Redis(url) => Rc::new(Redis::new(url, credentials)?),
            #[cfg(feature = "s3")]
            Self::S3(address) => Rc::new(S3::new(address, credentials)?),
            Self::Etcd { members, user } => {
                Rc::new(Etcd::new(members, user.as_deref(), credentials)?)
            }
            Self::Kubernetes(address) => Rc::new(Kubernetes::new(address, credentials)?),
        })
    }

    pub fn warnings(&self, room: &str) -> Vec<String> {
        let urls = match self {
            Self::OctoStore(url) | Self::D1 { api: url, .. } => std::slice::from_ref(url),
            Self::Kubernetes(address) => std::slice::from_ref(&address.api),
            Self::Etcd {
                members,
                user: Some(_),
            } => members,
            _ => &[],
        };
        let exposed = urls
            .iter()
            .filter(|url| url.scheme() == "http")
            .filter_map(Url::host_str)
            .find(|host| !is_loopback(host));
        let cleartext = exposed.map(|host| {
            format!(
                "secrets go to {host} in cleartext, so anyone on the path can take the lease; \
                 use TLS"
            )
        });
        let is_hosted = matches!(self, Self::OctoStore(url) if is_hosted_octostore(url));
        let guessable = (is_hosted && room.chars().count() < 20).then(|| {
            format!(
                "anyone who guesses the name '{room}' shares this room on the hosted service; get \
                 a private one from 'lead-exec new-room'"
            )
        });
        cleartext.into_iter().chain(guessable).collect()
    }
}

fn is_hosted_octostore(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host.trim_end_matches('.') == "api.octostore.io"
}

/// One name for the schemes of one store. After a `+` or `-` comes a driver or a variant.
fn family(scheme: &str) -> &str {
    match scheme.split(['+', '-']).next() {
        Some("mysql" | "mysql2" | "mariadb") => "mysql",
        Some("redis" | "rediss" | "valkey" | "valkeys" | "unix" | "sentinel") => "redis",
        _ => scheme,
    }
}

#[cfg(not(all(
    feature = "mysql",
    feature = "postgres",
    feature = "redis",
    feature = "s3"
)))]
fn left_out(store: &str) -> anyhow::Error {
    anyhow!("this build has no {store}; install one with the default features")
}

fn sqlite(path: &str) -> Result<Endpoint> {
    ensure!(
        !path.is_empty() && !path.ends_with('/') && path != ":memory:",
        "name a file, as in sqlite:/var/lib/lead-exec/leases.db"
    );
    let path = input::expand_home(path);
    path.map(Endpoint::Sqlite)
        .context("this user has no home folder; set HOME, or use sqlite:PATH")
}

fn d1(ids: &str) -> Result<Endpoint> {
    let is_id = |id: &str| {
        !id.is_empty()
            && id
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let (account, database) = ids
        .split_once('/')
        .filter(|(account, database)| is_id(account) && is_id(database))
        .context("write it as d1://ACCOUNT_ID/DATABASE_ID")?;
    let api = match address_from("LEAD_EXEC_D1_API")? {
        Some(api) if api.path() == "/" => api.join("client/v4")?,
        Some(api) => api,
        None => Url::parse("https://api.cloudflare.com/client/v4")?,
    };
    Ok(Endpoint::D1 {
        api,
        account: account.to_lowercase(),
        database: database.to_lowercase(),
    })
}

fn etcd(scheme: &str, rest: &str) -> Result<Endpoint> {
    let (user, hosts) = rest
        .rsplit_once('@')
        .map_or((None, rest), |(user, hosts)| (Some(user), hosts));
    ensure!(
        !user.is_some_and(|user| user.contains(':')),
        "leave the password out of it; give --token-file or LEAD_EXEC_TOKEN"
    );
    let member = |host: &str| {
        let host = host
            .trim()
            .trim_start_matches(&format!("{scheme}://"))
            .trim_end_matches('/');
        ensure!(
            !host.is_empty() && !host.contains('/'),
            "write it as {scheme}://HOST:PORT,HOST:PORT"
        );
        let port = if host.contains(':') && !host.ends_with(']') {
            ""
        } else {
            ":2379"
        };
        web_address(&format!(
            "{}://{host}{port}",
            if scheme == "etcds" { "https" } else { "http" }
        ))
    };
    let user = user.filter(|user| !user.is_empty()).map(decoded);
    Ok(Endpoint::Etcd {
        members: hosts
            .trim_end_matches(',')
            .split(',')
            .map(member)
            .collect::<Result<_>>()?,
        user,
    })
}
