//! A context of the kubeconfig, as the way into a cluster.

mod files;
mod yaml;

use super::access::{Access, Login};
use super::plugin::Command;
use crate::net::Token;
use crate::net::tls::{Check, Pem};
use crate::store::web_address::web_address;
use crate::sys::input;
use anyhow::{Context as _, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use files::{Files, Section};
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
        let context = files.find("context", name)?;
        Self::of(&files, name, context).with_context(|| format!("in the context '{name}'"))
    }

    fn of(files: &Files, name: &str, context: Section) -> Result<Self> {
        let cluster = context.text("cluster").context("no cluster is named")?;
        let cluster = files.find("cluster", cluster)?;
        let server = server_of(cluster)?;
        let mut access = cluster_access(cluster)?;
        // As with kubectl, no credentials go out in the clear.
        if let Some(user) = context.text("user").filter(|_| server.scheme() == "https") {
            add_user(&mut access, files.find("user", user)?, cluster)?;
        }
        Ok(Self {
            name: name.to_owned(),
            server,
            namespace: context.text("namespace").map(str::to_owned),
            access,
        })
    }
}

fn server_of(cluster: Section) -> Result<Url> {
    let server = cluster
        .text("server")
        .context("the cluster has no server")?;
    let scheme = if server.contains("://") {
        ""
    } else {
        "https://"
    };
    web_address(&format!("{scheme}{server}")).context("bad server")
}

fn cluster_access(cluster: Section) -> Result<Access> {
    let mut access = Access::default();
    access.tls.ca = cluster.pem("certificate-authority")?;
    access.tls.server_name = cluster.text("tls-server-name").map(str::to_owned);
    if cluster.flag("insecure-skip-tls-verify") && access.tls.ca.is_none() {
        access.tls.check = Check::Nothing;
    }
    if let Some(proxy) = cluster.text("proxy-url") {
        let is_http = |url: &Url| matches!(url.scheme(), "http" | "https");
        let proxy = Url::parse(proxy).ok().filter(is_http);
        access.proxy = Some(proxy.context("proxy-url must begin with http:// or https://")?);
    }
    Ok(access)
}

fn add_user(access: &mut Access, user: Section, cluster: Section) -> Result<()> {
    access.certificate = match (user.pem("client-certificate")?, user.pem("client-key")?) {
        (Some(certificate), Some(key)) => Some((certificate, key)),
        (Some(_), None) => bail!("the user has a client-certificate but no client-key"),
        (None, _) => None,
    };
    access.impersonation = impersonation(user)?;
    access.login = if let Some(path) = user.path("tokenFile") {
        Login::Token(Token::File(path))
    } else if let Some(token) = user.text("token") {
        Login::Token(Token::Value(token.to_owned()))
    } else if access.certificate.is_some() {
        Login::Nothing
    } else if let Some(exec) = user.part("exec") {
        Login::Plugin(plugin(exec, cluster)?)
    } else if user.part("auth-provider").is_some() {
        Login::Unsupported("auth-provider")
    } else if user.text("username").is_some() {
        Login::Unsupported("username and password")
    } else {
        Login::Nothing
    };
    Ok(())
}

/// Ignoring these would act with other rights than the user chose.
fn impersonation(user: Section) -> Result<Vec<(&'static str, String)>> {
    let extra = user.fields["as-user-extra"].as_object();
    ensure!(
        extra.is_none_or(|extra| extra.is_empty()),
        "as-user-extra is not supported; choose a user without it"
    );
    let mut headers = vec![];
    let mut add = |header, value: &str| headers.push((header, value.to_owned()));
    user.text("as")
        .inspect(|name| add("Impersonate-User", name));
    user.text("as-uid")
        .inspect(|uid| add("Impersonate-Uid", uid));
    for group in user.list("as-groups").iter().filter_map(Value::as_str) {
        add("Impersonate-Group", group);
    }
    let is_one_line = |(_, value): &(_, String)| !value.contains(char::is_control);
    ensure!(
        headers.iter().all(is_one_line),
        "as, as-uid and as-groups must each be one line"
    );
    Ok(headers)
}

fn plugin(exec: Section, cluster: Section) -> Result<Command> {
    let command = exec.text("command").context("exec has no command")?;
    // A bare name is looked up in PATH.
    let path = exec.path("command").filter(|_| command.contains('/'));
    let mut words = vec![path.unwrap_or(command.into()).into_os_string()];
    let arguments = exec.list("args").iter();
    words.extend(arguments.map(|word| word.as_str().unwrap_or_default().into()));
    ensure!(
        exec.text("interactiveMode") != Some("Always"),
        "{command} always asks at a terminal, which lead-exec does not give it; use a token"
    );
    let version = exec.text("apiVersion");
    let version = version.filter(|version| PLUGIN_VERSIONS.contains(version));
    let version =
        version.with_context(|| format!("exec needs the apiVersion {}", PLUGIN_VERSIONS[0]))?;
    let mut spec = json!({"interactive": false});
    if exec.flag("provideClusterInfo") {
        spec["cluster"] = cluster_info(cluster)?;
    }
    let request = json!({"kind": "ExecCredential", "apiVersion": version, "spec": spec});
    let mut variables = vec![];
    for variable in exec.list("env") {
        let name = variable["name"].as_str().context("an env has no name")?;
        let value = variable["value"].as_str().unwrap_or_default();
        variables.push((name.to_owned(), value.to_owned()));
    }
    variables.push(("KUBERNETES_EXEC_INFO".to_owned(), request.to_string()));
    Ok(Command {
        name: command.to_owned(),
        words,
        variables,
        install_hint: exec.text("installHint").map(str::to_owned),
    })
}

/// What a plug-in is told of the cluster.
fn cluster_info(cluster: Section) -> Result<Value> {
    let mut info = json!({"insecure-skip-tls-verify": cluster.flag("insecure-skip-tls-verify")});
    for name in ["server", "tls-server-name", "proxy-url"] {
        if let Some(value) = cluster.text(name) {
            info[name] = value.into();
        }
    }
    if let Some(ca) = cluster.pem("certificate-authority")? {
        let text = match ca {
            Pem::File(path) => input::read_file(&path, 64 * 1024)?,
            Pem::Text { text, .. } => text,
        };
        info["certificate-authority-data"] = BASE64_STANDARD.encode(text).into();
    }
    for extension in cluster.list("extensions") {
        if extension["name"] == "client.authentication.k8s.io/exec" {
            info["config"] = extension["extension"].clone();
        }
    }
    Ok(info)
}
