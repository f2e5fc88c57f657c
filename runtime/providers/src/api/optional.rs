//! Request features that can be dropped if a server rejects them.
//!
//! There is no way to know in advance whether an account may have GPT's reasoning summary, or
//! whether a gateway supports `eager_input_streaming`. So every request is encoded with its API's
//! optional feature, which is removed from the encoded bytes once the server has rejected it.

use bstr::ByteSlice;
use troupe_core::model::Api;

/// What Bedrock's runtime endpoint takes in place of `eager_input_streaming`.
pub(crate) const EAGER_INPUT_BETA: &str = "fine-grained-tool-streaming-2025-05-14";

/// Returns `body` without the optional feature of `api`, or `None` if it does not use the feature.
///
/// No text in a conversation can match these bytes, since its quotation marks are escaped.
pub(crate) fn remove_feature(api: Api, body: &[u8]) -> Option<Vec<u8>> {
    let shorter = match api {
        Api::Messages => body.replace(r#"{"eager_input_streaming":true,"name":"#, r#"{"name":"#),
        Api::Responses => body.replacen(r#""reasoning":{"summary":"auto","#, r#""reasoning":{"#, 1),
        Api::Chat => return None,
    };
    (shorter.len() < body.len()).then_some(shorter)
}
