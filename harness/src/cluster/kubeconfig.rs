//! Pinning one context of the user's kubeconfig, and connecting through it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use soakloop_reports::model::json::{items, non_empty, text};

use super::access::Transport;
use super::{Api, yaml};
use crate::private_file::write_private;
use crate::process::Shell;

/// Where the kubelet mounts a pod's credentials.
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Every kubeconfig that soakloop writes names a namespace. Inside a pod, kubectl and helm would
/// otherwise take the pod's, whichever cluster they talk to.
const DEFAULT_NAMESPACE: &str = "default";

/// With these, helm overrides the context, the server or the user of its kubeconfig.
const HELM_OVERRIDES: [&str; 8] = [
    "HELM_KUBECONTEXT",
    "HELM_KUBEAPISERVER",
    "HELM_KUBECAFILE",
    "HELM_KUBETLS_SERVER_NAME",
    "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
    "HELM_KUBETOKEN",
    "HELM_KUBEASUSER",
    "HELM_KUBEASGROUPS",
];

/// A cluster, reached through a pinned kubeconfig.
#[derive(Clone)]
pub struct Connection {
    pub api: Api,
    pub context: String,
    pub server: String,
    /// The tokens, passwords and keys of the kubeconfig, to be kept out of the run directory.
    pub credentials: Vec<String>,
}

/// The names in a kubeconfig that has one context.
pub struct Names<'a> {
    pub context: &'a str,
    pub cluster: &'a str,
    pub user: &'a str,
    pub namespace: Option<&'a str>,
}

impl<'a> Names<'a> {
    /// One name for the context, its cluster and its user.
    pub fn all(name: &'a str) -> Self {
        Self { context: name, cluster: name, user: name, namespace: None }
    }

    /// The kubeconfig with these settings for its cluster and its user.
    pub fn document(&self, cluster: Value, user: Value) -> Value {
        let namespace = self.namespace.unwrap_or(DEFAULT_NAMESPACE);
        let context = json!({"cluster": self.cluster, "user": self.user, "namespace": namespace});
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.context,
            "contexts": [{"name": self.context, "context": context}],
            "clusters": [{"name": self.cluster, "cluster": cluster}],
            "users": [{"name": self.user, "user": user}],
        })
    }

    /// Writes a kubeconfig for one of soakloop's own TLS servers. It holds the CA, so it can be copied.
    pub fn write(&self, to: &Path, port: u16, ca_file: &Path, token: &str) -> anyhow::Result<()> {
        let authority = std::fs::read(ca_file).context("cannot read the cluster's CA")?;
        let cluster = json!({
            "server": format!("https://127.0.0.1:{port}"),
            "certificate-authority-data": BASE64_STANDARD.encode(authority),
        });
        write_private(to, &format!("{:#}\n", self.document(cluster, json!({"token": token}))))
    }
}

/// Finds the kubeconfig as kubectl does and writes a private copy that holds only one context.
pub fn pin(file: Option<&Path>, context: Option<&str>, dest: &Path) -> anyhow::Result<()> {
    write_private(dest, &extract(file, context)?)
}

/// The text that [`pin`] writes.
pub fn extract(file: Option<&Path>, context: Option<&str>) -> anyhow::Result<String> {
    let configs = match file {
        Some(file) => vec![load(file)?],
        None => load_defaults()?,
    };
    Ok(format!("{:#}\n", select(&configs, context)?))
}

/// Makes commands use `file`, whatever soakloop has inherited. helm takes an empty variable for unset.
pub fn make_current(shell: &mut Shell, file: OsString) {
    shell.env.insert("KUBECONFIG".into(), file);
    for name in HELM_OVERRIDES.into_iter().filter(|name| std::env::var_os(name).is_some()) {
        shell.env.entry(name.into()).or_default();
    }
}

/// The server that a pinned kubeconfig leads to.
pub fn server(pinned: &Path) -> anyhow::Result<String> {
    Ok(text(&select(&[load(pinned)?], None)?["clusters"][0]["cluster"]["server"]).to_owned())
}

/// Prepares a connection through the current context of `pinned`. Nothing is sent to the server
/// yet, but a credential plugin may run.
pub async fn connect(pinned: &Path) -> anyhow::Result<Connection> {
    let file = select(&[load(pinned)?], None)?;
    let context = text(&file["current-context"]).to_owned();
    let cluster = &file["clusters"][0]["cluster"];
    let server = text(&cluster["server"]).to_owned();
    let opened = Transport::open(cluster, &file["users"][0]["user"]).await;
    let (transport, in_use) =
        opened.with_context(|| format!("cannot use the context {context:?}"))?;
    let api = Api::new(transport, text(&file["contexts"][0]["context"]["namespace"]));
    let mut credentials = credentials(&file);
    credentials.extend(in_use.into_iter().filter(|secret| !secret.is_empty()));
    Ok(Connection { api, context, server, credentials })
}

fn load_defaults() -> anyhow::Result<Vec<Value>> {
    let candidates: Vec<PathBuf> = match std::env::var_os("KUBECONFIG") {
        Some(list) if !list.is_empty() => std::env::split_paths(&list).collect(),
        _ => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    let present = candidates.iter().filter(|path| path.exists());
    let configs = present.map(|path| load(path)).collect::<anyhow::Result<Vec<_>>>()?;
    if configs.iter().any(|config| !items(&config["contexts"]).is_empty()) {
        return Ok(configs);
    }
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let address = variable("KUBERNETES_SERVICE_HOST").zip(variable("KUBERNETES_SERVICE_PORT"));
    let own = address.and_then(|(host, port)| in_cluster(&host, &port, Path::new(SERVICE_ACCOUNT)));
    let places = Vec::from_iter(candidates.iter().map(|path| path.to_string_lossy())).join(" or ");
    let found = own.map(|config| vec![config]).or(Some(configs).filter(|it| !it.is_empty()));
    found.with_context(|| {
        format!("there is no kubeconfig at {places}; name one with --kubeconfig, or use --embedded")
    })
}

fn in_cluster(host: &str, port: &str, account: &Path) -> Option<Value> {
    let file = |name: &str| account.join(name).to_string_lossy().into_owned();
    let mounted = std::fs::read_to_string(account.join("namespace")).ok()?;
    let namespace = std::env::var("POD_NAMESPACE").ok().filter(|it| !it.is_empty());
    let namespace = namespace.unwrap_or(mounted);
    let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
    let names = Names { namespace: Some(namespace.trim()), ..Names::all("in-cluster") };
    let server = format!("https://{host}:{port}");
    let cluster = json!({"server": server, "certificate-authority": file("ca.crt")});
    Some(names.document(cluster, json!({"tokenFile": file("token")})))
}

/// The file stays untyped, so that settings which only kubectl knows survive the copy.
fn load(path: &Path) -> anyhow::Result<Value> {
    let mut config = Some(yaml::read_value(path)?).filter(|it| !it.is_null()).unwrap_or(json!({}));
    if !config.is_object() {
        bail!("{} is not a kubeconfig", path.display());
    }
    let absolute = std::path::absolute(path)?;
    let folder = absolute.parent().unwrap_or(&absolute);
    for (list, pointer) in [
        ("clusters", "/cluster/certificate-authority"),
        ("users", "/user/client-certificate"),
        ("users", "/user/client-key"),
        ("users", "/user/tokenFile"),
        ("users", "/user/exec/command"),
    ] {
        let entries = config.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for place in entries.filter_map(|entry| entry.pointer_mut(pointer)) {
            // A bare command is looked up in PATH.
            let is_path = |value: &&str| !pointer.ends_with("command") || value.contains('/');
            if let Some(relative) = non_empty(place).filter(is_path) {
                *place = folder.join(relative).to_string_lossy().into();
            }
        }
    }
    Ok(config)
}

/// As in kubectl, the first file that sets a name or the current context wins.
fn select(configs: &[Value], context: Option<&str>) -> anyhow::Result<Value> {
    let all = |list: &'static str| configs.iter().flat_map(move |config| items(&config[list]));
    let find = |list, name: &Value| all(list).find(|entry| entry["name"] == *name);
    let advice = || {
        let mut names: Vec<_> =
            all("contexts").filter_map(|entry| non_empty(&entry["name"])).collect();
        names.sort_unstable();
        names.dedup();
        if names.is_empty() {
            return "it has no contexts at all".to_owned();
        }
        format!("name one of these with --context: {}", names.join(", "))
    };
    let name = context
        .or_else(|| configs.iter().find_map(|config| non_empty(&config["current-context"])))
        .with_context(|| format!("the kubeconfig has no current context; {}", advice()))?;
    let entry = find("contexts", &json!(name))
        .filter(|entry| entry["context"].is_object())
        .with_context(|| format!("the kubeconfig has no context {name:?}; {}", advice()))?;
    let (cluster_name, user_name) = (&entry["context"]["cluster"], &entry["context"]["user"]);
    let cluster = find("clusters", cluster_name)
        .filter(|cluster| non_empty(&cluster["cluster"]["server"]).is_some())
        .with_context(|| {
            format!("the kubeconfig has no server for {cluster_name}, the cluster of {name:?}")
        })?;
    let user = find("users", user_name);
    // kubectl asks for a name and a password, unless the server is a plain one such as its proxy.
    let needs_user = text(&cluster["cluster"]["server"]).starts_with("https://");
    if user.is_none() && non_empty(user_name).is_some() && needs_user {
        bail!("the kubeconfig has no entry for {user_name}, the user of {name:?}");
    }
    let mut pinned = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [entry],
        "clusters": [cluster],
        "users": user.as_slice(),
    });
    let stated = non_empty(&entry["context"]["namespace"]);
    pinned["contexts"][0]["context"]["namespace"] = stated.unwrap_or(DEFAULT_NAMESPACE).into();
    if let Some(extensions) = configs.iter().find_map(|config| config.get("extensions")) {
        pinned["extensions"] = extensions.clone();
    }
    Ok(pinned)
}

fn credentials(pinned: &Value) -> Vec<String> {
    let user = &pinned["users"][0]["user"];
    let provider = &user["auth-provider"]["config"];
    let inline = ["token", "password", "client-key-data"].map(|key| &user[key]);
    let provided =
        ["id-token", "refresh-token", "access-token", "client-secret"].map(|key| &provider[key]);
    let for_plugin = items(&user["exec"]["env"])
        .iter()
        .filter(|variable| non_empty(&variable["name"]).is_some_and(names_a_secret))
        .map(|variable| &variable["value"]);
    let in_files = ["tokenFile", "client-key"]
        .into_iter()
        .filter_map(|key| std::fs::read_to_string(non_empty(&user[key])?).ok());
    let for_proxy = non_empty(&pinned["clusters"][0]["cluster"]["proxy-url"])
        .and_then(|proxy| Some(url::Url::parse(proxy).ok()?.password()?.to_owned()));
    (inline.into_iter().chain(provided).chain(for_plugin))
        .filter_map(|value| non_empty(value).map(str::to_owned))
        .chain(in_files.map(|content| content.trim().to_owned()))
        .chain(for_proxy)
        .filter(|secret| !secret.is_empty())
        .collect()
}

fn names_a_secret(variable: &str) -> bool {
    let variable = variable.to_ascii_uppercase();
    ["TOKEN", "SECRET", "PASSWORD", "KEY"].iter().any(|word| variable.ends_with(word))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const TWO: &str = "\u{feff}current-context: a\r
contexts:\r
- {name: a, context: {cluster: a, user: a}}\r
- {name: b, context: {cluster: b, user: b, namespace: team}}\r
clusters:\r
- {name: a, cluster: {server: 'https://127.0.0.1:1', proxy-url: 'http://me:word@127.0.0.1:3'}}\r
- {name: b, cluster: {server: 'https://127.0.0.1:2', certificate-authority: ca.crt, novel: 1}}\r
users:\r
- {name: a, user: {token: token-of-a, exec: {command: login}}}\r
- {name: b, user: {exec: {command: bin/login, args: [x]}}}\r
";

    fn pinned(context: Option<&str>) -> anyhow::Result<(tempfile::TempDir, Value)> {
        let folder = tempfile::tempdir()?;
        let (source, dest) = (folder.path().join("config"), folder.path().join("pinned"));
        std::fs::write(&source, TWO)?;
        pin(Some(&source), context, &dest)?;
        assert_eq!(dest.metadata()?.permissions().mode() & 0o777, 0o600);
        Ok((folder, serde_json::from_slice(&std::fs::read(dest)?)?))
    }

    #[test]
    fn the_copy_holds_one_context_with_absolute_paths() {
        let (folder, copy) = pinned(Some("b")).unwrap();
        assert_eq!(copy["current-context"], "b");
        assert!(!copy.to_string().contains("token-of-a"));
        let cluster = &copy["clusters"][0]["cluster"];
        assert_eq!(cluster["certificate-authority"], json!(folder.path().join("ca.crt")));
        assert_eq!(cluster["novel"], 1);
        let plugin = json!({"command": folder.path().join("bin/login"), "args": ["x"]});
        assert_eq!(copy["users"][0]["user"]["exec"], plugin);
    }

    #[test]
    fn the_current_context_is_the_default_and_its_credentials_are_known() {
        let (_folder, copy) = pinned(None).unwrap();
        assert_eq!(copy["users"][0]["user"]["exec"]["command"], "login");
        assert_eq!(copy["contexts"][0]["context"]["namespace"], "default");
        assert_eq!(credentials(&copy), ["token-of-a", "word"]);
    }

    #[test]
    fn an_unknown_context_lists_the_known_ones() {
        let error = pinned(Some("c")).unwrap_err().to_string();
        assert!(error.contains("no context \"c\"") && error.ends_with("a, b"), "{error}");
    }

    #[test]
    fn the_first_file_wins() {
        let cluster = |server| json!([{"name": "c", "cluster": {"server": server}}]);
        let first = json!({"current-context": "", "clusters": cluster("first")});
        let second = json!({"current-context": "x", "clusters": cluster("second"),
            "contexts": [{"name": "x", "context": {"cluster": "c"}}]});
        assert_eq!(select(&[first, second], None).unwrap()["clusters"], cluster("first"));
    }

    #[test]
    fn a_pod_uses_its_service_account() {
        let account = tempfile::tempdir().unwrap();
        assert_eq!(in_cluster("::1", "443", account.path()), None);
        std::fs::write(account.path().join("namespace"), "ci\n").unwrap();
        std::fs::write(account.path().join("token"), "of-the-pod\n").unwrap();
        let copy = select(&[in_cluster("::1", "443", account.path()).unwrap()], None).unwrap();
        assert_eq!(copy["clusters"][0]["cluster"]["server"], "https://[::1]:443");
        assert_eq!(copy["contexts"][0]["context"]["namespace"], "ci");
        assert_eq!(credentials(&copy), ["of-the-pod"]);
    }
}
