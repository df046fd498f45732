//! Where the keys come from: the first of the AWS tools' places that is set up.

use super::issuers::Issuers;
use super::profiles::Profiles;
use super::settings::Settings;
use super::signature::ServiceClock;
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::core::text::excerpt;
use crate::net::Token;
use crate::net::credential_cache::{CredentialCache, Issued};
use crate::sys::input::{self, variable};
use anyhow::{Result, ensure};
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::{self, credentials::ImdsCredentialsProvider};
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, error::CredentialsError};
use aws_smithy_async::time::TimeSource;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Keys that do not end are looked up again after this, as their file may have been rotated.
const REREAD_AFTER: Duration = Duration::from_secs(60);
const NONE_FOUND: &str = "no AWS credentials were found; set AWS_ACCESS_KEY_ID and \
                          AWS_SECRET_ACCESS_KEY or AWS_PROFILE, or attach a role";

pub struct Source {
    /// `KEY_ID:SECRET`, or `KEY_ID:SECRET:SESSION_TOKEN`.
    token: Option<Token>,
    of_variables: Option<Credentials>,
    uses_web_identity: bool,
    settings: Settings,
    clock: ServiceClock,
    has_issued: AtomicBool,
}

impl Source {
    /// A profile that the endpoint has chosen comes before the variables.
    pub fn cache(
        token: Option<Token>,
        is_profile_chosen: bool,
        settings: &Settings,
        clock: &ServiceClock,
    ) -> Result<CredentialCache<Credentials>> {
        let source = Arc::new(Self {
            of_variables: match token {
                None if !is_profile_chosen => keys_in_variables()?,
                _ => None,
            },
            token,
            uses_web_identity: !is_profile_chosen
                && variable("AWS_WEB_IDENTITY_TOKEN_FILE")?.is_some(),
            settings: settings.clone(),
            clock: clock.clone(),
            has_issued: AtomicBool::default(),
        });
        let fetch = move || Arc::clone(&source).issue();
        Ok(CredentialCache::new(
            "the source of the AWS credentials",
            fetch,
        ))
    }

    async fn issue(self: Arc<Self>) -> Answer<Issued<Credentials>> {
        let keys = match (&self.token, &self.of_variables) {
            (Some(token), _) => keys_in_token(&token.current()?)?,
            (None, Some(keys)) => keys.clone(),
            (None, None) => self.search().await?,
        };
        self.has_issued.store(true, Ordering::Relaxed);
        let left = |end: std::time::SystemTime| end.duration_since(self.clock.now());
        let lifetime = keys.expiry().map(|end| left(end).unwrap_or_default());
        Ok(Issued::new(keys, lifetime).replaced_after(REREAD_AFTER))
    }

    async fn search(&self) -> Answer<Credentials> {
        let mut profiles = Profiles::load(&self.settings.profile).map_err(Failure::transient)?;
        let end = match self.uses_web_identity {
            true => None,
            false => profiles.run_process().await?,
        };
        let issuers = Issuers::new(&self.settings.files, &self.clock);
        let mut found = self.chain(&profiles, &issuers).provide_credentials().await;
        if found.is_err() && issuers.log().was_clock_off {
            found = self.chain(&profiles, &issuers).provide_credentials().await;
        }
        let mut keys = found.map_err(|error| self.failure(error, &issuers))?;
        *keys.expiry_mut() = keys.expiry().or(end);
        Ok(keys)
    }

    fn chain(&self, profiles: &Profiles, issuers: &Issuers) -> CredentialsProviderChain {
        // The election tries again, so these do not.
        let config = ProviderConfig::without_region()
            .with_region(Some(Region::new(self.settings.region.clone())))
            .with_use_fips(Some(self.settings.uses_fips))
            .with_use_dual_stack(Some(self.settings.uses_dual_stack))
            .with_behavior_version(Some(BehaviorVersion::latest()))
            .with_retry_config(RetryConfig::disabled())
            .with_time_source(self.clock.clone())
            .with_http_client(issuers.clone());
        if self.uses_web_identity {
            let provider = WebIdentityTokenCredentialsProvider::builder().configure(&config);
            return CredentialsProviderChain::first_try("web identity", provider.build());
        }
        let profile = ProfileFileCredentialsProvider::builder()
            .configure(&config)
            .profile_files(profiles.files())
            .profile_name(&self.settings.profile);
        let profile = CredentialsProviderChain::first_try("profile", profile.build());
        // A role that has no source must not be passed over for another identity.
        if profiles.parsed.get("role_arn").is_some() {
            return profile;
        }
        let container = EcsCredentialsProvider::builder().configure(&config);
        let client = imds::Client::builder().configure(&config).max_attempts(1);
        let instance = ImdsCredentialsProvider::builder().configure(&config);
        profile
            .or_else("container", container.build())
            .or_else("instance", instance.imds_client(client.build()).build())
    }

    fn failure(&self, error: CredentialsError, issuers: &Issuers) -> Failure {
        let mut log = issuers.log();
        let is_none_found = matches!(error, CredentialsError::CredentialsNotLoaded(_));
        match log.failure.take() {
            Some(mut failure) if is_none_found => {
                if !log.was_answered && !self.expects_instance_service() {
                    failure.kind = FailureKind::Denied;
                }
                let cause = failure.message.split(';').next().unwrap_or_default();
                failure.message = format!("{NONE_FOUND} (the instance service: {cause})");
                failure
            }
            Some(failure) => failure,
            None if is_none_found => Failure::denied(NONE_FOUND),
            None if log.was_answered => Failure::transient(
                "the issuer of the AWS credentials sent none; check the role and its trust policy",
            ),
            // What went wrong is in a file, which may be in the middle of its rotation.
            None => {
                let cause = excerpt(&format!("{:#}", anyhow::Error::from(error)));
                let message = format!(
                    "cannot get the AWS credentials: {}",
                    cause.replace('\n', " ")
                );
                match self.has_issued.load(Ordering::Relaxed) {
                    true => Failure::transient(message),
                    false => Failure::denied(message),
                }
            }
        }
    }

    /// Off EC2 nothing answers at its address, and to wait for it would hide that there are no keys.
    fn expects_instance_service(&self) -> bool {
        let names_amazon = |name: &str| {
            let path = std::path::Path::new("/sys/class/dmi/id").join(name);
            input::read_file(&path, 1024).is_ok_and(|text| text.to_lowercase().contains("amazon"))
        };
        self.has_issued.load(Ordering::Relaxed)
            || std::env::var_os("AWS_EC2_METADATA_SERVICE_ENDPOINT").is_some()
            || ["sys_vendor", "bios_version"].into_iter().any(names_amazon)
    }
}

/// aws-config would pass over half a pair in silence, and take another identity.
fn keys_in_variables() -> Result<Option<Credentials>> {
    let id = variable("AWS_ACCESS_KEY_ID")?;
    let secret = variable("AWS_SECRET_ACCESS_KEY")?;
    ensure!(
        id.is_some() == secret.is_some(),
        "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither"
    );
    let session = variable("AWS_SESSION_TOKEN")?;
    Ok(id
        .zip(secret)
        .map(|(id, secret)| Credentials::new(id, secret, session, None, "variables")))
}

fn keys_in_token(token: &str) -> Answer<Credentials> {
    let mut parts = token.splitn(3, ':').map(str::to_owned);
    let Some((id, secret)) = parts.next().zip(parts.next()) else {
        return Err(Failure::denied(
            "for S3, the token must be KEY_ID:SECRET or KEY_ID:SECRET:SESSION_TOKEN",
        ));
    };
    Ok(Credentials::new(id, secret, parts.next(), None, "token"))
}
