//! A context of the kubeconfig, as the way into a cluster.

mod files;
mod format;

use super::access::{Access, Login};
use crate::net::Token;
use crate::net::helper::Helper;
use crate::net::tls::{Check, Pem};
use crate::store::url::web::web_address;
use anyhow::{Context as _, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use files::{File, Files};
use format::{Cluster, Exec, User};
use reqwest::Url;
use serde_json::{Value, json};

const PLUGIN_VERSIONS: [&str; 2] = [
    "client.authentication.k8s.io/v1",
    "client.authentication.k8s.io/v1beta1",
];

pub struct Context {
    pub name: String,
    pub server: Url,
    pub namespace: Option<String>,
    pub access: Access,
}

impl Context {
    /// The current one, unless a `name` is given.
    pub fn load(name: Option<&str>) -> Result<Self> {
        let files = Files::load()?;
        let name = name
            .or(files.current_context())
            .context("the kubeconfig has no current context; give kubernetes://?context=NAME")?;
        let (context, _) = files.find("context", name, |config| &config.contexts)?;
        Self::of(&files, name, context).with_context(|| format!("in the context '{name}'"))
    }

    fn of(files: &Files, name: &str, context: &format::Context) -> Result<Self> {
        let cluster = context.cluster.given().context("no cluster is named")?;
        let (cluster, file) = files.find("cluster", cluster, |config| &config.clusters)?;
        let server = server_of(cluster)?;
        let mut access = cluster_access(cluster, file)?;
        // As with kubectl, no credentials go out in the clear.
        if let Some(user) = context.user.given().filter(|_| server.scheme() == "https") {
            let (user, file) = files.find("user", user, |config| &config.users)?;
            add_user(&mut access, user, file, cluster)?;
        }
        Ok(Self {
            name: name.to_owned(),
            server,
            namespace: context.namespace.given().map(str::to_owned),
            access,
        })
    }
}

fn server_of(cluster: &Cluster) -> Result<Url> {
    let server = cluster
        .server
        .given()
        .context("the cluster has no server")?;
    let address = match server.contains("://") {
        true => web_address(server),
        false => web_address(&format!("https://{server}")),
    };
    address.context("bad server")
}

fn cluster_access(cluster: &Cluster, file: &File) -> Result<Access> {
    let mut access = Access::default();
    access.tls.ca = file.pem(
        "certificate-authority",
        cluster.certificate_authority_data.given(),
        cluster.certificate_authority.given(),
    )?;
    access.tls.server_name = cluster.tls_server_name.given().map(str::to_owned);
    if cluster.insecure_skip_tls_verify == Some(true) && access.tls.ca.is_none() {
        access.tls.check = Check::Nothing;
    }
    if let Some(proxy) = cluster.proxy_url.given() {
        let is_http = |url: &Url| matches!(url.scheme(), "http" | "https");
        let proxy = Url::parse(proxy).ok().filter(is_http);
        access.proxy = Some(proxy.context("proxy-url must begin with http:// or https://")?);
    }
    Ok(access)
}

fn add_user(access: &mut Access, user: &User, file: &File, cluster: &Cluster) -> Result<()> {
    let certificate = file.pem(
        "client-certificate",
        user.client_certificate_data.given(),
        user.client_certificate.given(),
    )?;
    let key = file.pem(
        "client-key",
        user.client_key_data.given(),
        user.client_key.given(),
    )?;
    access.certificate = match (certificate, key) {
        (Some(_), None) => bail!("the user has a client-certificate but no client-key"),
        (certificate, key) => certificate.zip(key),
    };
    access.impersonation = impersonation(user)?;
    access.login = if let Some(path) = user.token_file.given() {
        Login::Token(Token::File(file.resolve(path)))
    } else if let Some(token) = user.token.given() {
        Login::Token(Token::Value(token.to_owned()))
    } else if access.certificate.is_some() {
        Login::Nothing
    } else if let Some(exec) = &user.exec {
        let info = || cluster_info(cluster, &access.tls.ca);
        let info = (exec.provide_cluster_info == Some(true)).then(info);
        Login::Plugin(plugin(exec, file, info.transpose()?)?)
    } else if user.auth_provider.is_some() {
        Login::Unsupported("auth-provider")
    } else if user.username.given().is_some() {
        Login::Unsupported("username and password")
    } else {
        Login::Nothing
    };
    Ok(())
}

/// The headers for the `as` fields. Without them we would act with other rights than were chosen.
fn impersonation(user: &User) -> Result<Vec<(&'static str, String)>> {
    ensure!(
        user.as_user_extra.iter().all(|extra| extra.is_empty()),
        "as-user-extra is not supported; choose a user without it"
    );
    let name = user.as_user.given().map(|name| ("Impersonate-User", name));
    let uid = user.as_uid.given().map(|uid| ("Impersonate-Uid", uid));
    let groups = user.as_groups.iter().flatten();
    let groups = groups.map(|group| ("Impersonate-Group", group.as_str()));
    let mut headers = vec![];
    for (header, value) in name.into_iter().chain(uid).chain(groups) {
        ensure!(
            !value.contains(char::is_control),
            "as, as-uid and as-groups must each be one line"
        );
        headers.push((header, value.to_owned()));
    }
    Ok(headers)
}

fn plugin(exec: &Exec, file: &File, cluster_info: Option<Value>) -> Result<Helper> {
    let command = exec.command.given().context("exec has no command")?;
    // A bare name is looked up in PATH.
    let path = command.contains('/').then(|| file.resolve(command));
    let mut words = vec![path.unwrap_or(command.into()).into_os_string()];
    words.extend(exec.args.iter().flatten().map(Into::into));
    ensure!(
        exec.interactive_mode.given() != Some("Always"),
        "{command} always asks at a terminal, which lead-exec does not give it; use a token"
    );
    let version = exec.api_version.given();
    let version = version.filter(|version| PLUGIN_VERSIONS.contains(version));
    let version =
        version.with_context(|| format!("exec needs the apiVersion {}", PLUGIN_VERSIONS[0]))?;
    let mut spec = json!({"interactive": false});
    if let Some(info) = cluster_info {
        spec["cluster"] = info;
    }
    let request = json!({"kind": "ExecCredential", "apiVersion": version, "spec": spec});
    let mut variables = vec![];
    for variable in exec.env.iter().flatten() {
        let name = variable.name.given().context("an env has no name")?;
        variables.push((name.to_owned(), variable.value.clone().unwrap_or_default()));
    }
    variables.push(("KUBERNETES_EXEC_INFO".to_owned(), request.to_string()));
    Ok(Helper {
        name: format!("the kubeconfig's plug-in {command}"),
        words,
        variables,
        install_hint: exec.install_hint.given().map(str::to_owned),
    })
}

/// What a plug-in is told of the cluster.
fn cluster_info(cluster: &Cluster, ca: &Option<Pem>) -> Result<Value> {
    let is_insecure = cluster.insecure_skip_tls_verify == Some(true);
    let mut info = json!({"insecure-skip-tls-verify": is_insecure});
    for (name, value) in [
        ("server", &cluster.server),
        ("tls-server-name", &cluster.tls_server_name),
        ("proxy-url", &cluster.proxy_url),
    ] {
        if let Some(value) = value.given() {
            info[name] = value.into();
        }
    }
    if let Some(ca) = ca {
        info["certificate-authority-data"] = BASE64_STANDARD.encode(ca.read()?).into();
    }
    for extension in cluster.extensions.iter().flatten() {
        if extension.name.given() == Some("client.authentication.k8s.io/exec") {
            info["config"] = extension.value.clone();
        }
    }
    Ok(info)
}
