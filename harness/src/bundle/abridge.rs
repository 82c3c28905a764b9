//! Keeps a bundle that only repeats a fault from carrying the bulk of every earlier leak.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde_json::Value;
use soakloop_reports::model::{Finding, FindingType, Resource};

/// How much of the latest earlier leftovers stays whole.
const WHOLE: usize = 256 * 1024;

/// No name, label or image reference is longer.
const LONGEST_VALUE: usize = 512;

/// Tells whoever looks at the object.
const ANNOTATION: &str = "soakloop/abridged";

/// The uids of what iterations other than this one have left behind, the latest first.
pub fn earlier_leftovers(findings: &[Finding], iteration: Option<u64>) -> Vec<String> {
    fn uids(finding: &Finding) -> impl Iterator<Item = &String> {
        finding.uid.iter().chain(finding.folded.iter().flat_map(|folded| &folded.uid))
    }
    let own: HashSet<_> =
        findings.iter().filter(|it| it.iteration == iteration).flat_map(uids).collect();
    let leftovers = findings.iter().rev().filter(|it| it.type_ == FindingType::Leftover);
    leftovers.flat_map(uids).filter(|uid| !own.contains(uid)).cloned().collect()
}

/// The objects of one cluster that lose their long values.
pub struct Abridged<'a> {
    uids: HashSet<&'a String>,
    /// How many have lost any so far.
    pub count: usize,
}

impl<'a> Abridged<'a> {
    pub fn new<'b>(leftovers: &'a [String], objects: impl Iterator<Item = &'b Resource>) -> Self {
        let sizes: HashMap<_, _> = (objects.filter(|_| !leftovers.is_empty()))
            .filter_map(|object| Some((object.uid.as_ref()?, object.body.get().len())))
            .collect();
        let mut total = 0;
        let fits = |uid: &&String| {
            total += sizes.get(uid).unwrap_or(&0);
            total <= WHOLE
        };
        Self { uids: leftovers.iter().skip_while(fits).collect(), count: 0 }
    }

    /// The object as the bundle is to have it.
    pub fn apply<'b>(&mut self, object: &'b Resource) -> Cow<'b, Resource> {
        if !object.uid.as_ref().is_some_and(|uid| self.uids.contains(uid)) {
            return Cow::Borrowed(object);
        }
        let mut value = object.value();
        let bytes = empty_long_values(&mut value);
        let Some(Value::Object(metadata)) = value.get_mut("metadata").filter(|_| bytes > 0) else {
            return Cow::Borrowed(object);
        };
        let note =
            format!("an earlier iteration left this; {bytes} bytes of long values are left out");
        if let Value::Object(all) = metadata.entry("annotations").or_insert(serde_json::json!({})) {
            all.insert(ANNOTATION.into(), note.into());
        }
        self.count += 1;
        Cow::Owned(Resource::plain(object.id.clone(), &value))
    }
}

/// Returns their length. An empty string fits any field, also one that must be base64.
fn empty_long_values(value: &mut Value) -> usize {
    match value {
        Value::String(text) if text.len() > LONGEST_VALUE => std::mem::take(text).len(),
        Value::Array(items) => items.iter_mut().map(empty_long_values).sum(),
        Value::Object(fields) => fields.values_mut().map(empty_long_values).sum(),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => 0,
    }
}
