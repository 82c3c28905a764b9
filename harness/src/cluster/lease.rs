//! Leases that soakloop holds.

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;

/// A Lease that `holder` has for `seconds` from now.
pub fn renewed_lease(name: &str, holder: &str, seconds: i32, metadata: ObjectMeta) -> Lease {
    let spec = LeaseSpec {
        holder_identity: Some(holder.into()),
        lease_duration_seconds: Some(seconds),
        renew_time: Some(MicroTime(Timestamp::now())),
        ..Default::default()
    };
    Lease { metadata: ObjectMeta { name: Some(name.into()), ..metadata }, spec: Some(spec) }
}
