//! Picks the parts of a variable's value that should be masked.

use std::collections::HashMap;
use std::ffi::OsString;

use troupe_config::secret_variables;
use troupe_core::MaskedValue;

use super::dotenv;

/// A value this long is masked wherever it appears, even if it is made of ordinary words.
const DISTINCTIVE_LENGTH: usize = 12;
const PLACEHOLDER_STARTS: [&str; 9] =
    ["<", "${", "$(", "change-me", "change_me", "changeme", "placeholder", "your-", "your_"];

const DEFAULT_PASSWORDS: [&str; 8] =
    ["admin", "guest", "mysql", "pass", "password", "postgres", "root", "secret"];

/// The values to mask for the variables of `env` that are called `names`.
pub(super) fn environment_values(
    env: &HashMap<OsString, OsString>,
    names: &[OsString],
) -> Vec<MaskedValue> {
    let mut values = Vec::new();
    for name in names {
        let value = env.get(name).map(|value| value.to_string_lossy()).unwrap_or_default();
        let name = name.to_string_lossy();
        values.extend(values_to_mask(&name, &format!("{name}="), &value));
    }
    values
}

/// The values to mask for a `.env` file with the text `source`.
pub(super) fn dotenv_values(source: &str) -> Vec<MaskedValue> {
    let mut values = Vec::new();
    for dotenv::Assignment { name, value, prefix } in dotenv::parse(source) {
        values.extend(values_to_mask(name, prefix, value));
        // A program that has read the file prints the value without its quotes and escapes.
        let unescaped = value.replace("\\\"", "\"").replace("\\$", "$").replace("\\\\", "\\");
        values.extend(values_to_mask(name, &format!("{name}="), &unescaped));
    }
    values
}

/// `prefix` is the text that comes before `value` where the variable is shown, such as `NAME=`.
fn values_to_mask(name: &str, prefix: &str, value: &str) -> Vec<MaskedValue> {
    let mut values = Vec::new();
    for secret in secret_variables::find_secrets(name, value) {
        // Tools show a private key line by line, so each line is masked by itself.
        let lines =
            Vec::from_iter(secret.lines().flat_map(|line| line.split("\\n")).map(str::trim));
        for &line in &lines {
            let is_distinctive =
                line.len() >= DISTINCTIVE_LENGTH || secret_variables::looks_generated(line);
            let is_structure = line.contains("-----") || lines.len() > 1 && line.contains(' ');
            if is_structure || is_placeholder(line) {
                continue;
            }
            if is_distinctive {
                values.push(MaskedValue { prefix: String::new(), secret: line.into() });
            } else if let [_] = lines[..] {
                // A short secret may be an everyday word, so it is masked only after its prefix.
                let start = value.rfind(line).unwrap_or_default();
                let before = if start == 0 { prefix } else { &value[..start] };
                values.push(MaskedValue { prefix: before.into(), secret: line.into() });
            }
        }
    }
    values
}

fn is_placeholder(value: &str) -> bool {
    let value = value.to_lowercase();
    let is_reference = value.strip_prefix('$').is_some_and(|name| {
        name.chars().all(|character| character.is_ascii_alphabetic() || character == '_')
    });
    is_reference
        || value.len() < 4
        || value.chars().all(|character| "x*.-_".contains(character))
        || DEFAULT_PASSWORDS.contains(&&*value)
        || PLACEHOLDER_STARTS.iter().any(|start| value.starts_with(start))
}
