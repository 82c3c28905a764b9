//! Files, folders and kustomizations to objects, in the order in which they are applied.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use soakloop_reports::model::json::{non_empty, parse_at};
use walkdir::WalkDir;

use super::kind::{Site, parse_namespace, relative, within};
use super::requests::title;
use crate::cluster::{Api, Catalogue, Kind, yaml};
use crate::process::{Failure, blocking, own_trouble};
use crate::settings::{Checked, Context, Key, Spanned, Strings};

/// Each level of a List within a List reads its text again.
const DEEPEST_LISTS: usize = 8;

/// The names that kustomize looks for.
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Files and folders of manifests.
#[derive(Clone, Debug)]
pub struct Manifests {
    paths: Vec<PathBuf>,
    /// For objects that name no namespace; by default the context's.
    namespace: Option<String>,
}

impl Manifests {
    pub fn parse(cx: &mut Context, key: &Spanned<Strings>, outer: &Key<String>) -> Checked<Self> {
        let paths = &key.get_ref().0;
        if paths.is_empty() {
            return Err(key.problem("this list is empty").help("name a file or a folder"));
        }
        if paths.iter().any(|path| path.contains("://")) {
            let problem = key.problem("manifests are files or folders, not addresses");
            return Err(
                problem.help("download it in [setup], or use run = \"kubectl apply -f ...\"")
            );
        }
        let paths = paths.iter().map(|path| cx.input("manifest", path, key.span()));
        Ok(Self {
            paths: paths.collect::<Checked<_>>()?,
            namespace: parse_namespace(&None, outer)?,
        })
    }

    pub fn describe(&self, folder: &Path) -> String {
        let paths = Vec::from_iter(self.paths.iter().map(|path| relative(path, folder)));
        paths.join(", ") + &within(&self.namespace)
    }

    /// Reads the files as they are now: an earlier step may have written them.
    pub async fn objects(&self, site: &Site<'_>) -> anyhow::Result<Vec<Object>> {
        let mut inputs = Vec::new();
        for path in &self.paths {
            inputs.push(match kustomization(path) {
                Some(folder) => Input::Built(folder, kustomize(folder, site).await?),
                None => Input::Plain(path),
            });
        }
        blocking(|| load(&inputs))
    }
}

enum Input<'a> {
    /// A file, or a folder of them.
    Plain(&'a Path),
    /// A folder with a kustomization, and what that builds.
    Built(&'a Path, String),
}

fn is_kustomization(file: &Path) -> bool {
    file.file_name().is_some_and(|name| KUSTOMIZATIONS.iter().any(|it| name == *it))
}

/// The folder to build, if `path` is a kustomization or holds one.
fn kustomization(path: &Path) -> Option<&Path> {
    match KUSTOMIZATIONS.iter().any(|name| path.join(name).is_file()) {
        true => Some(path),
        false => path.parent().filter(|_| is_kustomization(path) && path.is_file()),
    }
}

async fn kustomize(folder: &Path, site: &Site<'_>) -> anyhow::Result<String> {
    let label = format!("kubectl kustomize {}", folder.display());
    site.progress.set(format!("running {label}"));
    let argv = ["kubectl".into(), "kustomize".into(), folder.to_string_lossy().into_owned()];
    let built = site.job.shell.run(&label, &argv, Duration::MAX).await;
    if let Err(missing @ Failure::Missing(_)) = &built {
        own_trouble::report(format!(
            "cannot build the kustomization in {}: {missing}",
            folder.display()
        ));
    }
    Ok(String::from_utf8(built?)?)
}

/// The order of applying: objects of a later tier may need those of an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    Definition,
    Namespace,
    Rest,
}

/// One object of a manifest.
#[derive(Debug)]
pub struct Object {
    /// The file and line, for messages.
    pub place: String,
    pub group: String,
    pub version: String,
    pub kind: String,
    /// Absent if the server generates it.
    pub name: Option<String>,
    name_prefix: Option<String>,
    namespace: Option<String>,
    /// Text, because as a tree a large manifest can take a hundred times the memory.
    json: Box<RawValue>,
}

/// The top level of an object.
type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// A small field; null if it is absent.
fn field(fields: &Fields, key: &str) -> Value {
    fields.get(key).and_then(|it| serde_json::from_str(it.get()).ok()).unwrap_or_default()
}

/// kubectl leaves out a key that has no value. The server would make an empty string of it.
fn drop_nulls(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
    value.as_array_mut().into_iter().flatten().for_each(drop_nulls);
}

impl Object {
    fn new(place: String, fields: &Fields) -> anyhow::Result<Self> {
        let json = to_raw_value(fields)?;
        let owned = |value: &Value| non_empty(value).map(str::to_owned);
        let required = |key| {
            owned(&field(fields, key))
                .with_context(|| format!("{place}: this object needs a `{key}`"))
        };
        let (api_version, kind) = (required("apiVersion")?, required("kind")?);
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        let metadata = field(fields, "metadata");
        for key in ["name", "namespace"] {
            if !metadata[key].is_null() && !metadata[key].is_string() {
                bail!("{place}: `metadata.{key}` is not read as text; put it in quotes");
            }
        }
        let [name, name_prefix, namespace] =
            ["name", "generateName", "namespace"].map(|key| owned(&metadata[key]));
        if name.is_none() && name_prefix.is_none() {
            bail!("{place}: this {kind} needs a `metadata.name`");
        }
        let (group, version) = (group.into(), version.into());
        Ok(Self { place, group, version, kind, name, name_prefix, namespace, json })
    }

    /// What is sent. It lacks the server's own notes, which an exported manifest carries.
    pub fn body(&self) -> serde_json::Result<Box<RawValue>> {
        // Through a tree, the last of two equal keys wins. What is too deep for one stays as it is.
        let tidy = serde_json::from_str(self.json.get()).and_then(|mut tree| {
            drop_nulls(&mut tree);
            to_raw_value(&tree)
        });
        let mut fields: Fields = serde_json::from_str(tidy.as_ref().unwrap_or(&self.json).get())?;
        let mut metadata = field(&fields, "metadata");
        if let Some(metadata) = metadata.as_object_mut() {
            metadata
                .retain(|key, _| !matches!(&**key, "managedFields" | "resourceVersion" | "uid"));
        }
        let metadata = to_raw_value(&metadata)?;
        fields.insert("metadata".into(), &metadata);
        RawValue::from_string(yaml::escape_for_yaml(&serde_json::to_string(&fields)?))
    }

    pub fn field(&self, keys: &[&str]) -> Value {
        parse_at(&self.json, keys)
    }

    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version).trim_start_matches('/').to_owned()
    }

    pub fn tier(&self) -> Tier {
        match (self.group.as_str(), self.kind.as_str()) {
            ("apiextensions.k8s.io", "CustomResourceDefinition") => Tier::Definition,
            ("", "Namespace") => Tier::Namespace,
            _ => Tier::Rest,
        }
    }

    /// Its kind in each version that the server has.
    pub fn kinds<'a>(&self, catalogue: &'a Catalogue) -> impl Iterator<Item = &'a Kind> {
        catalogue.stored_first().filter(|k| *k.group == *self.group && *k.kind == *self.kind)
    }

    /// The namespace that it goes to, if its kind has namespaces.
    pub fn namespace<'a>(
        &'a self,
        kind: &Kind,
        manifests: &'a Manifests,
        api: &'a Api,
    ) -> Option<&'a str> {
        let stated = self.namespace.as_deref().or(manifests.namespace.as_deref());
        kind.namespaced.then(|| stated.unwrap_or(api.default_namespace()))
    }

    pub fn title(&self, namespace: Option<&str>) -> String {
        let prefix = self.name_prefix.as_deref();
        title(&self.kind, namespace, self.name.as_deref().or(prefix).unwrap_or_default())
    }
}

/// Reads every object, so that a mistake in the last file stops the step before it sends anything.
fn load(inputs: &[Input<'_>]) -> anyhow::Result<Vec<Object>> {
    let mut objects = Vec::new();
    for input in inputs {
        let path = match input {
            Input::Plain(path) => path,
            Input::Built(folder, text) => {
                let built = format!("what {} builds", folder.display());
                let documents = yaml::documents(text).with_context(|| built.clone())?;
                ensure!(
                    !documents.is_empty(),
                    "{built} is empty; add `resources` to its kustomization"
                );
                for yaml::Document { line, json } in documents {
                    unpack(format!("line {line} of {built}"), &json, &Fields::new(), &mut objects)?;
                }
                continue;
            }
        };
        let files = files(path)?;
        if files.is_empty() {
            return Err(no_objects(path));
        }
        for file in files {
            for document in yaml::read(&file)? {
                let place = format!("{}:{}", file.display(), document.line);
                unpack(place, &document.json, &Fields::new(), &mut objects)?;
            }
        }
    }
    // As for kubectl, a file may be empty if another is not.
    if let Some(Input::Plain(path)) = inputs.first().filter(|_| objects.is_empty()) {
        return Err(no_objects(path));
    }
    objects.sort_by_key(Object::tier);
    Ok(objects)
}

fn no_objects(path: &Path) -> anyhow::Error {
    anyhow!("{} holds no objects; manifests end in .yaml, .yml or .json", path.display())
}

fn files(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in WalkDir::new(path).sort_by_file_name() {
        let file = entry.with_context(|| format!("cannot read {}", path.display()))?.into_path();
        if let Some(inner) = file.parent().filter(|_| is_kustomization(&file)) {
            bail!(
                "{} has a kustomization below it; name {} itself, or whichever one is meant",
                path.display(),
                inner.display()
            );
        }
        let extension = file.extension().and_then(|extension| extension.to_str());
        if matches!(extension, Some("yaml" | "yml" | "json")) && !file.is_dir() {
            files.push(file);
        }
    }
    Ok(files)
}

/// `implied` is the type that the items of a typed list, such as a PodList, may leave to the list.
fn unpack(
    place: String,
    json: &str,
    implied: &Fields,
    objects: &mut Vec<Object>,
) -> anyhow::Result<()> {
    let outline = serde_json::from_str::<Outline>(json).ok();
    let kind = outline.as_ref().and_then(|it| it.kind.strip_suffix("List"));
    let Some((item_kind, list)) = kind.zip(outline.as_ref()) else {
        yaml::check_size(json).map_err(|error| anyhow!("{place}: {error}"))?;
        let mut fields = implied.clone();
        fields.extend(serde_json::from_str::<Fields>(json).unwrap_or_default());
        objects.push(Object::new(place, &fields)?);
        return Ok(());
    };
    ensure!(place.matches(", item ").count() < DEEPEST_LISTS, "{place}: lists are nested too deep");
    let (kind, version) = (to_raw_value(item_kind)?, to_raw_value(&list.api_version)?);
    let implied = Fields::from([("kind".into(), &*kind), ("apiVersion".into(), &*version)]);
    let implied = if item_kind.is_empty() { Fields::new() } else { implied };
    for (index, item) in list.items.iter().flatten().enumerate() {
        unpack(format!("{place}, item {}", index + 1), item.get(), &implied, objects)?;
    }
    Ok(())
}

/// What an object that may be a list has.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outline<'a> {
    #[serde(default)]
    api_version: String,
    kind: String,
    /// It may be null, and must be there.
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    items: Option<Vec<&'a RawValue>>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(files: &[(&str, &str)]) -> Result<Vec<String>, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("sub")).unwrap();
        for (name, content) in files {
            std::fs::write(folder.path().join(name), content).unwrap();
        }
        let objects = load(&[Input::Plain(folder.path())]).map_err(|error| error.to_string())?;
        Ok(objects.iter().map(|object| object.title(None)).collect())
    }

    #[test]
    fn definitions_and_namespaces_come_first_and_the_rest_in_file_order() {
        let definition = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, \
                          metadata: {name: d}}";
        let titles = check(&[
            ("sub/z.yml", definition),
            ("b.yaml", "{apiVersion: x/v1, kind: AllowList, metadata: {generateName: b-}}"),
            ("c.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: c}}"),
            (
                "a.json",
                r#"{"apiVersion":"v1","kind":"PodList","items":[{"metadata":{"name":"a"}}]}"#,
            ),
            ("README.md", "not: [yaml"),
        ]);
        let expected = ["CustomResourceDefinition d", "Namespace c", "Pod a", "AllowList b-"];
        assert_eq!(titles.unwrap(), expected);
    }

    #[test]
    fn a_mistake_names_its_file_and_line() {
        for (content, expected) in [
            ("# note\n---\napiVersion: v1\n", "a.yaml:3: this object needs a `kind`"),
            ("apiVersion: v1\nkind: Pod\n", "a.yaml:1: this Pod needs a `metadata.name`"),
            ("{apiVersion: v1, kind: Pod, metadata: {name: no}}", "put it in quotes"),
            ("{kind: List, items: [7]}", "a.yaml:1, item 1: this object needs"),
            ("just words", "a.yaml:1: this object needs"),
            ("# nothing\n", "holds no objects"),
        ] {
            let error = check(&[("a.yaml", content)]).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
