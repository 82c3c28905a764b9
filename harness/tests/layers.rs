//! Reads the source and holds the dependency rules of docs/architecture.md.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

/// A module uses only those that come later in this list. `judge` uses none.
const LAYERS: &[&str] = &[
    "cli",                                                // the command line
    "hunt soak",                                          // plan the iterations
    "runner",                                             // the loop
    "freeze replay bundle diverge pages",                 // keep and read evidence
    "scenario",                                           // the file, validated
    "provoke steps",                                      // act
    "attach gauges record services logs observe",         // watch
    "drivers embedded",                                   // kinds of cluster
    "cluster keeper journal console",                     // requests, kept processes and events
    "redact settings process net text_file private_file", // utilities
    "judge",                                              // snapshots to findings
    "fuzz",                                               // for tests only
];

type Path = Vec<String>;

/// What one file refers to: each path in it, by the name that it gives or ends with.
type Paths = Vec<(String, Path)>;

/// Lists the paths outside comments, literals and the test module, with `use` trees flattened.
fn paths(source: &str) -> Paths {
    static TESTS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"#\[cfg\(test\)\]\s*(pub\S* )?mod tests \{").unwrap());
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let raw = r###"b?r##".*?"##|b?r#".*?"#|b?r"[^"]*""###;
        let skipped = r#""(?:\\.|[^"])*"|'(?:\\.|[^'])'|//[^\n]*|/\*.*?\*/"#;
        Regex::new(&format!(r"(?s){raw}|{skipped}|(\w+|::|\S)")).unwrap()
    });
    let code = TESTS.split(source).next().unwrap();
    let tokens = TOKEN.captures_iter(code).filter_map(|found| Some(found.get(1)?.as_str()));
    let tokens: Vec<&str> = [";"].into_iter().chain(tokens).collect();
    let (mut found, mut prefixes, mut path) = (Paths::new(), Vec::<Path>::new(), Path::new());
    for window in tokens.windows(3) {
        match *window {
            [_, "::", _] | ["as", _, ";" | "," | "}"] => {}
            ["::", "{", _] => prefixes.push(path.clone()),
            [_, "}", _] => path = prefixes.pop().and(prefixes.last().cloned()).unwrap_or_default(),
            [_, "as", alias] => found.push((alias.into(), found.last().unwrap().1.clone())),
            [_, word, "::"] if word.starts_with(char::is_alphabetic) => path.push(word.into()),
            [_, word, _] => {
                path.push(word.into());
                found.push((word.into(), path));
                path = prefixes.last().cloned().unwrap_or_default();
            }
            _ => unreachable!(),
        }
    }
    found.retain(|(name, path)| path.len() > 1 && name != ",");
    found
}

/// The files of a crate, by module path.
struct Tree(BTreeMap<Path, (String, Paths)>);

impl Tree {
    fn new(files: impl IntoIterator<Item = (String, String)>) -> Self {
        let modules = files.into_iter().map(|(file, source)| {
            let mut module: Path =
                file.trim_end_matches(".rs").split('/').map(Into::into).collect();
            module.pop_if(|last| ["mod", "lib", "main"].contains(&last.as_str()));
            let paths = paths(&source);
            (module, (source, paths))
        });
        Self(modules.filter(|(module, _)| !module.contains(&"tests".into())).collect())
    }

    fn read(folder: &str) -> Self {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        let files =
            walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
        Self::new(files.filter(|file| file.extension().is_some_and(|it| it == "rs")).map(|file| {
            let name = file.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
            (name, std::fs::read_to_string(file).unwrap())
        }))
    }

    /// The module that `path` leads to from `from`: `from` itself for another crate's item.
    fn resolve(&self, from: &Path, path: &[String]) -> Path {
        let mut module = from.clone();
        for word in path {
            let child = [&module[..], std::slice::from_ref(word)].concat();
            match word.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => module = child,
                _ if module == *from => break,
                _ => return self.origin(&module, word).unwrap_or(module),
            }
        }
        module
    }

    /// The module below `folder` that `folder` takes `name` from.
    fn origin(&self, folder: &Path, name: &str) -> Option<Path> {
        static ITEM: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?m)^pub\S* (?:async |const )?\w+ (\w+)").unwrap());
        let mut candidates = self.0[folder].1.iter().filter(|(it, _)| it == name || it == "*");
        candidates.find_map(|(given, path)| {
            let child = path.iter().find(|word| *word != "self")?;
            self.0.get(&[&folder[..], std::slice::from_ref(child)].concat())?;
            let origin = self.resolve(folder, path);
            let mut items = ITEM.captures_iter(&self.0[&origin].0);
            (given == name || items.any(|item| item[1] == *name)).then_some(origin)
        })
    }

    /// Each use of a file or subfolder by its sibling, with one example.
    fn uses(&self) -> BTreeMap<(Path, Path), String> {
        let mut uses = BTreeMap::new();
        for (from, (_, paths)) in &self.0 {
            for (_, path) in paths {
                let to = self.resolve(from, path);
                if let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) {
                    let example = format!("{} uses {}", from.join("/"), path.join("::"));
                    uses.entry((from[..=fork].to_vec(), to[..=fork].to_vec())).or_insert(example);
                }
            }
        }
        uses
    }

    fn layering_faults(&self) -> Vec<String> {
        let rank = |name: &String| LAYERS.join(" ").split(' ').position(|it| it == name);
        let modules: BTreeSet<_> = self.0.keys().filter_map(|module| module.first()).collect();
        let unlisted = modules.into_iter().filter(|name| rank(name).is_none());
        let unlisted = unlisted.map(|name| format!("add {name} to LAYERS in {}", file!()));
        let upward = self.uses().into_iter().filter(|((from, to), _)| match (&from[..], &to[..]) {
            ([from], [to]) => rank(to).is_some() && rank(to) < rank(from),
            _ => false,
        });
        unlisted.chain(upward.map(|(_, example)| example)).collect()
    }

    /// The shortest cycle through each use that lies on one.
    fn cycles(&self) -> BTreeSet<String> {
        let uses = self.uses();
        let cycle = |(from, to): &(Path, Path)| {
            let mut routes =
                vec![(to, BTreeSet::from([uses[&(from.clone(), to.clone())].as_str()]))];
            for next in 0.. {
                let (end, route) = routes.get(next)?.clone();
                if end == from {
                    return Some(Vec::from_iter(route).join("; "));
                }
                for ((_, onward), example) in uses.iter().filter(|((user, _), _)| user == end) {
                    if routes.iter().all(|(seen, _)| *seen != onward) {
                        routes.push((onward, &route | &BTreeSet::from([example.as_str()])));
                    }
                }
            }
            None
        };
        uses.keys().filter_map(cycle).collect()
    }
}

#[test]
fn modules_use_only_the_layers_below_them() {
    let faults = Tree::read("src").layering_faults();
    assert!(faults.is_empty(), "against the order of LAYERS:\n{}", faults.join("\n"));
}

#[test]
fn no_folder_has_an_import_cycle() {
    let cycles =
        Vec::from_iter(&Tree::read("src").cycles() | &Tree::read("../reports/src").cycles());
    assert!(cycles.is_empty(), "one cycle a line:\n{}", cycles.join("\n"));
}

#[test]
fn the_reports_crate_has_neither_kube_nor_tokio() {
    let manifest = include_str!("../../reports/Cargo.toml");
    assert!(!manifest.contains("kube") && !manifest.contains("tokio"));
}

#[test]
fn a_bad_tree_is_found_out() {
    let files = [
        ("main.rs", "mod cli;"),
        ("stray.rs", ""),
        ("cli.rs", "use crate::net::Agent;"),
        ("judge.rs", "fn f() { crate::net::get('\"') } // crate::cli::x"),
        ("net/mod.rs", "pub use a::{Agent, Old as New}; pub use self::c::*; pub struct Own;"),
        ("net/a.rs", "use super::{Own, b::{self, B}};"),
        ("net/b/mod.rs", "use super::Globbed; #[cfg(test)] mod tests { use crate::cli; }"),
        ("net/c.rs", "pub struct Globbed(crate::net::New);"),
        ("net/tests.rs", "use crate::cli;"),
    ];
    let tree = Tree::new(files.map(|(file, source)| (file.into(), source.into())));
    let unlisted = "add stray to LAYERS in harness/tests/layers.rs";
    assert_eq!(tree.layering_faults(), [unlisted, "judge uses crate::net::get"]);
    let cycle = "net/a uses super::b::self; net/b uses super::Globbed; net/c uses crate::net::New";
    assert_eq!(Vec::from_iter(tree.cycles()), [cycle]);
}
