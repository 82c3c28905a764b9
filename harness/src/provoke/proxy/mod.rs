//! An API proxy that records requests and watches, and does to them what provocations ask for.
//!
//! It is a process of its own, so that it outlives a freeze as its clients do. It listens on
//! loopback, and each of its random tokens stands for one of the run's kubeconfigs. The pods of
//! real nodes reach it through a socket, where it shows the API server's own certificate.

mod clients;
mod errors;
mod forward;
mod handle;
mod log;
mod rule;
mod rules;
mod serve;
mod stream;
mod wire;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use soakloop_reports::model::Phase;

pub use self::handle::Proxy;
pub use self::serve::serve;
use super::traffic::Message;
use super::{Call, Provocation, Sender};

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

/// What the run tells its proxy. Provocations go by their positions in the iteration's plan.
#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    /// An iteration begins, with these.
    Begin(Vec<(usize, Provocation)>),
    Enter(Phase),
    /// The rules that do not outlast their phase end, though no other begins yet.
    EndPhase,
    /// Answer when this one's request has come, or after some seconds.
    Await(usize),
    /// Its request may go on.
    Release {
        position: usize,
        killed: Option<Sender>,
    },
    /// No rule acts any more.
    Calm,
    /// The iteration is over.
    Leave,
    Look,
}

/// The proxy's answer to an order.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// Those since the order before.
    pub messages: Vec<Message>,
    /// The request that was awaited.
    pub cause: Option<Call>,
    /// For how long nothing that a provocation began has been under way.
    pub still_for: Duration,
    /// For how long no request has been open.
    pub silent_for: Duration,
}
