//! An API proxy that delays, holds and refuses requests, and lags and breaks watches.
//!
//! It is a process of its own, so that it outlives a freeze as its clients do. It listens on
//! loopback, and each of its random tokens stands for one of the run's kubeconfigs. The pods of
//! real nodes reach it through a socket, where it shows the API server's own certificate.

mod forward;
mod handle;
mod rules;
mod serve;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::handle::Proxy;
pub use self::serve::serve;
use super::{Call, Provocation};

/// The hidden subcommand that runs a proxy.
pub const ARGUMENT: &str = "__proxy";

/// The file in a proxy's folder that holds its [`Spec`].
const SPEC: &str = "proxy.json";

#[derive(Serialize, Deserialize)]
struct Spec {
    /// The port of an earlier proxy in this folder, or 0.
    port: u16,
    /// The token that gives orders, and reaches no cluster.
    control: String,
    /// For each token, the kubeconfig by which its requests go on.
    routes: BTreeMap<String, PathBuf>,
    /// The folder of a cluster whose pods come here, with tokens of their own.
    #[serde(default)]
    pods_of: Option<PathBuf>,
}

/// What the run tells its proxy whenever a phase begins or ends.
#[derive(Default, Serialize, Deserialize)]
pub struct Order {
    /// These replace the rules so far.
    pub rules: Vec<Provocation>,
    /// Whether `down` has begun, which is what held requests wait for.
    pub down_has_begun: bool,
}

/// The proxy's answer to an order.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// The requests since the order before.
    pub calls: Vec<Call>,
    /// How many are being delayed or held.
    pub waiting: usize,
}
