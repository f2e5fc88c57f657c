//! What Bedrock's id for a model says of it, as in `us.anthropic.claude-haiku-4-5-20251001-v1:0`.

/// The maker's own name for the model, and the factor on the maker's prices.
pub(super) fn decode(id: &str) -> Option<(&str, f64)> {
    let split = |maker| id.split_once(maker).map(|(scope, model)| (scope, maker, model));
    let (scope, maker, model) = split("anthropic.").or_else(|| split("openai."))?;
    let is_revision = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    let unrevised = model.rsplit_once("-v").filter(|(_, rest)| is_revision(rest));
    let factor = match (scope, maker) {
        ("global.", _) | ("", "anthropic.") => 1.0,
        ("us-gov.", _) => 1.2,
        // Kept within one geography or region.
        _ => 1.1,
    };
    Some((unrevised.map_or(model, |(name, _)| name), factor))
}
