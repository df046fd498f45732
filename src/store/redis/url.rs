//! The endpoint of one Redis server, or of the Sentinels that know the primary.

use crate::core::time::millis;
use crate::net::Token;
use crate::net::socket::Address;
use crate::net::tls::{self, Check, Rules};
use crate::store::url::server::{Login, ServerUrl};
use crate::store::url::{UnknownParameter, flag, is_listed};
use anyhow::{Context, Result, bail, ensure};
use rustls::ClientConfig;
use std::sync::Arc;
use std::time::Duration;

const DEFAULT_MAX_TTL: Duration = Duration::from_secs(30);
const MAX_TTL_MS: std::ops::RangeInclusive<u64> = 1000..=24 * 3600 * 1000;
const SENTINEL_FORM: &str = "write it as redis+sentinel://HOST:PORT,HOST:PORT,HOST:PORT/NAME";
/// These tune a driver: redis-py's and Celery's, ioredis's, Sidekiq's, then go-redis's. Any other
/// name may be one of ours, misspelt.
const TUNING: &str = "sockettimeout socketconnecttimeout socketkeepalive retryontimeout \
    retryonerror maxconnections healthcheckinterval timeout decoderesponses encoding \
    encodingerrors charset clientname libname libversion protocol visibilitytimeout \
    family connecttimeout commandtimeout keepalive nodelay lazyconnect enablereadycheck \
    enableofflinequeue enableautopipelining maxretriesperrequest connectionname keyprefix \
    namespace id driver size networktimeout pooltimeout readtimeout writetimeout reconnectattempts \
    dialtimeout poolsize poolfifo minidleconns maxidleconns maxactiveconns maxretries \
    minretrybackoff maxretrybackoff connmaxidletime connmaxlifetime idletimeout";
pub const NO_CLUSTER: &str =
    "Redis Cluster is not supported; use one server, or redis+sentinel://HOST,HOST,HOST/NAME";

#[derive(Clone, Debug)]
pub enum Servers {
    One(Address),
    Sentinels {
        addresses: Vec<Address>,
        /// What the Sentinels call the primary.
        name: String,
        login: Login,
    },
}

#[derive(Clone, Debug)]
pub struct RedisUrl {
    pub(super) servers: Servers,
    login: Login,
    is_user_bare: bool,
    pub(super) database: u32,
    uses_tls: bool,
    files: tls::Files,
    pub(super) checks_issuer: bool,
    checks_name: bool,
    pub(super) max_ttl: Duration,
    pub(super) accepts_loss: bool,
    /// How many replicas must confirm each request.
    pub(super) replicas: usize,
}

impl RedisUrl {
    /// `rest` is what follows `://`.
    pub fn parse(scheme: &str, rest: &str) -> Result<Self> {
        let (family, variant) = match scheme {
            "unix" => ("redis", "unix"),
            // Celery keeps the primary's name outside its URL.
            "sentinel" => bail!(SENTINEL_FORM),
            _ => scheme.split_once(['+', '-']).unwrap_or((scheme, "")),
        };
        let uses_tls = matches!(family, "rediss" | "valkeys");
        let (url, servers, database) = match variant {
            "" => one_server(rest)?,
            "sentinel" => sentinels(rest)?,
            "unix" | "socket" if !uses_tls => unix_socket(rest)?,
            "cluster" => bail!(NO_CLUSTER),
            _ => bail!("use redis://, rediss://, redis+sentinel:// or redis+unix://"),
        };
        let mut parsed = Self {
            replicas: matches!(servers, Servers::Sentinels { .. }).into(),
            servers,
            login: url.login,
            is_user_bare: url.is_user_bare,
            database: database_number(&database)?,
            uses_tls,
            files: tls::Files::default(),
            checks_issuer: true,
            checks_name: true,
            max_ttl: DEFAULT_MAX_TTL,
            accepts_loss: false,
        };
        for (name, value) in url.parameters {
            parsed.set(&name, value)?;
        }
        Ok(parsed)
    }

    /// In `redis://WORD@HOST` the word is the password, as for redis-cli, unless another is given.
    pub(super) fn login(&self, token: Option<Token>) -> Login {
        let mut login = self.login.clone();
        login.password = login.password.or(token);
        if self.is_user_bare && login.password.is_none() {
            login.password = login.user.take().map(Token::Value);
        }
        login
    }

    /// `given` is what the options name.
    pub(super) fn tls(&self, given: tls::Files) -> Result<Option<Arc<ClientConfig>>> {
        if !self.uses_tls {
            return Ok(None);
        }
        let check = match (self.checks_issuer, self.checks_name) {
            (false, _) => Check::Nothing,
            (true, false) => Check::Issuer,
            (true, true) => Check::Full,
        };
        let settings = given.or(&self.files).settings(check)?;
        let config = settings.config(Rules::OpenSsl, rustls::DEFAULT_VERSIONS)?;
        Ok(Some(config.into()))
    }

    fn set(&mut self, name: &str, value: String) -> Result<()> {
        match (name, &mut self.servers) {
            ("maxttl", _) => self.max_ttl = max_ttl(&value)?,
            ("acceptloss", _) => self.accepts_loss = flag("accept_loss", &value)?,
            ("replicas", _) => {
                let count = value.parse().ok();
                self.replicas = count.context("replicas must be a number, such as 1")?;
            }
            ("db" | "virtualhost", _) => self.database = database_number(&value)?,
            ("sslcacerts", _) if self.uses_tls => self.files.ca = Some(value.into()),
            ("sslcertfile", _) if self.uses_tls => self.files.cert = Some(value.into()),
            ("sslkeyfile", _) if self.uses_tls => self.files.key = Some(value.into()),
            ("sslcertreqs", _) if self.uses_tls => self.checks_issuer = wants_certificate(&value)?,
            ("skipverify", _) if self.uses_tls => self.checks_issuer = !flag(name, &value)?,
            ("sslcheckhostname", _) if self.uses_tls => self.checks_name = flag(name, &value)?,
            ("ssl" | "tls", _) if flag(name, &value)? == self.uses_tls => {}
            _ if is_listed(TUNING, name) => {}
            ("sentineluser" | "sentinelusername", Servers::Sentinels { login, .. }) => {
                login.user = Some(value);
            }
            ("sentinelpassword", Servers::Sentinels { login, .. }) => {
                login.password = Some(Token::Value(value));
            }
            _ => bail!(UnknownParameter {
                name: name.to_owned(),
                cure: "use max_ttl, replicas or db, and rediss:// for TLS"
            }),
        }
        Ok(())
    }
}

/// The URL, its servers, and the text that names its database.
type Parts = (ServerUrl, Servers, String);

fn one_server(rest: &str) -> Result<Parts> {
    let url = ServerUrl::parse(rest, 6379)?;
    let [address] = &url.hosts[..] else {
        bail!("name one server, as in redis://HOST:PORT; with Sentinel, use redis+sentinel://");
    };
    let servers = Servers::One(address.clone());
    let database = url.path.clone();
    Ok((url, servers, database))
}

fn sentinels(rest: &str) -> Result<Parts> {
    let url = ServerUrl::parse(rest, 26379)?;
    let (name, database) = url.path.split_once('/').unwrap_or((&url.path, ""));
    ensure!(!url.hosts.is_empty() && !name.is_empty(), SENTINEL_FORM);
    let servers = Servers::Sentinels {
        addresses: url.hosts.clone(),
        name: name.to_owned(),
        login: Login::default(),
    };
    let database = database.to_owned();
    Ok((url, servers, database))
}

fn unix_socket(rest: &str) -> Result<Parts> {
    let url = ServerUrl::parse(rest, 0)?;
    ensure!(
        url.hosts.is_empty() && !url.path.is_empty(),
        "write it as redis+unix:///PATH"
    );
    let servers = Servers::One(Address::Unix(format!("/{}", url.path).into()));
    Ok((url, servers, String::new()))
}

fn database_number(text: &str) -> Result<u32> {
    if text.is_empty() {
        return Ok(0);
    }
    let number = text.parse().ok();
    number.context("the database is a number, as in redis://HOST:PORT/0")
}

fn wants_certificate(text: &str) -> Result<bool> {
    match text
        .to_lowercase()
        .trim_start_matches("ssl.")
        .trim_start_matches("cert_")
    {
        "none" => Ok(false),
        // For a client, Python takes these two alike.
        "optional" | "required" => Ok(true),
        _ => bail!("ssl_cert_reqs must be none or required"),
    }
}

fn max_ttl(text: &str) -> Result<Duration> {
    let seconds = text.parse().map(Duration::from_secs).ok();
    let span = seconds.or_else(|| humantime::parse_duration(text).ok());
    span.filter(|span| MAX_TTL_MS.contains(&millis(*span)))
        .context("max_ttl must be a duration from 1s to 24h, such as 30s")
}
