//! Compiles every form of a hook's matcher into one regular expression.

use fancy_regex::Regex;
use serde::{Deserialize, Serialize};

use super::SettingsFormat;

/// The names that a hook runs for. Claude Code's matchers are JavaScript regular expressions, so
/// look-arounds are supported.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HookMatcher(Regex);

impl HookMatcher {
    /// Parses a matcher. Returns `None` for a matcher that matches every name.
    pub fn parse(
        text: &str,
        written_for: SettingsFormat,
    ) -> Result<Option<Self>, Box<fancy_regex::Error>> {
        let text = text.trim();
        if ["", "*"].contains(&text) {
            return Ok(None);
        }
        let is_list = text.chars().all(|char| char.is_alphanumeric() || "_- ,|".contains(char));
        let has_own_anchor = text.starts_with('^') || text.ends_with('$');
        let pattern = if is_list {
            let names = Vec::from_iter(text.split([',', '|']).map(str::trim));
            format!("^(?:{})$", names.join("|"))
        } else if written_for == SettingsFormat::Claude || has_own_anchor {
            text.into()
        } else {
            format!("^(?:{text})$")
        };
        pattern.try_into().map(Some)
    }

    pub(super) fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// An expression that takes too long counts as matching, so that a guard is never skipped.
    pub(super) fn is_match(&self, name: &str) -> bool {
        self.0.is_match(name).unwrap_or(true)
    }
}

impl PartialEq for HookMatcher {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl TryFrom<String> for HookMatcher {
    type Error = Box<fancy_regex::Error>;

    fn try_from(pattern: String) -> Result<Self, Self::Error> {
        Ok(Self(Regex::new(&pattern)?))
    }
}

impl From<HookMatcher> for String {
    fn from(matcher: HookMatcher) -> Self {
        matcher.as_str().into()
    }
}
