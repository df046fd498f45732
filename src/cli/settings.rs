//! Settings that several commands share. An option comes first, then a variable, then the file.

use super::config_file::{CONFIG_FILE, ConfigFile};
use super::options::Connection;
use super::output::complain;
use super::values::{self, or_variable};
use crate::core::exit::{Exit, Fatal};
use crate::core::report::{PASSWORD_WITHHELD, Report};
use crate::core::text::tidy;
use crate::net::{Credentials, Token, tls};
use crate::store::Store;
use crate::store::endpoint::Endpoint;
use crate::store::redaction::{has_password, with_word_as_user, without_password};
use crate::sys::input::{environment_variable, variable};
use crate::sys::{inherited, input};
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::rc::Rc;

const ENDPOINT: &str = "LEAD_EXEC_ENDPOINT";
/// Set for a job from whose environment we have taken the store's password.
const WITHHELD: &str = "LEASE_PASSWORD_WITHHELD";

pub fn room(given: Option<String>) -> Result<String> {
    let room = or_variable(given, "LEAD_EXEC_ROOM")?;
    values::name(
        "--room",
        &room.context("no room is named; give --room NAME or set LEAD_EXEC_ROOM")?,
    )
}

/// Where the election is held, and how we get in.
pub struct StoreConfig {
    pub endpoint: Endpoint,
    /// The endpoint, for messages.
    pub label: String,
    pub origin: Origin,
    pub file: Option<ConfigFile>,
    /// We run inside a job that was not given the password, and have none of our own.
    pub is_password_withheld: bool,
    credentials: Credentials,
}

/// Where the endpoint came from.
pub enum Origin {
    Option,
    Variable,
    File(PathBuf),
}

impl StoreConfig {
    /// This also makes the config file's values known, so call it before any other setting is read.
    pub fn resolve(options: &Connection) -> Result<Self, Fatal> {
        conceal_passwords();
        Self::with_file(options, load_file(options).map_err(Fatal::usage)?)
    }

    /// As `resolve`, with a config file that has been read already.
    pub fn with_file(options: &Connection, file: Option<ConfigFile>) -> Result<Self, Fatal> {
        if let Some(file) = &file {
            input::configure(file.values.clone());
        }
        let chosen = choose_endpoint(options, file.as_ref()).map_err(Fatal::usage)?;
        let (text, origin) = chosen.ok_or_else(|| refuse_unnamed_store(file.as_ref()))?;
        Self::new(options, &text, origin, file).map_err(Fatal::usage)
    }

    fn new(
        options: &Connection,
        text: &str,
        origin: Origin,
        file: Option<ConfigFile>,
    ) -> Result<Self> {
        let endpoint = match &origin {
            Origin::File(path) => {
                Endpoint::parse(text).with_context(|| format!("in {}", path.display()))?
            }
            Origin::Option | Origin::Variable => Endpoint::parse(text)?,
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
        let is_password_given = credentials.token.is_some() || has_password(tidy(text));
        Ok(Self {
            label: label(&endpoint, text),
            endpoint,
            origin,
            file,
            is_password_withheld: !is_password_given && environment_variable(WITHHELD)?.is_some(),
            credentials,
        })
    }

    pub fn open(&self) -> Result<Rc<dyn Store>, Fatal> {
        let opened = self.endpoint.open(self.credentials.clone());
        opened.map_err(|error| self.explain(Fatal::usage(error)))
    }

    /// Adds to an error about credentials that an outer lead-exec has withheld them.
    pub fn explain(&self, mut fatal: Fatal) -> Fatal {
        let wants_password = fatal.exit == Exit::DENIED || fatal.message.contains("--token-file");
        if wants_password && self.is_password_withheld {
            fatal.message += PASSWORD_WITHHELD;
        }
        fatal
    }

    /// The warnings that every command must give about these settings.
    pub fn reports(&self) -> Vec<Report> {
        let warnings = self.file.iter().flat_map(|file| &file.warnings);
        warnings.cloned().map(Report::Warning).collect()
    }
}

/// The changes to a job's environment that keep the store's password from it.
pub fn withhold_password() -> Result<Vec<(&'static str, Option<String>)>> {
    let mut changes = vec![];
    // `Program` removes the token.
    let mut is_withheld = environment_variable("LEAD_EXEC_TOKEN")?.is_some();
    if let Some(typed) = environment_variable(ENDPOINT)? {
        let endpoint = match variable("LEAD_EXEC_TOKEN_FILE")? {
            Some(_) => with_word_as_user(&typed),
            None => typed.clone(),
        };
        is_withheld |= has_password(&endpoint);
        let harmless = without_password(&endpoint);
        if harmless != typed {
            changes.push((ENDPOINT, Some(harmless)));
        }
    }
    if is_withheld {
        changes.push((WITHHELD, Some("1".to_owned())));
    }
    Ok(changes)
}

pub fn load_file(options: &Connection) -> Result<Option<ConfigFile>> {
    let named = or_variable(options.config.clone(), "LEAD_EXEC_CONFIG")?;
    ConfigFile::load(named.as_deref())
}

/// There is no default store: a host that had lost its settings would run every job by itself.
fn refuse_unnamed_store(file: Option<&ConfigFile>) -> Fatal {
    complain("no store is named; to elect on this host alone, add: -e local");
    let path = file.map_or(CONFIG_FILE.into(), |file| file.path.to_string_lossy());
    Fatal::usage(format!(
        "for a fleet, set {ENDPOINT}=postgres://... (or another store) in the crontab, \
         the environment or {path}"
    ))
}

/// The endpoint as messages show it. `kubernetes://` alone would hide which cluster a kubeconfig
/// has chosen.
fn label(endpoint: &Endpoint, text: &str) -> String {
    match endpoint {
        Endpoint::Kubernetes(address) if let Some(context) = &address.context => {
            format!("kubernetes://{}?context={context}", address.namespace)
        }
        _ => without_password(tidy(text)),
    }
}

/// Takes the passwords in our arguments out of what `ps` shows.
fn conceal_passwords() {
    let ours = std::env::args_os().take_while(|word| word != "--");
    for word in ours.filter_map(|word| word.into_string().ok()) {
        let harmless = without_password(&word);
        if harmless != word {
            inherited::conceal_argument(&word, &harmless);
        }
    }
}

fn choose_endpoint(
    options: &Connection,
    file: Option<&ConfigFile>,
) -> Result<Option<(String, Origin)>> {
    if let Some(text) = &options.endpoint {
        return Ok(Some((text.clone(), Origin::Option)));
    }
    if let Some(text) = environment_variable(ENDPOINT)? {
        return Ok(Some((text, Origin::Variable)));
    }
    Ok(file.and_then(|file| {
        let text = file.values.get(ENDPOINT)?;
        Some((text.clone(), Origin::File(file.path.clone())))
    }))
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
