//! AWS Signature Version 4. It goes into a header, so no URL ever holds a secret.
//!
//! A crate that only signs for S3 would not do, since a profile's role needs a signature for STS.

use crate::core::failure::{Answer, Failure};
use crate::core::text::hex;
use crate::core::time::WallTime;
use crate::net::http::Http;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, Url};
use ring::digest::{SHA256, digest};
use ring::hmac;
use std::collections::BTreeMap;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// It has no `Debug`, so that it cannot slip into a message.
#[derive(Clone)]
pub struct Keys {
    pub id: String,
    pub secret: String,
    pub session: Option<String>,
}

pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// In the order in which they are signed.
pub fn query_string(pairs: &[(&str, &str)]) -> String {
    let mut pairs = pairs.to_vec();
    pairs.sort_unstable();
    let spell = |(name, value): &(&str, &str)| format!("{name}={}", encoded(value));
    pairs.iter().map(spell).collect::<Vec<_>>().join("&")
}

pub struct Request<'a> {
    pub method: Method,
    /// From the base on, and encoded.
    pub path: String,
    /// From [`query_string`].
    pub query: String,
    /// Names are in lower case.
    pub headers: BTreeMap<&'static str, String>,
    pub body: &'a str,
}

pub struct Signer<'a> {
    pub keys: &'a Keys,
    pub region: &'a str,
    pub service: &'a str,
    pub at: WallTime,
}

fn sha256(text: &str) -> String {
    hex(digest(&SHA256, text.as_bytes()).as_ref())
}

fn mac(key: &[u8], text: &str) -> Vec<u8> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key);
    hmac::sign(&key, text.as_bytes()).as_ref().to_vec()
}

impl Signer<'_> {
    /// All the headers to send.
    fn headers(&self, base: &Url, request: &Request) -> BTreeMap<&'static str, String> {
        // 2013-05-24T00:00:00.000Z becomes 20130524T000000Z.
        let stamp = self.at.to_string()[..19].replace(['-', ':'], "") + "Z";
        let body_hash = sha256(request.body);
        let mut headers = request.headers.clone();
        headers.insert("host", base.authority().to_owned());
        headers.insert("x-amz-content-sha256", body_hash.clone());
        headers.insert("x-amz-date", stamp.clone());
        if let Some(session) = &self.keys.session {
            headers.insert("x-amz-security-token", session.clone());
        }

        let names = headers.keys().copied().collect::<Vec<_>>().join(";");
        let line = |(name, value)| format!("{name}:{value}\n");
        let lines: String = headers.iter().map(line).collect();
        let path = format!("{}{}", base.path().trim_end_matches('/'), request.path);
        let Request { method, query, .. } = request;
        let canonical = format!("{method}\n{path}\n{query}\n{lines}\n{names}\n{body_hash}");

        let scope = [&stamp[..8], self.region, self.service, "aws4_request"];
        let mut key = format!("AWS4{}", self.keys.secret).into_bytes();
        for part in scope {
            key = mac(&key, part);
        }
        let scope = scope.join("/");
        let text = format!("AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{}", sha256(&canonical));
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential={}/{scope}, SignedHeaders={names}, Signature={}",
            self.keys.id,
            hex(&mac(&key, &text))
        );
        headers.insert("authorization", authorization);
        headers
    }

    /// `base` is that of `http`.
    pub fn sign(&self, http: &Http, base: &Url, request: &Request) -> Answer<RequestBuilder> {
        let mut target = request.path.clone();
        if !request.query.is_empty() {
            target = format!("{target}?{}", request.query);
        }
        let mut builder = http.request(request.method.clone(), &target, None, None)?;
        for (name, value) in self.headers(base, request) {
            if value.contains(char::is_control) {
                return Err(Failure::denied(
                    "the AWS credentials cannot be sent in a header; check them",
                ));
            }
            builder = builder.header(name, value);
        }
        if request.method != Method::GET {
            builder = builder.body(request.body.to_owned());
        }
        Ok(builder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example of a listing in Amazon's S3 API reference, with its made-up keys.
    #[test]
    fn the_signature_is_the_documented_one() {
        let signer = Signer {
            keys: &Keys {
                id: "AKIAIOSFODNN7EXAMPLE".to_owned(),
                secret: "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY".to_owned(),
                session: None,
            },
            region: "us-east-1",
            service: "s3",
            at: WallTime(1_369_353_600_000),
        };
        let request = Request {
            method: Method::GET,
            path: "/".to_owned(),
            query: query_string(&[("prefix", "J"), ("max-keys", "2")]),
            headers: BTreeMap::new(),
            body: "",
        };
        let base = "https://examplebucket.s3.amazonaws.com".parse().unwrap();
        let signature = "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7";
        assert!(signer.headers(&base, &request)["authorization"].ends_with(signature));
    }
}
