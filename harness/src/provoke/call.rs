//! What a request to an API server asks for, in the words of RBAC.

use http::{Method, Request, header};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

/// Patterns that choose requests or pods. An absent one matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Target {
    /// The start of the User-Agent, up to a slash or a space.
    pub client: Option<String>,
    pub verb: Option<String>,
    /// A plural, with its subresource after a slash.
    pub resource: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

/// A request for objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub client: String,
    pub verb: String,
    pub resource: String,
    pub namespace: String,
    pub name: String,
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
        let mut query = request.uri().query().unwrap_or_default().split('&');
        let verb = match (request.method(), name) {
            (&Method::GET, _)
                if query.any(|pair| matches!(pair, "watch=1" | "watch=true" | "watch=True")) =>
            {
                "watch"
            }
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
            verb: verb.into(),
            resource: sub.map_or(plural.into(), |sub| format!("{plural}/{sub}")),
            namespace: namespace.into(),
            name: name.unwrap_or_default().into(),
        })
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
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
            && fits(&target.resource, &self.resource)
            && fits(&target.namespace, &self.namespace)
            && fits(&target.name, &self.name)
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
    fn damaged_input_is_survived() {
        crate::fuzz::fuzz(&["/apis/apps/v1/namespaces/a/deployments/b/scale?watch=1"], |text| {
            let _ = Request::get(text).body(()).map(|request| Call::of(&request));
        });
    }
}
