//! Which kinds an API server serves.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::join_all;
use serde_json::Value;
use soakloop_reports::model::json::{items, text, words};

use super::api::{Api, ApiError, parse};

const AGGREGATED: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

/// One kind, in one version.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kind {
    pub group: Arc<str>,
    pub version: String,
    pub kind: Arc<str>,
    pub plural: String,
    pub singular: String,
    pub short_names: Vec<String>,
    pub categories: Vec<String>,
    pub namespaced: bool,
    pub verbs: Vec<String>,
}

impl Kind {
    /// Reads the fields that an `APIResource`, an entry of aggregated discovery and the `names` of
    /// a CustomResourceDefinition have in common. They differ in where the three names are.
    pub fn new(group: &str, version: &str, entry: &Value, names: [&str; 3]) -> Self {
        let [kind, plural, singular] = names.map(|at| entry.pointer(at).map_or("", text));
        Self {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            plural: plural.into(),
            singular: singular.into(),
            short_names: words(&entry["shortNames"]),
            categories: words(&entry["categories"]),
            namespaced: entry["namespaced"] == true || entry["scope"] == "Namespaced",
            verbs: words(&entry["verbs"]),
        }
    }

    /// The kinds in an `APIResourceList`, without subresources.
    pub fn listed(group: &str, version: &str, list: &Value) -> impl Iterator<Item = Self> {
        let kind = |entry| Self::new(group, version, entry, ["/kind", "/name", "/singularName"]);
        items(&list["resources"]).iter().map(kind).filter(|kind| !kind.plural.contains('/'))
    }

    /// The value of `apiVersion` in its objects.
    pub fn api_version(&self) -> String {
        match &*self.group {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// The URL path of its collection, in one namespace or in all.
    pub fn path(&self, namespace: Option<&str>) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope = namespace.filter(|_| self.namespaced).map(escape);
        let scope = scope.map(|name| format!("namespaces/{name}/")).unwrap_or_default();
        format!("/{root}/{}/{scope}{}", self.api_version(), self.plural)
    }

    /// The URL path of one object.
    pub fn object_path(&self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.path(namespace), escape(name))
    }

    pub fn can(&self, verb: &str) -> bool {
        self.verbs.iter().any(|known| known == verb)
    }

    /// Whether kubectl would take `word` for this kind: `ds`, `DaemonSet`, `daemonsets.apps`.
    pub fn is_called(&self, word: &str) -> bool {
        let (name, group) = word.split_once('.').map_or((word, None), |(n, g)| (n, Some(g)));
        let mut names = [&*self.kind, &self.plural, &self.singular]
            .into_iter()
            .chain(self.short_names.iter().map(String::as_str));
        group.is_none_or(|g| *g == *self.group || g == format!("{}.{}", self.version, self.group))
            && names.any(|known| known.eq_ignore_ascii_case(name))
    }
}

/// Makes text safe as a segment of a URL's path or as a value in its query.
pub fn escape(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

/// What an API server serves.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    /// Each kind in each version, in the server's order of preference.
    pub served: Vec<Kind>,
    /// The groups that could not say what they serve, each with the reason.
    pub unavailable_groups: Vec<(String, String)>,
}

impl Catalogue {
    /// Asks the server. A group that does not answer does not hide the others.
    pub async fn discover(api: &Api) -> Result<Self, ApiError> {
        let (core, groups) =
            tokio::try_join!(api.get_as("/api", AGGREGATED), api.get_as("/apis", AGGREGATED))?;
        let mut catalogue = Self::default();
        let (core, groups): (Value, Value) = (parse(&core).unwrap_or_default(), parse(&groups)?);
        match (core["items"].as_array(), groups["items"].as_array()) {
            (Some(core), Some(groups)) => {
                core.iter().chain(groups).for_each(|it| catalogue.add(it))
            }
            _ => catalogue.ask_each_group(api, &groups).await,
        }
        Ok(catalogue)
    }

    /// Each kind once, in the most preferred version that has it.
    pub fn preferred(&self) -> impl Iterator<Item = &Kind> {
        let mut seen = HashSet::new();
        self.served.iter().filter(move |kind| seen.insert((&kind.group, &kind.kind)))
    }

    /// The kind that kubectl would take `word` for.
    pub fn find(&self, word: &str) -> Option<&Kind> {
        self.served.iter().find(|kind| kind.is_called(word))
    }

    /// Adds a group from aggregated discovery. kube's types for it refuse `"verbs": null`.
    fn add(&mut self, group: &Value) {
        let name = text(&group["metadata"]["name"]);
        for served in items(&group["versions"]) {
            let version = text(&served["version"]);
            if served["freshness"] == "Stale" {
                let why = format!("the server behind {name}/{version} does not answer");
                self.unavailable_groups.push((name.into(), why));
                continue;
            }
            let names = ["/responseKind/kind", "/resource", "/singularResource"];
            let kinds =
                items(&served["resources"]).iter().map(|it| Kind::new(name, version, it, names));
            self.served.extend(kinds.filter(|kind| !kind.kind.is_empty()));
        }
    }

    /// Servers before 1.30 have no stable aggregated discovery.
    async fn ask_each_group(&mut self, api: &Api, list: &Value) {
        let mut versions = vec![("", "v1", "/api/v1".to_owned())];
        for group in items(&list["groups"]) {
            for version in items(&group["versions"]) {
                let path = format!("/apis/{}", text(&version["groupVersion"]));
                versions.push((text(&group["name"]), text(&version["version"]), path));
            }
        }
        let answers = join_all(versions.iter().map(|(.., path)| api.get::<Value>(path))).await;
        for ((group, version, _), answer) in versions.into_iter().zip(answers) {
            match answer {
                Ok(list) => self.served.extend(Kind::listed(group, version, &list)),
                Err(error) if error.code() == Some(404) => {}
                Err(error) => self.unavailable_groups.push((group.into(), error.to_string())),
            }
        }
    }
}
