//! Runs a script on the primary, and gives its answer only once that counts.

use super::connection::{Connection, Dialer};
use super::info::Info;
use super::sentinels::Sentinels;
use super::url::{RedisUrl, Servers};
use crate::core::failure::{Answer, Failure};
use crate::core::time::Moment;
use crate::net::socket::Address;
use crate::net::{Credentials, within};
use crate::sys::clock;
use anyhow::Result;
use futures_util::Stream;
use std::cell::Cell;
use std::time::Duration;

const REPLICA_TIMEOUT_MS: &str = "1000";
/// How long a connection serves reads before we look whether its address has moved.
const FOLLOW_EVERY: Duration = Duration::from_secs(1);

enum Directory {
    Fixed(Address),
    Sentinels(Box<Sentinels>),
}

/// What rests on a request.
#[derive(Clone, Copy)]
pub enum Stake {
    Little,
    /// A win or a renewal.
    Lease {
        ttl: Duration,
    },
    /// A receipt or the controls.
    Lasting,
}

struct Open {
    connection: Connection,
    /// As of `opened_at`.
    info: Info,
    address: Address,
    opened_at: Moment,
}

impl Open {
    fn if_usable(self) -> Option<Self> {
        let connection = self.connection.if_usable()?;
        Some(Self { connection, ..self })
    }
}

pub struct Primary {
    directory: Directory,
    dialer: Dialer,
    database: u32,
    pub replicas: usize,
    /// Taken out while in use, so that a request that is dropped takes its connection with it.
    idle: Cell<Option<Open>>,
}

impl Primary {
    pub fn new(url: &RedisUrl, credentials: Credentials) -> Result<Self> {
        let tls = url.tls(credentials.tls)?;
        let login = url.login(credentials.token);
        let directory = match &url.servers {
            Servers::One(address) => Directory::Fixed(address.clone()),
            Servers::Sentinels {
                addresses,
                name,
                login: own_login,
            } => {
                let dialer = Dialer {
                    kind: "Sentinel",
                    tls: tls.clone(),
                    login: own_login.clone(),
                };
                let password = login.password.clone();
                Directory::Sentinels(Sentinels::new(dialer, password, name, addresses).into())
            }
        };
        Ok(Self {
            directory,
            dialer: Dialer {
                kind: "Redis",
                tls,
                login,
            },
            database: url.database,
            replicas: url.replicas,
            idle: Cell::default(),
        })
    }

    pub fn has_sentinels(&self) -> bool {
        matches!(self.directory, Directory::Sentinels(_))
    }

    async fn address(&self) -> Answer<Address> {
        match &self.directory {
            Directory::Fixed(address) => Ok(address.clone()),
            Directory::Sentinels(sentinels) => sentinels.primary().await,
        }
    }

    /// The channel's messages, over a connection of their own.
    pub async fn subscribe(
        &self,
        channel: &str,
    ) -> Answer<impl Stream<Item = Answer<String>> + use<>> {
        self.dialer.subscribe(&self.address().await?, channel).await
    }

    async fn connect(&self) -> Answer<Open> {
        let opened_at = clock::now();
        let address = self.address().await?;
        let mut connection = self.dialer.connect(&address).await?;
        let info = Info(connection.call(&["INFO"]).await?);
        info.check(&connection.server)?;
        if self.database != 0 {
            let number = self.database.to_string();
            connection.call::<()>(&["SELECT", &number]).await?;
        }
        Ok(Open {
            connection,
            info,
            address,
            opened_at,
        })
    }

    /// Without Sentinel, the address can move to another server while the old one stays up. Only a
    /// new connection shows that. If none can be had in time, the kept one serves.
    async fn open(&self, stake: Stake) -> Answer<Open> {
        let Some(kept) = self.idle.take().and_then(Open::if_usable) else {
            return self.connect().await;
        };
        let limit = match stake {
            _ if self.has_sentinels() => return Ok(kept),
            Stake::Little if clock::now() < kept.opened_at + FOLLOW_EVERY => return Ok(kept),
            Stake::Little | Stake::Lasting => FOLLOW_EVERY,
            // Most of the time for a renewal must be left.
            Stake::Lease { ttl } => ttl / 10,
        };
        let fresh = within(limit, self.connect()).await.ok();
        Ok(fresh
            .filter(|fresh| fresh.info.is_primary())
            .unwrap_or(kept))
    }

    /// What the server said of itself, and whether requests to it cross a network without TLS.
    pub async fn info(&self) -> Answer<(Info, bool)> {
        let open = self.open(Stake::Little).await?;
        let is_exposed = self.dialer.tls.is_none() && !open.address.is_local();
        let info = open.info.clone();
        self.idle.set(Some(open));
        Ok((info, is_exposed))
    }

    pub fn disconnect(&self) {
        self.idle.take();
    }

    /// Any replica can be promoted, so what must last has to be on all of them.
    async fn replicas_for(&self, stake: Stake, open: &Open) -> Answer<usize> {
        let all = match (stake, &self.directory) {
            (Stake::Lasting, Directory::Fixed(_)) => open.info.online_replicas(),
            (Stake::Lasting, Directory::Sentinels(sentinels)) => sentinels.live_replicas().await?,
            (Stake::Little | Stake::Lease { .. }, _) => 0,
        };
        Ok(all.max(self.replicas))
    }

    /// With replicas, the script must write something, or there is nothing for them to confirm.
    pub async fn eval(&self, command: &[&str], stake: Stake) -> Answer<String> {
        let mut open = self.open(stake).await?;
        let needed = self.replicas_for(stake, &open).await?;
        let connection = &mut open.connection;
        let answer = if needed > 0 {
            let wait = ["WAIT", &needed.to_string(), REPLICA_TIMEOUT_MS];
            let (answer, confirmed): (_, usize) = connection.call_all(&[command, &wait]).await?;
            if confirmed < needed {
                let cure = if confirmed < self.replicas {
                    ", or lower ?replicas="
                } else {
                    ""
                };
                return Err(Failure::transient(format!(
                    "only {confirmed} of the {needed} replicas that must have this write to {} \
                     confirmed it; check them{cure}",
                    connection.server
                )));
            }
            answer
        } else {
            connection.call(command).await?
        };
        if self.address().await? != open.address {
            let server = &open.connection.server;
            return Err(Failure::transient(format!(
                "{server} is no longer the primary"
            )));
        }
        self.idle.set(Some(open));
        Ok(answer)
    }
}
