//! Combines the text of a server's result with its structured data.
//!
//! The protocol asks servers to repeat the data as text, and many do. Other servers put different
//! things in each, and then the model needs both.

use serde_json::Value;

/// Renders the result of a direct call: all the text and all the data, without repeating either.
pub(crate) fn text_and_data(texts: &[String], data: Option<&Value>) -> String {
    let text = texts.join("\n");
    let Some(data) = data else { return text };
    let is_empty = data.as_object().is_some_and(|fields| fields.is_empty());
    if !text.trim().is_empty() && (is_empty || texts_equal_data(texts, data)) {
        return text;
    }

    match text_not_in_data(texts, data) {
        remark if remark.is_empty() => data.to_string(),
        remark => format!("{remark}\n{data}"),
    }
}

/// The texts that do not merely repeat `data` or one of its fields.
pub(crate) fn text_not_in_data(texts: &[String], data: &Value) -> String {
    if texts_equal_data(texts, data) {
        return String::new();
    }

    let is_in_data = |text: &str| {
        let mut fields = data.as_object().into_iter().flat_map(|fields| fields.values());
        text_equals(text, data) || fields.any(|field| text_equals(text, field))
    };
    let others = texts
        .iter()
        .map(String::as_str)
        .filter(|text| !text.trim().is_empty() && !is_in_data(text));
    Vec::from_iter(others).join("\n")
}

/// Turns each integer that JavaScript would round into a string, because a rounded id names
/// something else. Returns whether any integer was changed.
pub(crate) fn quote_large_integers(data: &mut Value) -> bool {
    const MAX_SAFE_INTEGER: u128 = (1 << 53) - 1;
    let is_unsafe = |integer: i128| integer.unsigned_abs() > MAX_SAFE_INTEGER;
    let children = match data {
        Value::Array(items) => Vec::from_iter(items),
        Value::Object(fields) => Vec::from_iter(fields.values_mut()),
        Value::Number(number) if number.as_i128().is_some_and(is_unsafe) => {
            *data = number.to_string().into();
            return true;
        }
        _ => return false,
    };

    let mut has_changed = false;
    for child in children {
        has_changed |= quote_large_integers(child);
    }
    has_changed
}

/// Whether `texts` say exactly what `data` does. Servers wrap a plain value in an object with one
/// field, such as `{"result": …}`, and send a list as one text for each item.
fn texts_equal_data(texts: &[String], data: &Value) -> bool {
    let only_field = data
        .as_object()
        .filter(|fields| fields.len() == 1)
        .and_then(|fields| fields.values().next());

    std::iter::once(data).chain(only_field).any(|value| {
        let matches_each_item = value.as_array().is_some_and(|items| {
            items.len() == texts.len()
                && texts.iter().zip(items).all(|(text, item)| text_equals(text, item))
        });
        matches_each_item || matches!(texts, [text] if text_equals(text, value))
    })
}

fn text_equals(text: &str, value: &Value) -> bool {
    value.as_str() == Some(text)
        || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// What a direct call reads, and what a Script's caller is told beside the data.
    fn shaped(texts: &[&str], data: Value) -> [String; 2] {
        let texts = Vec::from_iter(texts.iter().map(|&text| text.to_owned()));
        [text_and_data(&texts, Some(&data)), text_not_in_data(&texts, &data)]
    }

    #[test]
    fn text_that_is_the_data_again_is_given_once() {
        let pretty = "{\n \"b\": 2,\n \"a\": 1\n}";
        assert_eq!(shaped(&[pretty], json!({"a": 1, "b": 2})), [pretty, ""]);
        assert_eq!(shaped(&["two\nlines"], json!({"result": "two\nlines"})), ["two\nlines", ""]);
        assert_eq!(shaped(&["7"], json!({"result": 7})), ["7", ""]);
        assert_eq!(
            shaped(&["a", r#"{"b":1}"#], json!({"result": ["a", {"b": 1}]})),
            ["a\n{\"b\":1}", ""]
        );
    }

    #[test]
    fn text_and_data_that_differ_are_both_given() {
        assert_eq!(shaped(&["Found."], json!({"n": 1})), ["Found.\n{\"n\":1}", "Found."]);
        assert_eq!(
            shaped(&["Stale!", r#"{"n": 1}"#], json!({"n": 1})),
            ["Stale!\n{\"n\":1}", "Stale!"]
        );
        assert_eq!(shaped(&[r#"{"n":2}"#], json!({"n": 1})), ["{\"n\":2}\n{\"n\":1}", "{\"n\":2}"]);
    }

    #[test]
    fn only_integers_that_javascript_would_round_become_strings() {
        let mut data =
            json!({"ids": [u64::MAX, -9007199254740993_i64, 9007199254740991_u64, 1e30]});
        assert!(quote_large_integers(&mut data));
        let ids = json!(["18446744073709551615", "-9007199254740993", 9007199254740991_u64, 1e30]);
        assert_eq!(data["ids"], ids);
        assert!(!quote_large_integers(&mut data));
    }

    #[test]
    fn the_larger_of_the_two_stands_for_both() {
        assert_eq!(
            shaped(&["body"], json!({"id": 1, "text": "body"})),
            [r#"{"id":1,"text":"body"}"#, ""]
        );
        assert_eq!(shaped(&["Saved."], json!({})), ["Saved.", "Saved."]);
        assert_eq!(shaped(&[], json!({"result": []})), [r#"{"result":[]}"#, ""]);
    }
}
