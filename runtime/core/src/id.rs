//! Identifiers. All of them are stored as short strings.

use std::fmt::{self, Display};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ParseError;

/// Stores a type as the text that its `Display` and `FromStr` agree on.
macro_rules! serde_as_text {
    ($type:ty $(, $words:expr)?) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string" $(, "enum": $words)?})
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;

/// Names a session, and its folder in the store.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct SessionId(pub(crate) String);

impl SessionId {
    /// A new id.
    pub fn random() -> Self {
        const ALPHABET: &[u8] = b"0123456789abcdefghjkmnpqrstvwxyz";
        Self((0..10).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())])).collect())
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Where a tool call stands in its session: `3.1` is the first call of the third response, and
/// `3.1.12` the twelfth call made by that Script.
///
/// Providers' own ids may be empty or repeat, so they matter only on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CallId {
    turn: u32,
    index: u32,
    nested: Option<u32>,
}

impl CallId {
    /// The `index`th call of the `turn`th response, both counted from 1.
    pub fn new(turn: u32, index: u32) -> Self {
        Self { turn, index, nested: None }
    }

    /// The `number`th call made by this Script.
    pub fn child(self, number: u32) -> Self {
        Self { nested: Some(number), ..self }
    }

    /// The Script that made this call, unless the model made it.
    pub fn parent(self) -> Option<Self> {
        self.nested.map(|_| Self { nested: None, ..self })
    }

    /// This call's number within its Script.
    pub fn number(self) -> Option<u32> {
        self.nested
    }
}

impl Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.turn, self.index)?;
        self.nested.map_or(Ok(()), |number| write!(f, ".{number}"))
    }
}

impl FromStr for CallId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>().as_deref() {
            Ok(&[turn, index]) => Ok(Self::new(turn, index)),
            Ok(&[turn, index, number]) => Ok(Self::new(turn, index).child(number)),
            _ => Err(ParseError::new(text, "a call id such as 3.1")),
        }
    }
}
serde_as_text!(CallId);

/// Names a job within its session: `j1`, `j2`, …
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct JobId(pub(crate) u32);

impl Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "j{}", self.0)
    }
}

impl FromStr for JobId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let number = text.strip_prefix('j').and_then(|number| number.parse().ok());
        number.map(Self).ok_or_else(|| ParseError::new(text, "a job id such as j1"))
    }
}
serde_as_text!(JobId);

/// A BLAKE3 hash of some content. It names blobs, and tells whether a file has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest(blake3::Hash);

impl Digest {
    /// Hashes `content`.
    pub fn of(content: impl AsRef<[u8]>) -> Self {
        Self(blake3::hash(content.as_ref()))
    }
}

impl Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Digest {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.parse().map(Self).map_err(|_| ParseError::new(text, "64 hexadecimal digits"))
    }
}
serde_as_text!(Digest);
