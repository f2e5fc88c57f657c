//! Making a tool's input schema one that every provider takes, since a single bad one fails the whole
//! request. A schema is only ever loosened: the server still checks its own input.

use serde_json::{Map, Value, json};

/// References and branches followed in one schema. It ends a cycle.
const MOST_STEPS: usize = 256;
const MOST_BYTES: usize = 256 << 10;
/// Providers refuse these at the top. `$schema` may name a draft that they do not know.
const NOT_AT_TOP: [&str; 11] =
    ["$schema", "$id", "$ref", "allOf", "anyOf", "oneOf", "not", "enum", "if", "then", "else"];

/// Why a tool cannot be offered.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unfit {
    #[error("its input is not an object")]
    NotAnObject,
    #[error("its schema refers to {0}, which it does not hold")]
    Reference(String),
    #[error("its schema refers to itself, or has too many branches")]
    Endless,
    #[error("its schema is over {} KiB", MOST_BYTES >> 10)]
    TooLarge,
    #[error("its schema is not valid JSON Schema")]
    Invalid,
}

/// The fields of an object.
#[derive(Default)]
struct Shape {
    properties: Map<String, Value>,
    required: Vec<Value>,
    /// In words, what the schema can no longer say.
    notes: Vec<String>,
}

/// Gives the schema, and what the tool's description must say in its place.
pub(crate) fn adapt(schema: &Value) -> Result<(Value, Vec<String>), Unfit> {
    let mut top = match schema {
        Value::Null => Map::new(),
        Value::Object(_) if schema.to_string().len() > MOST_BYTES => return Err(Unfit::TooLarge),
        Value::Object(top) => top.clone(),
        _ => return Err(Unfit::NotAnObject),
    };
    let mut shape = Shape::of(schema, schema, &mut { MOST_STEPS })?;
    top.retain(|key, value| !NOT_AT_TOP.contains(&key.as_str()) && !value.is_null());
    if shape.describe_odd_names() {
        top.shift_remove("additionalProperties");
    }
    let Shape { mut properties, mut required, notes } = shape;
    properties.values_mut().for_each(repair);
    for key in ["$defs", "definitions"] {
        let definitions = top.get_mut(key).and_then(Value::as_object_mut);
        definitions.into_iter().flat_map(Map::values_mut).for_each(repair);
    }
    required.retain(|name| name.as_str().is_some_and(|it| properties.contains_key(it)));
    top.insert("type".into(), "object".into());
    top.insert("properties".into(), properties.into());
    match required.is_empty() {
        true => top.shift_remove("required"),
        false => top.insert("required".into(), required.into()),
    };
    Some((top.into(), notes)).filter(|(schema, _)| is_valid(schema)).ok_or(Unfit::Invalid)
}

impl Shape {
    fn of(schema: &Value, root: &Value, steps: &mut usize) -> Result<Self, Unfit> {
        *steps = steps.checked_sub(1).ok_or(Unfit::Endless)?;
        let kind = &schema["type"];
        if !(kind.is_null() || kind == "object" || list(kind).iter().any(|it| it == "object")) {
            return Err(Unfit::NotAnObject);
        }
        let mut shape = Self::default();
        shape.join(Self {
            properties: schema["properties"].as_object().cloned().unwrap_or_default(),
            required: list(&schema["required"]).into(),
            notes: Vec::new(),
        });
        if let Some(reference) = schema["$ref"].as_str() {
            let target = reference.strip_prefix('#').and_then(|it| root.pointer(it));
            let target = target.ok_or_else(|| Unfit::Reference(reference.into()))?;
            shape.join(Self::of(target, root, steps)?);
        }
        for part in list(&schema["allOf"]) {
            shape.join(Self::of(part, root, steps)?);
        }
        for choice in [&schema["oneOf"], &schema["anyOf"]].map(list) {
            let branches = choice.iter().map(|branch| Self::of(branch, root, steps));
            let objects = branches.filter(|it| !matches!(it, Err(Unfit::NotAnObject)));
            match objects.collect::<Result<Vec<_>, _>>()? {
                _ if choice.is_empty() => {}
                branches if branches.is_empty() => return Err(Unfit::NotAnObject),
                branches => shape.join(Self::any_of(branches)),
            }
        }
        Ok(shape)
    }

    fn join(&mut self, other: Self) {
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

    /// Has every branch's fields, and requires those that all of them do.
    fn any_of(branches: Vec<Self>) -> Self {
        let mut shape = Self { required: branches[0].required.clone(), ..Self::default() };
        shape.required.retain(|name| branches.iter().all(|it| it.required.contains(name)));
        if branches.len() > 1 {
            let forms = Vec::from_iter(branches.iter().map(Self::form)).join(" or ");
            shape.notes.push(format!("The input is {forms}."));
        }
        for name in branches.iter().flat_map(|it| it.properties.keys()) {
            let mut forms = Vec::new();
            for form in branches.iter().filter_map(|it| it.properties.get(name)) {
                if !forms.contains(&form) {
                    forms.push(form);
                }
            }
            let property = if forms.len() == 1 { json!(forms[0]) } else { json!({"anyOf": forms}) };
            shape.properties.insert(name.clone(), property);
        }
        shape
    }

    /// Such as `{kind: "file", path, mode?}`.
    fn form(&self) -> String {
        let known = self.properties.iter().map(|(name, property)| match property.get("const") {
            Some(value) => format!("{name}: {value}"),
            None if self.required.iter().any(|it| it == name) => name.clone(),
            None => format!("{name}?"),
        });
        let others = self.required.iter().filter_map(Value::as_str);
        let others = others.filter(|it| !self.properties.contains_key(*it)).map(Into::into);
        format!("{{{}}}", Vec::from_iter(known.chain(others)).join(", "))
    }

    /// Moves the fields whose names Anthropic refuses, such as `$top`, to the notes.
    fn describe_odd_names(&mut self) -> bool {
        let before = self.notes.len();
        self.properties.retain(|name, property| {
            let is_plain = (1..=64).contains(&name.len())
                && name.chars().all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it));
            if !is_plain {
                let verb =
                    if self.required.iter().any(|it| it == name) { "needs" } else { "takes" };
                self.notes.push(format!("It also {verb} {name:?}: {property}"));
            }
            is_plain
        });
        self.notes.len() > before
    }
}

/// A field in an older draft's words, such as `"required": true`, keeps what is valid of it.
fn repair(property: &mut Value) {
    if !is_valid(property) {
        let mut kept = property.as_object().cloned().unwrap_or_default();
        kept.retain(|key, value| is_valid(&json!({key: value})));
        *property = kept.into();
    }
    give_arrays_items(property);
}

/// OpenAI refuses an array that does not say what it holds.
fn give_arrays_items(schema: &mut Value) {
    let is_array =
        schema["type"] == "array" || list(&schema["type"]).iter().any(|it| it == "array");
    let Some(keywords) = schema.as_object_mut() else { return };
    if is_array {
        keywords.entry("items").or_insert(json!({}));
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(inner)) => inner.values_mut().for_each(give_arrays_items),
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(inner)) => {
                inner.iter_mut().for_each(give_arrays_items)
            }
            ("items" | "additionalProperties", inner) => give_arrays_items(inner),
            _ => {}
        }
    }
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
        for (schema, why) in [
            (json!({"type": "string"}), Unfit::NotAnObject),
            (json!({"anyOf": [{"type": "string"}]}), Unfit::NotAnObject),
            (json!({"$ref": "#"}), Unfit::Endless),
            (json!({"$ref": "other.json"}), Unfit::Reference("other.json".into())),
            (json!({"minProperties": "one"}), Unfit::Invalid),
        ] {
            assert_eq!(adapt(&schema), Err(why));
        }
    }
}
