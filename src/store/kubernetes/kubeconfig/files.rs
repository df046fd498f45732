//! Finding and merging kubeconfig files, as kubectl does.

use super::format::{Config, Named};
use crate::net::tls::Pem;
use crate::sys::files::folder_of;
use crate::sys::input;
use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 4 * 1024 * 1024;

/// In order of precedence.
pub struct Files(Vec<File>);

pub struct File {
    path: PathBuf,
    config: Config,
}

impl Files {
    /// Those of `KUBECONFIG` that exist, else `~/.kube/config`.
    pub fn load() -> Result<Self> {
        let list = input::variable("KUBECONFIG")?;
        let list = list.as_deref().unwrap_or("~/.kube/config");
        let entries = list.split(':').map(str::trim);
        let paths = entries.filter(|entry| !entry.is_empty());
        // A file that we may not look at is read, so that its error is told.
        let paths = paths
            .filter_map(input::expand_home)
            .filter(|path| path.try_exists().unwrap_or(true));
        let files: Vec<_> = paths.map(File::read).collect::<Result<_>>()?;
        ensure!(
            !files.is_empty(),
            "there is no kubeconfig at '{list}'; set KUBECONFIG or LEAD_EXEC_KUBERNETES_API, or \
             for a pod's own cluster unset KUBECONFIG"
        );
        Ok(Self(files))
    }

    pub fn current_context(&self) -> Option<&str> {
        let mut files = self.0.iter();
        files.find_map(|file| file.config.current_context.given())
    }

    /// `kind` is `cluster`, `user` or `context`. The first file that has the name wins.
    pub fn find<T>(
        &self,
        kind: &str,
        name: &str,
        list: fn(&Config) -> &Option<Vec<Named<T>>>,
    ) -> Result<(&T, &File)> {
        for file in &self.0 {
            let mut entries = list(&file.config).iter().flatten();
            if let Some(entry) = entries.rfind(|entry| entry.name.given() == Some(name)) {
                return Ok((&entry.value, file));
            }
        }
        bail!("the kubeconfig has no {kind} '{name}'; see 'kubectl config get-{kind}s'")
    }
}

impl File {
    fn read(path: PathBuf) -> Result<Self> {
        let text = input::read_file(&path, LARGEST_FILE)?;
        let config = parse(&text)
            .with_context(|| format!("cannot use the kubeconfig {}", path.display()))?;
        Ok(Self {
            path: std::path::absolute(path)?,
            config,
        })
    }

    /// Relative paths start from the file's folder.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        folder_of(&self.path).join(path)
    }

    /// The field `NAME-data`, else the file that `NAME` names.
    pub fn pem(&self, name: &str, data: Option<&str>, path: Option<&str>) -> Result<Option<Pem>> {
        let Some(data) = data else {
            return Ok(path.map(|path| Pem::File(self.resolve(path))));
        };
        let origin = format!("{name}-data in {}", self.path.display());
        let data: String = data.split_whitespace().collect();
        let bytes = BASE64_STANDARD.decode(data).ok();
        let bytes = bytes.with_context(|| format!("{origin} is not base64; copy it again"))?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        Ok(Some(Pem::Text { origin, text }))
    }
}

/// The parser's own words are left out, since they quote the text, which holds secrets.
fn parse(text: &str) -> Result<Config> {
    let options = serde_saphyr::options! {
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
    };
    let config: Option<_> =
        serde_saphyr::from_str_with_options(text, options).map_err(|error| {
            let line = error.location().map_or(1, |place| place.line());
            match error.budget_breach() {
                Some(_) => anyhow!("it is nested too deep, or its aliases expand too far"),
                None => {
                    anyhow!("line {line} is not valid YAML, or not what a kubeconfig has there")
                }
            }
        })?;
    Ok(config.unwrap_or_default())
}
