//! The fields of a kubeconfig that we read. kubectl writes an empty list as `null`.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use std::collections::HashMap;

#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Text(Option<String>);

impl Text {
    /// An empty one counts as absent.
    pub fn given(&self) -> Option<&str> {
        Some(self.0.as_deref()?.trim()).filter(|text| !text.is_empty())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Config {
    pub current_context: Text,
    pub contexts: Option<Vec<Named<Context>>>,
    pub clusters: Option<Vec<Named<Cluster>>>,
    pub users: Option<Vec<Named<User>>>,
}

#[derive(Deserialize)]
#[serde(bound = "T: Default + Deserialize<'de>")]
pub struct Named<T> {
    pub name: Text,
    #[serde(
        alias = "context",
        alias = "cluster",
        alias = "user",
        alias = "extension"
    )]
    #[serde(default)]
    pub value: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Context {
    pub cluster: Text,
    pub user: Text,
    pub namespace: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cluster {
    pub server: Text,
    pub certificate_authority: Text,
    pub certificate_authority_data: Text,
    pub tls_server_name: Text,
    pub insecure_skip_tls_verify: Option<bool>,
    pub proxy_url: Text,
    pub extensions: Option<Vec<Named<Value>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub client_certificate: Text,
    pub client_certificate_data: Text,
    pub client_key: Text,
    pub client_key_data: Text,
    pub token: Text,
    #[serde(rename = "tokenFile")]
    pub token_file: Text,
    pub exec: Option<Exec>,
    pub auth_provider: Option<IgnoredAny>,
    pub username: Text,
    #[serde(rename = "as")]
    pub as_user: Text,
    pub as_uid: Text,
    pub as_groups: Option<Vec<String>>,
    pub as_user_extra: Option<HashMap<String, IgnoredAny>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exec {
    pub command: Text,
    pub args: Option<Vec<String>>,
    pub env: Option<Vec<Named<Option<String>>>>,
    pub api_version: Text,
    pub install_hint: Text,
    pub provide_cluster_info: Option<bool>,
    pub interactive_mode: Text,
}
