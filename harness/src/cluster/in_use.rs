//! The Lease that marks a cluster as in use, so that two runs do not judge each other's changes.

use std::time::Duration;

use anyhow::bail;
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use http::Method;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{Api, ApiError, escape};

pub const NAME: &str = "soakloop-in-use";

/// A run that was killed on another machine keeps the cluster for this long.
const TERM: TimeDelta = TimeDelta::seconds(60);
const RENEWAL: Duration = Duration::from_secs(15);

/// Giving the Lease back must not hold up a freeze or an exit: it runs out by itself.
const PATIENCE: Duration = Duration::from_secs(10);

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

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Every user would look in the first. The second is for those with no rights there.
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

impl InUse {
    pub async fn release(&self, api: &Api, run: &str) {
        self.0.abort();
        release(api, run).await;
    }
}

/// Deletes the Lease if it is this run's.
pub async fn release(api: &Api, run: &str) {
    let delete = async {
        for path in collections(api).map(|collection| format!("{collection}/{NAME}")) {
            let lease: Value = api.get(&path).await.unwrap_or_default();
            if lease["spec"]["holderIdentity"] == run {
                let options = json!({"preconditions": {"uid": lease["metadata"]["uid"]}});
                let _ = api.write(Method::DELETE, &path, &options).await;
            }
        }
    };
    let _ = tokio::time::timeout(PATIENCE, delete).await;
}

async fn write(
    api: &Api,
    collection: &str,
    claimant: &Claimant,
) -> anyhow::Result<Result<Value, ApiError>> {
    let path = format!("{collection}/{NAME}");
    let mut lease = json!({
        "metadata": {"name": NAME, "annotations": {PLACE: claimant.place, PROCESS: claimant.process}},
        "spec": {
            "holderIdentity": claimant.run,
            "leaseDurationSeconds": TERM.num_seconds(),
            "renewTime": Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true),
        },
    });
    Ok(match api.get::<Value>(&path).await {
        Ok(old) => {
            refuse_if_held(&old, claimant)?;
            lease["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"].clone();
            api.write(Method::PUT, &path, &lease).await
        }
        Err(error) if error.code() == Some(404) => {
            api.write(Method::POST, collection, &lease).await
        }
        Err(error) => Err(error),
    })
}

fn refuse_if_held(lease: &Value, claimant: &Claimant) -> anyhow::Result<()> {
    let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
    let renewed =
        lease["spec"]["renewTime"].as_str().and_then(|time| time.parse::<DateTime<Utc>>().ok());
    let is_fresh = renewed.is_some_and(|at| Utc::now() - at < TERM);
    let process = lease["metadata"]["annotations"][PROCESS].as_str().unwrap_or_default();
    if is_fresh && holder != claimant.run && !(claimant.is_dead)(process) {
        let place = lease["metadata"]["annotations"][PLACE].as_str().unwrap_or("an unknown place");
        bail!(
            "the cluster is in use by run {holder} ({place}); wait for it to end, or end it there with \
             `soakloop stop {holder}`. A killed run lets go within {} s",
            TERM.num_seconds()
        );
    }
    Ok(())
}
