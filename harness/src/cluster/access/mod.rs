//! How requests reach an API server, and as whom: a kubeconfig's cluster and user, as client-go
//! reads them. There an empty value is an absent one.

mod credentials;
mod login;
mod oidc;
mod plugin;
mod transport;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use soakloop_reports::model::json::non_empty;

pub use self::transport::{Failure, Transport};
use crate::text_file::read_start;

/// A bundle of every public authority takes a fiftieth of this.
const LARGEST_FILE: u64 = 16 << 20;

/// What `KEY-data` holds, or else the file that `KEY` names.
fn data_or_file(entry: &Value, key: &str) -> anyhow::Result<Option<Vec<u8>>> {
    let Some(data) = non_empty(&entry[format!("{key}-data")]) else { return file(entry, key) };
    let decoded = BASE64_STANDARD.decode(String::from_iter(data.split_whitespace()));
    decoded.ok().map(Some).with_context(|| format!("its {key}-data is not base64"))
}

fn file(entry: &Value, key: &str) -> anyhow::Result<Option<Vec<u8>>> {
    let Some(path) = non_empty(&entry[key]) else { return Ok(None) };
    let bytes = crate::process::blocking(|| read_start(path.as_ref(), LARGEST_FILE));
    bytes.map(Some).with_context(|| format!("cannot read its {key}, {path}"))
}
