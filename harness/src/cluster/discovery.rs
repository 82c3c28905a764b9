//! Which kinds an API server serves.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::join_all;
use serde::Deserialize;
use serde_json::Value;

use super::api::{Api, ApiError, parse};
use soakloop_reports::model::json::{items, text, words};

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
    /// The kinds in an `APIResourceList`, without subresources.
    pub fn listed(group: &str, version: &str, list: &Value) -> impl Iterator<Item = Self> {
        let resources = items(&list["resources"]).iter();
        resources.filter(|resource| !text(&resource["name"]).contains('/')).map(move |resource| {
            Self {
                group: group.into(),
                version: version.into(),
                kind: text(&resource["kind"]).into(),
                plural: text(&resource["name"]).into(),
                singular: text(&resource["singularName"]).into(),
                short_names: words(&resource["shortNames"]),
                categories: words(&resource["categories"]),
                namespaced: resource["namespaced"] == true,
                verbs: words(&resource["verbs"]),
            }
        })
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
        let scope = match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!("namespaces/{}/", escape(namespace)),
            None => String::new(),
        };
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
    pub dead_groups: Vec<(String, String)>,
}

impl Catalogue {
    /// Asks the server. One dead group does not hide the others.
    pub async fn discover(api: &Api) -> Result<Self, ApiError> {
        let (core, groups) =
            tokio::try_join!(api.get_as("/api", AGGREGATED), api.get_as("/apis", AGGREGATED))?;
        let mut catalogue = Self::default();
        match (parse::<GroupList>(&core), parse::<GroupList>(&groups)) {
            (Ok(core), Ok(groups)) => {
                core.items.into_iter().chain(groups.items).for_each(|group| catalogue.add(group))
            }
            _ => catalogue.ask_each_group(api, &parse(&groups)?).await,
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

    fn add(&mut self, group: Group) {
        let name = group.metadata.name;
        for version in group.versions {
            if version.freshness == "Stale" {
                let why = format!("the server behind {name}/{} does not answer", version.version);
                self.dead_groups.push((name.clone(), why));
                continue;
            }
            for resource in version.resources {
                let Some(kind) =
                    resource.response_kind.and_then(|k| k.kind).filter(|k| !k.is_empty())
                else {
                    continue;
                };
                self.served.push(Kind {
                    group: name.as_str().into(),
                    version: version.version.clone(),
                    kind: kind.into(),
                    plural: resource.resource,
                    singular: resource.singular_resource,
                    short_names: resource.short_names,
                    categories: resource.categories,
                    namespaced: resource.scope == "Namespaced",
                    verbs: resource.verbs.unwrap_or_default(),
                });
            }
        }
    }

    /// Servers before 1.30 have no stable aggregated discovery.
    async fn ask_each_group(&mut self, api: &Api, list: &Value) {
        let mut places = vec![("", "v1", "/api/v1".to_owned())];
        for group in items(&list["groups"]) {
            for version in items(&group["versions"]) {
                let path = format!("/apis/{}", text(&version["groupVersion"]));
                places.push((text(&group["name"]), text(&version["version"]), path));
            }
        }
        let answers = join_all(places.iter().map(|(.., path)| api.get::<Value>(path))).await;
        for ((group, version, _), answer) in places.into_iter().zip(answers) {
            match answer {
                Ok(list) => self.served.extend(Kind::listed(group, version, &list)),
                Err(error) if error.code() == Some(404) => {}
                Err(error) => self.dead_groups.push((group.into(), error.to_string())),
            }
        }
    }
}

#[derive(Deserialize)]
struct GroupList {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Named,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<Served>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Served {
    resource: String,
    response_kind: Option<ResponseKind>,
    scope: String,
    singular_resource: String,
    verbs: Option<Vec<String>>,
    short_names: Vec<String>,
    categories: Vec<String>,
}

#[derive(Deserialize)]
struct ResponseKind {
    kind: Option<String>,
}
