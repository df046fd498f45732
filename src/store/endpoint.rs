//! From the text of `--endpoint` to a store.

use super::etcd::Etcd;
use super::kubernetes::Kubernetes;
use super::octostore::OctoStore;
use super::redaction::redacted;
use super::rows::Rows;
use super::rows::d1::D1;
use super::rows::sqlite::Sqlite;
#[cfg(feature = "postgres")]
use super::rows::{postgres::Postgres, postgres_url::PostgresUrl};
use super::{Backend, names};
use crate::core::text::tidy;
use crate::net::{Credentials, is_loopback};
use crate::sys::input::{self, variable};
use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use std::path::PathBuf;
use std::rc::Rc;

const FORMS: &str = "use local, sqlite:PATH, https://HOST, postgres://USER@HOST/DATABASE, etcd://HOST:PORT, kubernetes:// or d1://ACCOUNT/DATABASE";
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
    Etcd {
        members: Vec<Url>,
        user: Option<String>,
    },
    Kubernetes {
        api: Url,
        in_cluster: bool,
        namespace: Option<String>,
    },
}

impl Endpoint {
    pub fn parse(text: &str) -> Result<Self> {
        let text = tidy(text);
        Self::parse_tidy(text).with_context(|| format!("bad endpoint '{}'", redacted(text)))
    }

    fn parse_tidy(text: &str) -> Result<Self> {
        ensure!(
            text.len() <= LONGEST && !text.contains(char::is_control),
            "it must be one line of at most {LONGEST} bytes"
        );
        if text.eq_ignore_ascii_case("local") {
            return Ok(Self::Sqlite(
                home()?.join(".local/state/lead-exec/leases.db"),
            ));
        }
        let (scheme, rest) = text.split_once(':').context(FORMS)?;
        match (scheme.to_lowercase().as_str(), rest.strip_prefix("//")) {
            ("sqlite", path) => sqlite(path.unwrap_or(rest).trim()),
            ("http" | "https", Some(_)) => web_address(text).map(Self::OctoStore),
            ("d1", Some(ids)) => d1(ids.trim_end_matches('/')),
            #[cfg(feature = "postgres")]
            ("postgres" | "postgresql", Some(rest)) => {
                Ok(Self::Postgres(PostgresUrl::parse(rest)?.into()))
            }
            #[cfg(not(feature = "postgres"))]
            ("postgres" | "postgresql", Some(_)) => {
                bail!("this build has no PostgreSQL; install one with the default features")
            }
            (scheme @ ("etcd" | "etcds"), Some(rest)) => etcd(scheme, rest),
            ("kubernetes", Some(namespace)) => kubernetes(namespace.trim_end_matches('/')),
            _ => bail!(FORMS),
        }
    }

    /// Sends nothing yet.
    pub fn open(&self, credentials: Credentials) -> Result<Rc<dyn Backend>> {
        Ok(match self {
            Self::Sqlite(path) => Rc::new(Rows::new(Sqlite::new(path)?)),
            Self::OctoStore(url) => Rc::new(OctoStore::new(url, credentials)?),
            Self::D1 {
                api,
                account,
                database,
            } => Rc::new(Rows::new(D1::new(api, account, database, credentials)?)),
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => Rc::new(Rows::new(Postgres::new(url, credentials)?)),
            Self::Etcd { members, user } => {
                Rc::new(Etcd::new(members, user.as_deref(), credentials)?)
            }
            Self::Kubernetes {
                api,
                in_cluster,
                namespace,
            } => Rc::new(Kubernetes::new(
                api,
                *in_cluster,
                namespace.as_deref(),
                credentials,
            )?),
        })
    }

    pub fn warnings(&self, room: &str) -> Vec<String> {
        let urls = match self {
            Self::OctoStore(url)
            | Self::D1 { api: url, .. }
            | Self::Kubernetes { api: url, .. } => std::slice::from_ref(url),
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
            format!("secrets go to {host} in cleartext, so anyone on the path can take the lease; use TLS")
        });
        let is_hosted = matches!(self, Self::OctoStore(url) if url.host_str().is_some_and(|host| host.trim_end_matches('.') == "api.octostore.io"));
        let guessable = (is_hosted && room.chars().count() < 20)
            .then(|| format!("anyone who guesses the name '{room}' shares this room on the hosted service; get a private one from 'lead-exec new-room'"));
        cleartext.into_iter().chain(guessable).collect()
    }
}

/// Not `XDG_STATE_HOME`, which cron and systemd do not share with a login shell.
fn home() -> Result<PathBuf> {
    input::home().context("this user has no home folder; set HOME, or use sqlite:PATH")
}

fn sqlite(path: &str) -> Result<Endpoint> {
    ensure!(
        !path.is_empty() && !path.ends_with('/') && path != ":memory:",
        "name a file, as in sqlite:/var/lib/lead-exec/leases.db"
    );
    // No shell expands a tilde in the middle of a word.
    Ok(Endpoint::Sqlite(match path.strip_prefix("~/") {
        Some(rest) => home()?.join(rest),
        None => path.into(),
    }))
}

fn web_address(text: &str) -> Result<Url> {
    let url = Url::parse(text).context("it is not a URL like https://HOST:PORT")?;
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "it must begin with http:// or https://"
    );
    ensure!(
        url.username().is_empty() && url.password().is_none(),
        "leave credentials out of it; give --token-file or LEAD_EXEC_TOKEN"
    );
    ensure!(
        url.query().is_none() && url.fragment().is_none() && !text.contains(' '),
        "give only the server's base URL"
    );
    Ok(url)
}

fn address_from(name: &str) -> Result<Option<Url>> {
    variable(name)?
        .map(|address| web_address(&address).with_context(|| format!("bad {name}")))
        .transpose()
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
    let user = user
        .filter(|user| !user.is_empty())
        .map(|user| percent_decode_str(user).decode_utf8_lossy().into_owned());
    Ok(Endpoint::Etcd {
        members: hosts
            .trim_end_matches(',')
            .split(',')
            .map(member)
            .collect::<Result<_>>()?,
        user,
    })
}

fn kubernetes(namespace: &str) -> Result<Endpoint> {
    let namespace = (!namespace.is_empty()).then(|| namespace.to_lowercase());
    ensure!(
        namespace.as_deref().is_none_or(names::is_dns_label),
        "write it as kubernetes://NAMESPACE"
    );
    if let Some(api) = address_from("LEAD_EXEC_KUBERNETES_API")? {
        return Ok(Endpoint::Kubernetes {
            api,
            in_cluster: false,
            namespace,
        });
    }
    let host = variable("KUBERNETES_SERVICE_HOST")?
        .context("this is not a pod; set LEAD_EXEC_KUBERNETES_API to the API server's URL")?;
    let host = if host.contains(':') {
        format!("[{host}]")
    } else {
        host
    };
    let port = variable("KUBERNETES_SERVICE_PORT")?.unwrap_or("443".to_owned());
    Ok(Endpoint::Kubernetes {
        api: web_address(&format!("https://{host}:{port}"))?,
        in_cluster: true,
        namespace,
    })
}
