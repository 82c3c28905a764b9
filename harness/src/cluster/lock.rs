//! The freeze lock: an admission policy that makes the API server refuse writes.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use chrono::{DateTime, SecondsFormat, Utc};
use http::Method;
use k8s_openapi::api::admissionregistration::v1::{
    MatchResources, NamedRuleWithOperations, ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding, ValidatingAdmissionPolicyBindingSpec,
    ValidatingAdmissionPolicySpec, Validation,
};
use kube::core::ObjectMeta;
use serde_json::{Value, json};
use soakloop_reports::model::Id;
use tokio::time::{Instant, sleep};

use super::{Api, ApiError, escape};

pub const NAME: &str = "soakloop-freeze";
const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
const RUN: &str = "soakloop/run";
const SINCE: &str = "soakloop/since";
const LIFT: &str =
    "kubectl delete validatingadmissionpolicybinding,validatingadmissionpolicy soakloop-freeze";

/// An API server reloads its policies once a second (KEP-3488). The rest is room for a busy one.
const TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);

/// The run that holds a cluster's lock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub run: String,
    pub since: String,
}

/// The lock could not be set, and what was set of it could not be taken back.
#[derive(Debug, thiserror::Error)]
#[error("{0}; `{LIFT}` removes any part of the lock that was set")]
pub struct PartlySet(anyhow::Error);

/// Whether an object is the lock's policy or its binding.
pub fn is_lock(id: &Id) -> bool {
    id.kind.starts_with("ValidatingAdmissionPolicy") && &*id.name == NAME
}

/// Sets the lock, and returns once it has refused a write. After a failure, what was set is removed.
pub async fn lock(api: &Api, run: &str, since: DateTime<Utc>) -> anyhow::Result<()> {
    let ours = Holder { run: run.into(), since: since.to_rfc3339_opts(SecondsFormat::Secs, true) };
    check_right_to_lift(api).await?;
    if let Some(other) = holder(api).await?.filter(|holder| holder.run != run) {
        bail!("the run {} has held this cluster's lock since {}", other.run, other.since);
    }
    let Err(error) = set(api, &ours).await else { return Ok(()) };
    match unlock(api, Some(run)).await {
        Ok(_) => Err(error),
        Err(_) => Err(PartlySet(error).into()),
    }
}

/// Lifts the lock, or with `run` only that run's, and waits until writes pass again. Returns
/// whether there was one.
pub async fn unlock(api: &Api, run: Option<&str>) -> anyhow::Result<bool> {
    let failed = |error| anyhow!("cannot lift the lock: {error}; lift it with `{LIFT}`");
    let mut lifted = false;
    for collection in [BINDINGS, POLICIES] {
        let path = format!("{collection}/{NAME}");
        let Some(part) = api.get_optional(&path).await.map_err(failed)? else { continue };
        if run.is_some_and(|run| holder_of(&part).run != run) {
            continue;
        }
        match api.delete(&path, &part).await {
            Err(error) if !matches!(error.code(), Some(404 | 409)) => return Err(failed(error)),
            _ => lifted = true,
        }
    }
    let deadline = Instant::now() + TIMEOUT;
    while lifted && matches!(try_writing(api).await, DryRun::Locked(_)) {
        if Instant::now() > deadline {
            bail!("the lock was deleted, but the API server still refuses writes in its name");
        }
        sleep(POLL).await;
    }
    Ok(lifted)
}

/// Who holds the lock, if anyone does.
pub async fn holder(api: &Api) -> anyhow::Result<Option<Holder>> {
    let policy = api.get_optional(&format!("{POLICIES}/{NAME}")).await;
    Ok(policy.context("cannot tell whether the cluster is locked")?.as_ref().map(holder_of))
}

fn holder_of(part: &Value) -> Holder {
    let note = |key| part["metadata"]["annotations"][key].as_str().unwrap_or("unknown").to_owned();
    Holder { run: note(RUN), since: note(SINCE) }
}

/// A user who could set the lock but not lift it would leave the cluster locked for good.
async fn check_right_to_lift(api: &Api) -> anyhow::Result<()> {
    for collection in [POLICIES, BINDINGS] {
        let path = format!("{collection}/{NAME}");
        match api.write(Method::DELETE, &path, &json!({"dryRun": ["All"]})).await {
            Err(error) if error.code() != Some(404) => return Err(explain(&error)),
            _ => {}
        }
    }
    Ok(())
}

async fn set(api: &Api, holder: &Holder) -> anyhow::Result<()> {
    let parts = [(POLICIES, json!(policy(holder))), (BINDINGS, json!(binding(holder)))];
    for (collection, part) in parts {
        match api.write(Method::POST, &format!("{collection}?fieldManager=soakloop"), &part).await {
            // If it exists already, the dry run below shows which run it belongs to.
            Err(error) if error.code() != Some(409) => return Err(explain(&error)),
            _ => {}
        }
    }
    let deadline = Instant::now() + TIMEOUT;
    loop {
        let problem = match try_writing(api).await {
            DryRun::Locked(refusal) if refusal.contains(&held_by(&holder.run)) => return Ok(()),
            DryRun::Locked(_) => "another run's lock is in force".to_owned(),
            DryRun::Passed => "a trial write still passes".to_owned(),
            DryRun::Unclear(error) => format!("a trial write fails for another reason: {error}"),
        };
        if Instant::now() > deadline {
            bail!("the lock was not confirmed within {} s: {problem}", TIMEOUT.as_secs());
        }
        sleep(POLL).await;
    }
}

fn explain(error: &ApiError) -> anyhow::Error {
    match error.code() {
        Some(403) => anyhow!(
            "this user has no right to lock the cluster, which takes get, create and delete on \
             validatingadmissionpolicies and validatingadmissionpolicybindings"
        ),
        Some(404) => anyhow!(
            "the lock needs ValidatingAdmissionPolicy, which Kubernetes serves from 1.30 on"
        ),
        _ => anyhow!("the lock could not be set: {error}"),
    }
}

/// What became of a dry-run write.
enum DryRun {
    Locked(String),
    Passed,
    Unclear(ApiError),
}

/// Two kinds are tried, because missing rights or a dead webhook may refuse one before the lock does.
async fn try_writing(api: &Api) -> DryRun {
    let maps = format!("/api/v1/namespaces/{}/configmaps", escape(api.default_namespace()));
    match try_creating(api, &maps).await {
        DryRun::Unclear(_) => try_creating(api, "/api/v1/namespaces").await,
        clear @ (DryRun::Locked(_) | DryRun::Passed) => clear,
    }
}

async fn try_creating(api: &Api, collection: &str) -> DryRun {
    let object = json!({"metadata": {"generateName": "soakloop-trial-"}});
    match api.write(Method::POST, &format!("{collection}?dryRun=All"), &object).await {
        Ok(_) => DryRun::Passed,
        Err(ApiError::Refused { message, .. }) if message.contains(NAME) => DryRun::Locked(message),
        Err(error) => DryRun::Unclear(error),
    }
}

/// The API server takes no line break in a policy's message.
fn held_by(run: &str) -> String {
    format!("frozen by the soakloop run {} since", run.replace(char::is_control, " "))
}

fn policy(holder: &Holder) -> ValidatingAdmissionPolicy {
    let list = |words: &[&str]| Some(words.iter().map(ToString::to_string).collect());
    let rule = |groups: &[&str], resources: &[&str], operations: &[&str]| NamedRuleWithOperations {
        api_groups: list(groups),
        api_versions: list(&["*"]),
        resources: list(resources),
        operations: list(operations),
        ..Default::default()
    };
    let constraints = MatchResources {
        // CONNECT is left alone, for exec and port-forward.
        resource_rules: Some(vec![rule(&["*"], &["*/*"], &["CREATE", "UPDATE", "DELETE"])]),
        // Nodes would turn NotReady and leaders would exit without these.
        exclude_resource_rules: Some(vec![
            rule(&["coordination.k8s.io"], &["leases"], &["CREATE", "UPDATE"]),
            rule(&[""], &["nodes/status", "serviceaccounts/token"], &["CREATE", "UPDATE"]),
            rule(&["authentication.k8s.io", "authorization.k8s.io"], &["*"], &["CREATE"]),
        ]),
        ..Default::default()
    };
    let (held_by, since) = (held_by(&holder.run), &holder.since);
    let refusal = Validation {
        expression: "false".into(),
        reason: Some("Forbidden".into()),
        message: Some(format!("this cluster is {held_by} {since}; to lift the lock: {LIFT}")),
        ..Default::default()
    };
    let spec = ValidatingAdmissionPolicySpec {
        failure_policy: Some("Fail".into()),
        match_constraints: Some(constraints),
        validations: Some(vec![refusal]),
        ..Default::default()
    };
    ValidatingAdmissionPolicy { metadata: metadata(holder), spec: Some(spec), status: None }
}

fn binding(holder: &Holder) -> ValidatingAdmissionPolicyBinding {
    let spec = ValidatingAdmissionPolicyBindingSpec {
        policy_name: NAME.into(),
        validation_actions: vec!["Deny".into()],
        ..Default::default()
    };
    ValidatingAdmissionPolicyBinding { metadata: metadata(holder), spec }
}

fn metadata(holder: &Holder) -> ObjectMeta {
    let notes = [(RUN.into(), holder.run.clone()), (SINCE.into(), holder.since.clone())];
    ObjectMeta { name: Some(NAME.into()), annotations: Some(notes.into()), ..Default::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_refusal_is_one_line_that_says_who_since_when_and_how_to_lift_it() {
        let holder = Holder { run: "runs/a\nb".into(), since: "2026-01-05T02:00:04Z".into() };
        let policy = json!(policy(&holder));
        let message = policy["spec"]["validations"][0]["message"].as_str().unwrap();
        assert!(message.contains("run runs/a b since 2026-01-05T02:00:04Z"), "{message}");
        assert!(message.ends_with(LIFT) && LIFT.ends_with(NAME));
        assert_eq!(holder_of(&policy), holder);
    }

    #[test]
    fn an_old_server_and_missing_rights_are_told_apart() {
        let told = |code| explain(&ApiError::Refused { code, message: String::new() }).to_string();
        assert!(told(http::StatusCode::NOT_FOUND).contains("1.30"));
        assert!(told(http::StatusCode::FORBIDDEN).contains("no right"));
    }
}
