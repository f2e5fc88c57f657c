//! One field of a server's form: how it is asked for, and how the user's words become its value.

use std::collections::HashSet;

use jsonschema::Validator;
use serde_json::Value;
use troupe_core::text;

/// More choices than this are not offered as options, but can still be typed.
const MAX_OPTIONS: usize = 30;
const MAX_LABEL_CHARS: usize = 200;
const MAX_DESCRIPTION_CHARS: usize = 500;

pub(super) struct Field {
    pub(super) name: String,
    pub(super) title: String,
    pub(super) is_required: bool,
    pub(super) default: Option<Value>,
    description: Option<String>,
    /// The schema of the value, without any alternative of null.
    schema: Value,
    /// Each value that the field or its items may have, with its label.
    choices: Vec<(String, Value)>,
    validator: Validator,
}

impl Field {
    /// The field `name` of the schema `form`. Returns `None` if the field's schema is invalid.
    pub(super) fn new(name: &str, form: &Value) -> Option<Self> {
        let declared = &form["properties"][name];
        let schema = essential_schema(declared, form);
        let options = jsonschema::options().should_validate_formats(true);
        let validator = options.build(schema).ok()?;

        let item = if is_type(schema, "array") {
            essential_schema(&schema["items"], form)
        } else {
            schema
        };
        let required = form["required"].as_array();
        let default = declared.get("default").filter(|value| !value.is_null());
        Some(Self {
            name: name.into(),
            title: text::first_line(declared["title"].as_str().unwrap_or(name), MAX_LABEL_CHARS),
            is_required: required.is_some_and(|names| names.iter().any(|known| known == name)),
            default: default.filter(|value| validator.is_valid(value)).cloned(),
            description: declared["description"]
                .as_str()
                .map(|description| text::clip(description, MAX_DESCRIPTION_CHARS)),
            choices: choices(item),
            schema: schema.clone(),
            validator,
        })
    }

    /// The question for this field, which is number `number` of `count`.
    pub(super) fn question(&self, number: usize, count: usize) -> String {
        let mut hints = Vec::new();
        if count > 1 {
            hints.push(format!("{number} of {count}"));
        }
        if is_type(&self.schema, "array") {
            hints.push("separate several with commas".into());
        } else if self.choices.is_empty() && is_type(&self.schema, "integer") {
            hints.push("a whole number".into());
        } else if self.choices.is_empty() && is_type(&self.schema, "number") {
            hints.push("a number".into());
        }
        match self.schema["format"].as_str() {
            Some("date") => hints.push("as 2030-01-31".into()),
            Some("date-time") => hints.push("as 2030-01-31T09:00:00Z".into()),
            _ => {}
        }
        hints.extend(self.default.iter().map(|value| format!("default: {}", self.display(value))));

        let mut question = self.title.clone();
        if !hints.is_empty() {
            question += &format!(" ({})", hints.join("; "));
        }
        if let Some(description) = &self.description {
            question += &format!(": {description}");
        }
        question
    }

    /// The choices to offer, with the default first. A field whose value is typed has none.
    pub(super) fn options(&self) -> Vec<String> {
        if self.choices.is_empty() {
            return Vec::new();
        }
        // An option is given back as the answer, so it must read as the same value.
        let default = self.default.as_ref().map(|value| (self.display(value), value));
        let default = default.filter(|(label, value)| self.parse(label).as_ref() == Ok(value));
        let mut options = Vec::from_iter(default.map(|(label, _)| label));
        options.retain(|label| !label.is_empty());
        for (label, _) in self.choices.iter().take(MAX_OPTIONS) {
            if !options.contains(label) {
                options.push(label.clone());
            }
        }
        options
    }

    /// `value` as the user would write it.
    pub(super) fn display(&self, value: &Value) -> String {
        if let Value::Array(items) = value {
            return Vec::from_iter(items.iter().map(|item| self.display(item))).join(", ");
        }
        let choice = self.choices.iter().find(|(_, choice)| choice == value);
        choice.map_or_else(|| plain_label(value), |(label, _)| label.clone())
    }

    /// Reads the user's answer, and checks it against the schema.
    pub(super) fn parse(&self, answer: &str) -> Result<Value, String> {
        let value = if !is_type(&self.schema, "array") {
            self.parse_item(answer, &self.schema)?
        } else if let Some(choice) = self.find_choice(answer) {
            // A label may have a comma in it.
            vec![choice].into()
        } else {
            let items = answer.split(',').map(str::trim).filter(|item| !item.is_empty());
            items
                .map(|item| self.parse_item(item, &self.schema["items"]))
                .collect::<Result<_, _>>()?
        };
        match self.validator.validate(&value) {
            Ok(()) => Ok(value),
            Err(error) => Err(text::first_line(&error.to_string(), 300)),
        }
    }

    fn parse_item(&self, answer: &str, schema: &Value) -> Result<Value, String> {
        if !self.choices.is_empty() {
            let labels =
                || text::list(self.choices.iter().map(|(label, _)| label), 2 * MAX_OPTIONS);
            return self.find_choice(answer).ok_or_else(|| format!("the choices are {}", labels()));
        }
        if is_type(schema, "string") {
            return Ok(answer.into());
        }
        Ok(serde_json::from_str(answer).unwrap_or_else(|_| answer.into()))
    }

    /// The choice with this label or, failing that, with this value. Case counts only to break a tie.
    fn find_choice(&self, answer: &str) -> Option<Value> {
        let lower = answer.to_lowercase();
        let find = |matches: &dyn Fn(&str, &Value) -> bool| {
            self.choices.iter().find(|(label, value)| matches(label, value))
        };
        let found = find(&|label, _| label == answer)
            .or_else(|| find(&|_, value| plain_label(value) == answer))
            .or_else(|| find(&|label, _| label.to_lowercase() == lower));
        found.map(|(_, value)| value.clone())
    }
}

/// Looks through the wrappers that schema generators add: an alternative of null, and a reference
/// into the form.
fn essential_schema<'a>(mut schema: &'a Value, form: &'a Value) -> &'a Value {
    if let Some([one, other]) = schema["anyOf"].as_array().map(Vec::as_slice)
        && (one["type"] == "null" || other["type"] == "null")
    {
        schema = if one["type"] == "null" { other } else { one };
    }
    let pointer = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
    pointer.and_then(|pointer| form.pointer(pointer)).unwrap_or(schema)
}

fn is_type(schema: &Value, name: &str) -> bool {
    match &schema["type"] {
        Value::Array(names) => names.iter().any(|known| known == name),
        known => known == name,
    }
}

fn choices(schema: &Value) -> Vec<(String, Value)> {
    if is_type(schema, "boolean") {
        return vec![("Yes".into(), true.into()), ("No".into(), false.into())];
    }

    let mut titled = Vec::new();
    for (index, value) in schema["enum"].as_array().into_iter().flatten().enumerate() {
        titled.push((&schema["enumNames"][index], value));
    }
    for branch in ["oneOf", "anyOf"].iter().filter_map(|key| schema[key].as_array()).flatten() {
        titled.extend(branch.get("const").map(|value| (&branch["title"], value)));
    }

    let mut labels = HashSet::new();
    let label = |(title, value): (&Value, &Value)| {
        let plain = plain_label(value);
        let mut label = text::first_line(title.as_str().unwrap_or(&plain), MAX_LABEL_CHARS);
        // The label is all that comes back, so no two may be the same.
        if !labels.insert(label.clone()) {
            label += &format!(" ({plain})");
        }
        (label, value.clone())
    };
    titled.into_iter().map(label).collect()
}

fn plain_label(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn field(schema: Value) -> Field {
        let colours = json!({"Colour": {"type": "string", "enum": ["red", "Red"]}});
        Field::new("f", &json!({"properties": {"f": schema}, "$defs": colours})).unwrap()
    }

    #[test]
    fn an_answer_becomes_a_value_of_the_fields_type() {
        let fish = json!([{"const": "a", "title": "Tuna"}, {"const": "b", "title": "Cod, salted"}]);
        let several = json!({"type": "array", "items": {"anyOf": fish}});
        for (schema, answer, value) in [
            (json!({"type": "string"}), "12", json!("12")),
            (json!({"type": "number"}), "1.5", json!(1.5)),
            (json!({"type": "boolean"}), "no", json!(false)),
            (json!({"type": "boolean"}), "true", json!(true)),
            (json!({"type": "string", "oneOf": fish}), "tuna", json!("a")),
            (json!({"enum": ["x", "y"], "enumNames": ["Same", "Same"]}), "Same (y)", json!("y")),
            (several.clone(), "Tuna, b", json!(["a", "b"])),
            (several, "Cod, salted", json!(["b"])),
            (json!({"anyOf": [{"type": "string"}, {"type": "null"}]}), "7", json!("7")),
            (json!({"$ref": "#/$defs/Colour"}), "Red", json!("Red")),
        ] {
            assert_eq!(field(schema).parse(answer), Ok(value));
        }
    }

    #[test]
    fn an_answer_that_breaks_the_schema_is_refused() {
        for (schema, answer) in [
            (json!({"type": "integer"}), "1.5"),
            (json!({"type": "integer", "maximum": 9}), "10"),
            (json!({"type": "string", "minLength": 3}), "ab"),
            (json!({"type": "string", "format": "email"}), "nobody"),
            (json!({"type": "string", "format": "date"}), "2030-02-30"),
            (json!({"type": "boolean"}), "perhaps"),
            (json!({"type": "array", "maxItems": 1, "items": {"enum": ["a", "b"]}}), "a, b"),
        ] {
            assert!(field(schema.clone()).parse(answer).is_err(), "{schema}");
        }
    }
}
