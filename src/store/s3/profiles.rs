//! The AWS tools' two files, which aws-config parses. We read them, as people save them.

use crate::core::failure::{Answer, Failure};
use crate::net::helper::{Helper, parse_time};
use crate::sys::input::{self, variable};
use anyhow::{Context, Result, anyhow, ensure};
use aws_config::profile::ProfileSet;
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_types::os_shim_internal::{Env, Fs};
use futures_util::FutureExt;
use std::time::SystemTime;

const LARGEST_FILE: u64 = 4 * 1024 * 1024;

pub struct Profiles {
    config: String,
    credentials: String,
    pub parsed: ProfileSet,
}

impl Profiles {
    /// Only the profile `default` may be missing.
    pub fn load(name: &str) -> Result<Self> {
        let mut profiles = Self {
            config: read("AWS_CONFIG_FILE", "~/.aws/config")?,
            credentials: read("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")?,
            parsed: ProfileSet::default(),
        };
        let (fs, env, files) = (Fs::real(), Env::real(), profiles.files());
        let parsing = aws_config::profile::load(&fs, &env, &files, Some(name.to_owned().into()));
        let parsed = parsing.now_or_never().expect("it has only text to read");
        profiles.parsed = parsed
            .map_err(|error| anyhow!(error))
            .context("cannot use ~/.aws/config and ~/.aws/credentials")?;
        ensure!(
            name == "default" || profiles.parsed.get_profile(name).is_some(),
            "there is no AWS profile '{name}'; check ~/.aws/config and ~/.aws/credentials"
        );
        Ok(profiles)
    }

    pub fn files(&self) -> EnvConfigFiles {
        EnvConfigFiles::builder()
            .with_contents(EnvConfigFileKind::Config, &self.config)
            .with_contents(EnvConfigFileKind::Credentials, &self.credentials)
            .build()
    }

    /// The profile that has no `source_profile` of its own, and its command, if it has one.
    fn process(&self) -> Option<(&str, &str)> {
        let sources = std::iter::successors(Some(self.parsed.selected_profile()), |name| {
            let profile = self.parsed.get_profile(name)?;
            profile.get("role_arn").and(profile.get("source_profile"))
        });
        // aws-config names a circle later.
        let name = sources.take(self.parsed.profiles().count() + 1).last()?;
        let profile = self.parsed.get_profile(name)?;
        let command = profile.get("credential_process")?;
        let has_keys = profile.get("aws_access_key_id").is_some();
        (!has_keys).then_some((name, command))
    }

    /// Replaces a `credential_process` by the keys that it prints, and says when they end.
    ///
    /// aws-config would run it with no time limit, and wait for a status that the job's driver takes.
    pub async fn run_process(&mut self) -> Answer<Option<SystemTime>> {
        let mut end = None;
        if let Some((name, command)) = self.process() {
            let helper = Helper {
                name: format!("the credential_process of the AWS profile '{name}'"),
                words: ["/bin/sh", "-c", command].map(Into::into).into(),
                variables: vec![],
                install_hint: None,
            };
            let answer = helper.run().await?;
            let field = |name: &str| answer[name].as_str().filter(|text| !text.contains('\n'));
            let Some((id, secret)) = field("AccessKeyId").zip(field("SecretAccessKey")) else {
                return Err(Failure::denied(format!(
                    "{} printed no keys; check it",
                    helper.name
                )));
            };
            let mut keys =
                format!("\n[{name}]\naws_access_key_id={id}\naws_secret_access_key={secret}");
            keys.extend(field("SessionToken").map(|token| format!("\naws_session_token={token}")));
            end = field("Expiration").and_then(parse_time);
            self.credentials += &keys;
        }
        for text in [&mut self.config, &mut self.credentials] {
            *text = text.replace("credential_process", "finished_process");
        }
        Ok(end)
    }
}

/// A missing file is an empty one.
fn read(path_variable: &str, usual_path: &str) -> Result<String> {
    let path = input::expand_home(variable(path_variable)?.as_deref().unwrap_or(usual_path));
    match path.filter(|path| path.exists()) {
        Some(path) => input::read_file(&path, LARGEST_FILE),
        None => Ok(String::new()),
    }
}
