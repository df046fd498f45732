//! Asks a source for credentials.

use super::profile::Profile;
use super::settings::Settings;
use super::signature::{Keys, Request, Signer, query_string};
use super::source::{Role, Source};
use super::xml::{Xml, error_code};
use crate::core::failure::{Answer, Failure, FailureKind};
use crate::core::time::WallTime;
use crate::net::http::{Http, Reply};
use crate::net::{Token, within};
use crate::sys::clock;
use reqwest::{Method, Url};
use serde::Deserialize;
use std::time::Duration;

/// Off EC2, nothing answers at the instance service's address.
const INSTANCE_TIMEOUT: Duration = Duration::from_secs(2);
const FORM: &str = "application/x-www-form-urlencoded";
pub const NONE_FOUND: &str = "no AWS credentials were found; set AWS_ACCESS_KEY_ID and \
                              AWS_SECRET_ACCESS_KEY or AWS_PROFILE, or attach a role";

pub struct Issued {
    pub keys: Keys,
    /// `None` if they do not say when they end.
    pub lifetime: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Temporary {
    access_key_id: String,
    secret_access_key: String,
    token: Option<String>,
    expiration: Option<String>,
}

impl Temporary {
    /// The lifetime goes by the issuer's clock if it shows it, since ours may be off.
    fn issued(self, reply: &Reply) -> Issued {
        let end = self
            .expiration
            .and_then(|text| text.parse::<jiff::Timestamp>().ok());
        let end = end.map(|end| WallTime(end.as_millisecond().try_into().unwrap_or(0)));
        Issued {
            keys: Keys {
                id: self.access_key_id,
                secret: self.secret_access_key,
                session: self.token.filter(|token| !token.is_empty()),
            },
            lifetime: end.map(|end| end.since(reply.date().unwrap_or_else(clock::wall))),
        }
    }
}

pub async fn issue(source: &Source, settings: &Settings) -> Answer<Issued> {
    let lasting = |keys| Issued {
        keys,
        lifetime: None,
    };
    match source {
        Source::Variables(keys) => Ok(lasting(keys.clone())),
        Source::Token(token) => keys_in_token(&token.current()?).map(lasting),
        Source::Profile(name) => keys_in_profile(name).map(lasting),
        Source::WebIdentity(role, token) => by_web_identity(role, token, settings).await,
        Source::AssumedRole(role, source) => {
            let keys = Box::pin(issue(source, settings)).await?.keys;
            assume_role(role, &keys, settings).await
        }
        Source::Container { url, authorization } => {
            from_container(url, authorization.as_ref(), settings).await
        }
        Source::Instance(url) => {
            let issued = within(INSTANCE_TIMEOUT, from_instance(url, settings)).await;
            issued.map_err(|failure| {
                let cause = failure.message.split(';').next().unwrap_or_default();
                Failure::denied(format!("{NONE_FOUND} (the instance service: {cause})"))
            })
        }
    }
}

fn keys_in_token(token: &str) -> Answer<Keys> {
    let mut parts = token.splitn(3, ':').map(str::to_owned);
    let Some((id, secret)) = parts.next().zip(parts.next()) else {
        return Err(Failure::denied(
            "for S3, the token must be KEY_ID:SECRET or KEY_ID:SECRET:SESSION_TOKEN",
        ));
    };
    Ok(Keys {
        id,
        secret,
        session: parts.next(),
    })
}

fn keys_in_profile(name: &str) -> Answer<Keys> {
    let profile = Profile::load(name).map_err(Failure::passing)?;
    let required = |setting| {
        let missing = || format!("the AWS profile '{name}' has no {setting}; add it");
        profile
            .get(setting)
            .ok_or_else(|| Failure::denied(missing()))
    };
    Ok(Keys {
        id: required("aws_access_key_id")?,
        secret: required("aws_secret_access_key")?,
        session: profile.get("aws_session_token"),
    })
}

fn sts_form(action: &str, role: &Role, more: Option<(&str, &str)>) -> String {
    let mut fields = vec![
        ("Action", action),
        ("Version", "2011-06-15"),
        ("RoleArn", &role.arn),
        ("RoleSessionName", &role.session_name),
    ];
    fields.extend(more);
    query_string(&fields)
}

async fn by_web_identity(role: &Role, token: &Token, settings: &Settings) -> Answer<Issued> {
    let token = token.current()?;
    let proof = Some(("WebIdentityToken", token.as_str()));
    let http = Http::new(&settings.sts, &settings.files).map_err(Failure::unusable)?;
    let request = http.request(Method::POST, "/", None, None)?;
    let request = request.header("content-type", FORM);
    let request = request.body(sts_form("AssumeRoleWithWebIdentity", role, proof));
    read_sts(&http.send(request).await?)
}

async fn assume_role(role: &Role, keys: &Keys, settings: &Settings) -> Answer<Issued> {
    let external_id = role.external_id.as_deref().map(|id| ("ExternalId", id));
    let request = Request {
        method: Method::POST,
        path: "/".to_owned(),
        query: String::new(),
        headers: [("content-type", FORM.to_owned())].into(),
        body: &sts_form("AssumeRole", role, external_id),
    };
    let http = Http::new(&settings.sts, &settings.files).map_err(Failure::unusable)?;
    let send = async |at| {
        let signer = Signer {
            keys,
            region: &settings.region,
            service: "sts",
            at,
        };
        http.send(signer.sign(&http, &settings.sts, &request)?)
            .await
    };
    let mut reply = send(clock::wall()).await?;
    // Our clock may be what it refuses.
    if let Some(date) = reply.date().filter(|_| reply.status.is_client_error()) {
        reply = send(date).await?;
    }
    read_sts(&reply)
}

fn read_sts(reply: &Reply) -> Answer<Issued> {
    if !reply.status.is_success() {
        let code = error_code(reply);
        let is_passing = matches!(
            code.as_deref(),
            Some("Throttling" | "IDPCommunicationError")
        );
        let kind = match reply.status.as_u16() {
            400..=403 if !is_passing => FailureKind::Denied,
            _ => FailureKind::Transient,
        };
        let cure = "check the role's ARN and its trust policy";
        return Err(reply.failure_as(kind, code.as_deref(), cure));
    }
    let xml = Xml::of(reply).ok_or_else(|| reply.nonsense())?;
    let required = |name| xml.first(name).ok_or_else(|| reply.nonsense());
    let temporary = Temporary {
        access_key_id: required("AccessKeyId")?,
        secret_access_key: required("SecretAccessKey")?,
        token: xml.first("SessionToken"),
        expiration: xml.first("Expiration"),
    };
    Ok(temporary.issued(reply))
}

/// Only the status is shown.
fn checked(reply: Reply) -> Answer<Reply> {
    let kind = match reply.status.as_u16() {
        200 => return Ok(reply),
        429 | 500.. => FailureKind::Transient,
        _ => FailureKind::Denied,
    };
    Err(reply.failure_as(kind, None, "check the role of this container or instance"))
}

fn read_json(reply: Reply) -> Answer<Issued> {
    let reply = checked(reply)?;
    Ok(reply.parse::<Temporary>()?.issued(&reply))
}

async fn from_container(url: &Url, token: Option<&Token>, settings: &Settings) -> Answer<Issued> {
    let origin = url.join("/").map_err(Failure::unusable)?;
    let http = Http::direct(&origin, &settings.files).map_err(Failure::unusable)?;
    let query = url.query().map(|query| format!("?{query}"));
    let path = format!("{}{}", url.path(), query.unwrap_or_default());
    let authorization = token.map(Token::current).transpose()?;
    let request = http.request(Method::GET, &path, None, authorization)?;
    read_json(http.send(request).await?)
}

/// By version 2 of its protocol, which begins with a session.
async fn from_instance(url: &Url, settings: &Settings) -> Answer<Issued> {
    const ROLES: &str = "/latest/meta-data/iam/security-credentials/";
    let http = Http::direct(url, &settings.files).map_err(Failure::unusable)?;
    let text = |reply: Reply| String::from_utf8_lossy(&reply.body).trim().to_owned();
    let request = http.request(Method::PUT, "/latest/api/token", None, None)?;
    let request = request.header("x-aws-ec2-metadata-token-ttl-seconds", "60");
    let session = text(checked(http.send(request.body("")).await?)?);
    let get = async |path: &str| {
        let request = http.request(Method::GET, path, None, None)?;
        http.send(request.header("x-aws-ec2-metadata-token", &session))
            .await
    };
    let roles = text(checked(get(ROLES).await?)?);
    let role = roles.lines().next().unwrap_or_default();
    read_json(get(&format!("{ROLES}{role}")).await?)
}
