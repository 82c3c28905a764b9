//! What would keep a kubelet from starting a pod.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use soakloop_reports::model::json::{items, non_empty, text};

use crate::cluster::{Api, escape};

/// A controller puts this in each namespace a moment after its creation, and every pod mounts it.
const ROOT_CA: &str = "kube-root-ca.crt";
/// A sentence names this many obstacles.
const MOST_NAMED: usize = 10;

/// The grammar of github.com/distribution/reference, by which the kubelet parses an image's name.
static IMAGE: LazyLock<Regex> = LazyLock::new(|| {
    let host = r"([a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]+)?";
    let part = "[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*";
    let tag = "[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}";
    let digest = "[a-zA-Z][a-zA-Z0-9_+.-]*:[0-9a-fA-F]{32,}";
    Regex::new(&format!("^({host}/)?{part}(/{part})*(:{tag})?(@{digest})?$")).expect("it is valid")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    ConfigMap,
    Secret,
}

/// A key that a pod needs. Only a file can be made of a ConfigMap's `binaryData`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    name: &'a str,
    is_file: bool,
}

/// The objects that a pod cannot start without, each with the keys that it must have.
#[derive(Default)]
struct Needs<'a>(BTreeMap<(Kind, &'a str), BTreeSet<Key<'a>>>);

/// Why no kubelet would start the pod now, if none would. What cannot be read counts as present.
pub async fn find(api: &Api, pod: &Value) -> Option<String> {
    let namespace = text(&pod["metadata"]["namespace"]);
    let mut found = in_spec(&pod["spec"]);
    for ((kind, name), keys) in Needs::of(&pod["spec"]).0 {
        let plural = if kind == Kind::Secret { "secrets" } else { "configmaps" };
        let path = format!("/api/v1/namespaces/{namespace}/{plural}/{}", escape(name));
        if let Ok(object) = api.get_optional(&path).await {
            found.extend(lacking(kind, name, &keys, object.as_ref()));
        }
    }
    if found.len() > MOST_NAMED {
        let more = found.drain(MOST_NAMED..).count();
        found.push(format!("and {more} more"));
    }
    (!found.is_empty()).then(|| found.join("; "))
}

fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    items(&spec["initContainers"]).iter().chain(items(&spec["containers"]))
}

/// The obstacles that the pod's spec shows by itself.
fn in_spec(spec: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for container in containers(spec) {
        let name = text(&container["name"]);
        let setting = |key: &str| {
            let own = &container["securityContext"][key];
            if own.is_null() { &spec["securityContext"][key] } else { own }
        };
        if !IMAGE.is_match(text(&container["image"])) {
            found.push(format!("container {name} had an invalid image name"));
        }
        if setting("runAsNonRoot") == true && setting("runAsUser") == 0 {
            found.push(format!("container {name} had runAsNonRoot with runAsUser 0"));
        }
    }
    found
}

fn lacking(kind: Kind, name: &str, keys: &BTreeSet<Key>, object: Option<&Value>) -> Vec<String> {
    let Some(object) = object else { return vec![format!("{kind:?} {name} did not exist")] };
    let has = |key: &Key| {
        object["data"].get(key.name).is_some()
            || (key.is_file && object["binaryData"].get(key.name).is_some())
    };
    let absent = BTreeSet::from_iter(keys.iter().filter(|key| !has(key)).map(|key| key.name));
    absent.into_iter().map(|key| format!("{kind:?} {name} had no key {key}")).collect()
}

impl<'a> Needs<'a> {
    fn of(spec: &'a Value) -> Self {
        let (mut needs, mut mounted) = (Self::default(), BTreeSet::new());
        for container in containers(spec) {
            for variable in items(&container["env"]) {
                needs.add(Kind::ConfigMap, &variable["valueFrom"]["configMapKeyRef"]);
                needs.add(Kind::Secret, &variable["valueFrom"]["secretKeyRef"]);
            }
            for source in items(&container["envFrom"]) {
                needs.add(Kind::ConfigMap, &source["configMapRef"]);
                needs.add(Kind::Secret, &source["secretRef"]);
            }
            mounted.extend(items(&container["volumeMounts"]).iter().map(|it| text(&it["name"])));
        }
        // A kubelet does not set up a volume that no container mounts.
        let is_mounted = |volume: &&Value| mounted.contains(text(&volume["name"]));
        for volume in items(&spec["volumes"]).iter().filter(is_mounted) {
            for source in items(&volume["projected"]["sources"]).iter().chain([volume]) {
                needs.add(Kind::ConfigMap, &source["configMap"]);
                needs.add(Kind::Secret, &source["secret"]);
            }
        }
        needs.0.remove(&(Kind::ConfigMap, ROOT_CA));
        needs
    }

    fn add(&mut self, kind: Kind, reference: &'a Value) {
        let name = non_empty(&reference["name"]).or(non_empty(&reference["secretName"]));
        let Some(name) = name.filter(|_| reference["optional"] != true) else { return };
        let key = |of: &'a Value, is_file| Some(Key { name: of["key"].as_str()?, is_file });
        let files = items(&reference["items"]).iter().filter_map(|item| key(item, true));
        self.0.entry((kind, name)).or_default().extend(files.chain(key(reference, false)));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The obstacles where every object called `there` exists, and no other.
    fn obstacles(spec: &Value) -> Vec<String> {
        let there = json!({"data": {"text": ""}, "binaryData": {"bytes": ""}});
        let of =
            |((kind, name), keys)| lacking(kind, name, &keys, (name == "there").then_some(&there));
        Needs::of(spec).0.into_iter().flat_map(of).collect()
    }

    fn spec(optional: bool) -> Value {
        let to = |name| json!({"name": name, "optional": optional});
        let key = |key| json!({"name": "there", "key": key, "optional": optional});
        let files = json!([{"key": "text"}, {"key": "bytes"}, {"key": "file"}]);
        json!({
            "initContainers": [{"envFrom": [{"secretRef": to("a")}, {"configMapRef": to("b")}]}],
            "containers": [{
                "env": [
                    {"valueFrom": {"secretKeyRef": key("text")}},
                    {"valueFrom": {"secretKeyRef": key("word")}},
                    {"valueFrom": {"configMapKeyRef": key("bytes")}},
                ],
                "volumeMounts": [{"name": "plain"}, {"name": "mixed"}],
            }],
            "volumes": [
                {"name": "plain", "secret": {"secretName": "c", "optional": optional}},
                {"name": "unused", "secret": {"secretName": "unused"}},
                {"name": "mixed", "projected": {"sources": [
                    {"secret": to("d")},
                    {"configMap": {"name": ROOT_CA}},
                    {"configMap": {"name": "there", "items": files, "optional": optional}},
                ]}},
            ],
        })
    }

    #[test]
    fn every_reference_counts_unless_it_is_optional() {
        let expected = [
            "ConfigMap b did not exist",
            "ConfigMap there had no key bytes",
            "ConfigMap there had no key file",
            "Secret a did not exist",
            "Secret c did not exist",
            "Secret d did not exist",
            "Secret there had no key word",
        ];
        assert_eq!(obstacles(&spec(false)), expected);
        assert_eq!(obstacles(&spec(true)), [""; 0]);
    }

    #[test]
    fn an_image_name_must_parse() {
        let is_refused =
            |image: &str| !in_spec(&json!({"containers": [{"image": image}]})).is_empty();
        let pinned = format!("Example.com:5000/a/b__c:V1.2-rc_3@sha256:{}", "ab".repeat(32));
        for image in ["x", "a-b/c.d", "[::1]:5000/app", &pinned] {
            assert!(!is_refused(image), "{image}");
        }
        for image in ["app:", ":1.0", "App", "/app", "app:1+2", "app:<nil>", "a//b", "app@sha256:"]
        {
            assert!(is_refused(image), "{image}");
        }
    }

    #[test]
    fn a_containers_own_user_outranks_the_pods() {
        let found = |own: Value| {
            let pod = json!({"runAsNonRoot": true, "runAsUser": 0});
            let container = json!({"name": "app", "image": "x", "securityContext": own});
            in_spec(&json!({"securityContext": pod, "containers": [container]}))
        };
        assert_eq!(found(Value::Null), ["container app had runAsNonRoot with runAsUser 0"]);
        assert!(found(json!({"runAsUser": 1000})).is_empty());
    }
}
