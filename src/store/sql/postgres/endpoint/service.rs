//! `service=NAME`: settings from libpq's connection service file.

use super::syntax::Pairs;
use crate::core::text::excerpt;
use crate::sys::input::{self, variable};
use anyhow::{Context, Result, bail};
use std::path::PathBuf;

const LARGEST_FILE: u64 = 1024 * 1024;
/// Where libpq looks depends on its build: these are Debian's and Red Hat's folders.
const SYSTEM_FOLDERS: [&str; 2] = ["/etc/postgresql-common", "/etc/sysconfig/pgsql"];

pub fn read(service: &str) -> Result<Pairs> {
    for path in files()? {
        if !path.exists() {
            continue;
        }
        let text = input::read_file(&path, LARGEST_FILE)?;
        let found = section(&text, service).with_context(|| format!("in {}", path.display()))?;
        if let Some(pairs) = found {
            return Ok(pairs);
        }
    }
    bail!(
        "no service is called '{}'; add it to ~/.pg_service.conf, or set PGSERVICEFILE",
        excerpt(service)
    )
}

fn files() -> Result<Vec<PathBuf>> {
    let own = match variable("PGSERVICEFILE")? {
        Some(path) => {
            // The system's file might name another server.
            std::fs::metadata(&path).with_context(|| format!("cannot read {path}"))?;
            Some(path.into())
        }
        None => input::home().map(|home| home.join(".pg_service.conf")),
    };
    let folders = match variable("PGSYSCONFDIR")? {
        Some(folder) => vec![PathBuf::from(folder)],
        None => SYSTEM_FOLDERS.map(PathBuf::from).into(),
    };
    let shared = folders.iter().map(|folder| folder.join("pg_service.conf"));
    Ok(own.into_iter().chain(shared).collect())
}

fn section(text: &str, service: &str) -> Result<Option<Pairs>> {
    let header = format!("[{service}]");
    let mut lines = text.split(['\n', '\r']).map(str::trim);
    if !lines.any(|line| line.starts_with(&header)) {
        return Ok(None);
    }
    let mut pairs = vec![];
    for line in lines.take_while(|line| !line.starts_with('[')) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (name, value) = line.split_once('=').context("a line is not name=value")?;
        pairs.push((name.trim().to_owned(), value.trim().to_owned()));
    }
    // In this file the first of two counts.
    pairs.reverse();
    Ok(Some(pairs))
}
