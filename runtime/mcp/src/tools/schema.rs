//! Adapts a tool's input schema so that every provider accepts it, since one bad schema fails the
//! whole request. A schema is only ever loosened: the server still validates its own input.

use serde_json::{Map, Value, json};

/// The most references and branches that are followed in one schema. The limit ends cycles.
const MAX_STEPS: usize = 256;
const MAX_BYTES: usize = 256 << 10;
/// Providers refuse these at the top. `$schema` may name a draft that they do not know.
const FORBIDDEN_AT_TOP: [&str; 11] =
    ["$schema", "$id", "$ref", "allOf", "anyOf", "oneOf", "not", "enum", "if", "then", "else"];

/// Why a tool cannot be offered.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum SchemaError {
    #[error("its input is not an object")]
    NotAnObject,
    #[error("its schema refers to {0}, which it does not hold")]
    Reference(String),
    #[error("its schema refers to itself, or has too many branches")]
    TooComplex,
    #[error("its schema is over {} KiB", MAX_BYTES >> 10)]
    TooLarge,
    #[error("its schema is not valid JSON Schema")]
    Invalid,
}

/// The fields of an object.
#[derive(Default)]
struct ObjectShape {
    properties: Map<String, Value>,
    required: Vec<Value>,
    /// Sentences for the tool's description, about constraints that the schema cannot express.
    notes: Vec<String>,
}

/// Returns the adapted schema, and notes to append to the tool's description.
pub(crate) fn adapt(schema: &Value) -> Result<(Value, Vec<String>), SchemaError> {
    let mut top = match schema {
        Value::Null => Map::new(),
        Value::Object(_) if schema.to_string().len() > MAX_BYTES => {
            return Err(SchemaError::TooLarge);
        }
        Value::Object(top) => top.clone(),
        _ => return Err(SchemaError::NotAnObject),
    };
    let mut steps_left = MAX_STEPS;
    let mut shape = ObjectShape::from_schema(schema, schema, &mut steps_left)?;
    top.retain(|key, value| !FORBIDDEN_AT_TOP.contains(&key.as_str()) && !value.is_null());
    if shape.move_invalid_names_to_notes() {
        top.shift_remove("additionalProperties");
    }

    let ObjectShape { mut properties, mut required, notes } = shape;
    properties.values_mut().for_each(repair);
    for key in ["$defs", "definitions"] {
        let definitions = top.get_mut(key).and_then(Value::as_object_mut);
        definitions.into_iter().flat_map(Map::values_mut).for_each(repair);
    }

    required.retain(|name| name.as_str().is_some_and(|name| properties.contains_key(name)));
    top.insert("type".into(), "object".into());
    top.insert("properties".into(), properties.into());
    if required.is_empty() {
        top.shift_remove("required");
    } else {
        top.insert("required".into(), required.into());
    }

    let adapted = Value::Object(top);
    if !is_valid(&adapted) {
        return Err(SchemaError::Invalid);
    }
    Ok((adapted, notes))
}

impl ObjectShape {
    /// Flattens `schema`, with its references and branches, into the fields of one object.
    fn from_schema(
        schema: &Value,
        root: &Value,
        steps_left: &mut usize,
    ) -> Result<Self, SchemaError> {
        *steps_left = steps_left.checked_sub(1).ok_or(SchemaError::TooComplex)?;
        if !schema["type"].is_null() && !has_type(schema, "object") {
            return Err(SchemaError::NotAnObject);
        }
        let mut shape = Self::default();
        shape.merge(Self {
            properties: schema["properties"].as_object().cloned().unwrap_or_default(),
            required: list(&schema["required"]).into(),
            notes: Vec::new(),
        });
        if let Some(reference) = schema["$ref"].as_str() {
            let target = reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer));
            let target = target.ok_or_else(|| SchemaError::Reference(reference.into()))?;
            shape.merge(Self::from_schema(target, root, steps_left)?);
        }
        for part in list(&schema["allOf"]) {
            shape.merge(Self::from_schema(part, root, steps_left)?);
        }
        for choice in [&schema["oneOf"], &schema["anyOf"]].map(list) {
            if choice.is_empty() {
                continue;
            }
            let mut branches = Vec::new();
            for branch in choice {
                match Self::from_schema(branch, root, steps_left) {
                    Ok(branch) => branches.push(branch),
                    Err(SchemaError::NotAnObject) => {}
                    Err(error) => return Err(error),
                }
            }
            if branches.is_empty() {
                return Err(SchemaError::NotAnObject);
            }
            shape.merge(Self::any_of(branches));
        }
        Ok(shape)
    }

    fn merge(&mut self, other: Self) {
        for (name, property) in other.properties {
            self.properties.entry(name).or_insert(property);
        }
        for name in other.required {
            if !self.required.contains(&name) {
                self.required.push(name);
            }
        }
        self.notes.extend(other.notes);
    }

    /// Combines alternatives: the result has every branch's fields, and requires those that all
    /// branches require.
    fn any_of(branches: Vec<Self>) -> Self {
        let mut shape = Self { required: branches[0].required.clone(), ..Self::default() };
        shape.required.retain(|name| branches.iter().all(|branch| branch.required.contains(name)));
        if branches.len() > 1 {
            let variants = Vec::from_iter(branches.iter().map(Self::describe)).join(" or ");
            shape.notes.push(format!("The input is {variants}."));
        }
        for name in branches.iter().flat_map(|branch| branch.properties.keys()) {
            let mut variants = Vec::new();
            for variant in branches.iter().filter_map(|branch| branch.properties.get(name)) {
                if !variants.contains(&variant) {
                    variants.push(variant);
                }
            }
            let property =
                if variants.len() == 1 { json!(variants[0]) } else { json!({"anyOf": variants}) };
            shape.properties.insert(name.clone(), property);
        }
        shape
    }

    /// Describes the fields, as in `{kind: "file", path, mode?}`.
    fn describe(&self) -> String {
        let known = self.properties.iter().map(|(name, property)| match property.get("const") {
            Some(value) => format!("{name}: {value}"),
            None if self.required.iter().any(|required| required == name) => name.clone(),
            None => format!("{name}?"),
        });
        let others = self.required.iter().filter_map(Value::as_str);
        let others = others.filter(|name| !self.properties.contains_key(*name)).map(Into::into);
        format!("{{{}}}", Vec::from_iter(known.chain(others)).join(", "))
    }

    /// Moves fields whose names Anthropic rejects, such as `$top`, to the notes. Returns whether
    /// there were any.
    fn move_invalid_names_to_notes(&mut self) -> bool {
        let before = self.notes.len();
        self.properties.retain(|name, property| {
            let is_valid_name = (1..=64).contains(&name.len())
                && name.chars().all(|character| {
                    character.is_ascii_alphanumeric() || "_.-".contains(character)
                });
            if !is_valid_name {
                let verb = if self.required.iter().any(|required| required == name) {
                    "needs"
                } else {
                    "takes"
                };
                self.notes.push(format!("It also {verb} {name:?}: {property}"));
            }
            is_valid_name
        });
        self.notes.len() > before
    }
}

/// Removes keywords that are invalid in the current draft, such as `"required": true`.
fn repair(property: &mut Value) {
    if !is_valid(property) {
        let mut kept = property.as_object().cloned().unwrap_or_default();
        kept.retain(|key, value| is_valid(&json!({key: value})));
        *property = kept.into();
    }
    add_missing_items(property);
}

/// OpenAI refuses an array that does not say what it holds.
fn add_missing_items(schema: &mut Value) {
    let is_array = has_type(schema, "array");
    let Some(keywords) = schema.as_object_mut() else { return };
    if is_array {
        keywords.entry("items").or_insert(json!({}));
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(inner)) => inner.values_mut().for_each(add_missing_items),
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(inner)) => {
                inner.iter_mut().for_each(add_missing_items)
            }
            ("items" | "additionalProperties", inner) => add_missing_items(inner),
            _ => {}
        }
    }
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || list(&schema["type"]).iter().any(|listed| listed == name)
}

fn is_valid(schema: &Value) -> bool {
    jsonschema::draft202012::meta::is_valid(schema)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(schema: Value, expected: Value, notes: &[&str]) {
        let adapted = adapt(&schema).unwrap();
        assert_eq!(adapted.0, expected);
        assert_eq!(adapted.1, notes);
    }

    #[test]
    fn a_good_schema_is_kept_and_an_empty_one_is_filled_in() {
        let good = json!({"type": "object", "properties": {"a": {"type": "string"}},
                          "required": ["a"], "additionalProperties": false});
        check(good.clone(), good, &[]);
        for empty in [json!(null), json!({}), json!({"type": ["object", "null"], "required": null})]
        {
            check(empty, json!({"type": "object", "properties": {}}), &[]);
        }
    }

    #[test]
    fn a_choice_becomes_one_object_and_a_sentence() {
        let branch = |kind, field: &str| json!({"properties": {"kind": {"const": kind}, field: {}}, "required": ["kind", field]});
        check(
            json!({"oneOf": [branch("file", "path"), branch("page", "url"), {"type": "null"}]}),
            json!({"type": "object", "required": ["kind"], "properties": {
                "kind": {"anyOf": [{"const": "file"}, {"const": "page"}]}, "path": {}, "url": {}}}),
            &[r#"The input is {kind: "file", path} or {kind: "page", url}."#],
        );
    }

    #[test]
    fn references_and_parts_at_the_top_are_joined() {
        let definitions = json!({"A": {"properties": {"a": {}}, "required": ["a"]}});
        check(
            json!({"$defs": definitions, "$ref": "#/$defs/A", "allOf": [{"properties": {"b": {}}}]}),
            json!({"$defs": definitions, "type": "object", "properties": {"a": {}, "b": {}}, "required": ["a"]}),
            &[],
        );
    }

    #[test]
    fn fields_that_a_provider_would_refuse_are_loosened() {
        check(
            json!({"additionalProperties": false, "required": ["$top"], "properties": {
                "$top": {"type": "integer"},
                "old": {"type": "string", "required": true},
                "pair": {"type": "array", "items": [{}, {}]}}}),
            json!({"type": "object", "properties": {"old": {"type": "string"}, "pair": {"type": "array", "items": {}}}}),
            &[r#"It also needs "$top": {"type":"integer"}"#],
        );
    }

    #[test]
    fn what_cannot_be_adapted_says_why() {
        for (schema, error) in [
            (json!({"type": "string"}), SchemaError::NotAnObject),
            (json!({"anyOf": [{"type": "string"}]}), SchemaError::NotAnObject),
            (json!({"$ref": "#"}), SchemaError::TooComplex),
            (json!({"$ref": "other.json"}), SchemaError::Reference("other.json".into())),
            (json!({"minProperties": "one"}), SchemaError::Invalid),
        ] {
            assert_eq!(adapt(&schema), Err(error));
        }
    }
}
