//! The files that give a whole host its settings, since a shell, cron and systemd share no variables.

use crate::core::text::excerpt;
use crate::sys::input;
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

pub const CONFIG_FILE: &str = "/etc/lead-exec/config";
/// The only one that release 0.1 reads.
pub const ENDPOINT_FILE: &str = "/etc/lead-exec/endpoint";
const LARGEST: u64 = 64 * 1024;

/// Every variable that we read, but for `LEAD_EXEC_CONFIG`, which names the file.
pub const VARIABLES: [&str; 13] = [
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
    "LEAD_EXEC_KUBERNETES_API",
    "LEAD_EXEC_D1_API",
];

#[derive(Debug, PartialEq)]
pub struct ConfigFile {
    pub path: PathBuf,
    /// None is empty.
    pub values: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

impl ConfigFile {
    /// `named` must exist. The usual one need not.
    pub fn load(named: Option<&Path>) -> Result<Option<Self>> {
        let path = named.unwrap_or(Path::new(CONFIG_FILE));
        if named.is_none() && is_absent(path) {
            return Ok(None);
        }
        Self::parse(path, &input::read_lines(path, LARGEST)?).map(Some)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let mut file = Self {
            path: path.to_owned(),
            values: BTreeMap::new(),
            warnings: vec![],
        };
        for (number, line) in meaningful_lines(text) {
            let place = format!("line {number} of {}", path.display());
            // The line itself may hold a secret.
            let (name, value) = assignment(line).with_context(|| format!("bad {place}"))?;
            if !VARIABLES.contains(&name.as_str()) {
                let name = excerpt(&name);
                file.warnings.push(format!(
                    "{place} sets {name}, which is no setting; correct it or remove it"
                ));
            } else if value.is_empty() {
                file.values.remove(&name);
            } else {
                file.values.insert(name, value);
            }
        }
        Ok(file)
    }
}

pub enum EndpointFile {
    Absent,
    Empty,
    Holds(String),
}

impl EndpointFile {
    pub fn load() -> Result<Self> {
        let path = Path::new(ENDPOINT_FILE);
        if is_absent(path) {
            return Ok(Self::Absent);
        }
        let text = input::read_file(path, LARGEST)?;
        match meaningful_lines(&text)[..] {
            [] => Ok(Self::Empty),
            [(_, line)] => Ok(Self::Holds(line.to_owned())),
            ref lines => bail!(
                "{ENDPOINT_FILE} has {} lines; keep only the one with the endpoint",
                lines.len()
            ),
        }
    }
}

/// A file that is there but cannot be read is an error, as going on without it would split the fleet.
fn is_absent(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// With their numbers, whichever way they end.
fn meaningful_lines(text: &str) -> Vec<(usize, &str)> {
    let lines = text
        .lines()
        .flat_map(|line| line.split('\r'))
        .map(str::trim);
    let is_meaningful =
        |(_, line): &(usize, &str)| !line.is_empty() && !line.starts_with(['#', ';']);
    (1..).zip(lines).filter(is_meaningful).collect()
}

fn assignment(line: &str) -> Result<(String, String)> {
    const FORM: &str = "write each line as LEAD_EXEC_NAME=value";
    let line = match line.split_once(char::is_whitespace) {
        Some(("export", rest)) => rest,
        _ => line,
    };
    let (name, value) = line.split_once('=').context(FORM)?;
    let name = name.trim();
    ensure!(
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
        FORM
    );
    Ok((name.to_uppercase(), unquote(value)?.trim().to_owned()))
}

/// As a shell would read it, but nothing is expanded, and spaces need no quotes.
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
