//! Settings that several commands share, from options, variables and files.

use super::options::{Connection, Room};
use super::values;
use crate::core::text::{excerpt, tidy};
use crate::net::{Credentials, Token, tls};
use crate::store::Backend;
use crate::store::endpoint::Endpoint;
use crate::store::redaction::without_password;
use crate::sys::input::variable;
use crate::sys::{inherited, input};
use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// A file, because a shell, cron and systemd share no variables.
const ENDPOINT_FILE: &str = "/etc/lead-exec/endpoint";

pub fn room(option: &Room) -> Result<String> {
    let room = or_variable(option.room.clone(), "LEAD_EXEC_ROOM")?;
    values::name(
        "--room",
        &room.context("no room is named; give --room NAME or set LEAD_EXEC_ROOM")?,
    )
}

pub fn or_variable<T: From<String>>(option: Option<T>, name: &str) -> Result<Option<T>> {
    match option {
        Some(value) => Ok(Some(value)),
        None => Ok(variable(name)?.map(T::from)),
    }
}

/// As [`or_variable`], for a value that must be parsed.
pub fn or_parsed<T>(
    option: Option<T>,
    name: &str,
    parse: fn(&str) -> Result<T>,
) -> Result<Option<T>> {
    match (option, variable(name)?) {
        (None, Some(text)) => parse(&text)
            .map(Some)
            .with_context(|| format!("bad {name} '{}'", excerpt(&text))),
        (option, _) => Ok(option),
    }
}

/// Where the election is held, and how we get in.
pub struct StoreConfig {
    pub endpoint: Endpoint,
    /// Nobody chose the endpoint.
    pub is_default: bool,
    /// The endpoint, for messages.
    pub label: String,
    credentials: Credentials,
}

impl StoreConfig {
    pub fn resolve(options: &Connection) -> Result<Self> {
        let ours = std::env::args_os()
            .take_while(|word| word != "--")
            .filter_map(|word| word.into_string().ok());
        for url in ours.filter(|word| word.contains("://") && without_password(word) != *word) {
            inherited::conceal_argument(&url, &without_password(&url));
        }
        let chosen = match or_variable(options.endpoint.clone(), "LEAD_EXEC_ENDPOINT")? {
            Some(text) => Some((Endpoint::parse(&text)?, text)),
            None => endpoint_from_file(Path::new(ENDPOINT_FILE))?,
        };
        let is_default = chosen.is_none();
        ensure!(
            !(is_default && std::process::id() == 1),
            "no endpoint is set, and in a container the default would make every replica a leader; set --endpoint or LEAD_EXEC_ENDPOINT"
        );
        let token = match or_variable(options.token_file.clone(), "LEAD_EXEC_TOKEN_FILE")? {
            Some(path) => Some(token_from_file(path)?),
            None => variable("LEAD_EXEC_TOKEN")?.map(Token::Value),
        };
        token.as_ref().map(Token::load).transpose()?;
        let tls = tls::Files {
            ca: or_variable(options.ca_file.clone(), "LEAD_EXEC_CA_FILE")?,
            cert: or_variable(options.cert_file.clone(), "LEAD_EXEC_CERT_FILE")?,
            key: or_variable(options.key_file.clone(), "LEAD_EXEC_KEY_FILE")?,
        };
        let (endpoint, text) = match chosen {
            Some(chosen) => chosen,
            None => (Endpoint::parse("local")?, "local".to_owned()),
        };
        Ok(Self {
            endpoint,
            is_default,
            label: without_password(tidy(&text)),
            credentials: Credentials { token, tls },
        })
    }

    pub fn open(&self) -> Result<Rc<dyn Backend>> {
        self.endpoint.open(self.credentials.clone())
    }
}

/// A file that is there but cannot be read is an error: the default would split the fleet.
fn endpoint_from_file(path: &Path) -> Result<Option<(Endpoint, String)>> {
    if path
        .symlink_metadata()
        .is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
    {
        return Ok(None);
    }
    let text = input::read_file(path, 64 * 1024)?;
    let lines: Vec<_> = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect();
    match lines[..] {
        [] => Ok(None),
        [line] => Endpoint::parse(line)
            .map(|endpoint| Some((endpoint, line.to_owned())))
            .with_context(|| format!("in {}", path.display())),
        _ => bail!(
            "{} has {} lines; keep only the one with the endpoint",
            path.display(),
            lines.len()
        ),
    }
}

/// A pipe, as from `<(command)`, can be read only once.
fn token_from_file(path: PathBuf) -> Result<Token> {
    if path.is_file() {
        Ok(Token::File(path))
    } else {
        Token::File(path).load().map(Token::Value)
    }
}
