//! What Helm leaves behind on purpose. Nothing will remove it, so nothing is gained by waiting.

use soakloop_reports::model::json::text;
use soakloop_reports::model::text::shortened;
use soakloop_reports::model::{Resource, Snapshot};

use super::{managed, ownership};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kept {
    /// A CRD from the chart's `crds/` folder.
    Definition,
    /// An object with `helm.sh/resource-policy: keep`.
    Policy,
    Hook,
}

impl Kept {
    /// Why Helm keeps this very object, if it does.
    pub fn of(resource: &Resource) -> Option<Self> {
        if resource.deleting.is_some() || !resource.owners.is_empty() {
            return None;
        }
        let annotations = resource.field(&["metadata", "annotations"]);
        let has = |key: &str| !annotations[key].is_null();
        let policy = text(&annotations["helm.sh/resource-policy"]).trim();
        let is_in_release = has("meta.helm.sh/release-name");
        let kept = if has("helm.sh/hook") {
            if !resource.field(&["spec", "ttlSecondsAfterFinished"]).is_null() {
                return None;
            }
            if policy.eq_ignore_ascii_case("keep") { Self::Policy } else { Self::Hook }
        } else if resource.id.is("apiextensions.k8s.io", "CustomResourceDefinition")
            && !is_in_release
        {
            // Helm marks all that a release holds, and `crds/` is no part of one.
            Self::Definition
        } else if policy.eq_ignore_ascii_case("keep") {
            Self::Policy
        } else {
            return None;
        };
        (is_in_release || managed::manages("helm", resource)).then_some(kept)
    }

    /// Why a leftover stays: for its own sake, or for that of a new object that it belongs to.
    pub fn behind(resource: &Resource, original: &Snapshot, now: &Snapshot) -> Option<Self> {
        let new_ancestors = ownership::ancestors(resource, now)
            .take_while(|it| !original.resources.contains_key(&it.id));
        [resource].into_iter().chain(new_ancestors.map(|it| &**it)).find_map(Self::of)
    }

    /// Whether a chart's author chose it, which is what `kept = true` accepts. A hook is rarely meant to stay.
    pub fn is_chosen(self) -> bool {
        self != Self::Hook
    }

    pub fn reason(self, resource: &Resource) -> String {
        match self {
            Self::Definition => {
                "it is in the chart's crds/ folder, which helm never removes".into()
            }
            Self::Policy => "its helm.sh/resource-policy tells helm to keep it".into(),
            Self::Hook => {
                let hook = resource.field(&["metadata", "annotations", "helm.sh/hook"]);
                let hook = shortened(text(&hook), 120);
                format!("it is a {hook} hook, which helm uninstall does not remove")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::tests::{object, owned, plain, world};
    use super::super::{AllowRule, IterationHistory, Judge};

    const CRD: &str = "apiextensions.k8s.io/CustomResourceDefinition";

    fn by_helm(what: &str, annotations: Value) -> Value {
        object(what, json!({"annotations": annotations, "managedFields": [{"manager": "helm"}]}))
    }

    /// Whether the verdict could be given at once, and each finding's subject with its rule.
    fn judged(rules: &[AllowRule], objects: &[Value]) -> (bool, Vec<String>) {
        let (mut judge, now) = (Judge::new(rules), world(objects));
        let difference = judge.compare(&now);
        let is_final = judge.is_final(&difference, &now);
        let findings = judge.conclude(difference, &now, &IterationHistory::default());
        let short = |it: soakloop_reports::model::Finding| {
            let rule = it.allow.unwrap().replace('\n', " ");
            format!("{} +{} {rule}", it.name.unwrap(), it.folded.len())
        };
        (is_final, findings.into_iter().map(short).collect())
    }

    #[test]
    fn what_a_chart_keeps_is_one_finding_and_its_hooks_are_another() {
        let job = by_helm("batch/Job ns/migrate", json!({"helm.sh/hook": "pre-install"}));
        let objects = [
            by_helm(&format!("{CRD} a.example.com"), json!({})),
            by_helm(&format!("{CRD} b.example.com"), json!({})),
            by_helm("Secret ns/key", json!({"helm.sh/resource-policy": "keep"})),
            by_helm("ServiceAccount ns/runner", json!({"helm.sh/hook": "pre-install"})),
            owned("Pod ns/migrate-pod", &job),
            job,
        ];
        let hooks = r#"migrate +2 [[allow]] type = "leftover" kind = ["Job", "ServiceAccount"] namespace = "ns" name = ["migrate", "runner"]"#;
        let chosen = "a.example.com +2 [[allow]] kept = true";
        assert_eq!(judged(&[], &objects), (true, vec![hooks.into(), chosen.into()]));
        let rule = AllowRule { kept: true, ..AllowRule::default() };
        assert_eq!(judged(&[rule], &objects).1, [hooks]);
    }

    #[test]
    fn what_only_looks_kept_is_waited_for_and_not_accepted() {
        let mut expiring = by_helm("batch/Job ns/brief", json!({"helm.sh/hook": "test"}));
        expiring["spec"] = json!({"ttlSecondsAfterFinished": 10});
        let mut defined = by_helm(&format!("{CRD} widgets.example.com"), json!({}));
        defined["spec"] = json!({"group": "example.com", "names": {"kind": "Widget"}});
        for objects in [
            vec![expiring],
            vec![plain(&format!("{CRD} by-an-operator.example.com"))],
            vec![by_helm(
                &format!("{CRD} c.example.com"),
                json!({"meta.helm.sh/release-name": "a"}),
            )],
            vec![defined, plain("example.com/Widget ns/in-a-kept-kind")],
        ] {
            let rule = AllowRule { kept: true, ..AllowRule::default() };
            assert!(!judged(&[], &objects).0, "{objects:?}");
            assert_eq!(judged(&[rule], &objects).1.len(), 1, "{objects:?}");
        }
    }
}
