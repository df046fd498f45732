//! Settings that several commands share. An option comes first, then a variable, then the files.

use super::config_file::{CONFIG_FILE, ConfigFile, ENDPOINT_FILE, EndpointFile};
use super::options::{Connection, Room};
use super::values;
use crate::core::report::Report;
use crate::core::text::{excerpt, tidy};
use crate::net::{Credentials, Token, tls};
use crate::store::Backend;
use crate::store::endpoint::Endpoint;
use crate::store::redaction::without_password;
use crate::sys::input::{environment_variable, variable};
use crate::sys::{inherited, input};
use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};
use std::rc::Rc;

const ENDPOINT: &str = "LEAD_EXEC_ENDPOINT";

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
    /// The endpoint, for messages.
    pub label: String,
    pub origin: Origin,
    pub file: Option<ConfigFile>,
    credentials: Credentials,
}

/// Where the endpoint came from.
pub enum Origin {
    Option,
    Variable,
    File(PathBuf),
    /// Nobody chose one, though there may be a file that was meant to.
    Default {
        empty_file: Option<PathBuf>,
    },
}

impl StoreConfig {
    /// It also makes the config file's values known, so call it before any other setting is read.
    pub fn resolve(options: &Connection) -> Result<Self> {
        conceal_passwords();
        let named = or_variable(options.config.clone(), "LEAD_EXEC_CONFIG")?;
        let file = ConfigFile::load(named.as_deref())?;
        if let Some(file) = &file {
            input::configure(file.values.clone());
        }
        let (text, origin) = choose_endpoint(options, file.as_ref())?;
        let endpoint = match (&origin, named) {
            (Origin::Default { .. }, Some(path)) => bail!(
                "{} sets no {ENDPOINT}; add it there, or give --endpoint",
                path.display()
            ),
            (Origin::Default { .. }, None) if std::process::id() == 1 => bail!(
                "no endpoint is set, and in a container the default would make every replica \
                 a leader; set --endpoint or {ENDPOINT}"
            ),
            (Origin::File(path), _) => {
                Endpoint::parse(&text).with_context(|| format!("in {}", path.display()))?
            }
            _ => Endpoint::parse(&text)?,
        };
        let tls = tls::Files {
            ca: or_variable(options.ca_file.clone(), "LEAD_EXEC_CA_FILE")?,
            cert: or_variable(options.cert_file.clone(), "LEAD_EXEC_CERT_FILE")?,
            key: or_variable(options.key_file.clone(), "LEAD_EXEC_KEY_FILE")?,
        };
        let credentials = Credentials {
            token: token(options)?,
            tls,
        };
        Ok(Self {
            label: label(&endpoint, &text),
            endpoint,
            origin,
            file,
            credentials,
        })
    }

    pub fn open(&self) -> Result<Rc<dyn Backend>> {
        self.endpoint.open(self.credentials.clone())
    }

    /// What every command must say of these settings.
    pub fn reports(&self) -> Vec<Report> {
        let of_file = self.file.iter().flat_map(|file| &file.warnings);
        let mut reports: Vec<_> = of_file.cloned().map(Report::Warning).collect();
        if let Origin::Default { empty_file } = &self.origin {
            let empty_file = empty_file.as_ref().map(|path| path.display().to_string());
            reports.push(Report::NoEndpoint { empty_file });
        }
        reports
    }
}

/// `kubernetes://` alone would hide which cluster a kubeconfig has chosen.
fn label(endpoint: &Endpoint, text: &str) -> String {
    match endpoint {
        Endpoint::Kubernetes(address) if let Some(context) = &address.context => {
            format!("kubernetes://{}?context={context}", address.namespace)
        }
        _ => without_password(tidy(text)),
    }
}

/// Keeps them from what `ps` shows.
fn conceal_passwords() {
    let ours = std::env::args_os().take_while(|word| word != "--");
    for word in ours.filter_map(|word| word.into_string().ok()) {
        let harmless = without_password(&word);
        if harmless != word {
            inherited::conceal_argument(&word, &harmless);
        }
    }
}

fn choose_endpoint(options: &Connection, file: Option<&ConfigFile>) -> Result<(String, Origin)> {
    if let Some(text) = &options.endpoint {
        return Ok((text.clone(), Origin::Option));
    }
    if let Some(text) = environment_variable(ENDPOINT)? {
        return Ok((text, Origin::Variable));
    }
    let configured = file.and_then(|file| Some((file.values.get(ENDPOINT)?, &file.path)));
    match (configured, EndpointFile::load()?) {
        (Some((text, path)), old) => {
            ensure!(
                !matches!(old, EndpointFile::Holds(other) if !is_same_endpoint(text, &other)),
                "{} and {ENDPOINT_FILE} name different endpoints, and older releases read only \
                 the second; make them agree",
                path.display()
            );
            Ok((text.clone(), Origin::File(path.clone())))
        }
        (None, EndpointFile::Holds(text)) => Ok((text, Origin::File(ENDPOINT_FILE.into()))),
        (None, old) => {
            let empty_file = match old {
                EndpointFile::Empty => Some(Path::new(ENDPOINT_FILE)),
                _ => file.map(|_| Path::new(CONFIG_FILE)),
            };
            Ok((
                "local".to_owned(),
                Origin::Default {
                    empty_file: empty_file.map(Into::into),
                },
            ))
        }
    }
}

fn is_same_endpoint(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|text| {
        let text = without_password(text);
        let (scheme, rest) = text.split_once(':').unwrap_or((&text, ""));
        format!("{}:{}", scheme.to_lowercase(), rest.trim_end_matches('/'))
    });
    one == other
}

/// A token in the environment comes before a token file that only the config file names.
fn token(options: &Connection) -> Result<Option<Token>> {
    let from = |lookup: fn(&str) -> Result<Option<String>>| -> Result<Option<Token>> {
        match lookup("LEAD_EXEC_TOKEN_FILE")? {
            Some(path) => Ok(Some(Token::File(path.into()))),
            None => Ok(lookup("LEAD_EXEC_TOKEN")?.map(Token::Value)),
        }
    };
    let token = match &options.token_file {
        Some(path) => Some(Token::File(path.clone())),
        None => from(environment_variable)?.or(from(variable)?),
    };
    token.as_ref().map(Token::load).transpose()?;
    Ok(token)
}
