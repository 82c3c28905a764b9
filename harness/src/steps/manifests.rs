//! Files and folders of manifests to objects, in the order in which they are applied.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use serde_json::Value;
use soakloop_reports::model::json::{items, non_empty};
use walkdir::WalkDir;

use super::kind::{parse_namespace, relative, within};
use super::requests::title;
use crate::cluster::{Api, Catalogue, Kind, yaml};
use crate::process::blocking;
use crate::settings::{Checked, Context, Key, Spanned, Strings};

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
    pub fn objects(&self) -> anyhow::Result<Vec<Object>> {
        blocking(|| load(&self.paths))
    }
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
    pub body: Value,
}

impl Object {
    fn new(place: String, body: Value) -> anyhow::Result<Self> {
        let required = |key| {
            non_empty(&body[key]).with_context(|| format!("{place}: this object needs a `{key}`"))
        };
        let (api_version, kind) = (required("apiVersion")?, required("kind")?.to_owned());
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let metadata = &body["metadata"];
        for key in ["name", "namespace"] {
            if !metadata[key].is_null() && !metadata[key].is_string() {
                bail!("{place}: `metadata.{key}` is not read as text; put it in quotes");
            }
        }
        let name = non_empty(&metadata["name"]).map(str::to_owned);
        if name.is_none() && non_empty(&metadata["generateName"]).is_none() {
            bail!("{place}: this {kind} needs a `metadata.name`");
        }
        Ok(Self { place, group: group.into(), version: version.into(), kind, name, body })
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
        catalogue.served.iter().filter(|k| *k.group == *self.group && *k.kind == *self.kind)
    }

    /// The namespace that it goes to, if its kind has namespaces.
    pub fn namespace<'a>(
        &'a self,
        kind: &Kind,
        manifests: &'a Manifests,
        api: &'a Api,
    ) -> Option<&'a str> {
        let stated =
            non_empty(&self.body["metadata"]["namespace"]).or(manifests.namespace.as_deref());
        kind.namespaced.then(|| stated.unwrap_or(api.default_namespace()))
    }

    pub fn title(&self, namespace: Option<&str>) -> String {
        let prefix = non_empty(&self.body["metadata"]["generateName"]);
        title(&self.kind, namespace, self.name.as_deref().or(prefix).unwrap_or_default())
    }
}

/// Reads every object, so that a mistake in the last file stops the step before it sends anything.
fn load(paths: &[PathBuf]) -> anyhow::Result<Vec<Object>> {
    let mut objects = Vec::new();
    for path in paths {
        let before = objects.len();
        for file in files(path)? {
            for document in yaml::read(&file)? {
                let place = format!("{}:{}", file.display(), document.line);
                unpack(place, document.value, &mut objects)?;
            }
        }
        if objects.len() == before {
            bail!("{} holds no objects; manifests end in .yaml, .yml or .json", path.display());
        }
    }
    objects.sort_by_key(Object::tier);
    Ok(objects)
}

fn files(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in WalkDir::new(path).sort_by_file_name() {
        let file = entry.with_context(|| format!("cannot read {}", path.display()))?.into_path();
        let extension = file.extension().and_then(|extension| extension.to_str());
        if matches!(extension, Some("yaml" | "yml" | "json")) && !file.is_dir() {
            files.push(file);
        }
    }
    Ok(files)
}

fn unpack(place: String, body: Value, objects: &mut Vec<Object>) -> anyhow::Result<()> {
    let item_kind = non_empty(&body["kind"]).and_then(|kind| kind.strip_suffix("List"));
    let Some(item_kind) = item_kind.filter(|_| body.get("items").is_some()) else {
        objects.push(Object::new(place, body)?);
        return Ok(());
    };
    for (index, item) in items(&body["items"]).iter().enumerate() {
        let mut item = item.clone();
        // The items of a typed list, such as a PodList, may leave their type to the list.
        if let Some(fields) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
            fields.entry("kind").or_insert(item_kind.into());
            fields.entry("apiVersion").or_insert(body["apiVersion"].clone());
        }
        unpack(format!("{place}, item {}", index + 1), item, objects)?;
    }
    Ok(())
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
        let objects = load(&[folder.path().to_owned()]).map_err(|error| error.to_string())?;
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
