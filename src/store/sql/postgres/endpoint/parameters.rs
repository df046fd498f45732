//! libpq's parameters. Each is taken and obeyed, ignored as harmless, or refused by name.

use super::service;
use super::syntax::Pairs;
use crate::store::url::UnknownParameter;
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;

/// Ignoring these changes neither the server that we reach, nor how safely.
const HARMLESS: [&str; 10] = [
    "client_encoding",
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    // Only the primary will do, whichever host is tried first.
    "load_balance_hosts",
    "max_protocol_version",
    "sslcompression",
    "sslkeylogfile",
    // An encrypted key is refused when it is read.
    "sslpassword",
    "fallback_application_name",
];

/// What we cannot do: the name, the values that ask for nothing, and the cure.
const UNSUPPORTED: [(&str, &[&str], &str); 13] = [
    ("gssencmode", &["disable", "prefer", "allow"], USE_TLS),
    ("min_protocol_version", &["3.0"], "leave it out"),
    ("oauth_client_id", &[], USE_PASSWORD),
    ("oauth_client_secret", &[], USE_PASSWORD),
    ("oauth_issuer", &[], USE_PASSWORD),
    ("oauth_scope", &[], USE_PASSWORD),
    ("replication", &["0", "false", "no", "off"], "leave it out"),
    ("require_auth", &[], "use channel_binding=require"),
    (
        "requirepeer",
        &[],
        "keep others from writing to the socket's folder",
    ),
    ("scram_client_key", &[], USE_PASSWORD),
    ("scram_server_key", &[], USE_PASSWORD),
    ("sslcrl", &[], NO_REVOCATION),
    ("sslcrldir", &[], NO_REVOCATION),
];
const USE_TLS: &str = "use sslmode=verify-full";
const USE_PASSWORD: &str = "use a password or a client certificate";
const NO_REVOCATION: &str = "leave it out if revoked certificates need not be refused";

/// The parameters that have not been taken yet. No value is empty.
pub struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub fn new(pairs: Pairs) -> Result<Self> {
        let mut parameters = Self(BTreeMap::new());
        parameters.extend(pairs)?;
        if let Some(name) = parameters.take("service") {
            let explicit = std::mem::take(&mut parameters.0);
            parameters.extend(service::read(&name)?)?;
            parameters.0.extend(explicit);
        }
        Ok(parameters)
    }

    fn extend(&mut self, pairs: Pairs) -> Result<()> {
        for (name, value) in pairs {
            ensure!(!value.contains('\0'), "no part of it may hold %00");
            match (name.as_str(), value.as_str()) {
                (_, "") | ("requiressl", "0") => None,
                ("requiressl", _) => self.0.insert("sslmode".into(), "require".into()),
                _ => self.0.insert(name, value),
            };
        }
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// Zero and less mean the default, as in libpq.
    pub fn take_positive(&mut self, name: &str) -> Result<Option<u32>> {
        let Some(text) = self.take(name) else {
            return Ok(None);
        };
        let number: Option<i32> = text.trim().parse().ok();
        let number = number.with_context(|| format!("{name} must be a whole number"))?;
        Ok(u32::try_from(number).ok().filter(|number| *number > 0))
    }

    pub fn take_choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let text = self.take(name);
        text.map(|text| choose(name, &text, choices)).transpose()
    }

    /// Refuses the parameters that nobody took, unless they are harmless.
    pub fn finish(self) -> Result<()> {
        for (name, value) in &self.0 {
            match UNSUPPORTED.iter().find(|(listed, ..)| listed == name) {
                Some((_, idle, _)) if idle.contains(&&*value.to_lowercase()) => {}
                Some((.., cure)) => {
                    bail!("{name} asks for what lead-exec cannot do; {cure}")
                }
                None if HARMLESS.contains(&name.as_str()) => {}
                None => bail!(UnknownParameter {
                    name: name.clone(),
                    cure: "check its spelling, or leave it out"
                }),
            }
        }
        Ok(())
    }
}

pub fn choose<T: Copy>(name: &str, text: &str, choices: &[(&str, T)]) -> Result<T> {
    let mut listed = choices.iter();
    let found = listed.find(|(word, _)| word.eq_ignore_ascii_case(text));
    let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
    let (_, choice) = found.with_context(|| format!("{name} must be {}", words.join(" or ")))?;
    Ok(*choice)
}
