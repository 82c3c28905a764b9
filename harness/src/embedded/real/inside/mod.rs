//! What runs inside the namespaces. Each part is soakloop itself, started in the cluster's folder.

mod kernel_settings;
mod mounts;
mod network;
mod node;
mod processes;

use std::path::Path;

use anyhow::Result;

use super::Part;
use super::layout::Node;
use crate::embedded::folder::Spec;

pub async fn serve(part: Part, number: u8) -> Result<()> {
    let spec = || Spec::load(Path::new("."));
    match part {
        Part::Network => network::serve(&spec()?).await,
        Part::Join => node::join(Node(number)),
        Part::Node => node::serve(&spec()?, Node(number)),
        Part::Container => kernel_settings::cover_in_container(),
    }
}
