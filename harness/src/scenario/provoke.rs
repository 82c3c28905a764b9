//! Checks the `[[provoke]]` tables.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Deserialize;
use soakloop_reports::model::Phase;
use toml::Spanned;

use super::error::{Problem, Span};
use super::provocation::cores;
use super::raw::Key;
use super::shapes::{Strings, Table, Time, Times};
use super::{Access, Act, Provocation, Provoke, Scenario, Target};

/// An API server gives up on a request after this long, so no real one is held for longer.
const LONGEST: Duration = Duration::from_secs(60);

const VERBS: [&str; 10] = [
    "get",
    "list",
    "watch",
    "create",
    "update",
    "patch",
    "delete",
    "deletecollection",
    "read",
    "write",
];

macro_rules! table {
    ($($key:ident: $type:ty,)*) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct RawProvoke {
            #[serde(rename = "type")]
            act: Spanned<String>,
            phase: Key<Strings>,
            chance: Key<f64>,
            $($key: Key<$type>,)*
        }

        impl RawProvoke {
            /// The keys that are present and that only some types take.
            fn keys(&self) -> impl Iterator<Item = (&'static str, Span)> {
                [$(self.$key.as_ref().map(|value| (stringify!($key), value.span())),)*].into_iter().flatten()
            }
        }
    };
}

table! {
    cluster: String,
    client: String,
    verb: String,
    resource: String,
    namespace: String,
    name: String,
    selector: String,
    service: String,
    after: Times,
    time: Times,
    release: Time,
    count: i64,
    mib: i64,
    status: i64,
}

pub fn build(scenario: &Scenario, tables: &[Table<RawProvoke>]) -> Result<Vec<Provoke>, Problem> {
    let mut all = Vec::new();
    for Table(table) in tables {
        let act = act(table)?;
        check_subject(scenario, table, act)?;
        let chance = table.chance.as_ref().map_or(1.0, |chance| *chance.get_ref());
        if let Some(key) = table.chance.as_ref().filter(|_| !(0.0..=1.0).contains(&chance)) {
            return Err(Problem::at(key.span(), "`chance` must be from 0 to 1"));
        }
        for phase in phases(scenario, table, act)? {
            let least = provocation(table, Provocation::new(act, phase))?;
            let most = |key: &Key<Times>, least| key.as_ref().map_or(least, |key| key.get_ref().1);
            let most = (most(&table.after, least.after), most(&table.time, least.time));
            all.push(Provoke { chance, least, most });
        }
    }
    Ok(all)
}

fn act(table: &RawProvoke) -> Result<Act, Problem> {
    let word = table.act.get_ref();
    let Some((act, ..)) = Act::ALL.into_iter().find(|(_, name, _)| name == word) else {
        let known = Act::ALL.map(|(_, name, _)| name);
        return Err(Problem::unknown(table.act.span(), "provocation", word, &known));
    };
    match table.keys().find(|(key, _)| act.keys().all(|taken| taken != *key)) {
        Some((key, span)) => {
            let taken =
                Vec::from_iter(["phase", "chance"].into_iter().chain(act.keys())).join(", ");
            Err(Problem::at(span, format!("`{word}` takes no `{key}`"))
                .help(format!("it takes {taken}")))
        }
        None => Ok(act),
    }
}

/// By default, every phase in which the act can happen.
fn phases(scenario: &Scenario, table: &RawProvoke, act: Act) -> Result<Vec<Phase>, Problem> {
    let mut possible = match act {
        Act::Hold => vec![Phase::Up, Phase::Test],
        Act::Interrupt => vec![Phase::Up, Phase::Down],
        Act::Reinstall => vec![Phase::Down],
        _ => vec![Phase::Up, Phase::Test, Phase::Down],
    };
    possible.retain(|phase| scenario.phases.contains_key(phase));
    let Some(key) = &table.phase else { return Ok(possible) };
    let named = |word: &String| possible.iter().copied().find(|phase| phase.name() == word);
    let phases: Option<Vec<Phase>> = key.get_ref().0.iter().map(named).collect();
    phases.filter(|phases| !phases.is_empty()).ok_or_else(|| {
        let names = Vec::from_iter(possible.iter().map(|phase| phase.name())).join(", ");
        Problem::at(key.span(), format!("`{}` cannot happen in this phase", act.name()))
            .help(format!("in this scenario it can in: {names}"))
    })
}

/// Checks that the service or the cluster that it acts on is there.
fn check_subject(scenario: &Scenario, table: &RawProvoke, act: Act) -> Result<(), Problem> {
    let lacks =
        |what: &str| Problem::at(table.act.span(), format!("`{}` needs {what}", act.name()));
    if act.keys().any(|key| key == "service") {
        let key = table.service.as_ref().ok_or_else(|| lacks("`service`"))?;
        let known = Vec::from_iter(scenario.services().map(|(_, service)| service.name.as_str()));
        if !known.contains(&key.get_ref().as_str()) {
            return Err(Problem::unknown(key.span(), "service", key.get_ref(), &known));
        }
    }
    if act.keys().all(|key| key != "cluster") {
        return Ok(());
    }
    let name = table.cluster.as_ref().map(|key| key.get_ref().as_str());
    let cluster = scenario.cluster_position(name).map(|position| &scenario.clusters[position]);
    match (cluster, &table.cluster) {
        (None, Some(key)) => {
            let known =
                Vec::from_iter(scenario.clusters.iter().map(|cluster| cluster.name.as_str()));
            Err(Problem::unknown(key.span(), "cluster", key.get_ref(), &known))
        }
        (None, None) => Err(lacks("a [cluster]")),
        (Some(cluster), _) if cluster.transient => Err(lacks("a cluster that is not transient")),
        (Some(cluster), _)
            if act == Act::RestartApiServer
                && !matches!(cluster.access, Access::Embedded { .. }) =>
        {
            Err(lacks("an embedded cluster"))
        }
        _ if act == Act::DeletePods
            && (table.namespace.is_none()
                || table.name.as_ref().or(table.selector.as_ref()).is_none()) =>
        {
            Err(lacks("its pods named").help("set `namespace`, and `name` or `selector`"))
        }
        _ => Ok(()),
    }
}

fn provocation(table: &RawProvoke, default: Provocation) -> Result<Provocation, Problem> {
    let text = |key: &Key<String>| key.as_ref().map(|key| key.get_ref().clone());
    if let Some(key) = table.verb.as_ref().filter(|key| !VERBS.contains(&key.get_ref().as_str())) {
        return Err(Problem::unknown(key.span(), "verb", key.get_ref(), &VERBS));
    }
    if let Some(key) = table.time.as_ref().filter(|key| key.get_ref().1 > LONGEST) {
        return Err(Problem::at(key.span(), "`time` may be a minute at most")
            .help("an API server, or a supervisor, would have given up by then"));
    }
    if let Some(key) = table.status.as_ref().filter(|key| ![409, 429, 500].contains(key.get_ref()))
    {
        return Err(Problem::at(key.span(), "`status` must be 409, 429 or 500"));
    }
    let most = if default.act == Act::Cpu { 8 * cores() } else { 1000 };
    Ok(Provocation {
        cluster: text(&table.cluster),
        target: Target {
            client: text(&table.client),
            verb: text(&table.verb),
            resource: text(&table.resource),
            namespace: text(&table.namespace),
            name: text(&table.name),
        },
        selector: text(&table.selector),
        service: text(&table.service),
        after: table.after.as_ref().map_or(default.after, |key| key.get_ref().0),
        time: table.time.as_ref().map_or(default.time, |key| key.get_ref().0),
        release: table.release.as_ref().map_or(default.release, |key| key.get_ref().0),
        count: number(&table.count, 1..=1000)?.unwrap_or(default.count).min(most),
        mib: number(&table.mib, 1..=1 << 20)?.unwrap_or(default.mib),
        status: table.status.as_ref().map_or(default.status, |key| *key.get_ref() as u16),
        ..default
    })
}

fn number(key: &Key<i64>, range: RangeInclusive<u32>) -> Result<Option<u32>, Problem> {
    let check = |key: &Spanned<i64>| {
        u32::try_from(*key.get_ref()).ok().filter(|number| range.contains(number)).ok_or_else(
            || {
                Problem::at(
                    key.span(),
                    format!("this must be from {} to {}", range.start(), range.end()),
                )
            },
        )
    };
    key.as_ref().map(check).transpose()
}
