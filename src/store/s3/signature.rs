//! Signs requests by the service's clock, so that the host's may be off.

use crate::core::failure::{Answer, Failure};
use crate::core::time::{Moment, WallTime};
use crate::net::http::Reply;
use crate::sys::clock;
use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    self, PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode,
};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_async::time::TimeSource;
use reqwest::Request;
use reqwest::header::HeaderValue;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

/// A refusal may be for our clock if it is further off than this.
const SUSPECT_SKEW: Duration = Duration::from_secs(60);

/// The time that the last reply showed, and when it came. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct ServiceClock(Arc<Mutex<Option<(WallTime, Moment)>>>);

impl ServiceClock {
    fn time(&self) -> WallTime {
        let seen = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        seen.map_or_else(clock::wall, |(date, seen_at)| {
            date + (clock::now() - seen_at)
        })
    }

    /// Sets the clock by `reply`. Says whether it was so far off that
    /// a request may have been refused for that.
    pub fn follow(&self, reply: &Reply) -> bool {
        let Some(date) = reply.date() else {
            return false;
        };
        let ours = self.time();
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((date, clock::now()));
        date.since(ours).max(ours.since(date)) > SUSPECT_SKEW
    }
}

impl TimeSource for ServiceClock {
    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.time().0)
    }
}

/// The signature goes into a header, so no URL ever holds a secret.
pub fn sign(request: &mut Request, keys: &Credentials, region: &str, at: SystemTime) -> Answer<()> {
    try_sign(request, keys, region, at).ok_or_else(|| {
        Failure::denied("the AWS credentials cannot be sent in a header; check them")
    })
}

fn try_sign(request: &mut Request, keys: &Credentials, region: &str, at: SystemTime) -> Option<()> {
    let mut settings = SigningSettings::default();
    settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    settings.percent_encoding_mode = PercentEncodingMode::Single;
    settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    let identity = keys.clone().into();
    let params = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("s3")
        .time(at)
        .settings(settings);
    let headers = request.headers().iter();
    let headers = headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let body = request.body().and_then(|body| body.as_bytes());
    let body = SignableBody::Bytes(body.unwrap_or_default());
    let signable = SignableRequest::new(
        request.method().as_str(),
        request.url().as_str(),
        headers,
        body,
    );
    let signed = http_request::sign(signable.ok()?, &params.build().ok()?.into()).ok()?;
    for header in signed.into_parts().0.into_parts().0 {
        let value = HeaderValue::from_str(header.value()).ok()?;
        request.headers_mut().insert(header.name(), value);
    }
    Some(())
}
