//! Finds the damage that an edit of a notebook's JSON would do.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use jsonc_parser::ast::{Object, Value};
use jsonc_parser::common::Ranged;
use serde::de::IgnoredAny;

use super::Notebook;

const MAX_ID_LENGTH: usize = 64;

/// A key of format 4, and the test of its value.
type KeyRule = (&'static str, fn(&Value<'_>) -> bool);

const ROOT_KEYS: &[KeyRule] = &[
    ("cells", is_array),
    ("metadata", is_object),
    ("nbformat", |value| value.as_number_lit().is_some_and(|number| number.value == "4")),
    ("nbformat_minor", is_count),
];
const KERNEL_KEYS: &[KeyRule] = &[("name", is_string), ("display_name", is_string)];
const LANGUAGE_KEYS: &[KeyRule] = &[("name", is_string)];
const CELL_KEYS: &[KeyRule] = &[
    ("cell_type", is_string),
    ("metadata", is_object),
    ("source", |value| is_string(value) || is_array(value)),
];
const CODE_KEYS: &[KeyRule] = &[
    ("outputs", is_array),
    ("execution_count", |value| is_count(value) || value.as_null_keyword().is_some()),
];
const ID_KEY: KeyRule = ("id", is_id);
const ATTACHMENTS_KEY: KeyRule = ("attachments", is_object);

#[derive(Debug, thiserror::Error)]
pub(super) enum Damage {
    #[error(
        "it would no longer be a valid notebook. Edit a cell's source as Read shows it, without \
         JSON's quotes and escapes."
    )]
    Unreadable,
    #[error("it would no longer be a valid notebook: {0}.")]
    BreaksFormat(String),
    #[error("it would change an output or an attachment, which can only be kept or removed whole.")]
    ChangesRecordedData,
}

/// Checks the file `edited`, which is to replace `old`. A fault that `old` has too is let pass.
pub(super) fn check_edit(path: &Path, old: &Notebook<'_>, edited: &[u8]) -> Result<(), Damage> {
    let new = Notebook::from_file(path, edited).ok_or(Damage::Unreadable)?;
    let is_strict = |json| serde_json::from_str::<IgnoredAny>(json).is_ok();
    if !is_strict(new.json) && is_strict(old.json) {
        return Err(Damage::Unreadable);
    }
    if let Some(fault) = format_faults(&new).difference(&format_faults(old)).next() {
        return Err(Damage::BreaksFormat(fault.clone()));
    }
    if !recorded_data(&new).is_subset(&recorded_data(old)) {
        return Err(Damage::ChangesRecordedData);
    }
    Ok(())
}

/// The JSON of each output and each attachment.
fn recorded_data<'a>(notebook: &Notebook<'a>) -> HashSet<&'a str> {
    let mut values = Vec::new();
    for cell in &notebook.cells {
        values.extend(cell.object.get_array("outputs").into_iter().flat_map(|list| &list.elements));
        let attachments = cell.object.get_object("attachments").into_iter();
        values.extend(attachments.flat_map(|files| &files.properties).map(|file| &file.value));
    }
    values.into_iter().map(|value| &notebook.json[value.start()..value.end()]).collect()
}

fn format_faults(notebook: &Notebook<'_>) -> BTreeSet<String> {
    let mut faults = BTreeSet::new();
    faults.extend(missing_keys("the notebook", &notebook.root, ROOT_KEYS));
    faults.extend(stray_keys("the notebook", &notebook.root, ROOT_KEYS));

    let metadata = notebook.root.get_object("metadata");
    for (name, required) in [("kernelspec", KERNEL_KEYS), ("language_info", LANGUAGE_KEYS)] {
        if let Some(object) = metadata.and_then(|metadata| metadata.get_object(name)) {
            faults.extend(missing_keys(name, object, required));
        }
    }

    for cell in &notebook.cells {
        let owner = format!("a {} cell", cell.kind);
        let is_code = cell.kind == "code";
        let required = [CELL_KEYS, if is_code { CODE_KEYS } else { &[] }].concat();
        faults.extend(missing_keys(&owner, &cell.object, &required));

        let mut allowed = required;
        allowed.push(ID_KEY);
        allowed.extend((!is_code).then_some(ATTACHMENTS_KEY));
        faults.extend(stray_keys(&owner, &cell.object, &allowed));
    }
    faults
}

fn missing_keys(owner: &str, object: &Object<'_>, required: &[KeyRule]) -> Vec<String> {
    let is_missing =
        |(key, is_valid): &&KeyRule| !object.get(key).is_some_and(|found| is_valid(&found.value));
    let missing = required.iter().filter(is_missing);
    missing.map(|(key, _)| format!("{owner} needs a valid `{key}`")).collect()
}

/// Describes the keys that are unknown or repeated, or have the wrong kind of value.
fn stray_keys(owner: &str, object: &Object<'_>, allowed: &[KeyRule]) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut faults = Vec::new();
    for property in &object.properties {
        let name = property.name.as_str();
        let fits = |(key, is_valid): &KeyRule| *key == name && is_valid(&property.value);
        if !seen.insert(name) || !allowed.iter().any(fits) {
            faults.push(format!("{owner} cannot have this `{name}`"));
        }
    }
    faults
}

fn is_array(value: &Value<'_>) -> bool {
    value.as_array().is_some()
}

fn is_object(value: &Value<'_>) -> bool {
    value.as_object().is_some()
}

fn is_string(value: &Value<'_>) -> bool {
    value.as_string_lit().is_some()
}

fn is_count(value: &Value<'_>) -> bool {
    value.as_number_lit().is_some_and(|number| number.value.parse::<u64>().is_ok())
}

fn is_id(value: &Value<'_>) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    value.as_string_lit().is_some_and(|id| {
        (1..=MAX_ID_LENGTH).contains(&id.value.len()) && id.value.bytes().all(is_allowed)
    })
}
