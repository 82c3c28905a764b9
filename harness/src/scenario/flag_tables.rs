//! Flags written as the tables that mean the same.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use toml::{Table, Value};

use super::variants::named_files;
use crate::settings::Overrides;

/// A key with its value, if a flag gave one.
type Given<'a> = (&'a str, Option<Value>);

pub fn given<'a>(keys: impl IntoIterator<Item = Given<'a>>) -> Table {
    keys.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

/// A table under its header, with the keys in their order.
pub fn section<'a>(header: &str, keys: impl IntoIterator<Item = Given<'a>>) -> String {
    format!("\n[{header}]\n{}", lines(keys))
}

fn lines<'a>(keys: impl IntoIterator<Item = Given<'a>>) -> String {
    keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?))).collect()
}

pub fn time(time: Duration) -> Value {
    humantime::format_duration(time).to_string().into()
}

/// The way from a scenario's folder to the current one, from which the flags' paths start.
#[derive(Default)]
pub struct Paths(PathBuf);

impl Paths {
    /// For a scenario in `folder`, which must exist.
    pub fn from(folder: &Path) -> std::io::Result<Self> {
        let (from, to) = (folder.canonicalize()?, Path::new(".").canonicalize()?);
        let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
        let upwards = from.components().skip(shared).map(|_| Component::ParentDir);
        Ok(Self(upwards.chain(to.components().skip(shared)).collect()))
    }

    pub fn file(&self, path: &Path) -> String {
        let joined = self.0.join(path);
        let is_here = self.0.as_os_str().is_empty();
        if is_here { joined } else { joined.components().collect() }.to_string_lossy().into_owned()
    }

    /// `a/b` alone could name a chart of a repository.
    pub fn chart(&self, path: &Path) -> String {
        let file = self.file(path);
        if file.starts_with(['.', '/']) { file } else { format!("./{file}") }
    }

    /// A command that runs where the flag was given.
    pub fn command(&self, command: &str) -> String {
        let folder = self.0.to_string_lossy();
        let joint = if command.trim().contains('\n') { "\n" } else { " || exit; " };
        match shlex::try_quote(&folder) {
            Ok(quoted) if !folder.is_empty() => format!("cd {quoted}{joint}{command}"),
            Ok(_) | Err(_) => command.to_owned(),
        }
    }
}

pub fn cluster(flags: &Overrides, paths: &Paths) -> String {
    let image =
        |it: &String| if Path::new(it).is_file() { paths.file(it.as_ref()) } else { it.clone() };
    let images = Vec::from_iter(flags.images.iter().map(image));
    let keys = [
        ("embedded", (flags.embedded || flags.shapes_embedded()).then_some(true.into())),
        ("kubeconfig", flags.kubeconfig.as_ref().map(|file| paths.file(file).into())),
        ("context", flags.context.as_deref().map(Into::into)),
        ("pods", flags.pods.map(|pods| pods.name().into())),
        ("images", (!images.is_empty()).then(|| images.into())),
        ("kubernetes", flags.kubernetes.map(Into::into)),
        ("fresh", flags.fresh.then_some(true.into())),
    ];
    if flags.no_cluster { String::new() } else { section("cluster", keys) }
}

/// The keys that stand above the first table.
pub fn top(flags: &Overrides) -> String {
    let iterations = flags.iterations.map(|count| i64::try_from(count).unwrap_or(i64::MAX).into());
    lines([("iterations", iterations), ("duration", flags.duration.map(time))])
}

/// The tables of all other flags, which must have been checked.
pub fn rest(flags: &Overrides, paths: &Paths) -> String {
    let only =
        |header, key, value: Option<Value>| value.map(|it| section(header, [(key, Some(it))]));
    let singles = [
        only("settle", "timeout", flags.settle.map(time)),
        only("on_anomaly", "default", flags.on_anomaly.map(|action| action.name().into())),
        only("bundle", "budget_mib", flags.bundle_budget_mib.map(Into::into)),
        only("redact", "enabled", flags.no_redact.then_some(false.into())),
    ];
    let mut text = String::from_iter(singles.into_iter().flatten());
    let env = Table::from_iter(
        flags.env.iter().map(|(name, value)| (name.clone(), value.as_str().into())),
    );
    text.extend((!env.is_empty()).then(|| format!("\n[env]\n{env}")));
    for (name, file) in named_files(&flags.each_values) {
        text += &section(
            "[variant]",
            [("name", Some(name.into())), ("values", Some(paths.file(file).into()))],
        );
    }
    for keys in &flags.allow {
        let rule = format!("{{ {keys} }}").parse::<Value>().ok();
        text.extend(
            rule.as_ref().and_then(Value::as_table).map(|rule| format!("\n[[allow]]\n{rule}")),
        );
    }
    text
}
