//! Finding and merging kubeconfig files, as kubectl does.

use super::yaml;
use crate::net::tls::Pem;
use crate::sys::files::folder_of;
use crate::sys::input;
use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 4 * 1024 * 1024;

/// In order of precedence.
pub struct Files(Vec<File>);

struct File {
    path: PathBuf,
    content: Value,
}

/// A cluster, a user or a context, or a part of one.
#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub fields: &'a Value,
    /// Its relative paths start from this file's folder.
    file: &'a Path,
}

impl Files {
    /// Those of `KUBECONFIG` that exist, else `~/.kube/config`.
    pub fn load() -> Result<Self> {
        let paths: Vec<PathBuf> = match input::variable("KUBECONFIG")? {
            Some(list) => list.split(':').filter_map(listed_path).collect(),
            None => Vec::from_iter(listed_path("~/.kube/config")),
        };
        let mut files = vec![];
        // One that we may not look at is read, so that its error is told.
        for path in paths
            .iter()
            .filter(|path| path.try_exists().unwrap_or(true))
        {
            files.push(File::read(path)?);
        }
        let paths: Vec<_> = paths
            .iter()
            .map(|path| path.display().to_string())
            .collect();
        ensure!(
            !files.is_empty(),
            "this is not a pod, and there is no kubeconfig at '{}'; \
             set KUBECONFIG or LEAD_EXEC_KUBERNETES_API",
            paths.join(":")
        );
        Ok(Self(files))
    }

    pub fn current_context(&self) -> Option<&str> {
        let mut files = self.0.iter();
        files.find_map(|file| file.section(&file.content).text("current-context"))
    }

    /// `kind` is `cluster`, `user` or `context`. The first file that has the name wins.
    pub fn find(&self, kind: &str, name: &str) -> Result<Section<'_>> {
        for file in &self.0 {
            let entries = file.content[format!("{kind}s")].as_array();
            let mut entries = entries.into_iter().flatten();
            if let Some(entry) = entries.rfind(|entry| entry["name"] == name) {
                return Ok(file.section(&entry[kind]));
            }
        }
        anyhow::bail!("the kubeconfig has no {kind} '{name}'; see 'kubectl config get-{kind}s'")
    }
}

/// systemd, cron and Docker do not expand a tilde.
fn listed_path(entry: &str) -> Option<PathBuf> {
    match entry.trim() {
        "" => None,
        entry => match entry.strip_prefix("~/") {
            Some(rest) => Some(input::home()?.join(rest)),
            None => Some(entry.into()),
        },
    }
}

impl File {
    fn read(path: &Path) -> Result<Self> {
        let text = input::read_file(path, LARGEST_FILE)?;
        let content = parse(&text)
            .with_context(|| format!("cannot use the kubeconfig {}", path.display()))?;
        Ok(Self {
            path: std::path::absolute(path)?,
            content,
        })
    }

    fn section<'a>(&'a self, fields: &'a Value) -> Section<'a> {
        Section {
            fields,
            file: &self.path,
        }
    }
}

fn parse(text: &str) -> Result<Value> {
    // JSON is nearly YAML, but may be indented with tabs.
    let content = serde_json::from_str(text).or_else(|_| yaml::parse(text))?;
    ensure!(
        matches!(content, Value::Object(_) | Value::Null),
        "it has no clusters, users or contexts; name another in KUBECONFIG"
    );
    Ok(content)
}

impl<'a> Section<'a> {
    pub fn part(self, name: &str) -> Option<Self> {
        let fields = &self.fields[name];
        fields.is_object().then_some(Self { fields, ..self })
    }

    /// An empty one counts as absent.
    pub fn text(self, name: &str) -> Option<&'a str> {
        let text = self.fields[name].as_str()?.trim();
        (!text.is_empty()).then_some(text)
    }

    pub fn list(self, name: &str) -> &'a [Value] {
        self.fields[name].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn flag(self, name: &str) -> bool {
        let is_yes = |text: &str| matches!(&*text.to_lowercase(), "true" | "yes" | "on" | "y");
        self.fields[name] == true || self.text(name).is_some_and(is_yes)
    }

    pub fn path(self, name: &str) -> Option<PathBuf> {
        Some(folder_of(self.file).join(self.text(name)?))
    }

    /// The field `NAME-data`, else the file that `NAME` names.
    pub fn pem(self, name: &str) -> Result<Option<Pem>> {
        let Some(data) = self.text(&format!("{name}-data")) else {
            return Ok(self.path(name).map(Pem::File));
        };
        let origin = format!("{name}-data in {}", self.file.display());
        let data: String = data.split_whitespace().collect();
        let bytes = BASE64_STANDARD.decode(data).ok();
        let bytes = bytes.with_context(|| format!("{origin} is not base64; copy it again"))?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        Ok(Some(Pem::Text { origin, text }))
    }
}
