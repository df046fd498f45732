//! Which service and region, by the endpoint, then the AWS tools' variables, then their profile.

use super::address::S3Address;
use super::profile::Profile;
use crate::net::tls;
use crate::store::names::is_dns_label;
use crate::store::web_address::{address_from, web_address};
use crate::sys::input::variable;
use anyhow::{Context, Result, ensure};
use reqwest::Url;

#[derive(Clone)]
pub struct Settings {
    pub region: String,
    /// `None` for AWS itself.
    pub s3: Option<Url>,
    pub sts: Url,
    pub files: tls::Files,
}

pub fn profile_of(address: &S3Address) -> Result<Profile> {
    let name = address.profile.clone().or(variable("AWS_PROFILE")?);
    Profile::load(name.as_deref().unwrap_or("default"))
}

/// `region` is a DNS label, and so is each part of `name`.
pub fn aws_url(name: &str, region: &str) -> Result<Url> {
    let country = if region.starts_with("cn-") { ".cn" } else { "" };
    web_address(&format!("https://{name}.{region}.amazonaws.com{country}"))
}

impl Settings {
    pub fn resolve(address: &S3Address, profile: &Profile, mut files: tls::Files) -> Result<Self> {
        let regions = [
            address.region.clone(),
            variable("AWS_REGION")?,
            variable("AWS_DEFAULT_REGION")?,
            profile.get("region"),
        ];
        let region = regions.into_iter().flatten().next();
        let region = region.map_or("us-east-1".to_owned(), |name| name.to_lowercase());
        ensure!(
            is_dns_label(&region),
            "the AWS region must be a name such as eu-west-1"
        );
        // Going to AWS instead would put us in another store than the user's other tools.
        ensure!(
            address.service.is_some() || profile.get("services").is_none(),
            "the AWS profile '{}' has a services section, which is not read; add ?endpoint=URL",
            profile.name
        );
        let of_profile = profile.get("endpoint_url").map(|url| web_address(&url));
        let of_profile = of_profile.transpose().context("bad endpoint_url")?;
        let common = address_from("AWS_ENDPOINT_URL")?.or(of_profile);
        let s3 = address_from("AWS_ENDPOINT_URL_S3")?.or(common.clone());
        let sts = address_from("AWS_ENDPOINT_URL_STS")?.or(common);
        let bundle = variable("AWS_CA_BUNDLE")?.or(profile.get("ca_bundle"));
        files.ca = files.ca.or(bundle.map(Into::into));
        Ok(Self {
            s3: address.service.clone().or(s3),
            sts: sts.map_or_else(|| aws_url("sts", &region), Ok)?,
            region,
            files,
        })
    }
}
