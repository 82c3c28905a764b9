//! Which kinds an API server serves.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use soakloop_reports::model::json::{items, text, words};

use super::api::{Api, ApiError, parse};

const AGGREGATED: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

/// How long a server may go on listing a group whose last CRD it has removed.
const REMOVAL_LAG: Duration = Duration::from_millis(250);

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
        // Servers before 1.30 have no stable aggregated discovery.
        match list(&parse(&core).unwrap_or_default(), "items") {
            Ok(core) if !core.is_empty() => core.iter().for_each(|group| catalogue.add(group)),
            _ => catalogue.served.extend(ask_group(api, "", "v1").await?),
        }
        let groups: Value = parse(&groups)?;
        if groups.get("groups").is_some() {
            catalogue.ask_each_group(api, &groups).await?;
        } else {
            list(&groups, "items")?.iter().for_each(|group| catalogue.add(group));
        }
        Ok(catalogue)
    }

    /// Each collection that can be listed, in the most preferred version that has it.
    pub fn preferred(&self) -> impl Iterator<Item = &Kind> {
        let mut seen = HashSet::new();
        let listable = self.served.iter().filter(|kind| kind.can("list"));
        listable.filter(move |kind| seen.insert((&kind.group, &kind.plural)))
    }

    /// The kind that kubectl would take `word` for.
    pub fn find(&self, word: &str) -> Option<&Kind> {
        self.stored_first().find(|kind| kind.is_called(word))
    }

    /// All that is served, with what only takes requests at the end. Such a resource can share its
    /// kind with one that holds objects, as OpenShift's `processedtemplates` does with `templates`.
    pub fn stored_first(&self) -> impl Iterator<Item = &Kind> {
        let is_stored = |kind: &&Kind| kind.can("list") || kind.can("get");
        self.served
            .iter()
            .filter(is_stored)
            .chain(self.served.iter().filter(move |it| !is_stored(it)))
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

    async fn ask_each_group(&mut self, api: &Api, groups: &Value) -> Result<(), ApiError> {
        let versions = group_versions(groups)?;
        let asked = versions.iter().map(|(group, version)| ask_group(api, group, version));
        let answers = join_all(asked).await;
        let is_not_found = |error: &ApiError| error.code() == Some(404);
        let mut still_listed = Vec::new();
        if answers.iter().any(|answer| answer.as_ref().is_err_and(is_not_found)) {
            tokio::time::sleep(REMOVAL_LAG).await;
            still_listed = group_versions(&api.get("/apis").await?)?;
        }
        for (version, answer) in versions.into_iter().zip(answers) {
            match answer {
                Ok(kinds) => self.served.extend(kinds),
                Err(error) if is_not_found(&error) && !still_listed.contains(&version) => {}
                Err(error) => self.unavailable_groups.push((version.0, error.to_string())),
            }
        }
        Ok(())
    }
}

/// Each group of an `APIGroupList` with each of its versions.
fn group_versions(groups: &Value) -> Result<Vec<(String, String)>, ApiError> {
    let mut versions = Vec::new();
    for group in list(groups, "groups")? {
        let named =
            |version: &Value| (text(&group["name"]).into(), text(&version["version"]).into());
        versions.extend(items(&group["versions"]).iter().map(named));
    }
    Ok(versions)
}

async fn ask_group(api: &Api, group: &str, version: &str) -> Result<Vec<Kind>, ApiError> {
    let root = if group.is_empty() { "/api".to_owned() } else { format!("/apis/{group}") };
    let answer: Value = api.get(&format!("{root}/{version}")).await?;
    list(&answer, "resources")?;
    Ok(Kind::listed(group, version, &answer).collect())
}

/// The entries of a discovery document. Any other answer does not mean that nothing is served.
fn list<'a>(document: &'a Value, key: &str) -> Result<&'a [Value], ApiError> {
    let is_empty_list = document[key].is_null() && text(&document["kind"]).ends_with("List");
    if !document[key].is_array() && !is_empty_list {
        return Err(ApiError::Unreachable("its response is not a discovery document".into()));
    }
    Ok(items(&document[key]))
}
