//! The `ready` step.

use std::path::Path;
use std::time::Instant;

use super::kind::{self, Site};
use super::manifests::{Manifests, Object};
use super::wait::Wait;
use crate::cluster::Catalogue;
use crate::settings::{Checked, Context, Key, Spanned, Strings};

/// Other kinds may wait for what a cluster lacks, as a Service does for a load balancer.
const WORKLOADS: [(&str, &str); 6] = [
    ("", "Pod"),
    ("apps", "DaemonSet"),
    ("apps", "Deployment"),
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("batch", "Job"),
];

/// Waits until the workloads in some manifests are ready.
#[derive(Clone, Debug)]
pub struct Ready(Manifests);

impl kind::Kind for Ready {
    type Raw = Strings;
    const IS_LOCAL: bool = false;

    fn parse(cx: &mut Context, key: &Spanned<Strings>, outer: &Key<String>) -> Checked<Self> {
        Manifests::parse(cx, key, outer).map(Self)
    }

    fn describe(&self, folder: &Path) -> String {
        format!("wait for the workloads of {}", self.0.describe(folder))
    }

    async fn act(&self, site: &Site<'_>) -> anyhow::Result<Instant> {
        let (api, mut objects) = (&site.api().await?, self.0.objects(site).await?);
        objects.retain(|it| WORKLOADS.contains(&(&it.group, &it.kind)) && !expires(it));
        if objects.is_empty() {
            return Ok(Instant::now());
        }
        let catalogue = Catalogue::discover(api).await?;
        for object in &objects {
            let Some((kind, name)) = object.kinds(&catalogue).next().zip(object.name.as_ref())
            else {
                continue;
            };
            Wait::until_ready(site, kind, object.namespace(kind, &self.0, api), name).await?;
        }
        Ok(Instant::now())
    }
}

/// Such a Job may be gone before its turn comes.
fn expires(object: &Object) -> bool {
    !object.field(&["spec", "ttlSecondsAfterFinished"]).is_null()
}
