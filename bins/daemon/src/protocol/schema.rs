//! Makes `protocol.schema.json` from the types.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::*;

fn schema() -> Value {
    // A field with a default may be left out of params, but is always there in a result.
    let mut sent = SchemaSettings::draft2020_12().for_deserialize().into_generator();
    let mut given = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let mut methods = Map::new();
    macro_rules! describe {
        ($($name:literal: $params:ty => $reply:ty,)*) => {
            $(methods.insert($name.into(), json!({
                "params": sent.subschema_for::<$params>(),
                "result": given.subschema_for::<$reply>(),
            }));)*
        };
    }
    with_methods!(describe);
    let notifications = json!({McpMessage::NAME: {"params": given.subschema_for::<McpMessage>()}});
    let error = given.subschema_for::<Fault>();
    let mut definitions = given.take_definitions(true);
    definitions.extend(sent.take_definitions(true));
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
fn the_published_schema_is_that_of_the_types() {
    let made = format!("{:#}\n", schema());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/protocol.schema.json"), made).unwrap();
    } else {
        assert!(made == SCHEMA, "run this with UPDATE_SCHEMA=1, then `npm run generate`");
    }
}
