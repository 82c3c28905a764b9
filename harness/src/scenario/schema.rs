//! The JSON Schema of scenarios, for editors. It is derived from the structs that parse them.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};
use soakloop_reports::model::{Action, FindingType};

use super::overlay::Overlay;
use super::raw::RawScenario;
use crate::provoke::TYPES;

pub fn schema() -> String {
    let (mut schema, overlay) = (derive::<RawScenario>(), derive::<Overlay>());
    schema["title"] = "soakloop scenario".into();
    // One schema serves overlays too, so that an editor can name a misspelt key in either.
    schema["anyOf"] = json!([{"required": ["up", "down"]}, {"required": ["base"]}]);
    for key in ["base", "compare", "flags"] {
        schema["properties"][key] = overlay["properties"][key].clone();
    }
    schema["definitions"]["Flags"] = overlay["definitions"]["Flags"].clone();
    schema["definitions"]["RawCluster"]["properties"]["none"] =
        overlay["definitions"]["Redirect"]["properties"]["none"].clone();
    // These words are parsed as strings, for the sake of "did you mean".
    schema["definitions"]["RawProvoke"]["properties"]["type"]["enum"] =
        TYPES.iter().map(|type_| type_.name).collect();
    let action =
        json!({"description": "What to do about it.", "enum": Action::ALL.map(Action::name)});
    let keys = FindingType::ALL.map(FindingType::name).into_iter().chain(["default"]);
    let on_anomaly = &mut schema["properties"]["on_anomaly"];
    on_anomaly["properties"] = Map::from_iter(keys.map(|key| (key.into(), action.clone()))).into();
    on_anomaly["additionalProperties"] = false.into();
    format!("{schema:#}\n")
}

fn derive<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft07();
    settings.transforms.insert(0, Box::new(RecursiveTransform(without_null)));
    settings.into_generator().into_root_schema_for::<T>().into()
}

/// TOML has no null: an optional key is left out.
fn without_null(schema: &mut Schema) {
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|type_| type_ != "null");
    }
    if let Some(Value::Array(choices)) = schema.get("anyOf").cloned()
        && choices.last() == Some(&json!({"type": "null"}))
    {
        schema.remove("anyOf");
        schema.insert("allOf".into(), choices[..choices.len() - 1].into());
    }
    if schema.get("default") == Some(&Value::Null) {
        schema.remove("default");
    }
}

#[cfg(test)]
mod tests {
    use soakloop_reports::model::json::fields;

    use super::*;

    #[test]
    fn every_key_is_described_and_none_may_be_null() {
        let schema: Value = serde_json::from_str(&schema()).unwrap();
        let tables = fields(&schema["definitions"]).map(|(_, table)| table).chain([&schema]);
        let keys = Vec::from_iter(tables.flat_map(|table| fields(&table["properties"])));
        assert!(keys.len() > 100 && !schema.to_string().contains("null"));
        assert_eq!(keys.iter().find(|(_, shape)| !shape["description"].is_string()), None);
    }
}
