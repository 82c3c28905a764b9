//! A table that the API server gave at the capture.

use std::collections::HashMap;

use serde_json::Value;
use soakloop_reports::model::json::{items, key, same_version};

pub struct StoredTable {
    pub columns: Vec<Value>,
    /// Each row with its position, by its object's key.
    rows: HashMap<String, (usize, Value)>,
}

impl StoredTable {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut table: Value = serde_json::from_slice(bytes).ok()?;
        let rows = std::mem::take(table.get_mut("rows")?.as_array_mut()?);
        Some(Self {
            columns: table["columnDefinitions"].as_array()?.clone(),
            rows: rows.into_iter().enumerate().map(|row| (key(&row.1["object"]), row)).collect(),
        })
    }

    pub fn cells(&self, object: &Value) -> Option<&[Value]> {
        let (_, row) = self.rows.get(&key(object))?;
        same_version(&row["object"], object).then(|| items(&row["cells"]))
    }

    pub fn position(&self, object: &Value) -> Option<usize> {
        Some(self.rows.get(&key(object))?.0)
    }
}
