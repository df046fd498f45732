//! Runs a script on the primary, and gives its answer only once that counts.

use super::connection::{Connection, Dialer};
use super::info::Info;
use super::sentinels::Sentinels;
use super::url::{RedisUrl, Servers};
use crate::core::failure::{Answer, Failure};
use crate::net::Credentials;
use crate::store::socket::Address;
use crate::store::warnings::Warnings;
use anyhow::Result;
use futures_util::Stream;
use std::cell::Cell;

const REPLICA_TIMEOUT_MS: &str = "1000";

enum Directory {
    Fixed(Address),
    Sentinels(Box<Sentinels>),
}

pub struct Session {
    pub connection: Connection,
    /// As of the connection's start.
    pub info: Info,
    address: Address,
}

pub struct Primary {
    directory: Directory,
    dialer: Dialer,
    database: u32,
    pub replicas: Option<u8>,
    /// Taken out while in use, so that a request that is dropped takes its connection with it.
    idle: Cell<Option<Session>>,
    pub warnings: Warnings,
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
            warnings: Warnings::default(),
        })
    }

    pub fn has_sentinels(&self) -> bool {
        matches!(self.directory, Directory::Sentinels(_))
    }

    /// Whether requests cross a network without TLS.
    pub fn is_exposed(&self, session: &Session) -> bool {
        self.dialer.tls.is_none() && !session.address.is_local()
    }

    pub fn needs_replicas(&self) -> bool {
        self.replicas > Some(0)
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

    pub async fn connect(&self) -> Answer<Session> {
        let address = self.address().await?;
        let mut connection = self.dialer.connect(&address).await?;
        let info = Info(connection.call(&["INFO"]).await?);
        info.check(&connection.server)?;
        if self.database != 0 {
            let number = self.database.to_string();
            connection.call::<()>(&["SELECT", &number]).await?;
        }
        Ok(Session {
            connection,
            info,
            address,
        })
    }

    async fn session(&self) -> Answer<Session> {
        if let Some(mut idle) = self.idle.take()
            && let Some(connection) = idle.connection.if_usable()
        {
            idle.connection = connection;
            return Ok(idle);
        }
        let session = self.connect().await?;
        for warning in session.info.warnings(self.replicas) {
            self.warnings.add(warning);
        }
        Ok(session)
    }

    /// With replicas, the script must write something, or there is nothing for them to confirm.
    pub async fn eval(&self, command: &[&str]) -> Answer<String> {
        let mut session = self.session().await?;
        let connection = &mut session.connection;
        let needed = self.replicas.unwrap_or_default();
        let answer = if self.needs_replicas() {
            let wait = ["WAIT", &needed.to_string(), REPLICA_TIMEOUT_MS];
            let (answer, confirmed): (_, u64) = connection.call_all(&[command, &wait]).await?;
            if confirmed < needed.into() {
                return Err(Failure::passing(format!(
                    "only {confirmed} of the {needed} replicas that must have each write to {} \
                     confirmed it; check them, or lower ?replicas=",
                    connection.server
                )));
            }
            answer
        } else {
            connection.call(command).await?
        };
        if self.address().await? != session.address {
            let server = &session.connection.server;
            return Err(Failure::passing(format!(
                "{server} is no longer the primary"
            )));
        }
        self.idle.set(Some(session));
        Ok(answer)
    }
}
