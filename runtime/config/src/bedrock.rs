//! Parses Bedrock's model ids, such as `us.anthropic.claude-haiku-4-5-20251001-v1:0`.

/// Returns the vendor's own name for the model, and the factor on the vendor's prices.
pub(super) fn parse_model_id(id: &str) -> Option<(&str, f64)> {
    let split = |vendor| id.split_once(vendor).map(|(scope, model)| (scope, vendor, model));
    let (scope, vendor, model) = split("anthropic.").or_else(|| split("openai."))?;

    let is_revision = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    let name = match model.rsplit_once("-v") {
        Some((name, revision)) if is_revision(revision) => name,
        _ => model,
    };
    let price_factor = match (scope, vendor) {
        ("global.", _) | ("", "anthropic.") => 1.0,
        ("us-gov.", _) => 1.2,
        // Requests stay within one geography or region.
        _ => 1.1,
    };
    Some((name, price_factor))
}
