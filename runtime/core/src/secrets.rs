//! Keeping providers' keys out of what is stored and shown.

use std::borrow::Cow;
use std::sync::Arc;

use bstr::ByteSlice;
use serde_json::Value;

/// Anything shorter is a placeholder, such as `not-needed`, and may well be part of honest text.
const SHORTEST: usize = 12;

/// Text that must not be passed on.
#[derive(Clone, Default)]
pub struct Secrets(Arc<[String]>);

impl Secrets {
    /// What takes the place of one.
    pub const MASK: &str = "[key]";

    /// Those of `values` that are long enough to be secrets.
    pub fn new<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let long = values.into_iter().map(str::trim).filter(|it| it.len() >= SHORTEST);
        let mut values = Vec::from_iter(long.map(str::to_owned));
        // One may be the start of another.
        values.sort_by_key(|it| std::cmp::Reverse(it.len()));
        Self(values.into())
    }

    /// Whether `bytes` hold one.
    pub fn are_in(&self, bytes: &[u8]) -> bool {
        self.0.iter().any(|secret| bytes.contains_str(secret))
    }

    /// Masks each one in `text`.
    pub fn mask(&self, text: &mut String) {
        for secret in &*self.0 {
            if text.contains(secret) {
                *text = text.replace(secret, Self::MASK);
            }
        }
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
        let mut masked = Cow::from(&pending[..]);
        for secret in &*self.0 {
            if masked.contains_str(secret) {
                masked = masked.replace(secret, Self::MASK).into();
            }
        }
        let starts = self.0.iter().flat_map(|it| (1..it.len()).map(|end| &it.as_bytes()[..end]));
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
