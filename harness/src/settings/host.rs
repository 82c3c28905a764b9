//! `[host]` and `[[probe]]`: what is observed outside Kubernetes.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Checked, Command, Context, Key, Problem, Spanned, Strings, Table, Time, commands, limit,
    plain_name,
};

/// Enough for a cloud's command-line tool to log in and page through a list.
const DEFAULT_PROBE_TIMEOUT: Duration = Duration::from_secs(60);

/// What is observed on the machine that runs soakloop, and through it.
#[derive(Clone, Debug)]
pub struct Host {
    pub processes: bool,
    pub files: Vec<PathBuf>,
    pub containers: Option<Engine>,
    /// Only together with `containers`.
    pub images: bool,
    pub mounts: bool,
    pub links: bool,
    /// With routing rules and named network namespaces.
    pub routes: bool,
    pub ports: bool,
    pub firewall: bool,
    pub units: bool,
    pub probes: Vec<Probe>,
}

impl Host {
    /// The name of the source that holds all but containers and probes.
    pub const SOURCE: &str = "host";
}

/// A container engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Podman,
    Docker,
}

impl Engine {
    const ALL: [Self; 2] = [Self::Podman, Self::Docker];

    /// The name of its command, and of its source.
    pub fn name(self) -> &'static str {
        match self {
            Self::Podman => "podman",
            Self::Docker => "docker",
        }
    }
}

/// A command that prints one line for each thing that exists.
#[derive(Clone, Debug)]
pub struct Probe {
    pub name: String,
    pub argv: Vec<String>,
    pub timeout: Duration,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RawHost {
    /// Files and folders.
    files: Key<Strings>,
    /// Containers, pods, volumes and networks.
    #[schemars(extend("enum" = Engine::ALL.map(Engine::name)))]
    containers: Key<String>,
    /// The container engine's images.
    images: Key<bool>,
    /// Processes that a phase left running.
    processes: Option<bool>,
    /// Mounts.
    mounts: bool,
    /// Network links.
    links: bool,
    /// Routes, routing rules and named network namespaces. By default they come with links.
    routes: Option<bool>,
    /// Listening ports.
    ports: bool,
    /// Firewall rules.
    firewall: bool,
    /// systemd units.
    units: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawProbe {
    /// Names the source.
    name: Spanned<String>,
    /// Prints a line for each thing that exists.
    run: Spanned<Command>,
    /// Its time limit.
    timeout: Key<Time>,
}

/// `links` alone needs no program, so a scenario that has only that key must run without `ip`.
fn has_ip(cx: &mut Context) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_there = std::env::split_paths(&path).any(|folder| folder.join("ip").is_file());
    if !is_there {
        let problem =
            Problem::new("routes are not observed with the links, because `ip` was not found");
        cx.warnings.push(problem.help("install iproute2, or set routes = false under [host]"));
    }
    is_there
}

pub fn build(cx: &mut Context, table: &RawHost, probe: &[Table<RawProbe>]) -> Checked<Host> {
    let engine = |key: &Spanned<String>| key.one_of("container engine", &Engine::ALL, Engine::name);
    let containers = table.containers.as_ref().map(engine).transpose()?;
    let images = table.images.as_ref().filter(|images| *images.get_ref());
    if let (Some(images), None) = (images, containers) {
        let problem = images.problem("`images` needs a container engine");
        return Err(problem.help("add containers = \"podman\" or containers = \"docker\""));
    }
    Ok(Host {
        processes: table.processes.unwrap_or(true),
        files: table.files.as_ref().map_or(Ok(Vec::new()), |key| files(cx, key))?,
        containers,
        images: images.is_some(),
        mounts: table.mounts,
        links: table.links,
        routes: table.routes.unwrap_or_else(|| table.links && has_ip(cx)),
        ports: table.ports,
        firewall: table.firewall,
        units: table.units,
        probes: probes(cx, probe)?,
    })
}

/// A path that does not exist counts as empty, so one that can never exist is refused.
fn files(cx: &mut Context, key: &Spanned<Strings>) -> Checked<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for written in &key.get_ref().0 {
        if written.trim().is_empty() || written.contains('\0') {
            let problem = key.problem("a path is empty or holds a NUL character");
            return Err(problem.help("the scenario's own folder is \".\""));
        }
        let path = cx.resolve(written);
        if written.contains(['*', '?', '$']) && !path.exists() {
            let problem = key.problem(format!("`{written}` does not exist"));
            return Err(problem.help("paths take no wildcards or variables: name the folder"));
        }
        if let Ok(target) = path.read_link() {
            let message = format!("`{written}` is a link, and links are not followed");
            let help = format!("to watch what it leads to, add {}", target.display());
            cx.warnings.push(key.problem(message).help(help));
        }
        paths.push(path);
    }
    Ok(paths)
}

fn probes(cx: &mut Context, tables: &[Table<RawProbe>]) -> Checked<Vec<Probe>> {
    let mut taken = cx.clusters.clone();
    taken.push(Host::SOURCE.into());
    taken.extend(Engine::ALL.map(|engine| engine.name().into()));
    let mut probes = Vec::new();
    for Table(table) in tables {
        let name = plain_name(&table.name)?;
        if taken.contains(&name) {
            let problem = table.name.problem(format!("`{name}` names another source"));
            return Err(problem.help("give the probe a name of its own"));
        }
        taken.push(name.clone());
        let timeout = limit(&table.timeout)?.unwrap_or(DEFAULT_PROBE_TIMEOUT);
        probes.push(Probe { name, argv: commands::build(cx, &table.run)?, timeout });
    }
    Ok(probes)
}

/// What is observed, as rows of `check`: a label and a text.
pub fn describe(host: &Host) -> Vec<(&'static str, String)> {
    let switches = [
        (host.processes && cfg!(target_os = "linux"), "processes"),
        (host.processes && !cfg!(target_os = "linux"), "no processes (that needs Linux)"),
        (host.mounts, "mounts"),
        (host.links, "links"),
        (host.ports, "ports"),
        (host.firewall, "firewall"),
        (host.units, "units"),
        (host.containers.is_some(), host.containers.map_or("", Engine::name)),
        (host.images, "images"),
    ];
    let on: Vec<&str> = switches.iter().filter(|(on, _)| *on).map(|(_, name)| *name).collect();
    let mut rows = Vec::from_iter((!on.is_empty()).then(|| ("host", on.join(", "))));
    rows.extend(host.files.iter().map(|path| ("files", path.display().to_string())));
    rows.extend(host.probes.iter().map(|probe| {
        ("probe", format!("{}, timeout {}", probe.name, humantime::format_duration(probe.timeout)))
    }));
    rows
}
