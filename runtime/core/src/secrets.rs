//! Keeping providers' keys and the user's other secrets out of what is stored and shown.

use std::borrow::Cow;
use std::sync::{Arc, PoisonError, RwLock};

use bstr::ByteSlice;
use serde_json::Value;

/// Anything shorter is a placeholder, such as `not-needed`, and may well be part of honest text.
const SHORTEST: usize = 12;

/// Temporary credentials are replaced every so often, and the oldest are then of no use to anyone.
const MOST_LEARNED: usize = 16;

/// Text that must not be passed on. What one clone learns, all know.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Known>>);

/// A secret of the user's that is no provider's key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MaskedValue {
    /// It is masked only where this text comes right before it.
    pub before: String,
    /// The secret, on one line.
    pub secret: String,
}

#[derive(Default)]
struct Known {
    /// The longest first, since one may be the start of another.
    all: Arc<[Replacement]>,
    given: Vec<String>,
    learned: Vec<String>,
    values: Vec<MaskedValue>,
}

struct Replacement {
    text: String,
    mask: String,
}

impl Known {
    fn keys(&self) -> impl Iterator<Item = &String> {
        self.given.iter().chain(&self.learned)
    }

    fn join(&mut self) {
        let keys =
            self.keys().map(|key| Replacement { text: key.clone(), mask: Secrets::MASK.into() });
        let values = self.values.iter().map(|MaskedValue { before, secret }| Replacement {
            text: format!("{before}{secret}"),
            mask: format!("{before}{}", Secrets::VALUE_MASK),
        });
        let mut all = Vec::from_iter(keys.chain(values));
        all.sort_by_key(|replacement| std::cmp::Reverse(replacement.text.len()));
        self.all = all.into();
    }
}

fn long_enough<'a>(values: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = String> {
    values.into_iter().map(str::trim).filter(|it| it.len() >= SHORTEST).map(str::to_owned)
}

impl Secrets {
    /// What takes the place of a key.
    pub const MASK: &str = "[key]";
    /// What takes the place of another secret. Unlike `[key]` it is no part of ordinary code, so a
    /// call that would write it can be refused.
    pub const VALUE_MASK: &str = "[masked secret]";

    /// Those of `values` that are long enough to be secrets.
    pub fn new<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let mut known = Known { given: long_enough(values).collect(), ..Known::default() };
        known.join();
        Self(Arc::new(known.into()))
    }

    /// Adds credentials that were fetched after the start.
    pub fn learn<'a>(&self, values: impl IntoIterator<Item = &'a str>) {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        for value in long_enough(values) {
            known.learned.retain(|it| *it != value);
            known.learned.insert(0, value);
        }
        known.learned.truncate(MOST_LEARNED);
        known.join();
    }

    /// Adds secrets for good, however many others are learned.
    pub fn add<'a>(&self, values: impl IntoIterator<Item = &'a str>) {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        for value in long_enough(values) {
            if !known.given.contains(&value) {
                known.given.push(value);
                known.join();
            }
        }
    }

    /// Adds secrets that are masked, but do not make a file that holds them untouchable.
    pub fn add_values<'a>(&self, values: impl IntoIterator<Item = &'a MaskedValue>) {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let count = known.values.len();
        for value in values {
            if !known.values.contains(value) {
                known.values.push(value.clone());
            }
        }
        if known.values.len() > count {
            known.join();
        }
    }

    /// Whether anything is masked with [`VALUE_MASK`](Self::VALUE_MASK).
    pub fn has_masked_values(&self) -> bool {
        !self.0.read().unwrap_or_else(PoisonError::into_inner).values.is_empty()
    }

    fn all(&self) -> Arc<[Replacement]> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).all.clone()
    }

    /// Whether `bytes` hold a key.
    pub fn are_in(&self, bytes: &[u8]) -> bool {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        known.keys().any(|key| bytes.contains_str(key))
    }

    /// Masks each one in `text`.
    pub fn mask(&self, text: &mut String) {
        for Replacement { text: secret, mask } in &*self.all() {
            if text.contains(secret) {
                *text = text.replace(secret, mask);
            }
        }
    }

    /// The same for text in any encoding.
    pub fn masked_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut masked = Cow::from(bytes);
        for Replacement { text: secret, mask } in &*self.all() {
            if masked.contains_str(secret) {
                masked = masked.replace(secret, mask).into();
            }
        }
        masked
    }

    /// Masks each one in the strings of `value`.
    pub fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|it| self.mask_json(it)),
            Value::Object(fields) => fields.values_mut().for_each(|it| self.mask_json(it)),
            _ => {}
        }
    }

    /// Masks a stream. Gives `pending` to `pass`, but for any end that may be the start of a secret,
    /// which stays for more to be added to it.
    pub fn mask_stream(&self, pending: &mut Vec<u8>, pass: impl FnOnce(&[u8])) {
        let masked = self.masked_bytes(pending);
        let all = self.all();
        let texts = all.iter().map(|replacement| replacement.text.as_bytes());
        let starts = texts.flat_map(|text| (1..text.len()).map(|end| &text[..end]));
        let held = starts.filter(|start| masked.ends_with(start)).map(<[u8]>::len).max();
        let (whole, rest) = masked.split_at(masked.len() - held.unwrap_or(0));
        pass(whole);
        let rest = rest.to_vec();
        pending.clear();
        pending.extend(rest);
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
            let (mut pending, mut passed) = (Vec::new(), Vec::new());
            for chunk in text.chunks(size) {
                pending.extend(chunk);
                secrets.mask_stream(&mut pending, |bytes| passed.extend(bytes));
            }
            assert_eq!([passed, pending].concat(), b"short sk-[key]\xff [key] sk-");
        }
    }
}
