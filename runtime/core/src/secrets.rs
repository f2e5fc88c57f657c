//! Masks providers' keys and the user's other secrets in everything that is stored or shown.

use std::borrow::Cow;
use std::sync::{Arc, PoisonError, RwLock};

use bstr::ByteSlice;
use serde_json::Value;

/// A shorter key is a placeholder, such as `not-needed`, and may occur in ordinary text.
const MIN_KEY_LEN: usize = 12;

/// How many temporary credentials are remembered. They are rotated, so the oldest have expired.
const MAX_TEMPORARY_KEYS: usize = 16;

/// The set of secrets to mask. Clones share the set.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<SecretSet>>);

/// A secret of the user's that is not a provider's key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MaskedValue {
    /// The secret is masked only where this text directly precedes it.
    pub prefix: String,
    /// The secret, on one line.
    pub secret: String,
}

#[derive(Default)]
struct SecretSet {
    /// Sorted longest first, since one secret may be a prefix of another.
    replacements: Arc<[Replacement]>,
    permanent_keys: Vec<String>,
    temporary_keys: Vec<String>,
    values: Vec<MaskedValue>,
}

struct Replacement {
    text: String,
    mask: String,
}

impl SecretSet {
    fn keys(&self) -> impl Iterator<Item = &String> {
        self.permanent_keys.iter().chain(&self.temporary_keys)
    }

    fn rebuild_replacements(&mut self) {
        let mut replacements = Vec::new();
        for key in self.keys() {
            replacements.push(Replacement { text: key.clone(), mask: Secrets::MASK.into() });
        }
        for MaskedValue { prefix: before, secret } in &self.values {
            replacements.push(Replacement {
                text: format!("{before}{secret}"),
                mask: format!("{before}{}", Secrets::VALUE_MASK),
            });
        }
        replacements.sort_by_key(|replacement| std::cmp::Reverse(replacement.text.len()));
        self.replacements = replacements.into();
    }
}

fn long_enough<'a>(keys: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = String> {
    keys.into_iter().map(str::trim).filter(|key| key.len() >= MIN_KEY_LEN).map(str::to_owned)
}

impl Secrets {
    /// The text that replaces a key.
    pub const MASK: &str = "[key]";
    /// The text that replaces any other secret. Unlike `[key]`, it never occurs in ordinary code,
    /// so a call that would write it can be refused.
    pub const VALUE_MASK: &str = "[masked secret]";

    /// Creates a set of keys. Values that are too short to be keys are ignored.
    pub fn new<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let mut set =
            SecretSet { permanent_keys: long_enough(values).collect(), ..SecretSet::default() };
        set.rebuild_replacements();
        Self(Arc::new(set.into()))
    }

    /// Adds temporary credentials. Only the most recent are remembered.
    pub fn add_temporary_keys<'a>(&self, values: impl IntoIterator<Item = &'a str>) {
        let mut set = self.0.write().unwrap_or_else(PoisonError::into_inner);
        for value in long_enough(values) {
            set.temporary_keys.retain(|key| *key != value);
            set.temporary_keys.insert(0, value);
        }
        set.temporary_keys.truncate(MAX_TEMPORARY_KEYS);
        set.rebuild_replacements();
    }

    /// Adds keys that are never forgotten.
    pub fn add_keys<'a>(&self, values: impl IntoIterator<Item = &'a str>) {
        let mut set = self.0.write().unwrap_or_else(PoisonError::into_inner);
        for value in long_enough(values) {
            if !set.permanent_keys.contains(&value) {
                set.permanent_keys.push(value);
                set.rebuild_replacements();
            }
        }
    }

    /// Adds secrets that are masked but do not count as keys, so a file that holds them stays
    /// usable.
    pub fn add_values<'a>(&self, values: impl IntoIterator<Item = &'a MaskedValue>) {
        let mut set = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let count = set.values.len();
        for value in values {
            if !set.values.contains(value) {
                set.values.push(value.clone());
            }
        }
        if set.values.len() > count {
            set.rebuild_replacements();
        }
    }

    /// Whether anything is masked with [`VALUE_MASK`](Self::VALUE_MASK).
    pub fn has_masked_values(&self) -> bool {
        !self.0.read().unwrap_or_else(PoisonError::into_inner).values.is_empty()
    }

    fn replacements(&self) -> Arc<[Replacement]> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).replacements.clone()
    }

    /// Whether `bytes` hold a key.
    pub fn has_key_in(&self, bytes: &[u8]) -> bool {
        let set = self.0.read().unwrap_or_else(PoisonError::into_inner);
        set.keys().any(|key| bytes.contains_str(key))
    }

    /// Masks every secret in `text`.
    pub fn mask(&self, text: &mut String) {
        for Replacement { text: secret, mask } in &*self.replacements() {
            if text.contains(secret) {
                *text = text.replace(secret, mask);
            }
        }
    }

    /// Masks every secret in `bytes`, which need not be UTF-8.
    pub fn masked_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut masked = Cow::from(bytes);
        for Replacement { text: secret, mask } in &*self.replacements() {
            if masked.contains_str(secret) {
                masked = masked.replace(secret, mask).into();
            }
        }
        masked
    }

    /// Masks every secret in the strings of `value`.
    pub fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_json(field)),
            _ => {}
        }
    }

    /// Masks the `pending` bytes of a stream and passes them to `emit`. A suffix that may be the
    /// start of a secret stays in `pending` until more bytes arrive.
    pub fn mask_stream(&self, pending: &mut Vec<u8>, emit: impl FnOnce(&[u8])) {
        let masked = self.masked_bytes(pending);
        let replacements = self.replacements();
        let secrets = replacements.iter().map(|replacement| replacement.text.as_bytes());
        let prefixes = secrets.flat_map(|secret| (1..secret.len()).map(|end| &secret[..end]));
        let held_len = prefixes.filter(|prefix| masked.ends_with(prefix)).map(<[u8]>::len).max();

        let (ready, held) = masked.split_at(masked.len() - held_len.unwrap_or(0));
        emit(ready);
        let held = held.to_vec();
        pending.clear();
        pending.extend(held);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_masked_wherever_its_stream_is_split() {
        let secrets = Secrets::new(["sk-sk-0123456789", "short"]);
        let text = b"short sk-sk-sk-0123456789\xff sk-sk-0123456789 sk-";
        for size in 1..text.len() {
            let mut pending = Vec::new();
            let mut passed = Vec::new();
            for chunk in text.chunks(size) {
                pending.extend(chunk);
                secrets.mask_stream(&mut pending, |bytes| passed.extend(bytes));
            }
            assert_eq!([passed, pending].concat(), b"short sk-[key]\xff [key] sk-");
        }
    }
}
