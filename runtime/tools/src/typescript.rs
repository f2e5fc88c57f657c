//! From JSON Schema to TypeScript, which says the same in a third of the tokens.

use std::cell::Cell;

use serde_json::{Map, Value};
use troupe_core::text;

/// A server's schema may refer to itself, or fan out without end.
const MAX_DEPTH: usize = 12;
const MAX_NODES: usize = 500;
const MAX_NOTES: usize = 100;
const COMMENT_CHARS: usize = 300;

/// The type of `schema`, without spaces or comments.
pub(crate) fn typescript(schema: &Value) -> String {
    Speller::of(schema).spell(schema, &mut Vec::new())
}

/// A line for each field that `schema` describes or gives a default.
pub(crate) fn field_notes(schema: &Value) -> Vec<String> {
    let mut notes = Vec::new();
    Speller::of(schema).describe(schema, "", &mut Vec::new(), &mut notes);
    notes.truncate(MAX_NOTES);
    notes
}

/// `.name`, or `["name"]` where that would not parse.
pub(crate) fn member(name: &str) -> String {
    if is_identifier(name) { format!(".{name}") } else { format!("[{}]", Value::from(name)) }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|it: char| !it.is_ascii_digit())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "_$".contains(it))
}

fn literal(value: &Value) -> String {
    match value.as_str() {
        Some(text) if text.chars().all(|it| !it.is_control() && !"'\\".contains(it)) => {
            format!("'{text}'")
        }
        _ => value.to_string(),
    }
}

struct Speller<'a> {
    root: &'a Value,
    nodes: Cell<usize>,
}

/// The schemas that lead to the one in hand.
type Trail<'a> = Vec<&'a Value>;

impl<'a> Speller<'a> {
    fn of(root: &'a Value) -> Self {
        Self { root, nodes: Cell::new(0) }
    }

    /// Visits what `schema` stands for, unless that is a cycle or one too many.
    fn enter<T>(
        &self,
        schema: &'a Value,
        trail: &mut Trail<'a>,
        visit: impl FnOnce(&'a Value, &mut Trail<'a>) -> T,
    ) -> Option<T> {
        let target =
            schema["$ref"].as_str().and_then(|it| self.root.pointer(it.strip_prefix('#')?));
        let schema = target.unwrap_or(schema);
        let is_cycle = trail.iter().any(|it| std::ptr::eq(*it, schema));
        if is_cycle
            || trail.len() >= MAX_DEPTH
            || self.nodes.replace(self.nodes.get() + 1) > MAX_NODES
        {
            return None;
        }
        trail.push(schema);
        let visited = visit(schema, trail);
        trail.pop();
        Some(visited)
    }

    fn spell(&self, schema: &'a Value, trail: &mut Trail<'a>) -> String {
        let spelled = self.enter(schema, trail, |schema, trail| {
            let list = |keyword| schema[keyword].as_array().filter(|it| !it.is_empty());
            let mut each = |schemas: &'a [Value]| {
                Vec::from_iter(schemas.iter().map(|it| self.spell(it, trail)))
            };
            // Choices beside fields mostly say which of those are required.
            let has_fields = schema["properties"].is_object();
            if let Some(values) = list("enum") {
                Vec::from_iter(values.iter().map(literal)).join("|")
            } else if let Some(value) = schema.get("const") {
                literal(value)
            } else if let Some(choices) = list("anyOf").or(list("oneOf")).filter(|_| !has_fields) {
                each(choices).join("|")
            } else if let Some(parts) = list("allOf").filter(|_| !has_fields) {
                Vec::from_iter(each(parts).into_iter().map(grouped)).join("&")
            } else if let Some(kinds) = list("type") {
                Vec::from_iter(kinds.iter().map(|it| self.of_kind(it.as_str(), schema, trail)))
                    .join("|")
            } else {
                self.of_kind(
                    schema["type"].as_str().or(has_fields.then_some("object")),
                    schema,
                    trail,
                )
            }
        });
        spelled.unwrap_or_else(|| "unknown".into())
    }

    fn of_kind(&self, kind: Option<&str>, schema: &'a Value, trail: &mut Trail<'a>) -> String {
        let values = &schema["additionalProperties"];
        match (kind, schema["properties"].as_object()) {
            (Some("integer"), _) => "number".into(),
            (Some("array"), _) => grouped(self.spell(&schema["items"], trail)) + "[]",
            (Some("object"), Some(fields)) if !fields.is_empty() || !values.is_object() => {
                self.object(fields, &schema["required"], trail)
            }
            (Some("object"), _) if values.is_object() => {
                format!("Record<string,{}>", self.spell(values, trail))
            }
            (Some(plain @ ("object" | "string" | "number" | "boolean" | "null")), _) => {
                plain.into()
            }
            _ => "unknown".into(),
        }
    }

    fn object(
        &self,
        fields: &'a Map<String, Value>,
        required: &Value,
        trail: &mut Trail<'a>,
    ) -> String {
        let required = required.as_array().map_or(&[][..], Vec::as_slice);
        let field = |(name, field): (&String, &'a Value)| {
            let mark = if required.iter().any(|it| it == name) { "" } else { "?" };
            let key =
                if is_identifier(name) { name.clone() } else { literal(&name.as_str().into()) };
            format!("{key}{mark}:{}", self.spell(field, trail))
        };
        format!("{{{}}}", Vec::from_iter(fields.iter().map(field)).join(","))
    }

    fn describe(
        &self,
        schema: &'a Value,
        path: &str,
        trail: &mut Trail<'a>,
        notes: &mut Vec<String>,
    ) {
        self.enter(schema, trail, |schema, trail| {
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                let words = field["description"]
                    .as_str()
                    .map(|it| Vec::from_iter(it.split_whitespace()).join(" "));
                let default = field.get("default").filter(|it| !it.is_null());
                let parts = words.into_iter().chain(default.map(|it| format!("(default {it})")));
                let note = Vec::from_iter(parts).join(" ");
                if !note.is_empty() {
                    notes.push(format!("{path}{name}: {}", text::first_line(&note, COMMENT_CHARS)));
                }
                self.describe(field, &format!("{path}{name}."), trail, notes);
            }
            let choices =
                ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|it| schema[it].as_array());
            for inner in choices.flatten().chain(schema.get("items")) {
                self.describe(inner, path, trail, notes);
            }
        });
    }
}

/// In brackets, if it is a union or an intersection at its top.
fn grouped(spelled: String) -> String {
    let mut depth = 0;
    let is_joined = spelled.chars().any(|it| {
        depth += i32::from("{(<".contains(it)) - i32::from("})>".contains(it));
        depth == 0 && "|&".contains(it)
    });
    if is_joined { format!("({spelled})") } else { spelled }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn schemas_as_servers_write_them_become_types() {
        let node =
            json!({"properties": {"next": {"$ref": "#/$defs/Node"}, "id": {"type": "integer"}}});
        for (schema, expected) in [
            (json!({"type": ["string", "null"]}), "string|null"),
            (json!({"type": "array", "items": {"enum": ["a", "it's", 1]}}), r#"('a'|"it's"|1)[]"#),
            (json!({"type": "array"}), "unknown[]"),
            (
                json!({"type": "object", "properties": {"x-y": true}, "required": ["x-y"]}),
                "{'x-y':unknown}",
            ),
            (
                json!({"type": "object", "additionalProperties": {"type": "number"}}),
                "Record<string,number>",
            ),
            (
                json!({"allOf": [{"$ref": "#/$defs/A"}], "$defs": {"A": {"type": ["number", "null"]}}}),
                "(number|null)",
            ),
            (
                json!({"$ref": "#/$defs/Node", "$defs": {"Node": node}}),
                "{next?:unknown,id?:number}",
            ),
            (json!({"$ref": "https://example.com/schema"}), "unknown"),
        ] {
            assert_eq!(typescript(&schema), expected, "{schema}");
        }
    }

    #[test]
    fn a_schema_that_fans_out_is_cut_short() {
        let level = |n: usize| {
            let fields = Map::from_iter((0..20).map(|it| {
                (format!("f{it}"), json!({"$ref": format!("#/$defs/{}", n + 1), "default": 1}))
            }));
            (n.to_string(), json!({"properties": fields}))
        };
        let schema = json!({"$ref": "#/$defs/0", "$defs": Map::from_iter((0..20).map(level))});
        assert!(typescript(&schema).len() < 200_000 && field_notes(&schema).len() == MAX_NOTES);
    }

    #[test]
    fn fields_are_described_by_their_paths() {
        let tag = json!({"properties": {"name": {"description": "Its\n  name"}}});
        let schema =
            json!({"properties": {"n": {"default": 5}, "tags": {"type": "array", "items": tag}}});
        assert_eq!(field_notes(&schema), ["n: (default 5)", "tags.name: Its name"]);
    }
}
