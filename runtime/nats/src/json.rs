//! The JSON encoding of messages.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Result, cannot};

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(cannot("take a message"))
}

pub(crate) fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(cannot("give a message that this Troupe can read"))
}
