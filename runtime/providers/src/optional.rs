//! What a request asks for and can do without.
//!
//! Nothing tells in advance whether an account may have GPT's reasoning summary, or whether a gateway
//! knows `eager_input_streaming`. So every request is encoded with its API's optional feature, and
//! once a server has refused that, it is cut out of the bytes that are sent there.

use bstr::ByteSlice;
use troupe_core::model::Api;

/// What Bedrock's runtime endpoint takes in place of `eager_input_streaming`.
pub(crate) const EAGER_INPUT_BETA: &str = "fine-grained-tool-streaming-2025-05-14";

/// `body` without the optional feature of `api`, if it has that.
///
/// No text in a conversation can match these bytes, since its quotation marks are escaped.
pub(crate) fn removed_from(api: Api, body: &[u8]) -> Option<Vec<u8>> {
    let shorter = match api {
        Api::Messages => body.replace(r#"{"eager_input_streaming":true,"name":"#, r#"{"name":"#),
        Api::Responses => body.replacen(r#""reasoning":{"summary":"auto","#, r#""reasoning":{"#, 1),
        Api::Chat => return None,
    };
    (shorter.len() < body.len()).then_some(shorter)
}
