//! The endpoint `s3://BUCKET/PREFIX`, and the keys under it, which are a stored format.

use crate::store::names::{self, Part, RoomName};
use crate::store::url::web::web_address;
use crate::store::url::{Parts, decoded};
use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;

/// This suffix keeps our objects apart from whatever else is under the prefix.
const SUFFIX: &str = ".lead-exec.json";
/// No room can have this name.
const PROOF_NAME: &str = "lxh-conditions";
/// With the longest name, a key stays under S3's limit of 1024 bytes.
const LONGEST_PREFIX: usize = 700;
const SSE: [&str; 3] = ["AES256", "aws:kms", "aws:kms:dsse"];

#[derive(Clone, Debug)]
pub struct S3Address {
    pub(super) bucket: String,
    /// Empty, or it ends with a slash.
    pub(super) prefix: String,
    pub(super) service: Option<Url>,
    pub(super) region: Option<String>,
    pub(super) profile: Option<String>,
    /// How the service is asked to encrypt each write.
    pub(super) sse: Option<&'static str>,
    pub(super) sse_kms_key_id: Option<String>,
}

fn is_plain(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    name.bytes().all(is_allowed) && name.starts_with(|c: char| c.is_ascii_alphanumeric())
}

impl S3Address {
    /// `rest` is what follows `s3://`.
    pub fn parse(rest: &str) -> Result<Self> {
        let parts = Parts::without_login(rest);
        let parts = parts
            .filter(|parts| is_plain(parts.hosts) && parts.hosts.len() <= 255)
            .context(
                "write it as s3://BUCKET/PREFIX, with no login; name another service than AWS with \
             ?endpoint=URL",
            )?;
        let prefix = parts.decoded_path();
        let folders: Vec<_> = prefix.split('/').filter(|name| !name.is_empty()).collect();
        let is_odd = |name: &&str| matches!(*name, "." | "..") || name.contains(char::is_control);
        ensure!(
            prefix.len() <= LONGEST_PREFIX && !folders.iter().any(is_odd),
            "the prefix must be at most {LONGEST_PREFIX} bytes, with no . or .. between slashes"
        );
        let mut address = Self {
            bucket: parts.hosts.to_owned(),
            prefix: folders.iter().map(|name| format!("{name}/")).collect(),
            service: None,
            region: None,
            profile: None,
            sse: None,
            sse_kms_key_id: None,
        };
        for pair in parts.pairs() {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = decoded(value);
            match name.to_lowercase().as_str() {
                "endpoint" => {
                    address.service = Some(web_address(&value).context("bad ?endpoint=")?)
                }
                "region" => address.region = Some(value),
                "profile" => address.profile = Some(value),
                "sse" => {
                    let sse = SSE.into_iter().find(|sse| sse.eq_ignore_ascii_case(&value));
                    address.sse = Some(sse.context("sse must be AES256, aws:kms or aws:kms:dsse")?);
                }
                "sse_kms_key_id" => address.sse_kms_key_id = Some(value),
                _ => bail!(
                    "its only parameters are endpoint, region, profile, sse and sse_kms_key_id"
                ),
            }
        }
        if let Some(id) = &address.sse_kms_key_id {
            ensure!(
                *address.sse.get_or_insert("aws:kms") != "AES256",
                "sse_kms_key_id goes with sse=aws:kms"
            );
            ensure!(
                !id.is_empty() && id.chars().all(|c| c.is_ascii_graphic()),
                "sse_kms_key_id must be a key's id, alias or ARN"
            );
        }
        Ok(address)
    }

    pub(super) fn key(&self, room: &str, part: Part) -> String {
        let name = names::map(room, part, is_plain(room));
        format!("{}{name}{SUFFIX}", self.prefix)
    }

    /// Undoes [`Self::key`].
    pub(super) fn parse_key(&self, key: &str) -> Option<(RoomName, Part)> {
        let name = key.strip_prefix(&self.prefix)?.strip_suffix(SUFFIX)?;
        names::parse(name).filter(|_| is_plain(name))
    }

    /// Where conditional writes are tried out.
    pub(super) fn proof_key(&self) -> String {
        format!("{}{PROOF_NAME}{SUFFIX}", self.prefix)
    }
}
