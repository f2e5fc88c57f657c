//! Generates `protocol.schema.json` from the types.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::*;

fn generate_schema() -> Value {
    // A field with a default may be left out of params, but is always there in a result.
    let mut params_generator = SchemaSettings::draft2020_12().for_deserialize().into_generator();
    let mut result_generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let mut methods = Map::new();
    macro_rules! describe {
        ($($name:literal: $params:ty => $reply:ty,)*) => {
            $(methods.insert($name.into(), json!({
                "params": params_generator.subschema_for::<$params>(),
                "result": result_generator.subschema_for::<$reply>(),
            }));)*
        };
    }
    with_methods!(describe);

    let notifications =
        json!({McpMessage::NAME: {"params": result_generator.subschema_for::<McpMessage>()}});
    let error = result_generator.subschema_for::<Fault>();
    let mut definitions = result_generator.take_definitions(true);
    definitions.extend(params_generator.take_definitions(true));
    definitions.sort_keys();
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The Troupe daemon's protocol",
        "version": VERSION,
        "methods": methods,
        "notifications": notifications,
        "error": error,
        "$defs": definitions,
    })
}

#[test]
fn the_published_schema_matches_the_types() {
    let generated = format!("{:#}\n", generate_schema());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/protocol.schema.json"), generated)
            .unwrap();
    } else {
        assert!(generated == SCHEMA, "run this with UPDATE_SCHEMA=1, then `npm run generate`");
    }
}
