//! Holding an answer to a JSON Schema.

use std::fmt::{self, Display};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text;

/// The model is sent all of it.
const MAX_BYTES: usize = 64 * 1024;
const LISTED_PROBLEMS: usize = 10;

/// A JSON Schema. It can refer only to its own parts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Schema(Arc<Value>);

/// Why a value cannot serve as a schema.
#[derive(Clone, Debug, thiserror::Error)]
#[error("it is not a usable JSON Schema: {0}")]
pub struct SchemaError(String);

/// How an answer fails to fit a schema.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misfit(String);

impl Schema {
    /// Checks that `schema` is one.
    pub fn new(schema: Value) -> Result<Self, SchemaError> {
        let Some(keywords) = schema.as_object() else {
            return Err(SchemaError("it must be an object".into()));
        };
        // Unknown keywords are ignored, so an example or a wrapped schema would let anything pass.
        let known = [
            "type",
            "properties",
            "items",
            "$ref",
            "anyOf",
            "oneOf",
            "allOf",
            "enum",
            "const",
            "required",
        ];
        if !keywords.is_empty() && !known.iter().any(|keyword| keywords.contains_key(*keyword)) {
            return Err(SchemaError(
                r#"it has no `type`, as in {"type": "object", "properties": {…}}"#.into(),
            ));
        } else if schema.to_string().len() > MAX_BYTES {
            return Err(SchemaError(format!("it is over {} KiB", MAX_BYTES >> 10)));
        }
        jsonschema::validator_for(&schema).map_err(|error| SchemaError(describe(&error)))?;
        Ok(Self(schema.into()))
    }

    /// The value that `answer` spells, bare or in its last code fence, if that fits.
    pub fn read(&self, answer: &str) -> Result<Value, Misfit> {
        let value = serde_json::from_str(answer).or_else(|error| match last_fence(answer) {
            Some(fenced) => serde_json::from_str(fenced),
            None => Err(error),
        });
        let value = value.map_err(|error| Misfit(format!("it is not JSON ({error})")))?;
        let validator = jsonschema::validator_for(&self.0).map_err(|it| Misfit(describe(&it)))?;
        let problems = validator.iter_errors(&value).take(LISTED_PROBLEMS).map(|it| describe(&it));
        let problems = Vec::from_iter(problems).join("; ");
        if problems.is_empty() { Ok(value) } else { Err(Misfit(problems)) }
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

/// A fence starts a line, which nothing inside a JSON string can.
fn last_fence(answer: &str) -> Option<&str> {
    let (before, _) = answer.rsplit_once("\n```")?;
    let opened = before.rsplit_once("\n```").map(|(_, rest)| rest);
    Some(opened.or_else(|| before.trim_start().strip_prefix("```"))?.split_once('\n')?.1)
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
            assert_eq!(schema.read(answer).unwrap(), json!(["```"]), "{answer}");
        }
        assert!(schema.read("[1]").unwrap_err().0.starts_with("at /0: 1 is not of type"));
        assert!(schema.read("Here: []").unwrap_err().0.starts_with("it is not JSON"));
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
        let fits = |schema| Schema::new(schema).is_ok_and(|it| it.read("1").is_ok());
        assert_eq!(endless.map(fits), [true, false]);
    }
}
