//! The Lease that marks a cluster as in use, so that two runs do not judge each other's changes.

use std::time::Duration;

use anyhow::bail;
use chrono::Utc;
use http::Method;
use kube::core::ObjectMeta;
use serde_json::Value;
use soakloop_reports::model::json::{text, time};
use tokio::task::JoinHandle;

use super::{Api, ApiError, Written, escape, renewed_lease};

pub const NAME: &str = "soakloop-in-use";

/// A run that was killed on another machine keeps the cluster for this long.
const LEASE_SECONDS: i32 = 60;
const RENEWAL: Duration = Duration::from_secs(15);

/// Giving the Lease back must not hold up a freeze or an exit: it runs out by itself.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(10);

const PLACE: &str = "soakloop/place";
const PROCESS: &str = "soakloop/process";

/// Who wants the cluster.
#[derive(Clone)]
pub struct Claimant {
    pub run: String,
    /// The machine and the run directory, for people to read.
    pub place: String,
    /// Names the run's process, so that a later run on this machine need not wait for a dead one.
    pub process: String,
    /// Whether such a name is known to be of a process that has ended.
    pub is_dead: fn(&str) -> bool,
}

/// Renews the Lease until it is dropped.
pub struct InUse(JoinHandle<()>);

impl InUse {
    pub async fn release(&self, api: &Api, run: &str) {
        self.0.abort();
        release(api, run).await;
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The Lease is in kube-system, where all users look, unless this user has no rights there.
fn collections(api: &Api) -> [String; 2] {
    ["kube-system", api.default_namespace()].map(|namespace| {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", escape(namespace))
    })
}

/// Fails, naming it, if another run is using the cluster.
pub async fn check(api: &Api, claimant: &Claimant) -> anyhow::Result<()> {
    for collection in collections(api) {
        if let Ok(lease) = api.get(&format!("{collection}/{NAME}")).await {
            refuse_if_held(&lease, claimant)?;
        }
    }
    Ok(())
}

/// Takes the Lease. The inner error says why this user cannot have one, which is no reason not to run.
///
/// `lost` is told if another run takes the cluster over, as it can after a long outage or a suspend.
pub async fn take(
    api: &Api,
    claimant: &Claimant,
    lost: impl FnOnce(String) + Send + 'static,
) -> anyhow::Result<Result<InUse, ApiError>> {
    let mut refusal = ApiError::Unreachable(String::new());
    for collection in collections(api) {
        let mut written = write(api, &collection, claimant).await?;
        // Another run has come between the read and the write. The next read names it.
        if written.as_ref().is_err_and(|error| error.code() == Some(409)) {
            written = write(api, &collection, claimant).await?;
        }
        if let Err(error) = written {
            refusal = error;
            continue;
        }
        let (api, claimant) = (api.clone(), claimant.clone());
        return Ok(Ok(InUse(tokio::spawn(async move {
            loop {
                tokio::time::sleep(RENEWAL).await;
                match write(&api, &collection, &claimant).await {
                    Ok(Ok(_)) => {}
                    Ok(Err(error)) => tracing::debug!("cannot renew the Lease: {error}"),
                    Err(taken) => return lost(taken.to_string()),
                }
            }
        }))));
    }
    Ok(Err(refusal))
}

/// Deletes the Lease if it is this run's.
pub async fn release(api: &Api, run: &str) {
    let delete = async {
        for path in collections(api).map(|collection| format!("{collection}/{NAME}")) {
            let lease: Value = api.get(&path).await.unwrap_or_default();
            if lease["spec"]["holderIdentity"] == run {
                let _ = api.delete(&path, &lease).await;
            }
        }
    };
    let _ = tokio::time::timeout(RELEASE_TIMEOUT, delete).await;
}

/// Creates or renews the Lease. The outer error means that another run holds it.
async fn write(api: &Api, collection: &str, claimant: &Claimant) -> anyhow::Result<Written> {
    let path = format!("{collection}/{NAME}");
    let notes =
        [(PLACE.into(), claimant.place.clone()), (PROCESS.into(), claimant.process.clone())];
    let metadata = ObjectMeta { annotations: Some(notes.into()), ..Default::default() };
    let mut lease = renewed_lease(NAME, &claimant.run, LEASE_SECONDS, metadata);
    Ok(match api.get_optional(&path).await {
        Ok(Some(old)) => {
            refuse_if_held(&old, claimant)?;
            lease.metadata.resource_version =
                Some(text(&old["metadata"]["resourceVersion"]).into());
            api.write(Method::PUT, &path, &lease).await
        }
        Ok(None) => api.write(Method::POST, collection, &lease).await,
        Err(error) => Err(error),
    })
}

fn refuse_if_held(lease: &Value, claimant: &Claimant) -> anyhow::Result<()> {
    let (holder, notes) =
        (text(&lease["spec"]["holderIdentity"]), &lease["metadata"]["annotations"]);
    let age = time(&lease["spec"]["renewTime"]).map(|renewed| Utc::now() - renewed);
    let is_fresh = age.is_some_and(|age| age.num_seconds() < LEASE_SECONDS.into());
    if is_fresh && holder != claimant.run && !(claimant.is_dead)(text(&notes[PROCESS])) {
        let place = notes[PLACE].as_str().unwrap_or("an unknown place");
        bail!(
            "the cluster is in use by run {holder} ({place}); wait for it to end, or end it there with \
             `soakloop stop {holder}`. A killed run lets go within {LEASE_SECONDS} s"
        );
    }
    Ok(())
}
