//! The keys of a `[[provoke]]` table, and their checks. Each kind takes some of them.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Target;
use super::trigger::{RawTrigger, VERBS};
use crate::settings::shapes::{Strings, Table, Time, Times, words};
use crate::settings::{Checked, Cluster, Key, Problem, Span, Spanned, in_range};
use crate::steps::{self, Phases};

/// An API server gives up on a request after this long, so no real one is held for longer.
pub const LONGEST: Duration = Duration::from_secs(60);

macro_rules! table {
    ($($(#[$about:meta])* $key:ident: $type:ty,)*) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct RawProvoke {
            /// What to do.
            #[serde(rename = "type")]
            pub(super) type_: Spanned<String>,
            /// When; by default in each phase that allows it.
            #[schemars(extend("anyOf" = words(&["up", "test", "down"])))]
            pub(super) phase: Key<Strings>,
            /// The share of iterations that get it.
            #[schemars(range(min = 0, max = 1))]
            pub(super) chance: Key<f64>,
            $($(#[$about])* pub(super) $key: Key<$type>,)*
        }

        impl RawProvoke {
            /// The keys that are present and that only some types take.
            pub(super) fn keys(&self) -> impl Iterator<Item = (&'static str, Span)> {
                [$(self.$key.as_ref().map(|value| (stringify!($key), value.span())),)*].into_iter().flatten()
            }
        }
    };
}

table! {
    /// The cluster; by default the first.
    cluster: String,
    /// A pattern for the start of the User-Agent.
    client: String,
    /// A pattern for a service's name, or for a pod's NAMESPACE/ACCOUNT.
    sender: String,
    /// A verb of RBAC, or read or write.
    verb: String,
    /// A pattern for the plural, such as pods or pods/status.
    resource: String,
    /// The namespace.
    namespace: String,
    /// A pattern for the object's name.
    name: String,
    /// A label selector for pods.
    selector: String,
    /// The container of a pod; by default its first.
    container: String,
    /// The service.
    service: String,
    /// The request that sets it off.
    on: Table<RawTrigger>,
    /// From the start of the phase, or from that request; a list is a range.
    after: Times,
    /// How long; a list is a range.
    time: Times,
    /// How long into down a held request goes on.
    release: Time,
    /// How many requests, pods or CPU workers.
    #[schemars(range(min = 1))]
    count: i64,
    /// How many writes or events go by untouched first.
    #[schemars(range(min = 0))]
    skip: i64,
    /// How much memory or disk.
    #[schemars(range(min = 1))]
    mib: i64,
    /// The answer to a refused request, or in place of a lost reply.
    #[schemars(extend("enum" = [409, 429, 500, 504]))]
    status: i64,
}

/// A table, with the parts of its scenario that it can name.
pub struct Keys<'a> {
    pub raw: &'a RawProvoke,
    pub clusters: &'a [Cluster],
    pub phases: &'a Phases,
}

impl Keys<'_> {
    pub fn lacks(&self, what: &str) -> Problem {
        self.raw.type_.problem(format!("`{}` needs {what}", *self.raw.type_))
    }

    pub fn cluster(&self) -> Checked<&Cluster> {
        let Some(key) = &self.raw.cluster else {
            return self.clusters.first().ok_or_else(|| self.lacks("a [cluster]"));
        };
        let known = Vec::from_iter(self.clusters.iter().map(|cluster| &cluster.name));
        Ok(&self.clusters[key.position("cluster", &known)?])
    }

    pub fn service(&self) -> Checked<String> {
        let key = self.raw.service.as_ref().ok_or_else(|| self.lacks("`service`"))?;
        let known = Vec::from_iter(steps::services(self.phases).map(|(.., it)| &it.name));
        Ok(known[key.position("service", &known)?].clone())
    }

    pub fn target(&self) -> Checked<Target> {
        let RawProvoke { client, sender, verb, resource, namespace, name, .. } = self.raw;
        verb.as_ref().map(|key| key.position("verb", &VERBS)).transpose()?;
        let [client, sender, verb, resource, namespace, name] =
            [client, sender, verb, resource, namespace, name].map(|key| key.as_deref().cloned());
        Ok(Target { client, sender, verb, resource, namespace, name })
    }

    /// The lower end of `time`.
    pub fn time_or(&self, seconds: u64) -> Checked<Duration> {
        let Some(key) = &self.raw.time else { return Ok(Duration::from_secs(seconds)) };
        if key.get_ref().1 > LONGEST {
            return Err(key
                .problem("`time` may be a minute at most")
                .help("an API server, or a supervisor, would have given up by then"));
        }
        Ok(key.get_ref().0)
    }

    pub fn skip(&self) -> Checked<u32> {
        Ok(in_range(&self.raw.skip, "`skip`", 0..=1_000_000)?.unwrap_or(0))
    }

    pub fn count_or(&self, default: u32) -> Checked<u32> {
        Ok(in_range(&self.raw.count, "this", 1..=1000)?.unwrap_or(default))
    }
}
