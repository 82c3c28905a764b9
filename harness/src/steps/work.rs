//! The list of the kinds of step.

use std::path::Path;
use std::time::Instant;

use schemars::JsonSchema;
use serde::Deserialize;

use super::kind::{Kind, Site};
use super::{apply, delete, helm, ready, run, service, wait};
use crate::settings::{Checked, Context, Key, Slow, Span, Spanned, Table, Time};

/// A kind's key as a step has it.
pub struct Chosen<'a> {
    pub key: &'static str,
    pub span: Span,
    pub is_local: bool,
    pub parse: Parse<'a>,
}

type Parse<'a> = Box<dyn FnOnce(&mut Context) -> Checked<Work> + 'a>;

/// Makes [`Work`], and the keys of a step and of a phase that is its own only step. serde's
/// `flatten` would share those keys too, but cannot refuse unknown ones or keep their places.
macro_rules! kinds {
    ($($(#[$about:meta])* $key:ident => $variant:ident($kind:ty),)*) => {
        pub const KEYS: &[&str] = &[$(stringify!($key)),*];

        /// What a step does.
        #[derive(Clone, Debug)]
        pub enum Work {
            $($variant($kind),)*
        }

        impl Work {
            pub fn describe(&self, folder: &Path) -> String {
                match self {
                    $(Self::$variant(kind) => kind.describe(folder),)*
                }
            }

            pub(super) async fn act(&self, site: &Site<'_>) -> anyhow::Result<Instant> {
                match self {
                    $(Self::$variant(kind) => kind.act(site).await,)*
                }
            }
        }

        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub(super) struct RawStep {
            /// Names the step.
            pub name: Key<String>,
            $($(#[$about])* $key: Key<<$kind as Kind>::Raw>,)*
            /// The cluster that it acts on.
            pub cluster: Key<String>,
            /// For objects and releases that name none.
            pub namespace: Key<String>,
        }

        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct RawPhase {
            $($(#[$about])* $key: Key<<$kind as Kind>::Raw>,)*
            /// The cluster that it acts on.
            cluster: Key<String>,
            /// For objects and releases that name none.
            namespace: Key<String>,
            /// Steps, each timed.
            pub(super) steps: Key<Vec<Spanned<Table<RawStep>>>>,
            /// The limit for the whole phase.
            pub timeout: Key<Time>,
            /// When it counts as slow; false turns that off.
            pub slow: Key<Slow>,
        }

        impl RawPhase {
            /// The step's keys that stand directly in the phase.
            pub(super) fn own_step(&self) -> RawStep {
                let (cluster, namespace) = (self.cluster.clone(), self.namespace.clone());
                RawStep { name: None, $($key: self.$key.clone(),)* cluster, namespace }
            }
        }

        impl RawStep {
            /// The kinds whose keys are present. A valid step has one.
            pub fn kinds(&self) -> impl Iterator<Item = Chosen<'_>> {
                let all = [$(self.$key.as_ref().map(|key| Chosen {
                    key: stringify!($key),
                    span: key.span(),
                    is_local: <$kind>::IS_LOCAL,
                    parse: Box::new(|cx| Kind::parse(cx, key, &self.namespace).map(Work::$variant)),
                }),)*];
                all.into_iter().flatten()
            }
        }
    };
}

kinds! {
    /// A shell command, or a program and its arguments.
    run => Run(run::Run),
    /// Manifests to apply.
    apply => Apply(apply::Apply),
    /// Manifests to delete.
    delete => Delete(delete::Delete),
    /// A call of helm.
    helm => Helm(helm::Helm),
    /// Wait for an object.
    wait => Wait(wait::Wait),
    /// Wait for the workloads in these manifests.
    ready => Ready(ready::Ready),
    /// Start a service.
    start => Start(service::Start),
    /// Stop a service.
    stop => Stop(service::Stop),
}

impl Work {
    pub fn helm(&self) -> Option<&helm::Helm> {
        if let Self::Helm(helm) = self { Some(helm) } else { None }
    }
}
