//! Identifiers. All of them are stored as short strings.

use std::fmt::{self, Display};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::parse::{ParseError, serde_as_text};

/// The id of a session, which is also the name of its folder in the store.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct SessionId(pub(crate) String);

impl SessionId {
    /// Generates an id. This is the crate's only use of randomness, and no decision calls it.
    pub fn random() -> Self {
        const ALPHABET: &[u8] = b"0123456789abcdefghjkmnpqrstvwxyz";
        Self((0..10).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())])).collect())
    }

    /// Returns the id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A journal store turns its own keys back into ids when it lists its journals.
impl From<String> for SessionId {
    fn from(id: String) -> Self {
        Self(id)
    }
}

impl Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The id of a tool call within its session: `3.1` is the first call of the third response, and
/// `3.1.12` is the twelfth call made by that Script.
///
/// Providers' own ids may be empty or repeat, so they are used only in requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CallId {
    turn: u32,
    index: u32,
    nested: Option<u32>,
}

impl CallId {
    /// Returns the id of the `index`th call of the `turn`th response, both counted from 1.
    pub fn new(turn: u32, index: u32) -> Self {
        Self { turn, index, nested: None }
    }

    /// Returns the id of the `number`th call made by this Script.
    pub fn child(self, number: u32) -> Self {
        Self { nested: Some(number), ..self }
    }

    /// Returns the Script that made this call, or `None` if the model made it.
    pub fn parent(self) -> Option<Self> {
        self.nested.map(|_| Self { nested: None, ..self })
    }

    /// Returns this call's number within its Script.
    pub fn number(self) -> Option<u32> {
        self.nested
    }
}

impl Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.turn, self.index)?;
        match self.nested {
            Some(number) => write!(f, ".{number}"),
            None => Ok(()),
        }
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

/// The id of a background job within its session: `j1`, `j2`, …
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
