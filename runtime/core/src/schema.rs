//! Validates a model's answer against a JSON Schema.

use std::fmt::{self, Display};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text;

/// The size limit of a schema, all of which is sent to the model.
const MAX_BYTES: usize = 64 * 1024;
const MAX_LISTED_PROBLEMS: usize = 10;
/// A schema must have one of these. Validators ignore unknown keywords, so an example value or a
/// wrapped schema would accept any answer.
const CONSTRAINING_KEYWORDS: [&str; 10] =
    ["type", "properties", "items", "$ref", "anyOf", "oneOf", "allOf", "enum", "const", "required"];

/// A JSON Schema. It can refer only to its own parts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Schema(Arc<Value>);

/// Why a value cannot serve as a schema.
#[derive(Clone, Debug, thiserror::Error)]
#[error("it is not a usable JSON Schema: {0}")]
pub struct SchemaError(String);

/// How an answer fails to match a schema.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SchemaViolation(String);

impl Schema {
    /// Checks that `schema` is a usable JSON Schema.
    pub fn new(schema: Value) -> Result<Self, SchemaError> {
        let Some(keywords) = schema.as_object() else {
            return Err(SchemaError("it must be an object".into()));
        };
        let has_constraint = CONSTRAINING_KEYWORDS.iter().any(|name| keywords.contains_key(*name));
        if !keywords.is_empty() && !has_constraint {
            return Err(SchemaError(
                r#"it has no `type`, as in {"type": "object", "properties": {…}}"#.into(),
            ));
        }
        if schema.to_string().len() > MAX_BYTES {
            return Err(SchemaError(format!("it is over {} KiB", MAX_BYTES >> 10)));
        }

        jsonschema::validator_for(&schema).map_err(|error| SchemaError(describe(&error)))?;
        Ok(Self(schema.into()))
    }

    /// Parses `answer`, or else its last code fence, as JSON, and validates the value.
    pub fn parse_answer(&self, answer: &str) -> Result<Value, SchemaViolation> {
        let value = serde_json::from_str(answer).or_else(|error| match last_fence(answer) {
            Some(fenced) => serde_json::from_str(fenced),
            None => Err(error),
        });
        let value = value.map_err(|error| SchemaViolation(format!("it is not JSON ({error})")))?;

        let validator = jsonschema::validator_for(&self.0)
            .map_err(|error| SchemaViolation(describe(&error)))?;
        let errors = validator.iter_errors(&value).take(MAX_LISTED_PROBLEMS);
        let problems: Vec<_> = errors.map(|error| describe(&error)).collect();
        if problems.is_empty() { Ok(value) } else { Err(SchemaViolation(problems.join("; "))) }
    }
}

impl std::str::FromStr for Schema {
    type Err = SchemaError;

    fn from_str(json: &str) -> Result<Self, SchemaError> {
        Self::new(serde_json::from_str(json).map_err(|error| SchemaError(error.to_string()))?)
    }
}

impl Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn describe(error: &jsonschema::ValidationError<'_>) -> String {
    let problem = text::clip(&error.to_string(), 300);
    match error.instance_path().as_str() {
        "" => problem,
        place => format!("at {}: {problem}", text::head(place, 200)),
    }
}

/// Returns the content of the last code fence. A fence starts a line, so it is never in a JSON
/// string.
fn last_fence(answer: &str) -> Option<&str> {
    let (before, _) = answer.rsplit_once("\n```")?;
    let from_opening = match before.rsplit_once("\n```") {
        Some((_, rest)) => rest,
        None => before.trim_start().strip_prefix("```")?,
    };
    let (_language, content) = from_opening.split_once('\n')?;
    Some(content)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_is_read_bare_or_from_its_last_fence() {
        let schema = Schema::new(json!({"type": "array", "items": {"type": "string"}})).unwrap();
        for answer in [
            " [\"```\"]\n",
            "```json\n[\"```\"]\n```",
            "```\n[]\n```\nNo:\r\n```\r\n[\"```\"]\r\n```\nBye",
        ] {
            assert_eq!(schema.parse_answer(answer).unwrap(), json!(["```"]), "{answer}");
        }
        assert!(schema.parse_answer("[1]").unwrap_err().0.starts_with("at /0: 1 is not of type"));
        assert!(schema.parse_answer("Here: []").unwrap_err().0.starts_with("it is not JSON"));
    }

    #[test]
    fn what_would_check_nothing_or_reach_outside_is_no_schema() {
        let outside = json!({"$ref": "file:///schema.json"});
        for schema in [json!({"name": "string"}), json!({"type": "text"}), json!([]), outside] {
            assert!(Schema::new(schema.clone()).is_err(), "{schema}");
        }
    }

    #[test]
    fn a_schema_that_refers_only_to_itself_does_not_overflow_the_stack() {
        let endless = [json!({"$ref": "#"}), json!({"allOf": [{"$ref": "#"}], "type": "array"})];
        let fits = |value| Schema::new(value).is_ok_and(|schema| schema.parse_answer("1").is_ok());
        assert_eq!(endless.map(fits), [true, false]);
    }
}
