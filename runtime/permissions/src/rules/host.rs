//! Rules about hosts.

use wildmatch::WildMatch;

/// `pattern` is in lower case, and may have a port and `*`.
pub(super) fn covers(pattern: &str, host: &str, port: u16) -> bool {
    let (pattern, host) = (WildMatch::new(pattern), host.trim_end_matches('.'));
    pattern.matches(host) || pattern.matches(&format!("{host}:{port}"))
}
