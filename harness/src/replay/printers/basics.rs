//! The rows of the common kinds that are neither pods nor workloads.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use soakloop_reports::model::json::{fields, items, number, text, words};

use super::{FillRow, Now, age, is_deleted, joined, name, or, pairs, since};

const NODE: &str = "Name,Status,Roles,Age,Version,+Internal-IP,+External-IP,+OS-Image,+Kernel-Version,+Container-Runtime";
const EVENT: &str =
    "Last Seen,Type,Reason,Object,+Subobject,+Source,Message,+First Seen,+Count,+Name";
const CLAIM: &str =
    "Name,Status,Volume,Capacity,Access Modes,StorageClass,VolumeAttributesClass,Age,+VolumeMode";
const VOLUME: &str = "Name,Capacity,Access Modes,Reclaim Policy,Status,Claim,StorageClass,VolumeAttributesClass,Reason,Age,+VolumeMode";

/// The columns of a kind, and the function that fills them.
pub fn printer(group_and_kind: (&str, &str)) -> Option<(&'static str, FillRow)> {
    Some(match group_and_kind {
        ("", "Namespace") => ("Name,Status,Age", |object, now| {
            json!([name(object), text(&object["status"]["phase"]), age(object, now)])
        }),
        ("", "ConfigMap") => ("Name,Data,Age", |object, now| {
            let keys = fields(&object["data"]).chain(fields(&object["binaryData"])).count();
            json!([name(object), keys, age(object, now)])
        }),
        ("", "Secret") => ("Name,Type,Data,Age", |object, now| {
            let keys = fields(&object["data"]).count();
            json!([name(object), text(&object["type"]), keys, age(object, now)])
        }),
        ("", "ServiceAccount") => ("Name,Secrets,Age", |object, now| {
            json!([name(object), items(&object["secrets"]).len(), age(object, now)])
        }),
        // Leases are renewed under the lock, so their stored rows are often of another version.
        ("coordination.k8s.io", "Lease") => ("Name,Holder,Age", |object, now| {
            json!([name(object), text(&object["spec"]["holderIdentity"]), age(object, now)])
        }),
        ("", "Service") => ("Name,Type,Cluster-IP,External-IP,Port(s),Age,+Selector", service),
        ("", "Node") => (NODE, node),
        ("", "Event") => (EVENT, event),
        ("", "PersistentVolumeClaim") => (CLAIM, claim),
        ("", "PersistentVolume") => (VOLUME, volume),
        _ => return None,
    })
}

fn service(service: &Value, now: Now) -> Value {
    let spec = &service["spec"];
    let port = |port: &Value| match (number(&port["port"]), number(&port["nodePort"])) {
        (own, 0) => format!("{own}/{}", text(&port["protocol"])),
        (own, node) => format!("{own}:{node}/{}", text(&port["protocol"])),
    };
    let external = match text(&spec["type"]) {
        "ExternalName" => text(&spec["externalName"]).to_owned(),
        "LoadBalancer" => {
            let balancers: BTreeSet<String> = items(&service["status"]["loadBalancer"]["ingress"])
                .iter()
                .map(|ingress| or(&ingress["ip"], text(&ingress["hostname"])).to_owned())
                .collect();
            joined(balancers.into_iter().chain(words(&spec["externalIPs"])).collect(), "<pending>")
        }
        _ => joined(words(&spec["externalIPs"]), "<none>"),
    };
    json!([
        name(service),
        text(&spec["type"]),
        or(&spec["clusterIP"], "<none>"),
        external,
        joined(items(&spec["ports"]).iter().map(port).collect(), "<none>"),
        age(service, now),
        joined(pairs(&spec["selector"]), "<none>"),
    ])
}

fn node(node: &Value, now: Now) -> Value {
    let (status, info) = (&node["status"], &node["status"]["nodeInfo"]);
    let of_type = |list: &str, type_: &str| {
        items(&status[list]).iter().find(|item| item["type"] == type_).unwrap_or(&Value::Null)
    };
    let ready = match text(&of_type("conditions", "Ready")["status"]) {
        "" => "Unknown",
        "True" => "Ready",
        _ => "NotReady",
    };
    let cordon = if node["spec"]["unschedulable"] == true { ",SchedulingDisabled" } else { "" };
    let roles: BTreeSet<&str> = fields(&node["metadata"]["labels"])
        .filter_map(|(key, value)| match key.as_str() {
            "kubernetes.io/role" => value.as_str(),
            key => key.strip_prefix("node-role.kubernetes.io/"),
        })
        .filter(|role| !role.is_empty())
        .collect();
    json!([
        name(node),
        format!("{ready}{cordon}"),
        joined(roles.into_iter().map(String::from).collect(), "<none>"),
        age(node, now),
        text(&info["kubeletVersion"]),
        or(&of_type("addresses", "InternalIP")["address"], "<none>"),
        or(&of_type("addresses", "ExternalIP")["address"], "<none>"),
        or(&info["osImage"], "<unknown>"),
        or(&info["kernelVersion"], "<unknown>"),
        or(&info["containerRuntimeVersion"], "<unknown>"),
    ])
}

fn event(event: &Value, now: Now) -> Value {
    let (about, series) = (&event["involvedObject"], &event["series"]);
    let seen = |stamps: &[&Value]| {
        since(stamps.iter().find(|timestamp| timestamp.is_string()).unwrap_or(&&Value::Null), now)
    };
    let (first, once) = (&event["firstTimestamp"], &event["eventTime"]);
    let with = |head: &str, separator: &str, tail: &str| match tail {
        "" => head.to_owned(),
        _ => format!("{head}{separator}{tail}"),
    };
    let component = or(&event["source"]["component"], text(&event["reportingComponent"]));
    let instance = or(&event["source"]["host"], text(&event["reportingInstance"]));
    json!([
        seen(&[&series["lastObservedTime"], &event["lastTimestamp"], first, once]),
        text(&event["type"]),
        text(&event["reason"]),
        with(&text(&about["kind"]).to_lowercase(), "/", text(&about["name"])),
        text(&about["fieldPath"]),
        with(component, ", ", instance),
        text(&event["message"]).trim(),
        seen(&[first, once]),
        series["count"].as_i64().unwrap_or(number(&event["count"]).max(1)),
        name(event),
    ])
}

fn claim(claim: &Value, now: Now) -> Value {
    let (spec, status) = (&claim["spec"], &claim["status"]);
    let is_bound = !text(&spec["volumeName"]).is_empty();
    json!([
        name(claim),
        phase(claim),
        text(&spec["volumeName"]),
        if is_bound { or(&status["capacity"]["storage"], "0") } else { "" },
        if is_bound { access_modes(status) } else { String::new() },
        storage_class(claim),
        or(&spec["volumeAttributesClassName"], "<unset>"),
        age(claim, now),
        or(&spec["volumeMode"], "<unset>"),
    ])
}

fn volume(volume: &Value, now: Now) -> Value {
    let spec = &volume["spec"];
    let claim = spec.get("claimRef");
    let claim =
        claim.map(|claim| format!("{}/{}", text(&claim["namespace"]), text(&claim["name"])));
    json!([
        name(volume),
        or(&spec["capacity"]["storage"], "0"),
        access_modes(spec),
        text(&spec["persistentVolumeReclaimPolicy"]),
        phase(volume),
        claim.unwrap_or_default(),
        storage_class(volume),
        or(&spec["volumeAttributesClassName"], "<unset>"),
        text(&volume["status"]["reason"]),
        age(volume, now),
        or(&spec["volumeMode"], "<unset>"),
    ])
}

fn phase(object: &Value) -> &str {
    if is_deleted(object) { "Terminating" } else { text(&object["status"]["phase"]) }
}

fn storage_class(object: &Value) -> &str {
    let annotation = &object["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"];
    or(annotation, text(&object["spec"]["storageClassName"]))
}

fn access_modes(holder: &Value) -> String {
    let short_forms = [
        ("ReadWriteOnce", "RWO"),
        ("ReadOnlyMany", "ROX"),
        ("ReadWriteMany", "RWX"),
        ("ReadWriteOncePod", "RWOP"),
    ];
    let modes = items(&holder["accessModes"]);
    let held = short_forms.iter().filter(|(mode, _)| modes.iter().any(|held| held == mode));
    joined(held.map(|(_, short)| (*short).to_owned()).collect(), "")
}
