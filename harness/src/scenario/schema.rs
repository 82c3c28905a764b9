//! The JSON Schema of scenarios, for editors. A test holds its keys to those that are parsed.

use serde_json::{Map, Value, json};
use soakloop_reports::model::{Action, FindingType};

use super::Act;

/// A key, its shape and what it means.
type Row<'a> = (&'a str, &'a Value, &'a str);

fn table(required: &[&str], rows: &[Row]) -> Value {
    let property = |&(key, shape, about): &Row| {
        let mut shape = shape.clone();
        shape["description"] = about.into();
        (key.to_owned(), shape)
    };
    let properties = Map::from_iter(rows.iter().map(property));
    json!({"type": "object", "additionalProperties": false, "required": required, "properties": properties})
}

fn list(item: &Value) -> Value {
    json!({"type": "array", "items": item})
}

fn one_or_more(item: &Value) -> Value {
    json!({"anyOf": [item, list(item)]})
}

fn words<'a>(words: impl IntoIterator<Item = &'a str>) -> Value {
    json!({"type": "string", "enum": Vec::from_iter(words)})
}

fn defined(name: &str) -> Value {
    json!({"allOf": [{"$ref": format!("#/definitions/{name}")}]})
}

/// The shapes that many keys have.
struct Shapes {
    text: Value,
    texts: Value,
    flag: Value,
    number: Value,
    time: Value,
}

pub fn schema() -> String {
    let text = json!({"type": "string"});
    let shapes = Shapes {
        texts: one_or_more(&text),
        text,
        flag: json!({"type": "boolean"}),
        number: json!({"type": "integer", "minimum": 1}),
        time: json!({"type": "string", "pattern": "[0-9]\\s*[A-Za-zµ]", "examples": ["90s", "1h 30m"]}),
    };
    let mut schema = shapes.scenario();
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "soakloop scenario".into();
    schema["anyOf"] = json!([{"required": ["up", "down"]}, {"required": ["base"]}]);
    schema["definitions"] = json!({"phase": shapes.phase()});
    format!("{schema:#}\n")
}

impl Shapes {
    #[rustfmt::skip]
    fn scenario(&self) -> Value {
        let Self { text, texts, flag, number, time } = self;
        let (phase, action) = (&defined("phase"), &words(Action::ALL.map(Action::name)));
        let types = FindingType::ALL.map(FindingType::name);
        let actions = Vec::from_iter(types.into_iter().chain(["default"]).map(|key| (key, action, "What to do about it")));
        let timeout = ("timeout", time, "Its time limit");
        table(&[], &[
            ("base", text, "Run that scenario, with the provocations in this file"),
            ("name", text, "Names the run in reports"),
            ("iterations", number, "How often to loop"),
            ("duration", time, "No iteration starts after this long"),
            ("sudo", flag, "Signal root's processes through sudo -n"),
            ("env", &json!({"type": "object", "additionalProperties": {"type": ["string", "integer", "boolean"]}}), "Variables for every command"),
            ("cluster", &one_or_more(&self.cluster()), "The Kubernetes cluster to observe, or several"),
            ("setup", phase, "Runs once, before the baseline"),
            ("up", phase, "Installs"),
            ("test", phase, "Tests"),
            ("down", phase, "Uninstalls"),
            ("reset", phase, "Cleans up after an anomaly that the loop outlives"),
            ("teardown", phase, "Runs once, at the end"),
            ("settle", &table(&[], &[
                ("timeout", time, "When what still differs becomes a finding"),
                ("quiet", time, "How long the world must match the baseline without a break"),
            ]), "Waiting for the world to match the baseline"),
            ("host", &self.host(), "What to observe on this machine"),
            ("probe", &list(&table(&["name", "run"], &[
                ("name", text, "Names the source"), ("run", texts, "Prints a line for each thing that exists"), timeout,
            ])), "Anything else to observe"),
            ("allow", &list(&table(&[], &[
                ("type", &one_or_more(&words(types)), "Finding types; without it, all but blind"),
                ("source", texts, "Patterns for the cluster or other source"),
                ("group", texts, "Patterns for the API group"),
                ("kind", texts, "Patterns for the kind"),
                ("namespace", texts, "Patterns for the namespace"),
                ("name", texts, "Patterns for the name"),
                ("field", texts, "Patterns for a changed field"),
                ("reason", text, "For the reader"),
            ])), "Findings to accept"),
            ("on_anomaly", &table(&[], &actions), "The action for each type of finding"),
            ("log", &list(&table(&["pattern"], &[
                ("pattern", text, "A regular expression"),
                ("source", texts, "phase/NAME, service/NAME or pod/NAMESPACE/NAME"),
                ("count", number, "The match that is reported"),
            ])), "Lines that must not be printed"),
            ("gauge", &list(&table(&["name"], &[
                ("name", text, "Names the gauge"),
                ("run", texts, "Prints one number"),
                ("prometheus", text, "A URL, or a path on the API server"),
                ("metric", text, "A metric's name with exact labels"),
                timeout,
            ])), "Numbers to follow over the iterations"),
            ("provoke", &list(&self.provoke()), "Load and faults that bring rare failures on"),
            ("collect", &list(&table(&["name"], &[
                ("name", text, "Names its file or folder in the bundle"),
                ("run", texts, "A command whose output is kept"),
                ("files", texts, "Files and folders to copy"),
                ("limit_mib", number, "Its size limit"),
                timeout,
            ])), "More for the bundle"),
            ("bundle", &table(&[], &[("follow_pods", flag, "Keep pods' logs while they live")]), "What a bundle holds"),
            ("redact", &table(&[], &[
                ("enabled", flag, "false leaves secrets in the run directory"),
                ("patterns", &list(text), "Regular expressions for more secrets"),
            ]), "Keeping secrets out of the run directory"),
            ("notify", &table(&["run"], &[("run", texts, "Gets the summary on stdin"), timeout]), "Runs when the run ends or freezes"),
        ])
    }

    #[rustfmt::skip]
    fn cluster(&self) -> Value {
        let Self { text, texts, flag, .. } = self;
        table(&[], &[
            ("name", text, "Names it in steps and findings"),
            ("context", text, "A context of the kubeconfig"),
            ("kubeconfig", text, "The kubeconfig's file"),
            ("embedded", flag, "Start a local control plane"),
            ("none", flag, "Beside `base` only: use no cluster"),
            ("nodes", &json!({"type": "integer", "minimum": 0, "maximum": 5000}), "The number of simulated nodes"),
            ("assets", text, "A folder with the control plane's programs"),
            ("proxy_controllers", flag, "Send the embedded controllers through the API proxy too"),
            ("lock", flag, "Whether a freeze may block writes"),
            ("namespaces", texts, "Judge only these, and cluster-scoped objects"),
            ("audit_log", text, "The API server's audit log"),
            ("transient", flag, "It comes and goes within an iteration"),
        ])
    }

    #[rustfmt::skip]
    fn host(&self) -> Value {
        let Self { texts, flag, .. } = self;
        table(&[], &[
            ("files", texts, "Files and folders"),
            ("containers", &words(["podman", "docker"]), "Containers, pods, volumes and networks"),
            ("images", flag, "The container engine's images"),
            ("processes", flag, "Processes that a phase left running"),
            ("mounts", flag, "Mounts"),
            ("links", flag, "Network links"),
            ("ports", flag, "Listening ports"),
            ("firewall", flag, "Firewall rules"),
            ("units", flag, "systemd units"),
        ])
    }

    #[rustfmt::skip]
    fn phase(&self) -> Value {
        let Self { text, texts, flag, number, time } = self;
        let release = |verb| (verb, text, "The release");
        let helm = table(&[], &[
            release("install"), release("upgrade"), release("test"), release("uninstall"),
            ("chart", text, "A folder, an archive, repo/name or a URL"),
            ("namespace", text, "The release's namespace"),
            ("values", texts, "Values files"),
            ("set", &json!({"type": "object"}), "Values"),
            ("wait", flag, "Pass --wait"),
            ("args", &list(text), "More arguments for helm"),
        ]);
        let wait = table(&["resource"], &[
            ("resource", text, "kind/name or kind/namespace/name"),
            ("for", text, "ready, gone, condition=Type or condition=Type=Status"),
            ("timeout", time, "A limit for this step alone"),
        ]);
        let start = table(&["name", "run"], &[
            ("name", text, "Names the service"),
            ("run", texts, "Its command"),
            ("ready", &table(&[], &[
                ("port", number, "A loopback port that opens"),
                ("log", text, "A pattern for a line that it prints"),
                ("run", texts, "A command that succeeds"),
            ]), "How to tell that it is ready"),
            ("timeout", time, "How long it may take to be ready"),
        ]);
        let step = [
            ("run", texts, "A shell command, or a program and its arguments"),
            ("apply", texts, "Manifests to apply"),
            ("delete", texts, "Manifests to delete"),
            ("helm", &helm, "A call of helm"),
            ("wait", &wait, "Wait for an object"),
            ("start", &start, "Start a service"),
            ("stop", text, "Stop a service"),
            ("cluster", text, "The cluster that it acts on"),
            ("namespace", text, "For objects and releases that name none"),
        ];
        let steps = list(&table(&[], &[&step[..], &[("name", text, "Names the step")]].concat()));
        table(&[], &[&step[..], &[
            ("steps", &steps, "Steps, each timed"),
            ("timeout", time, "The limit for the whole phase"),
            ("slow", &json!({"anyOf": [time, flag]}), "When it counts as slow; false turns that off"),
        ]].concat())
    }

    #[rustfmt::skip]
    fn provoke(&self) -> Value {
        let Self { text, number, time, .. } = self;
        table(&["type"], &[
            ("type", &words(Act::ALL.map(|(_, name, _)| name)), "What to do"),
            ("phase", &one_or_more(&words(["up", "test", "down"])), "When; by default in each phase that allows it"),
            ("chance", &json!({"type": "number", "minimum": 0, "maximum": 1}), "The share of iterations that get it"),
            ("cluster", text, "The cluster; by default the first"),
            ("client", text, "A pattern for the start of the User-Agent"),
            ("verb", text, "A verb of RBAC, or read or write"),
            ("resource", text, "A pattern for the plural, such as pods or pods/status"),
            ("namespace", text, "The namespace"),
            ("name", text, "A pattern for the object's name"),
            ("selector", text, "A label selector for pods"),
            ("service", text, "The service"),
            ("after", &one_or_more(time), "From the start of the phase; a list is a range"),
            ("time", &one_or_more(time), "How long; a list is a range"),
            ("release", time, "How long into down a held request goes on"),
            ("count", number, "How many requests, pods or CPU workers"),
            ("mib", number, "How much memory or disk"),
            ("status", &json!({"enum": [409, 429, 500]}), "The answer to a refused request"),
        ])
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Checks each table below `shape`. `wrap` puts a table in its place in a scenario.
    fn check(root: &Value, shape: &Value, wrap: &dyn Fn(Value) -> Value) -> usize {
        if shape.get("allOf").is_some() {
            return check(root, &root["definitions"]["phase"], wrap);
        } else if let Some(item) = shape.get("items") {
            return check(root, item, &|inner| wrap(json!([inner])));
        }
        let Some(properties) = shape["properties"].as_object() else {
            return shape["anyOf"].get(0).map_or(0, |first| check(root, first, wrap));
        };
        let text = toml::to_string(&wrap(json!({"bogus": 1}))).unwrap();
        let error = toml::from_str::<super::super::raw::Scenario>(&text).err().unwrap();
        if let Some((_, expected)) = error.message().split_once("`bogus`, expected") {
            let parsed = BTreeSet::from_iter(expected.split('`').skip(1).step_by(2));
            let stated =
                properties.keys().map(String::as_str).filter(|key| !["base", "none"].contains(key));
            assert_eq!(BTreeSet::from_iter(stated), parsed);
        } else {
            assert!(text.contains("on_anomaly"), "{error}");
        }
        let below = |(key, shape): (&String, &Value)| {
            check(root, shape, &|inner| wrap(json!({key: inner})))
        };
        1 + properties.iter().map(below).sum::<usize>()
    }

    #[test]
    fn each_table_has_the_keys_that_are_parsed() {
        let schema: Value = serde_json::from_str(&schema()).unwrap();
        assert!(check(&schema, &schema, &|inner| inner) > 60);
    }
}
