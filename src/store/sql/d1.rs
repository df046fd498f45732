//! Cloudflare D1, through its REST API.

use super::statements::{CREATE_TABLE, Dialect, Purpose, Statement};
use super::table::{Database, Row};
use crate::core::entry::{Expected, Read, Write, Written};
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::core::lease::Capabilities;
use crate::core::time::{Moment, brief};
use crate::net::http::{Http, LONGEST_RETRY_AFTER, Reply};
use crate::net::{Credentials, LARGEST_PAGE, Token};
use crate::store::names::Part;
use crate::store::traits::{Key, Page, Store};
use crate::sys::clock;
use anyhow::{Context, Result};
use async_trait::async_trait;
use reqwest::{Method, Url};
use serde::Deserialize;
use serde_json::{Value, json};
use std::cell::Cell;
use std::time::Duration;

const DIALECT: Dialect = Dialect::by_clock("CAST(unixepoch('subsec') * 1000 AS INTEGER)");
/// Of the API's 1200 requests in 5 minutes, other candidates leave this many to the leaders.
const RESERVE: u64 = 300;

const TOKEN_CURE: &str = "give a valid API token that has the D1 Edit permission on this account";
const PERMISSION_CURE: &str = "the token needs the D1 Edit permission on this account";
const IDS_CURE: &str = "check the account and database ids in the endpoint";

pub struct D1 {
    http: Http,
    token: Token,
    path: String,
    short_until: Cell<Option<Moment>>,
}

#[derive(Deserialize)]
struct Envelope {
    success: bool,
    result: [Executed; 1],
}

#[derive(Deserialize)]
struct Executed {
    success: bool,
    results: Vec<Value>,
}

impl D1 {
    pub fn new(api: &Url, account: &str, database: &str, credentials: Credentials) -> Result<Self> {
        Ok(Self {
            http: Http::new(api, &credentials.tls)?,
            token: credentials
                .token
                .context("D1 needs an API token; give --token-file or LEAD_EXEC_TOKEN")?,
            path: format!("/accounts/{account}/d1/database/{database}/query"),
            short_until: Cell::default(),
        })
    }

    /// A run costs about ten requests, so none begins while they are scarce. An operator's commands do.
    fn keep_reserve(&self, part: Part) -> Answer<()> {
        let pause = self.rate_limit_pause();
        if pause.is_zero() || !matches!(part, Part::Slot(_)) {
            return Ok(());
        }
        Err(Failure {
            retry_after: Some(pause),
            ..Failure::transient(format!(
                "no job starts for {}, as {}",
                brief(pause),
                shortage_finding()
            ))
        })
    }

    /// Parameters go as strings, since the API binds a JSON number as a REAL.
    async fn send(&self, purpose: Purpose, sql: &str, parameters: &[String]) -> Answer<Reply> {
        let body = json!({"sql": sql, "params": parameters});
        let bearer = format!("Bearer {}", self.token.current()?);
        let request = self
            .http
            .request(Method::POST, &self.path, Some(&body), Some(bearer))?;
        let reply = match purpose {
            Purpose::Page => self.http.send_limited(request, LARGEST_PAGE).await?,
            _ => self.http.send(request).await?,
        };
        let pause = reply.header("ratelimit").and_then(shortage);
        let until = pause.map(|pause| clock::now() + pause);
        self.short_until.set(until);
        Ok(reply)
    }
}

fn shortage_finding() -> String {
    format!(
        "fewer than {RESERVE} requests are left of Cloudflare's rate limit, beyond which every \
         leader loses its lease; use an account-owned token for lead-exec alone, run fewer \
         candidates, or raise --ttl"
    )
}

/// From `"default";r=50;t=30`: the time until the budget is reset, if little of it is left.
fn shortage(header: &str) -> Option<Duration> {
    let of_policy = |policy: &str| {
        let number = |key| {
            policy
                .split(';')
                .find_map(|field| field.trim().strip_prefix(key)?.parse::<u64>().ok())
        };
        (number("r=")? < RESERVE)
            .then_some(Duration::from_secs(number("t=")?).min(LONGEST_RETRY_AFTER))
    };
    header.split(',').filter_map(of_policy).max()
}

fn lacks_table(reply: &Reply) -> bool {
    reply.value()["errors"][0]["message"]
        .as_str()
        .is_some_and(|message| message.contains("no such table: lead_exec_leases"))
}

/// A conditional write that loses is a success without rows. `meta.changes` is only a rough count.
fn rows(reply: &Reply) -> Answer<Vec<Value>> {
    if let Ok(Envelope { success, result }) = reply.parse() {
        let [executed] = result;
        if success && executed.success {
            return Ok(executed.results);
        }
    }
    let error = &reply.value()["errors"][0];
    let words = error["message"].as_str();
    let lacks_permission = words.is_some_and(|words| words.contains("not have permission"));
    let (kind, cure) = match (reply.status.as_u16(), error["code"].as_u64()) {
        (429, _) | (_, Some(971 | 7429 | 10429)) => {
            let cure = "use an account-owned token, run fewer candidates, or raise --ttl";
            let mut failure = reply.failure_as(FailureKind::Transient, words, cure);
            failure.retry_after.get_or_insert(Duration::from_secs(5));
            return Err(failure);
        }
        (401, _) | (_, Some(6003 | 9106 | 10000)) => (FailureKind::Denied, TOKEN_CURE),
        (403, _) | (_, Some(7403)) => (FailureKind::Denied, PERMISSION_CURE),
        (_, Some(7500)) if lacks_permission => (FailureKind::Denied, PERMISSION_CURE),
        (_, Some(7003 | 7404)) => (FailureKind::Unusable, IDS_CURE),
        // This code covers platform faults as well as bad SQL.
        (_, Some(7500)) => (FailureKind::Transient, "check the database"),
        (200..300, _) => return Err(reply.unrecognized()),
        _ => return Err(reply.failure(words)),
    };
    Err(reply.failure_as(kind, words, cure))
}

impl Database for D1 {
    async fn run(&self, statement: &Statement) -> Answer<Vec<Row>> {
        let sql = statement.render(&DIALECT);
        let send = || self.send(statement.purpose, &sql, &statement.parameters);
        let mut reply = send().await?;
        if lacks_table(&reply) {
            if !statement.inserts {
                return Ok(vec![]);
            }
            let creation = format!("{CREATE_TABLE} WITHOUT ROWID");
            rows(&self.send(statement.purpose, &creation, &[]).await?)?;
            reply = send().await?;
        }
        Row::from_json(rows(&reply)?)
    }
}

/// D1 cannot notify, and requests are too scarce to poll, so it has no `watch`.
#[async_trait(?Send)]
impl Store for D1 {
    fn capabilities(&self) -> Capabilities {
        // The long TTL and the slow polls spare the rate limit.
        Capabilities {
            default_ttl: Duration::from_secs(60),
            poll_interval: Duration::from_secs(2),
            notifies: false,
            ..Capabilities::usual("D1")
        }
    }

    async fn get(&self, key: Key<'_>) -> Answer<Read> {
        self.get_row(key).await
    }

    async fn put(&self, key: Key<'_>, expected: Expected<'_>, write: &Write) -> Answer<Written> {
        if let Write::Win { .. } = write {
            self.keep_reserve(key.part)?;
        }
        self.put_row(key, expected, write).await
    }

    async fn list(&self, after: Option<&str>) -> Answer<Page> {
        self.list_rows(after).await
    }

    async fn audit(&self, _room: &str) -> Answer<Vec<String>> {
        rows(&self.send(Purpose::Read, "SELECT 1", &[]).await?)?;
        if self.rate_limit_pause().is_zero() {
            return Ok(vec![]);
        }
        Ok(vec![shortage_finding()])
    }

    async fn require_safe(&self, part: Part) -> Answer<()> {
        self.keep_reserve(part)
    }

    fn rate_limit_pause(&self) -> Duration {
        self.short_until
            .get()
            .map_or(Duration::ZERO, |until| until - clock::now())
    }
}
