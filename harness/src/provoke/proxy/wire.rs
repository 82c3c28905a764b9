//! Reads names and versions out of what clients and servers send, in JSON or in protobuf.
//!
//! The field numbers are those of apimachinery's `generated.proto` files.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::{Bytes, BytesMut};
use prost::Message;
use serde::Deserialize;
use serde_json::Value;
use soakloop_reports::model::json::text;

use crate::provoke::Sender;
use crate::provoke::traffic::{Change, Meta};

/// What an object in protobuf begins with.
const MAGIC: &[u8] = b"k8s\0";

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ObjectMeta {
    #[prost(string, optional, tag = "1")]
    name: Option<String>,
    #[prost(string, optional, tag = "2")]
    generate_name: Option<String>,
    #[prost(string, optional, tag = "6")]
    resource_version: Option<String>,
}

#[derive(Message, Deserialize)]
struct Object {
    #[prost(message, optional, tag = "1")]
    metadata: Option<ObjectMeta>,
}

#[derive(Message)]
struct Unknown {
    #[prost(bytes = "vec", tag = "2")]
    raw: Vec<u8>,
}

#[derive(Message)]
struct RawExtension {
    #[prost(bytes = "vec", tag = "1")]
    raw: Vec<u8>,
}

#[derive(Message)]
struct WatchEvent {
    #[prost(string, tag = "1")]
    type_: String,
    #[prost(message, optional, tag = "2")]
    object: Option<RawExtension>,
}

#[derive(Deserialize)]
struct JsonEvent {
    #[serde(rename = "type")]
    type_: String,
    object: Object,
}

impl From<Object> for Meta {
    fn from(object: Object) -> Self {
        let ObjectMeta { name, generate_name, resource_version } =
            object.metadata.unwrap_or_default();
        Self {
            name: name.unwrap_or_default(),
            prefix: generate_name.unwrap_or_default(),
            version: resource_version.and_then(|it| it.parse().ok()),
        }
    }
}

/// Of an object or a patch. Empty where the body does not say.
pub fn meta(body: &[u8]) -> Meta {
    if let Some(rest) = body.strip_prefix(MAGIC) {
        let object = Unknown::decode(rest).and_then(|it| Object::decode(&*it.raw));
        return object.unwrap_or_default().into();
    }
    if let Ok(json_patch::Patch(operations)) = serde_json::from_slice(body) {
        // A failed `test` of the version is answered with 422, and is no conflict.
        let version = operations.iter().find_map(|operation| {
            let json_patch::PatchOperation::Replace(it) = operation else { return None };
            (it.path == "/metadata/resourceVersion").then(|| text(&it.value).parse().ok())?
        });
        return Meta { version, ..Meta::default() };
    }
    serde_json::from_slice::<Object>(body).unwrap_or_default().into()
}

/// The pod that a service account's token was made for. The API server checks the signature.
pub fn pod_of(token: &str) -> Option<Sender> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    let claim = |pointer| Some(claims["kubernetes.io"].pointer(pointer)?.as_str()?.to_owned());
    Some(Sender::Pod {
        namespace: claim("/namespace")?,
        account: claim("/serviceaccount/name")?,
        name: claim("/pod/name")?,
    })
}

/// Cuts a watch's stream into its events.
pub struct Frames {
    content_type: String,
    buffer: BytesMut,
    /// How much of the buffer is known to have no end of a line.
    searched: usize,
}

impl Frames {
    pub fn new(content_type: &str) -> Self {
        Self { content_type: content_type.to_owned(), buffer: BytesMut::new(), searched: 0 }
    }

    pub fn push(&mut self, piece: &[u8]) {
        self.buffer.extend_from_slice(piece);
    }

    /// The next whole frame. Bookmarks, errors and other encodings have no change.
    pub fn pop(&mut self) -> Option<(Bytes, Option<Change>)> {
        let (frame, change) = if self.content_type.contains("protobuf") {
            let length = 4 + u32::from_be_bytes(*self.buffer.first_chunk()?) as usize;
            let frame = (self.buffer.len() >= length).then(|| self.buffer.split_to(length))?;
            let change =
                WatchEvent::decode(&frame[4..]).ok().map(|WatchEvent { type_, object }| Change {
                    type_,
                    object: meta(&object.unwrap_or_default().raw),
                });
            (frame, change)
        } else if self.content_type.contains("json") {
            let from = std::mem::replace(&mut self.searched, self.buffer.len());
            let end = from + self.buffer[from..].iter().position(|byte| *byte == b'\n')?;
            self.searched = 0;
            let frame = self.buffer.split_to(end + 1);
            let event = serde_json::from_slice::<JsonEvent>(&frame).ok();
            (frame, event.map(|it| Change { type_: it.type_, object: it.object.into() }))
        } else {
            ((!self.buffer.is_empty()).then(|| self.buffer.split())?, None)
        };
        let is_change = |it: &Change| ["ADDED", "MODIFIED", "DELETED"].contains(&&*it.type_);
        Some((frame.freeze(), change.filter(is_change)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_names_a_version_only_where_the_server_would_hold_it_to_that() {
        let operation =
            |op| format!(r#"[{{"op":"{op}","path":"/metadata/resourceVersion","value":"7"}}]"#);
        for (body, version) in [
            (r#"{"metadata":{"resourceVersion":"7"}}"#, Some(7)),
            (r#"{"metadata":{"resourceVersion":null},"status":{"resourceVersion":"7"}}"#, None),
            (&operation("replace"), Some(7)),
            (&operation("test"), None),
            ("", None),
        ] {
            assert_eq!(meta(body.as_bytes()).version, version, "{body}");
        }
    }

    #[test]
    fn events_come_whole_however_the_stream_is_cut() {
        let stream = b"{\"type\":\"BOOKMARK\",\"object\":{}}\n{\"type\":\"ADDED\",\"object\":{\"metadata\":{\"name\":\"a\"}}}\n";
        for size in 1..stream.len() {
            let (mut frames, mut all) = (Frames::new("application/json"), Vec::new());
            for piece in stream.chunks(size) {
                frames.push(piece);
                all.extend(std::iter::from_fn(|| frames.pop()));
            }
            let (bytes, changes): (Vec<_>, Vec<_>) = all.into_iter().unzip();
            assert_eq!(bytes.concat(), stream);
            assert!(matches!(&changes[..], [None, Some(it)] if it.object.name == "a"));
        }
    }

    #[test]
    fn damaged_input_is_survived() {
        crate::fuzz::fuzz(
            &["k8s\0\x12\x05\n\x03\n\x01a", "\0\0\0\x03\n\x01A", "a.e30.c"],
            |text| {
                let mut frames = Frames::new("protobuf");
                frames.push(text.as_bytes());
                let _ = (meta(text.as_bytes()), pod_of(text), frames.pop());
            },
        );
    }
}
