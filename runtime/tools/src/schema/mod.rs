//! Generates JSON Schema from Rust types, and parses a model's JSON into those types.

pub(crate) mod typescript;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;
use troupe_core::text;

use crate::error::ToolError;

/// Keywords that cost tokens and tell a model nothing, or that some providers reject.
const OMITTED_KEYWORDS: [&str; 6] =
    ["$schema", "title", "format", "minimum", "default", "additionalProperties"];

pub(crate) fn of_input<T: JsonSchema>() -> Value {
    generate::<T>(SchemaSettings::default().for_deserialize())
}

pub(crate) fn of_output<T: JsonSchema>() -> Value {
    generate::<T>(SchemaSettings::default().for_serialize())
}

fn generate<T: JsonSchema>(settings: SchemaSettings) -> Value {
    let generator = settings.with(|settings| settings.inline_subschemas = true).into_generator();
    let mut schema = generator.into_root_schema_for::<T>().to_value();
    if let Some(root) = schema.as_object_mut() {
        root.shift_remove("description");
    }
    simplify(&mut schema);
    schema
}

fn simplify(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, _| !OMITTED_KEYWORDS.contains(&keyword.as_str()));
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            // `required` already marks optional fields, and some providers reject a list of types.
            ("type", types @ Value::Array(_)) if types[1] == "null" && types[2].is_null() => {
                *types = types[0].take();
            }
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(simplify),
            ("anyOf" | "oneOf", Value::Array(choices)) => choices.iter_mut().for_each(simplify),
            ("items", items) => simplify(items),
            _ => {}
        }
    }
}

/// Parses a tool's input. The error names the wrong field, and shows the expected type.
pub(crate) fn parse<T: DeserializeOwned + JsonSchema>(mut input: Value) -> Result<T, ToolError> {
    // Models write null for a field that they mean to leave out.
    if let Some(fields) = input.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    let expected = || typescript::type_of(&of_input::<T>());
    if input.is_array() {
        return Err(ToolError::Input(format!("it must be an object. Expected {}", expected())));
    }

    serde_path_to_error::deserialize(input).map_err(|error| {
        let path = error.path().to_string();
        let mut problem = text::clip(&text::with_suggestion(&error.inner().to_string()), 300);
        if path != "." && !problem.contains(&format!("`{path}`")) {
            problem = format!("`{}`: {problem}", text::head(&path, 100));
        }
        ToolError::Input(format!("{problem}\nExpected {}", expected()))
    })
}
