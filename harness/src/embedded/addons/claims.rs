//! Which claims get a volume, and which volumes are deleted. No I/O, no clock.
//!
//! There is no StorageClass for this. One would take the place of a scenario's own default, and
//! would keep claims without a class from the scenario's volumes.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use soakloop_reports::model::json::text;

use crate::embedded::real::layout::VOLUMES_ON_NODE;
use crate::embedded::watch::{is_terminating, name, uid};

const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const PROVISIONER: &str = "soakloop.dev/volumes";
/// The class that kind and minikube come with, and that manifests therefore name.
const USUAL_CLASS: &str = "standard";

/// A cluster's claims, volumes and classes, each by uid.
pub struct Storage<'a> {
    pub claims: &'a HashMap<String, Value>,
    pub volumes: &'a HashMap<String, Value>,
    pub classes: &'a HashMap<String, Value>,
    pub has_real_nodes: bool,
}

impl<'a> Storage<'a> {
    /// The unbound claims that nothing of the scenario's is meant for.
    pub fn unserved(&self) -> impl Iterator<Item = (&'a String, &'a Value)> {
        let has_default = self.classes.values().any(is_default);
        let has_usual = self.classes.values().any(|class| name(class) == USUAL_CLASS);
        // A volume that is free, or kept for a claim of this name, is the scenario's answer to the
        // claim. If it does not fit or is never freed, that is a fault to be found.
        let offers: HashSet<_> = (self.volumes.values().filter(|volume| !is_ours(volume)))
            .map(|volume| {
                let kept_for = &volume["spec"]["claimRef"];
                (class_of(volume).unwrap_or_default(), place(kept_for))
            })
            .collect();
        self.claims.iter().filter(move |(_, claim)| {
            let class = class_of(claim);
            let is_offered = |place| offers.contains(&(class.unwrap_or_default(), place));
            class.map_or(!has_default, |class| class == USUAL_CLASS && !has_usual)
                && !is_offered(place(&Value::Null))
                && !is_offered(place(&claim["metadata"]))
                && self.is_plain(claim)
        })
    }

    /// Those of [`Self::unserved`] whose volume has yet to be made.
    pub fn lacking_volumes(&self) -> impl Iterator<Item = (&'a String, &'a Value)> {
        let made: HashSet<_> = self.volumes.values().map(name).collect();
        self.unserved().filter(move |(_, claim)| !made.contains(&*volume_name(uid(claim))))
    }

    /// Whether any empty folder would do for it.
    fn is_plain(&self, claim: &Value) -> bool {
        let spec = &claim["spec"];
        let wishes = ["volumeName", "selector", "dataSourceRef", "volumeAttributesClassName"];
        wishes.iter().all(|wish| spec[wish].is_null() || spec[wish] == "")
            && !(self.has_real_nodes && spec["volumeMode"] == "Block")
            && !is_terminating(claim)
    }

    /// The volumes to delete, as their claims have gone.
    pub fn released(&self) -> impl Iterator<Item = (&'a String, &'a Value)> {
        self.volumes.iter().filter(|(_, volume)| {
            let claim = text(&volume["spec"]["claimRef"]["uid"]);
            // Kubernetes takes up to 15 s to release a volume whose claim went before it was bound.
            let is_abandoned =
                name(volume) == volume_name(claim) && !self.claims.contains_key(claim);
            goes_with_its_claim(volume)
                && !is_terminating(volume)
                && (is_abandoned || volume["status"]["phase"] == "Released")
        })
    }
}

/// Whether a volume was made here, and nobody has asked to retain it.
pub fn goes_with_its_claim(volume: &Value) -> bool {
    is_ours(volume) && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
}

/// The volume for a claim. It names the claim, so Kubernetes binds the two.
pub fn volume_for(claim: &Value) -> Value {
    let (spec, (namespace, claim_name)) = (&claim["spec"], place(&claim["metadata"]));
    let name = volume_name(uid(claim));
    json!({
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: PROVISIONER}},
        "spec": {
            "accessModes": spec["accessModes"],
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "volumeMode": spec["volumeMode"],
            "storageClassName": class_of(claim),
            "persistentVolumeReclaimPolicy": "Delete",
            "hostPath": {"path": format!("{VOLUMES_ON_NODE}/{name}"), "type": "Directory"},
            "claimRef": {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "namespace": namespace,
                "name": claim_name,
                "uid": uid(claim),
            },
        },
    })
}

fn volume_name(claim_uid: &str) -> String {
    format!("pvc-{claim_uid}")
}

fn is_ours(volume: &Value) -> bool {
    volume["metadata"]["annotations"][PROVISIONED_BY] == PROVISIONER
}

/// The namespace and the name in metadata or in a reference.
fn place(value: &Value) -> (&str, &str) {
    (text(&value["namespace"]), text(&value["name"]))
}

/// The class of a claim or a volume. For a claim, the empty one means "no provisioning".
fn class_of(object: &Value) -> Option<&str> {
    let old_form = &object["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"];
    old_form.as_str().or(object["spec"]["storageClassName"].as_str())
}

fn is_default(class: &Value) -> bool {
    ["storageclass.kubernetes.io", "storageclass.beta.kubernetes.io"].iter().any(|domain| {
        class["metadata"]["annotations"][format!("{domain}/is-default-class")] == "true"
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(spec: Value) -> Value {
        json!({"metadata": {"namespace": "demo", "name": "data", "uid": "1"}, "spec": spec})
    }

    /// How many volumes are to be made, and how many deleted.
    fn work(claims: &[Value], volumes: &[Value], classes: &[Value]) -> (usize, usize) {
        let [claims, volumes, classes] = &[claims, volumes, classes]
            .map(|all| all.iter().map(|it| (uid(it).to_owned(), it.clone())).collect());
        let storage = Storage { claims, volumes, classes, has_real_nodes: true };
        (storage.lacking_volumes().count(), storage.released().count())
    }

    #[test]
    fn only_a_claim_with_no_special_wish_gets_a_volume() {
        for (spec, expected) in [
            (json!({}), 1),
            (json!({"storageClassName": "standard"}), 1),
            (json!({"storageClassName": ""}), 0),
            (json!({"storageClassName": "fast"}), 0),
            (json!({"volumeName": "disk"}), 0),
            (json!({"selector": {}}), 0),
            (json!({"dataSourceRef": {"name": "snapshot"}}), 0),
            (json!({"volumeMode": "Block"}), 0),
        ] {
            assert_eq!(work(&[claim(spec.clone())], &[], &[]).0, expected, "{spec}");
        }
    }

    #[test]
    fn the_scenarios_own_classes_come_first() {
        let class = |name, is_default| {
            let marks = json!({"storageclass.kubernetes.io/is-default-class": is_default});
            [json!({"metadata": {"name": name, "annotations": marks}})]
        };
        let [classless, usual] =
            [json!({}), json!({"storageClassName": "standard"})].map(|spec| [claim(spec)]);
        assert_eq!(work(&classless, &[], &class("own", "true")).0, 0);
        assert_eq!(work(&classless, &[], &class("own", "false")).0, 1);
        assert_eq!(work(&usual, &[], &class("standard", "false")).0, 0);
    }

    #[test]
    fn the_scenarios_own_volumes_come_first() {
        let kept_for = |name| json!({"claimRef": {"namespace": "demo", "name": name}});
        for (spec, expected) in [
            (json!({}), 0),
            (kept_for("data"), 0),
            (kept_for("other"), 1),
            (json!({"storageClassName": "manual"}), 1),
        ] {
            let volume = json!({"spec": spec, "status": {"phase": "Released"}});
            assert_eq!(work(&[claim(json!({}))], &[volume], &[]), (expected, 0), "{spec}");
        }
    }

    #[test]
    fn a_volume_is_made_once_and_goes_with_its_claim_unless_it_is_retained() {
        let claims = [claim(json!({}))];
        let mut volumes = [volume_for(&claims[0])];
        assert_eq!(work(&claims, &volumes, &[]), (0, 0));
        assert_eq!(work(&[], &volumes, &[]), (0, 1));
        volumes[0]["spec"]["persistentVolumeReclaimPolicy"] = "Retain".into();
        assert_eq!(work(&[], &volumes, &[]), (0, 0));
    }
}
