//! What a request to an API server asks for, in the words of RBAC.

use http::{Method, Request, header};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

/// These watch in order to wait, and are no controllers.
const TOOLS: [&str; 3] = ["kubectl", "helm", "oc"];

/// Patterns that choose requests or pods. An absent one matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Target {
    /// The start of the User-Agent, up to a slash or a space.
    pub client: Option<String>,
    /// The name of a [`Sender`].
    pub sender: Option<String>,
    pub verb: Option<String>,
    /// A plural, with its subresource after a slash.
    pub resource: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

/// What a request came from, as its token tells.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Sender {
    Service(String),
    Pod { namespace: String, account: String, name: String },
}

impl Sender {
    /// A pod goes by its service account, which outlasts it.
    pub fn name(&self) -> String {
        match self {
            Self::Service(name) => name.clone(),
            Self::Pod { namespace, account, .. } => format!("{namespace}/{account}"),
        }
    }
}

/// A request for objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub client: String,
    pub sender: Option<Sender>,
    pub verb: String,
    pub resource: String,
    pub namespace: String,
    /// That of a create is from its body, with a `*` where the server is to make up the rest.
    pub name: String,
    /// The version that a read starts from, or that a write requires the object to have.
    pub version: Option<u64>,
}

impl Call {
    /// Absent for discovery, and for exec, port-forward and their like, which pass untouched.
    pub fn of<B>(request: &Request<B>) -> Option<Self> {
        let parts: Vec<&str> =
            request.uri().path().split('/').filter(|part| !part.is_empty()).collect();
        let (["api", _, rest @ ..] | ["apis", _, _, rest @ ..]) = &parts[..] else { return None };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let (plural, name, sub) = (*rest.first()?, rest.get(1).copied(), rest.get(2).copied());
        if request.headers().contains_key(header::UPGRADE) || sub == Some("proxy") {
            return None;
        }
        let query = request.uri().query().unwrap_or_default().as_bytes();
        let parameter = |key: &str| {
            url::form_urlencoded::parse(query).find(|pair| pair.0 == key).map(|pair| pair.1)
        };
        let is_set = |key| parameter(key).is_some_and(|it| ["1", "true", "True"].contains(&&*it));
        let verb = match (request.method(), name) {
            (&Method::GET, _) if is_set("watch") => "watch",
            (&Method::GET, None) => "list",
            (&Method::GET, _) => "get",
            (&Method::POST, _) => "create",
            (&Method::PUT, _) => "update",
            (&Method::PATCH, _) => "patch",
            (&Method::DELETE, None) => "deletecollection",
            (&Method::DELETE, _) => "delete",
            _ => return None,
        };
        let agent = request.headers().get(header::USER_AGENT).and_then(|agent| agent.to_str().ok());
        Some(Self {
            client: agent
                .and_then(|agent| agent.split(['/', ' ']).next())
                .unwrap_or_default()
                .into(),
            sender: None,
            verb: verb.into(),
            resource: sub.map_or(plural.into(), |sub| format!("{plural}/{sub}")),
            namespace: namespace.into(),
            name: name.unwrap_or_default().into(),
            // A watch that begins with every object is a list as well, and so starts from none.
            version: parameter("resourceVersion")
                .filter(|_| !is_set("sendInitialEvents"))
                .and_then(|it| it.parse().ok()),
        })
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }

    /// The program behind it. One program may well have several User-Agents.
    pub fn party(&self) -> String {
        self.sender.as_ref().map_or_else(|| self.client.clone(), Sender::name)
    }

    /// Its resource without a subresource.
    pub fn plural(&self) -> &str {
        self.resource.split('/').next().unwrap_or_default()
    }

    /// Whether it is a heartbeat, a notice or a question about rights, which changes nobody's state.
    pub fn is_chatter(&self) -> bool {
        ["leases", "events", "serviceaccounts/token"].contains(&&*self.resource)
            || self.resource.ends_with("reviews")
    }

    pub fn is_controllers_watch(&self) -> bool {
        self.verb == "watch" && !TOOLS.iter().any(|tool| self.client.eq_ignore_ascii_case(tool))
    }

    /// Whether any API server may answer from its cache, however far behind that is.
    pub fn allows_stale_list(&self) -> bool {
        self.verb == "list" && self.version == Some(0)
    }

    pub fn matches(&self, target: &Target) -> bool {
        let fits = |pattern: &Option<String>, value: &str| {
            pattern
                .as_ref()
                .is_none_or(|pattern| WildMatch::new_case_insensitive(pattern).matches(value))
        };
        let verb = match target.verb.as_deref() {
            Some("write") => self.is_write(),
            Some("read") => !self.is_write(),
            verb => verb.is_none_or(|verb| verb == self.verb),
        };
        verb && fits(&target.client, &self.client)
            && fits(&target.sender, &self.sender.as_ref().map(Sender::name).unwrap_or_default())
            && fits(&target.resource, &self.resource)
            && fits(&target.namespace, &self.namespace)
            && fits(&target.name, &self.name)
    }
}

impl std::fmt::Display for Call {
    /// `patch pods/status default/web`.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        match (&*self.namespace, &*self.name) {
            (_, "") => Ok(()),
            ("", name) => write!(f, " {name}"),
            (namespace, name) => write!(f, " {namespace}/{name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_as_the_api_server_reads_them() {
        for (line, expected) in [
            ("GET /api/v1/nodes?limit=1&watch=true", "watch nodes /"),
            ("GET /api/v1/namespaces/a", "get namespaces /a"),
            ("PUT /api/v1/namespaces/a/finalize", "update namespaces/finalize /a"),
            ("PATCH /apis/apps/v1/namespaces/a/deployments/b/scale", "patch deployments/scale a/b"),
            ("DELETE /apis/apps/v1/namespaces/a/deployments", "deletecollection deployments a/"),
            ("GET /api/v1/namespaces/a/services/b/proxy/x", ""),
            ("GET /apis/apps/v1", ""),
            ("GET /version", ""),
        ] {
            let (method, uri) = line.split_once(' ').unwrap();
            let call = Call::of(&Request::builder().method(method).uri(uri).body(()).unwrap());
            let words =
                call.map(|c| format!("{} {} {}/{}", c.verb, c.resource, c.namespace, c.name));
            assert_eq!(words.unwrap_or_default(), expected);
        }
    }

    #[test]
    fn only_a_list_from_version_zero_allows_a_stale_answer() {
        for (query, allows) in [
            ("limit=500&resourceVersion=0", true),
            ("", false),
            ("resourceVersion=", false),
            ("resourceVersion=12", false),
            ("watch=1&resourceVersion=0", false),
        ] {
            let request = Request::get(format!("/api/v1/pods?{query}")).body(()).unwrap();
            assert_eq!(Call::of(&request).unwrap().allows_stale_list(), allows, "{query}");
        }
    }

    #[test]
    fn damaged_input_is_survived() {
        crate::fuzz::fuzz(&["/apis/apps/v1/namespaces/a/deployments/b/scale?watch=1"], |text| {
            let _ = Request::get(text).body(()).map(|request| Call::of(&request));
        });
    }
}
