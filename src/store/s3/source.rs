//! Where the credentials come from: the first of the AWS tools' places that is set up.

use super::profile::Profile;
use super::signature::Keys;
use crate::net::{Token, is_loopback};
use crate::store::web_address::address_from;
use crate::sys::input::variable;
use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;

const INSTANCE_SERVICE: &str = "http://169.254.169.254";
const CONTAINER_SERVICE: &str = "http://169.254.170.2";
/// Those of ECS and of EKS Pod Identity.
const CONTAINER_HOSTS: [&str; 3] = ["169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"];
const LONGEST_CHAIN: usize = 5;

pub struct Role {
    pub arn: String,
    pub session_name: String,
    pub external_id: Option<String>,
}

pub enum Source {
    Variables(Keys),
    /// `KEY_ID:SECRET`, or `KEY_ID:SECRET:SESSION_TOKEN`.
    Token(Token),
    /// Its name. It is read for each use, so that it can be rotated.
    Profile(String),
    WebIdentity(Role, Token),
    AssumedRole(Role, Box<Source>),
    Container {
        url: Url,
        authorization: Option<Token>,
    },
    Instance(Url),
}

impl Source {
    /// A profile that the endpoint names comes before the variables. `None` if nothing is set up.
    pub fn find(profile: &Profile, is_chosen: bool) -> Result<Option<Self>> {
        let places: [&dyn Fn() -> Result<Option<Self>>; 5] = [
            &Self::variables,
            &Self::web_identity,
            &|| Self::profile(profile, 0),
            &Self::container,
            &Self::instance,
        ];
        for place in &places[if is_chosen { 2 } else { 0 }..] {
            if let Some(source) = place()? {
                return Ok(Some(source));
            }
        }
        Ok(None)
    }

    fn variables() -> Result<Option<Self>> {
        let id = variable("AWS_ACCESS_KEY_ID")?;
        let secret = variable("AWS_SECRET_ACCESS_KEY")?;
        ensure!(
            id.is_some() == secret.is_some(),
            "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither"
        );
        let session = variable("AWS_SESSION_TOKEN")?;
        let keys = id.zip(secret).map(|(id, secret)| Keys {
            id,
            secret,
            session,
        });
        Ok(keys.map(Self::Variables))
    }

    fn web_identity() -> Result<Option<Self>> {
        let Some(file) = variable("AWS_WEB_IDENTITY_TOKEN_FILE")? else {
            return Ok(None);
        };
        let arn = variable("AWS_ROLE_ARN")?;
        let arn = arn.context("AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN")?;
        let role = Role::new(arn, variable("AWS_ROLE_SESSION_NAME")?);
        Ok(Some(Self::WebIdentity(role, Token::File(file.into()))))
    }

    fn profile(profile: &Profile, depth: usize) -> Result<Option<Self>> {
        let name = &profile.name;
        let has_keys = profile.get("aws_access_key_id").is_some();
        // As the source of a role, a profile's own keys come before its own role.
        if let Some(arn) = profile.get("role_arn").filter(|_| depth == 0 || !has_keys) {
            return Self::role(profile, arn, depth).map(Some);
        }
        if has_keys {
            return Ok(Some(Self::Profile(name.clone())));
        }
        for setting in ["credential_process", "sso_session", "sso_start_url"] {
            ensure!(
                profile.get(setting).is_none(),
                "the AWS profile '{name}' uses {setting}, which is not supported; keep \
                 KEY_ID:SECRET:SESSION_TOKEN fresh in a --token-file instead"
            );
        }
        Ok(None)
    }

    fn role(profile: &Profile, arn: String, depth: usize) -> Result<Self> {
        let name = &profile.name;
        ensure!(
            depth < LONGEST_CHAIN,
            "the AWS profile '{name}' is in a circle of source_profile; break it"
        );
        let role = Role {
            external_id: profile.get("external_id"),
            ..Role::new(arn, profile.get("role_session_name"))
        };
        if let Some(file) = profile.get("web_identity_token_file") {
            return Ok(Self::WebIdentity(role, Token::File(file.into())));
        }
        let kind = profile.get("credential_source").unwrap_or_default();
        let source = match (profile.get("source_profile"), kind.to_lowercase().as_str()) {
            (Some(other), _) => Self::profile(&Profile::load(&other)?, depth + 1)?,
            (None, "environment") => Self::variables()?,
            (None, "ecscontainer") => Self::container()?,
            (None, "ec2instancemetadata") => Self::instance()?,
            (None, _) => None,
        };
        let source = source.with_context(|| {
            format!(
                "the AWS profile '{name}' has no credentials for its role; check its \
                 source_profile or credential_source"
            )
        })?;
        Ok(Self::AssumedRole(role, source.into()))
    }

    fn container() -> Result<Option<Self>> {
        let relative = variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")?;
        let full = variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")?;
        let Some(url) = container_url(relative, full)? else {
            return Ok(None);
        };
        let file = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")?;
        let value = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN")?;
        let from_file = file.map(|path| Token::File(path.into()));
        Ok(Some(Self::Container {
            url,
            authorization: from_file.or(value.map(Token::Value)),
        }))
    }

    fn instance() -> Result<Option<Self>> {
        let disabled = variable("AWS_EC2_METADATA_DISABLED")?;
        if disabled.is_some_and(|word| word.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let url = address_from("AWS_EC2_METADATA_SERVICE_ENDPOINT")?;
        let url = url.map_or_else(|| Url::parse(INSTANCE_SERVICE), Ok)?;
        Ok(Some(Self::Instance(url)))
    }
}

impl Role {
    fn new(arn: String, session_name: Option<String>) -> Self {
        Self {
            arn,
            session_name: session_name.unwrap_or("lead-exec".to_owned()),
            external_id: None,
        }
    }
}

/// The URL is never quoted, as its path is a secret on ECS.
fn container_url(relative: Option<String>, full: Option<String>) -> Result<Option<Url>> {
    let in_container =
        |path: String| format!("{CONTAINER_SERVICE}/{}", path.trim_start_matches('/'));
    let Some(text) = relative.map(in_container).or(full) else {
        return Ok(None);
    };
    let is_safe = |url: &Url| match (url.scheme(), url.host_str()) {
        ("https", Some(_)) => true,
        ("http", Some(host)) => is_loopback(host) || CONTAINER_HOSTS.contains(&host),
        _ => false,
    };
    match Url::parse(&text) {
        Ok(url) if is_safe(&url) => Ok(Some(url)),
        _ => bail!(
            "AWS_CONTAINER_CREDENTIALS_FULL_URI must be an https URL, or name loopback or the \
             container service"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only text is compared. Nothing is sent.
    #[test]
    fn a_relative_address_comes_first_and_stays_a_path() {
        let full = Some("http://127.0.0.1/full".to_owned());
        let url = container_url(Some("@localhost/v2".to_owned()), full).unwrap();
        let expected = format!("{CONTAINER_SERVICE}/@localhost/v2");
        assert_eq!(url.unwrap().as_str(), expected);
    }
}
