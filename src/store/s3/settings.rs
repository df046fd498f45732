//! Which service and region, by the endpoint, then the AWS tools' variables, then their profile.

use super::address::S3Address;
use super::profiles::Profiles;
use crate::net::tls;
use crate::store::names::is_dns_label;
use crate::store::url::web::web_address;
use crate::sys::input::variable;
use anyhow::{Context, Result, ensure};
use aws_runtime::env_config::EnvConfigValue;
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_types::os_shim_internal::Env;
use futures_util::FutureExt;
use reqwest::Url;

#[derive(Clone)]
pub struct Settings {
    pub profile: String,
    pub region: String,
    /// `None` for AWS itself.
    service: Option<Url>,
    pub uses_fips: bool,
    pub uses_dual_stack: bool,
    pub files: tls::Files,
}

impl Settings {
    pub fn resolve(address: &S3Address, mut files: tls::Files) -> Result<Self> {
        let profile = address.profile.clone().or(variable("AWS_PROFILE")?);
        let profile = profile.unwrap_or("default".to_owned());
        let profiles = Profiles::load(&profile)?.parsed;
        let of_profile = |key| profiles.get(key).filter(|value| !value.is_empty());
        let setting = |name, key| Ok(variable(name)?.or(of_profile(key).map(str::to_owned)));
        let flag = |name, key| -> Result<bool> {
            let value: Result<Option<String>> = setting(name, key);
            Ok(value?.is_some_and(|word| word.eq_ignore_ascii_case("true")))
        };

        let region = address.region.clone().or(variable("AWS_REGION")?);
        let region = region.or(setting("AWS_DEFAULT_REGION", "region")?);
        let region = region.map_or("us-east-1".to_owned(), |name| name.to_lowercase());
        ensure!(
            is_dns_label(&region),
            "the AWS region must be a name such as eu-west-1"
        );

        // The profile's `services` section comes before its own `endpoint_url`.
        let configured = EnvConfigValue::new()
            .profile("endpoint_url")
            .service_id("S3");
        let environment = Env::real();
        let configured = configured.load(&environment, Some(&profiles));
        let mut service = variable("AWS_ENDPOINT_URL_S3")?
            .or(variable("AWS_ENDPOINT_URL")?)
            .or(configured.map(|(url, _)| url.into_owned()));
        if flag(
            "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
            "ignore_configured_endpoint_urls",
        )? {
            service = None;
        }
        let service = service.as_deref().map(web_address).transpose();
        let service = service.context("bad AWS_ENDPOINT_URL, or endpoint_url in the profile")?;

        files.ca = files
            .ca
            .or(setting("AWS_CA_BUNDLE", "ca_bundle")?.map(Into::into));
        Ok(Self {
            region,
            service: address.service.clone().or(service),
            uses_fips: flag("AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint")?,
            uses_dual_stack: flag("AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint")?,
            files,
            profile,
        })
    }

    /// The bucket's base URL, and its path there, which is empty if the host's name holds the bucket.
    pub fn locate(&self, bucket: &str, region: &str) -> Result<(Url, String)> {
        if let Some(url) = &self.service {
            return Ok((url.clone(), format!("/{bucket}")));
        }
        let fips = if self.uses_fips { "-fips" } else { "" };
        let dual_stack = if self.uses_dual_stack {
            ".dualstack"
        } else {
            ""
        };
        let host = format!("s3{fips}{dual_stack}.{}", domain_of(region)?);
        // AWS's certificates cover one label before the service's name, so none with a dot.
        let (host, path) = match is_dns_label(bucket) {
            true => (format!("{bucket}.{host}"), String::new()),
            false => (host, format!("/{bucket}")),
        };
        Ok((web_address(&format!("https://{host}"))?, path))
    }
}

/// As `eu-west-1.amazonaws.com`. STS's rules know each partition's, and are in the binary anyway.
fn domain_of(region: &str) -> Result<String> {
    let params = Params::builder().region(region).build()?;
    let resolved = DefaultResolver::new()
        .resolve_endpoint(&params)
        .now_or_never();
    let endpoint = resolved.and_then(Result::ok);
    let domain = endpoint.and_then(|sts| Some(sts.url().strip_prefix("https://sts.")?.to_owned()));
    domain.with_context(|| format!("AWS has no region {region}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only text is compared. Nothing is sent.
    #[test]
    fn a_bucket_on_aws_is_found_in_each_partition() {
        let place = |bucket, region, is_special| {
            let settings = Settings {
                profile: String::new(),
                region: String::new(),
                service: None,
                uses_fips: is_special,
                uses_dual_stack: is_special,
                files: tls::Files::default(),
            };
            let (base, path) = settings.locate(bucket, region).unwrap();
            format!("{}{path}", base.authority())
        };
        for (bucket, region, expected) in [
            ("ops", "eu-west-1", "ops.s3.eu-west-1.amazonaws.com"),
            ("a.b", "us-east-1", "s3.us-east-1.amazonaws.com/a.b"),
            ("ops", "cn-north-1", "ops.s3.cn-north-1.amazonaws.com.cn"),
            ("ops", "us-iso-east-1", "ops.s3.us-iso-east-1.c2s.ic.gov"),
        ] {
            assert_eq!(place(bucket, region, false), expected);
        }
        let special = "ops.s3-fips.dualstack.us-gov-west-1.amazonaws.com";
        assert_eq!(place("ops", "us-gov-west-1", true), special);
    }
}
