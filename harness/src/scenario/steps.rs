//! The steps of a phase.

use std::collections::{BTreeMap, BTreeSet};

use toml::Spanned;

use super::build::{self, Context};
use super::error::{Problem, Span};
use super::raw::{self, Key};
use super::shapes::Strings;
use super::values::is_label;
use super::{Manifests, Step, Until, Wait, Work, commands, helm, service};

/// The keys that say what a step does.
const KINDS: [&str; 7] = ["run", "apply", "delete", "helm", "wait", "start", "stop"];

/// The kinds that act on this machine.
const LOCAL: [&str; 3] = ["run", "start", "stop"];

pub fn build(cx: &mut Context, phase: &raw::Phase, span: Span) -> Result<Vec<Step>, Problem> {
    let own = phase.own_step();
    let Some(list) = &phase.steps else { return Ok(vec![step(cx, &own, span)?]) };
    if let Some((key, span)) = own.keys().pop() {
        return Err(Problem::at(span, format!("a phase with `steps` cannot also have `{key}`"))
            .help("move it into a step"));
    }
    if list.get_ref().is_empty() {
        return Err(Problem::at(list.span(), "`steps` is empty").help("add a step"));
    }
    let mut taken = BTreeSet::new();
    for name in list.get_ref().iter().filter_map(|table| table.get_ref().0.name.as_ref()) {
        if !taken.insert(build::name(name)?) {
            let message = format!("two steps of this phase are named `{}`", name.get_ref());
            return Err(Problem::at(name.span(), message).help("rename one of them"));
        }
    }
    let (mut steps, mut numbers) = (Vec::new(), BTreeMap::new());
    for table in list.get_ref() {
        let raw = &table.get_ref().0;
        let name = match &raw.name {
            Some(name) => build::name(name)?,
            None => {
                let (kind, _) = kind(raw, table.span())?;
                unused_name(kind, numbers.entry(kind).or_default(), &mut taken)
            }
        };
        steps.push(Step { name: Some(name), ..step(cx, raw, table.span())? });
    }
    Ok(steps)
}

/// The next free name of `kind`, `kind-2`, `kind-3` and so on; `number` is the last one tried.
fn unused_name(kind: &str, number: &mut usize, taken: &mut BTreeSet<String>) -> String {
    loop {
        *number += 1;
        let name = if *number == 1 { kind.to_owned() } else { format!("{kind}-{number}") };
        if taken.insert(name.clone()) {
            return name;
        }
    }
}

/// The one key of [`KINDS`] that a step has.
fn kind(step: &raw::Step, span: Span) -> Result<(&'static str, Span), Problem> {
    let mut kinds = step.keys().into_iter().filter(|(key, _)| KINDS.contains(key));
    match (kinds.next(), kinds.next()) {
        (Some(kind), None) => Ok(kind),
        (Some((first, _)), Some((second, span))) => {
            Err(Problem::at(span, format!("one step cannot have both `{first}` and `{second}`"))
                .help("give each a step of its own, under a header such as [[up.steps]]"))
        }
        (None, _) => Err(nothing_to_do(span)),
    }
}

fn nothing_to_do(span: Span) -> Problem {
    Problem::at(span, "there is nothing to do here")
        .help(format!("add one of: {}", KINDS.join(", ")))
}

fn step(cx: &mut Context, step: &raw::Step, span: Span) -> Result<Step, Problem> {
    let (kind, span) = kind(step, span)?;
    if !LOCAL.contains(&kind) && cx.clusters.is_empty() {
        return Err(Problem::at(span, format!("`{kind}` needs a cluster, and there is none"))
            .help("add a [cluster] table with `embedded = true` or a `context`"));
    }
    let cluster = cluster(cx, &step.cluster)?;
    let namespace = &step.namespace;
    let work = match step {
        raw::Step { namespace: Some(key), .. } if LOCAL.contains(&kind) => {
            return Err(Problem::at(key.span(), format!("`namespace` has no effect on `{kind}`"))
                .help("name the namespace in the command"));
        }
        raw::Step { run: Some(run), .. } => Work::Run(commands::build(cx, run)?),
        raw::Step { apply: Some(paths), .. } => Work::Apply(manifests(cx, paths, namespace)?),
        raw::Step { delete: Some(paths), .. } => Work::Delete(manifests(cx, paths, namespace)?),
        raw::Step { helm: Some(table), .. } => Work::Helm(helm::build(cx, table, namespace)?),
        raw::Step { wait: Some(table), .. } => Work::Wait(wait(&table.get_ref().0, namespace)?),
        raw::Step { start: Some(table), .. } => {
            Work::Start(service::start(cx, &table.get_ref().0)?)
        }
        raw::Step { stop: Some(name), .. } => Work::Stop(service::stop(cx, name)),
        _ => return Err(nothing_to_do(span)),
    };
    Ok(Step { name: None, cluster, work })
}

fn cluster(cx: &Context, key: &Key<String>) -> Result<usize, Problem> {
    let Some(key) = key else { return Ok(0) };
    let names: Vec<&str> = cx.clusters.iter().map(|cluster| cluster.name.as_str()).collect();
    names.iter().position(|name| name == key.get_ref()).ok_or_else(|| {
        let problem = Problem::unknown(key.span(), "cluster", key.get_ref(), &names);
        if names.is_empty() {
            problem.help("add a [cluster] table with this `name`")
        } else {
            problem
        }
    })
}

/// The namespace that a step names, either in its `inner` table or beside it.
pub fn namespace(inner: &Key<String>, outer: &Key<String>) -> Result<Option<String>, Problem> {
    match (inner, outer) {
        (Some(inner), Some(outer)) if inner.get_ref() != outer.get_ref() => {
            Err(Problem::at(outer.span(), "this step names two namespaces").help("remove one"))
        }
        (Some(key), _) | (_, Some(key)) if !is_label(key.get_ref()) => {
            Err(Problem::at(key.span(), format!("`{}` cannot name a namespace", key.get_ref()))
                .help("use up to 63 lowercase letters, digits and `-`"))
        }
        (Some(key), _) | (_, Some(key)) => Ok(Some(key.get_ref().clone())),
        (None, None) => Ok(None),
    }
}

fn manifests(
    cx: &mut Context,
    key: &Spanned<Strings>,
    outer: &Key<String>,
) -> Result<Manifests, Problem> {
    let paths = &key.get_ref().0;
    if paths.is_empty() {
        return Err(Problem::at(key.span(), "this list is empty").help("name a file or a folder"));
    }
    if paths.iter().any(|path| path.contains("://")) {
        return Err(Problem::at(key.span(), "manifests are files or folders, not addresses")
            .help("download it in [setup], or use run = \"kubectl apply -f ...\""));
    }
    let paths = paths.iter().map(|path| cx.input("manifest", path, key.span()));
    Ok(Manifests { paths: paths.collect::<Result<_, _>>()?, namespace: namespace(&None, outer)? })
}

fn wait(table: &raw::Wait, outer: &Key<String>) -> Result<Wait, Problem> {
    let (resource, span) = (table.resource.get_ref(), table.resource.span());
    let parts: Vec<&str> = resource.split('/').collect();
    let plain = |part: &&str| !part.is_empty() && !part.contains([' ', '\t', '\n', '*', '?', '%']);
    let (kind, inner, name) = match parts[..] {
        [kind, name] if parts.iter().all(plain) => (kind, None, name),
        [kind, namespace, name] if parts.iter().all(plain) => (kind, Some(namespace), name),
        _ => {
            return Err(Problem::at(span, format!("`{resource}` does not name one object"))
                .help("write kind/name or kind/namespace/name, such as deployment/demo/web"));
        }
    };
    Ok(Wait {
        kind: kind.into(),
        namespace: namespace(&inner.map(|inner| Spanned::new(span, inner.into())), outer)?,
        name: name.into(),
        until: table.until.as_ref().map_or(Ok(Until::Ready), until)?,
        timeout: build::limit(&table.timeout)?,
    })
}

fn until(key: &Spanned<String>) -> Result<Until, Problem> {
    let word = key.get_ref().as_str();
    let condition =
        word.strip_prefix("condition=").map(|c| c.split_once('=').unwrap_or((c, "True")));
    match (word, condition) {
        ("ready", _) => Ok(Until::Ready),
        ("gone", _) => Ok(Until::Gone),
        (_, Some((type_, status))) if !type_.is_empty() && !status.is_empty() => {
            // kubectl takes `false` for the `False` that the API holds.
            let mut usual = ["True", "False", "Unknown"].into_iter();
            let status = usual.find(|s| s.eq_ignore_ascii_case(status)).unwrap_or(status);
            Ok(Until::Condition { type_: type_.into(), status: status.into() })
        }
        _ => {
            let known = ["ready", "gone", "condition=Type", "condition=Type=Status"];
            let problem = Problem::unknown(key.span(), "state", word, &known);
            Err(if word.starts_with("delete") {
                problem.help("did you mean `gone`?")
            } else {
                problem
            })
        }
    }
}
