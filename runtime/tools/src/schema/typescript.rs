//! Prints JSON Schema as TypeScript, which says the same in a third of the tokens.

use serde_json::{Map, Value};
use troupe_core::text;

/// These limits are needed because a server's schema may refer to itself, or fan out without end.
const MAX_DEPTH: usize = 12;
const MAX_NODES: usize = 500;
const MAX_NOTES: usize = 100;
const COMMENT_CHARS: usize = 300;

/// The TypeScript type for `schema`, without spaces or comments.
pub(crate) fn type_of(schema: &Value) -> String {
    TypeScriptPrinter::new(schema).print(schema)
}

/// One line for each field of `schema` that has a description or a default.
pub(crate) fn field_notes(schema: &Value) -> Vec<String> {
    let mut notes = Vec::new();
    TypeScriptPrinter::new(schema).collect_notes(schema, "", &mut notes);
    notes.truncate(MAX_NOTES);
    notes
}

/// A member access: `.name`, or `["name"]` if the name is not an identifier.
pub(crate) fn member(name: &str) -> String {
    if is_identifier(name) { format!(".{name}") } else { format!("[{}]", Value::from(name)) }
}

struct TypeScriptPrinter<'a> {
    root: &'a Value,
    visited_nodes: usize,
    /// The schemas that lead from the root to the current one.
    ancestors: Vec<&'a Value>,
}

impl<'a> TypeScriptPrinter<'a> {
    fn new(root: &'a Value) -> Self {
        Self { root, visited_nodes: 0, ancestors: Vec::new() }
    }

    /// Visits `schema`, or the schema that it refers to. Returns `None` at a cycle or a limit.
    fn enter<T>(
        &mut self,
        schema: &'a Value,
        visit: impl FnOnce(&mut Self, &'a Value) -> T,
    ) -> Option<T> {
        let pointer = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
        let schema = pointer.and_then(|pointer| self.root.pointer(pointer)).unwrap_or(schema);
        let is_cycle = self.ancestors.iter().any(|ancestor| std::ptr::eq(*ancestor, schema));
        if is_cycle || self.ancestors.len() >= MAX_DEPTH || self.visited_nodes > MAX_NODES {
            return None;
        }

        self.visited_nodes += 1;
        self.ancestors.push(schema);
        let result = visit(self, schema);
        self.ancestors.pop();
        Some(result)
    }

    fn print(&mut self, schema: &'a Value) -> String {
        self.enter(schema, Self::print_resolved).unwrap_or_else(|| "unknown".into())
    }

    fn print_resolved(&mut self, schema: &'a Value) -> String {
        let list = |keyword| schema[keyword].as_array().filter(|items| !items.is_empty());
        if let Some(values) = list("enum") {
            return Vec::from_iter(values.iter().map(literal)).join("|");
        }
        if let Some(value) = schema.get("const") {
            return literal(value);
        }

        // Next to `properties`, these keywords mostly just say which fields are required.
        let has_fields = schema["properties"].is_object();
        if !has_fields && let Some(choices) = list("anyOf").or(list("oneOf")) {
            return Vec::from_iter(choices.iter().map(|choice| self.print(choice))).join("|");
        }
        if !has_fields && let Some(parts) = list("allOf") {
            return Vec::from_iter(parts.iter().map(|part| parenthesize(self.print(part))))
                .join("&");
        }

        if let Some(kinds) = list("type") {
            let types = kinds.iter().map(|kind| self.print_kind(kind.as_str(), schema));
            return Vec::from_iter(types).join("|");
        }
        self.print_kind(schema["type"].as_str().or(has_fields.then_some("object")), schema)
    }

    fn print_kind(&mut self, kind: Option<&str>, schema: &'a Value) -> String {
        let values = &schema["additionalProperties"];
        match (kind, schema["properties"].as_object()) {
            (Some("integer"), _) => "number".into(),
            (Some("array"), _) => parenthesize(self.print(&schema["items"])) + "[]",
            (Some("object"), Some(fields)) if !fields.is_empty() || !values.is_object() => {
                self.print_object(fields, &schema["required"])
            }
            (Some("object"), _) if values.is_object() => {
                format!("Record<string,{}>", self.print(values))
            }
            (Some(plain @ ("object" | "string" | "number" | "boolean" | "null")), _) => {
                plain.into()
            }
            _ => "unknown".into(),
        }
    }

    fn print_object(&mut self, fields: &'a Map<String, Value>, required: &Value) -> String {
        let required = required.as_array().map_or(&[][..], Vec::as_slice);
        let mut members = Vec::new();
        for (name, field) in fields {
            let mark = if required.iter().any(|required| required == name) { "" } else { "?" };
            let key =
                if is_identifier(name) { name.clone() } else { literal(&name.as_str().into()) };
            members.push(format!("{key}{mark}:{}", self.print(field)));
        }
        format!("{{{}}}", members.join(","))
    }

    fn collect_notes(&mut self, schema: &'a Value, path: &str, notes: &mut Vec<String>) {
        self.enter(schema, |printer, schema| {
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                let note = field_note(field);
                if !note.is_empty() {
                    notes.push(format!("{path}{name}: {}", text::first_line(&note, COMMENT_CHARS)));
                }
                printer.collect_notes(field, &format!("{path}{name}."), notes);
            }

            let lists = ["anyOf", "oneOf", "allOf"]
                .into_iter()
                .filter_map(|keyword| schema[keyword].as_array());
            for inner in lists.flatten().chain(schema.get("items")) {
                printer.collect_notes(inner, path, notes);
            }
        });
    }
}

/// A field's description on one line, followed by its default.
fn field_note(field: &Value) -> String {
    let mut parts = Vec::new();
    if let Some(description) = field["description"].as_str() {
        parts.push(Vec::from_iter(description.split_whitespace()).join(" "));
    }
    if !field["default"].is_null() {
        parts.push(format!("(default {})", field["default"]));
    }
    parts.join(" ")
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "_$".contains(character))
}

fn literal(value: &Value) -> String {
    match value.as_str() {
        Some(text)
            if text
                .chars()
                .all(|character| !character.is_control() && !"'\\".contains(character)) =>
        {
            format!("'{text}'")
        }
        _ => value.to_string(),
    }
}

/// Puts a type in parentheses if it is a union or an intersection at the top level.
fn parenthesize(printed: String) -> String {
    let mut depth = 0;
    let is_joined = printed.chars().any(|character| {
        depth += i32::from("{(<".contains(character)) - i32::from("})>".contains(character));
        depth == 0 && "|&".contains(character)
    });
    if is_joined { format!("({printed})") } else { printed }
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
            assert_eq!(type_of(&schema), expected, "{schema}");
        }
    }

    #[test]
    fn a_schema_that_fans_out_is_cut_short() {
        let level = |n: usize| {
            let fields = Map::from_iter((0..20).map(|index| {
                (format!("f{index}"), json!({"$ref": format!("#/$defs/{}", n + 1), "default": 1}))
            }));
            (n.to_string(), json!({"properties": fields}))
        };
        let schema = json!({"$ref": "#/$defs/0", "$defs": Map::from_iter((0..20).map(level))});
        assert!(type_of(&schema).len() < 200_000 && field_notes(&schema).len() == MAX_NOTES);
    }

    #[test]
    fn fields_are_described_by_their_paths() {
        let tag = json!({"properties": {"name": {"description": "Its\n  name"}}});
        let schema =
            json!({"properties": {"n": {"default": 5}, "tags": {"type": "array", "items": tag}}});
        assert_eq!(field_notes(&schema), ["n: (default 5)", "tags.name: Its name"]);
    }
}
