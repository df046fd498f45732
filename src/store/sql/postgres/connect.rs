//! Finds the primary among the endpoint's servers, and logs in.

use super::cancel::Origin;
use super::connection::Connection;
use super::encryption::{Encryption, Setback, TlsChoice};
use super::endpoint::PostgresUrl;
use super::errors::{self, explain};
use super::password::Password;
use super::server::{Server, Tuning};
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::net::rotation::{self, Rotation};
use crate::net::socket::Address;
use crate::net::tls::Fault;
use crate::net::{Credentials, connection_failure, within};
use crate::store::hazards::Warnings;
use crate::sys::input;
use anyhow::{Context, Result};
use std::rc::Rc;
use std::time::Duration;
use tokio_postgres::Config;
use tokio_postgres::error::SqlState;

const ROLE: &str = "SELECT pg_is_in_recovery() AS is_replica, \
    current_setting('transaction_read_only') = 'on' AS is_read_only";

pub struct Connector {
    servers: Rotation<Server>,
    has_several: bool,
    login: Config,
    password: Password,
    encryption: Encryption,
    tuning: Tuning,
    needs_writes: bool,
    warnings: Rc<Warnings>,
}

struct FailedAttempt {
    failure: Failure,
    setback: Option<Setback>,
    began_tls: bool,
}

impl Connector {
    pub fn new(
        url: &PostgresUrl,
        credentials: Credentials,
        warnings: Rc<Warnings>,
    ) -> Result<Self> {
        let mut login = url.login.clone();
        if login.get_user().is_none() {
            login.user(input::user_name().context(
                "the endpoint names no user, and our UID has no name in /etc/passwd; \
                 write it as postgres://USER@HOST/DATABASE",
            )?);
        }
        let encryption = Encryption::new(&url.ssl, credentials.tls)?;
        login.ssl_negotiation(encryption.negotiation());
        Ok(Self {
            servers: Rotation::new(url.servers.clone()),
            has_several: url.servers.len() > 1,
            password: Password::locate(&login, credentials.token, url.passfile.clone())?,
            login,
            encryption,
            tuning: url.tuning,
            needs_writes: url.needs_writes,
            warnings,
        })
    }

    pub async fn connect(&self) -> Answer<Connection> {
        let attempt = async |server: &Server| self.connect_to(server).await;
        self.servers.on_any(attempt).await
    }

    /// The server of the last connection takes no writes.
    pub fn move_on(&self) {
        self.servers.move_on();
    }

    async fn connect_to(&self, server: &Server) -> Answer<Connection> {
        let addresses = server.addresses().await;
        let mut addresses = addresses.map_err(|error| unreachable(server, &error))?;
        let limit = self.tuning.connect_timeout.unwrap_or(Duration::MAX);
        loop {
            let address = addresses.remove(0);
            let is_last = addresses.is_empty();
            let has_choice = self.has_several || !is_last;
            let attempt = async {
                let connection = self.log_in(server, &address).await?;
                // With no choice, this round trip is spared: each statement fails on a replica.
                if has_choice {
                    self.check_role(&connection).await?;
                }
                Ok(connection)
            };
            if is_last {
                return within(limit, attempt).await;
            }
            match within(limit.min(rotation::TIMEOUT), attempt).await {
                Err(failure) if failure.kind == FailureKind::Transient => {}
                answer => return answer,
            }
        }
    }

    async fn check_role(&self, connection: &Connection) -> Answer<()> {
        let role = connection.row(ROLE, &[]).await?;
        if role["is_replica"] == true || (self.needs_writes && role["is_read_only"] == true) {
            return Err(errors::not_primary(&connection.server));
        }
        Ok(())
    }

    /// Tries each way that `sslmode` allows.
    async fn log_in(&self, server: &Server, address: &Address) -> Answer<Connection> {
        let mut login = self.login.clone();
        self.password.fill_in(&mut login, server)?;
        let mut choice = self.encryption.first_choice(server.is_local());
        let mut first_refusal = None;
        loop {
            let failed = match self.attempt(server, address, &mut login, choice).await {
                Ok(connection) => {
                    self.warn_of_ignored_ca(server, choice);
                    return Ok(connection);
                }
                Err(failed) => failed,
            };
            let setback = failed.setback.filter(|_| !server.is_local());
            // The way that the user prefers tells best what is wrong with a login.
            if setback == Some(Setback::Refused) {
                first_refusal.get_or_insert(failed.failure.clone());
            }
            let next = |setback| {
                self.encryption
                    .next_choice(choice, setback, failed.began_tls)
            };
            match setback.and_then(next) {
                Some(next) => choice = next,
                // This way has got as far as the password.
                None if setback.is_none() && failed.failure.kind == FailureKind::Denied => {
                    return Err(failed.failure);
                }
                None => return Err(first_refusal.unwrap_or(failed.failure)),
            }
        }
    }

    fn warn_of_ignored_ca(&self, server: &Server, choice: TlsChoice) {
        if let Some(ca) = self.encryption.ignored_ca(choice) {
            self.warnings.add(format!(
                "{} does not vouch for {server}, so psql would not trust it; put the right CA \
                 into that file, and name it with sslrootcert to have such a server refused",
                ca.display()
            ));
        }
    }

    async fn attempt(
        &self,
        server: &Server,
        address: &Address,
        login: &mut Config,
        choice: TlsChoice,
    ) -> Result<Connection, FailedAttempt> {
        let early = |failure, setback| FailedAttempt {
            failure,
            setback,
            began_tls: false,
        };
        let handshaker = self.encryption.handshaker(choice, &server.host);
        let handshaker = handshaker
            .map_err(|error| early(Failure::unusable(error), Some(Setback::Untrusted)))?;
        let socket = address.dial(|tcp| self.tuning.apply(tcp)).await;
        let socket = socket.map_err(|error| early(unreachable(server, &error), None))?;
        let login = login.ssl_mode(choice.mode);
        let error = match login.connect_raw(socket, handshaker.clone()).await {
            Ok((client, messages)) => {
                let origin = Origin {
                    address: address.clone(),
                    tuning: self.tuning,
                    handshaker,
                };
                return Ok(Connection::start(
                    server.to_string(),
                    origin,
                    client,
                    messages,
                ));
            }
            Err(error) => error,
        };
        let is_refusal = error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
        let setback = match Fault::behind(&error) {
            Some(fault) => Some(Setback::of(fault)),
            None if handshaker.succeeded() == Some(false) => Some(Setback::Handshake),
            None => is_refusal.then_some(Setback::Refused),
        };
        let failure = if errors::lacks_password(&error) {
            Failure::denied(format!(
                "{server} wants a password; {}",
                self.password.cure()
            ))
        } else {
            explain(&server.to_string(), &error)
        };
        Err(FailedAttempt {
            failure,
            setback,
            began_tls: handshaker.succeeded().is_some(),
        })
    }
}

fn unreachable(server: &Server, error: &std::io::Error) -> Failure {
    connection_failure(&server.to_string(), error)
}
