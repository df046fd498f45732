//! PostgreSQL. Every statement is unnamed, commits by itself and goes in one message, so it works
//! through a pooler, and a frozen client holds no lock.

mod url;

pub use url::PostgresUrl;

use super::Database;
use super::Topic;
use super::sql::{Access, CREATE_TABLE, Dialect, Statement};
use crate::core::failure::{Answer, Failure};
use crate::core::lease::Abilities;
use crate::core::text::excerpt;
use crate::net::rotation::Rotation;
use crate::net::{Credentials, Token, connection_failure, tls};
use crate::store::backend::{Change, Changes};
use crate::store::names;
use anyhow::Result;
use async_trait::async_trait;
use futures_util::stream;
use serde_json::Value;
use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;
use tokio::sync::broadcast;
use tokio::task::AbortHandle;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, CancelToken, Client, Config, Error, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

/// `now()` would stand still while the statement waits for a lock.
const NOW: &str = "CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS BIGINT)";
const DIALECT: Dialect = Dialect {
    now: NOW,
    wall: NOW,
    boot: "''",
    notify: ", pg_notify('lead_exec', room) IS NULL AS notified",
};
/// Racing `CREATE TABLE IF NOT EXISTS` statements fail without a lock. The key is "lexe".
const LOCK_FOR_CREATING: &str = "SELECT pg_advisory_xact_lock(1818589285)";
/// How long a test notification may take before we conclude that none will ever come.
const PROBE: Duration = Duration::from_millis(300);
/// A waiter that falls further behind than this many notifications looks at everything.
const BACKLOG: usize = 64;
const POLL_MS: std::ops::Range<u64> = 400..800;

pub struct Postgres {
    hosts: Rotation<Config>,
    tls_on_refusal: bool,
    password: Option<Token>,
    tls: MakeRustlsConnect,
    /// Taken out while in use, so that a request that is dropped takes its connection with it.
    idle: Cell<Option<Session>>,
    /// What any of our connections hears.
    notices: broadcast::Sender<Notice>,
}

struct Session {
    server: String,
    client: Client,
    task: AbortHandle,
    notices: broadcast::Sender<Notice>,
    hearing: Hearing,
}

#[derive(Clone, PartialEq)]
enum Notice {
    /// A row's name, or a probe's token.
    Payload(String),
    /// A connection has ended, so it may be necessary to listen again.
    Closed,
}

#[derive(Clone, Copy, PartialEq)]
enum Hearing {
    Untried,
    /// It listens, and nobody has needed to know whether that works.
    Unproven,
    Working,
    /// Behind a pooler in transaction mode, LISTEN succeeds and nothing arrives.
    Deaf,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.task.abort();
        if self.hearing != Hearing::Untried {
            let _ = self.notices.send(Notice::Closed);
        }
    }
}

impl Postgres {
    pub fn new(url: &PostgresUrl, credentials: Credentials) -> Result<Self> {
        let (given, of_url) = (credentials.tls, url.files.clone());
        let files = tls::Files {
            ca: given.ca.or(of_url.ca),
            cert: given.cert.or(of_url.cert),
            key: given.key.or(of_url.key),
        };
        let from_libpq = || {
            std::env::var("PGPASSWORD")
                .ok()
                .filter(|password| !password.is_empty())
                .map(Token::Value)
        };
        Ok(Self {
            password: credentials
                .token
                .or_else(from_libpq)
                .filter(|_| url.hosts[0].get_password().is_none()),
            tls: MakeRustlsConnect::new(tls::config(&files, url.check(&files)?)?),
            hosts: Rotation::new(url.hosts.clone()),
            tls_on_refusal: url.tls_on_refusal,
            idle: Cell::default(),
            notices: broadcast::Sender::new(BACKLOG),
        })
    }

    async fn session(&self) -> Answer<Session> {
        match self.idle.take() {
            Some(session) if !session.client.is_closed() => Ok(session),
            _ => self.connect().await,
        }
    }

    async fn connect(&self) -> Answer<Session> {
        self.hosts
            .on_any(async |host| self.connect_to(host.clone()).await)
            .await
    }

    async fn connect_to(&self, mut config: Config) -> Answer<Session> {
        let server = match &config.get_hosts()[0] {
            Host::Tcp(name) => format!("PostgreSQL at {name}:{}", config.get_ports()[0]),
            Host::Unix(folder) => format!("PostgreSQL in {}", folder.display()),
        };
        if let Some(password) = &self.password {
            config.password(password.current()?);
        }
        let mut connected = config.connect(self.tls.clone()).await;
        if let Err(error) = &connected {
            // libpq tries the other way if `pg_hba.conf` refuses the first.
            let refused = error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
            let other_way = match config.get_ssl_mode() {
                SslMode::Prefer => Some(SslMode::Disable),
                _ => self.tls_on_refusal.then_some(SslMode::Require),
            };
            if let Some(mode) = other_way.filter(|_| refused) {
                connected = config
                    .ssl_mode(mode)
                    .connect(self.tls.clone())
                    .await
                    .or(connected);
            }
        }
        let (client, mut connection) = connected.map_err(|error| explain(&server, &error))?;
        let notices = self.notices.clone();
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await
            {
                if let AsyncMessage::Notification(news) = message {
                    let _ = notices.send(Notice::Payload(news.payload().to_owned()));
                }
            }
            let _ = notices.send(Notice::Closed);
        });
        Ok(Session {
            server,
            client,
            task: task.abort_handle(),
            notices: self.notices.clone(),
            hearing: Hearing::Untried,
        })
    }

    /// Makes the idle connection listen. With `prove`, also finds out whether that works.
    async fn listen(&self, prove: bool) -> Answer<Hearing> {
        let mut session = self.session().await?;
        if session.hearing == Hearing::Untried {
            let listening = session.client.batch_execute("LISTEN lead_exec").await;
            session.hearing = listening.map_or(Hearing::Deaf, |()| Hearing::Unproven);
        }
        if prove && session.hearing == Hearing::Unproven {
            session.hearing = self.probe().await?;
        }
        let hearing = session.hearing;
        self.idle.set(Some(session));
        Ok(hearing)
    }

    /// Notifies from a second connection. Only that very payload counts, because a pooler lets the
    /// odd notification through while a statement of ours runs.
    async fn probe(&self) -> Answer<Hearing> {
        let token = names::random_token();
        let mut notices = self.notices.subscribe();
        let second = self.connect().await?;
        let sent = run(
            &second.client,
            "SELECT pg_notify('lead_exec', $1) IS NULL",
            &[&token],
        )
        .await;
        let expected = Ok(Notice::Payload(token));
        let arrival = async { while notices.recv().await != expected {} };
        let heard = sent.is_ok() && tokio::time::timeout(PROBE, arrival).await.is_ok();
        Ok(if heard {
            Hearing::Working
        } else {
            Hearing::Deaf
        })
    }
}

struct Waiter {
    database: Rc<Postgres>,
    topic: Topic,
    notices: broadcast::Receiver<Notice>,
    hearing: Hearing,
}

impl Waiter {
    async fn next(&mut self) -> Answer<Change> {
        let polls = self.topic.slots > 0;
        loop {
            match self.hearing {
                Hearing::Untried => {
                    self.hearing = self.database.listen(polls).await?;
                    return Ok(Change::Unknown);
                }
                Hearing::Deaf if polls => {
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(POLL_MS))).await;
                    return Ok(Change::Unknown);
                }
                Hearing::Working | Hearing::Unproven | Hearing::Deaf => {}
            }
            match self.notices.recv().await {
                Ok(Notice::Payload(name)) => {
                    if let Some(change) = self.topic.change_of(&name) {
                        return Ok(change);
                    }
                }
                Ok(Notice::Closed) | Err(_) => self.hearing = Hearing::Untried,
            }
        }
    }
}

fn explain(server: &str, error: &Error) -> Failure {
    let Some(refusal) = error.as_db_error() else {
        return match crate::net::root_cause(error) {
            cause if cause.contains("password missing") => Failure::denied(format!(
                "{server} wants a password; give --token-file, LEAD_EXEC_TOKEN or PGPASSWORD"
            )),
            cause if cause.contains("does not support TLS") => Failure::unusable(format!(
                "{server} does not offer TLS; switch it on there, or lower sslmode"
            )),
            _ => connection_failure(server, error),
        };
    };
    let said = format!("{server} answered: {}", excerpt(refusal.message()));
    match refusal.code().code() {
        "42501" => Failure::denied(format!(
            "{said}; the role needs SELECT, INSERT and UPDATE on lead_exec_leases, and CREATE on the schema if that table does not exist"
        )),
        code if code.starts_with("28") || refusal.message().contains("authentication failed") => {
            Failure::denied(format!(
                "{said}; check the user, the password and pg_hba.conf"
            ))
        }
        "25006" => Failure::passing(format!(
            "{said}; name the primary, or add target_session_attrs=read-write"
        )),
        code if ["3D", "3F", "42"]
            .iter()
            .any(|class| code.starts_with(class)) =>
        {
            Failure::unusable(format!(
                "{said}; check the endpoint's database and its table lead_exec_leases"
            ))
        }
        _ => Failure::passing(said),
    }
}

/// Cancels a statement that nobody waits for any more. Behind a lock, such statements would use up
/// the server's connections, and win leases long after their candidates had gone.
struct CancelOnDrop(Option<(CancelToken, MakeRustlsConnect)>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some((token, tls)) = self.0.take() {
            tokio::spawn(async move {
                tokio::time::timeout(Duration::from_secs(5), token.cancel_query(tls)).await
            });
        }
    }
}

async fn run(client: &Client, sql: &str, parameters: &[&str]) -> Result<Vec<Value>, Error> {
    let typed: Vec<_> = parameters
        .iter()
        .map(|text| (text as &(dyn ToSql + Sync), Type::TEXT))
        .collect();
    loop {
        match client.query_typed(sql, &typed).await {
            // Under a serializable default this only means that another write came first.
            Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {}
            rows => return Ok(rows?.iter().map(to_json).collect()),
        }
    }
}

fn to_json(row: &Row) -> Value {
    let value = |index| {
        row.try_get::<_, i64>(index)
            .map(Value::from)
            .or_else(|_| row.try_get::<_, &str>(index).map(Value::from))
    };
    let columns = row.columns().iter().enumerate();
    columns
        .map(|(index, column)| (column.name(), value(index).unwrap_or_default()))
        .collect()
}

#[async_trait(?Send)]
impl Database for Postgres {
    fn abilities(&self) -> Abilities {
        Abilities::usual("PostgreSQL")
    }

    async fn query(&self, statement: &Statement, parameters: &[&str]) -> Answer<Vec<Value>> {
        let session = self.session().await?;
        let client = &session.client;
        let sql = DIALECT.render(statement).replace('?', "$");
        let mut unanswered = CancelOnDrop(Some((client.cancel_token(), self.tls.clone())));
        let answer = match run(client, &sql, parameters).await {
            // Only now, because without the right to create it fails even if the table exists.
            Err(error)
                if error.code() == Some(&SqlState::UNDEFINED_TABLE)
                    && statement.access == Access::Insert =>
            {
                let created = client
                    .batch_execute(&format!("{LOCK_FOR_CREATING}; {CREATE_TABLE}"))
                    .await;
                run(client, &sql, parameters)
                    .await
                    .map_err(|error| created.err().unwrap_or(error))
            }
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(vec![]),
            answer => answer,
        };
        unanswered.0 = None;
        // After a failure the connection goes: a new one may find the new primary.
        let rows = answer.map_err(|error| explain(&session.server, &error))?;
        self.idle.set(Some(session));
        Ok(rows)
    }

    fn changes(self: Rc<Self>, topic: Topic) -> Changes {
        let waiter = Waiter {
            notices: self.notices.subscribe(),
            database: self,
            topic,
            hearing: Hearing::Untried,
        };
        Box::pin(stream::try_unfold(waiter, |mut waiter| async {
            Ok(Some((waiter.next().await?, waiter)))
        }))
    }
}
