//! The file that gives a whole host its settings, as a shell, cron and systemd share no variables.

use crate::core::text::excerpt;
use crate::sys::input;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

pub const CONFIG_FILE: &str = "/etc/lead-exec/config";
const LARGEST: u64 = 64 * 1024;
/// How the name of each of our settings begins.
pub const PREFIX: &str = "LEAD_EXEC_";

/// Every variable that we read, but for `LEAD_EXEC_CONFIG`, which names the file.
pub const VARIABLES: [&str; 14] = [
    "LEAD_EXEC_ENDPOINT",
    "LEAD_EXEC_ROOM",
    "LEAD_EXEC_ID",
    "LEAD_EXEC_TTL",
    "LEAD_EXEC_TOKEN",
    "LEAD_EXEC_TOKEN_FILE",
    "LEAD_EXEC_CA_FILE",
    "LEAD_EXEC_CERT_FILE",
    "LEAD_EXEC_KEY_FILE",
    "LEAD_EXEC_LOG_FORMAT",
    "LEAD_EXEC_LOG_FILE",
    "LEAD_EXEC_KEEP_OUTPUT",
    "LEAD_EXEC_KUBERNETES_API",
    "LEAD_EXEC_D1_API",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConfigFile {
    #[serde(skip)]
    pub path: PathBuf,
    /// The settings that have a value.
    pub values: BTreeMap<String, String>,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl ConfigFile {
    /// A file that the user `named` must exist. The default file need not.
    pub fn load(named: Option<&Path>) -> Result<Option<Self>> {
        let path = named.unwrap_or(Path::new(CONFIG_FILE));
        if named.is_none() && is_absent(path) {
            return Ok(None);
        }
        Self::parse(path, &input::read_lines(path, LARGEST)?).map(Some)
    }

    /// The file may be an application's `.env`, whose other variables are passed over.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let mut file = Self {
            path: path.to_owned(),
            values: BTreeMap::new(),
            warnings: vec![],
        };
        let lines = text.lines().flat_map(|line| line.split('\r'));
        let mut lines = (1..).zip(lines.map(str::trim));
        while let Some((number, line)) = lines.next() {
            if line.is_empty() || line.starts_with(['#', ';']) {
                continue;
            }
            // An error names the line and never shows it, as it may hold a secret.
            let place = format!("line {number} of {}", path.display());
            let later_lines = lines.by_ref().map(|(_, line)| line);
            let read = assignment(line).and_then(|(name, raw)| {
                if name.starts_with(PREFIX) {
                    file.set(&place, name, raw)
                } else {
                    skip_value(raw, later_lines)
                }
            });
            read.with_context(|| format!("bad {place}"))?;
        }
        Ok(file)
    }

    fn set(&mut self, place: &str, name: String, raw: &str) -> Result<()> {
        let value = unquote(raw)?.trim().to_owned();
        if !VARIABLES.contains(&name.as_str()) {
            let name = excerpt(&name);
            self.warnings.push(format!(
                "{place} sets {name}, which is no setting; correct it or remove it"
            ));
            return Ok(());
        }
        ensure!(
            name == "LEAD_EXEC_TOKEN" || !value.contains("${"),
            "{name} holds '${{', but nothing in this file is expanded; \
             write the value out, or set {name} in the environment"
        );
        if value.is_empty() {
            self.values.remove(&name);
        } else {
            self.values.insert(name, value);
        }
        Ok(())
    }
}

/// A file that exists but cannot be read is an error, as going on without it would split the fleet.
fn is_absent(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// The name in capitals, and the value as it is written.
fn assignment(line: &str) -> Result<(String, &str)> {
    let line = match line.split_once(char::is_whitespace) {
        Some(("export", rest)) => rest,
        _ => line,
    };
    // Docker takes a bare name for a variable to pass through.
    let (name, value) = line.split_once('=').unwrap_or((line, ""));
    let name = name.trim().to_uppercase();
    let is_ours = name.replace(['-', '.'], "_").starts_with(PREFIX);
    let is_in_name =
        |c: char| c.is_ascii_alphanumeric() || c == '_' || (!is_ours && "-.".contains(c));
    ensure!(
        !name.is_empty() && name.chars().all(is_in_name) && (!is_ours || line.contains('=')),
        "write each line as LEAD_EXEC_NAME=value"
    );
    Ok((name, value))
}

/// Passes over another program's value. In quotes it may span lines, as a private key does.
fn skip_value<'a>(raw: &str, later_lines: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut characters = raw.trim_start().chars();
    let Some(quote @ ('"' | '\'' | '`')) = characters.next() else {
        return Ok(());
    };
    let closes = |text: &str| text.replace("\\\\", "").replace("\\\"", "").contains(quote);
    // A stray quote must not swallow one of our settings.
    let is_ours = |line: &str| assignment(line).is_ok_and(|(name, _)| name.starts_with(PREFIX));
    let mut rest = later_lines.take_while(|line| !is_ours(line));
    ensure!(
        closes(characters.as_str()) || rest.any(closes),
        "its quote is not closed"
    );
    Ok(())
}

/// Reads a value as a shell would, but nothing is expanded, and spaces need no quotes.
fn unquote(raw: &str) -> Result<String> {
    let mut characters = raw.trim_start().chars();
    let Some(quote @ ('"' | '\'')) = characters.next() else {
        let comment = [" #", "\t#"]
            .iter()
            .filter_map(|start| raw.find(start))
            .min();
        return Ok(raw[..comment.unwrap_or(raw.len())].to_owned());
    };
    let mut value = String::new();
    loop {
        match characters.next().context("its quote is not closed")? {
            c if c == quote => break,
            '\\' if quote == '"' && characters.as_str().starts_with(['"', '\\', '$', '`']) => {
                value.extend(characters.next())
            }
            c => value.push(c),
        }
    }
    let rest = characters.as_str().trim_start();
    ensure!(
        rest.is_empty() || rest.starts_with('#'),
        "there is more after its closing quote"
    );
    Ok(value)
}
