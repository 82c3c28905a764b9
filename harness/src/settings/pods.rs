//! The two kinds of node, as the key `pods` and its flag name them.

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Pods {
    /// Nodes report pods as running, and run nothing
    Simulated,
    /// Nodes have a kubelet and containerd
    Real,
}

impl Pods {
    pub fn name(self) -> &'static str {
        match self {
            Self::Simulated => "simulated",
            Self::Real => "real",
        }
    }
}
