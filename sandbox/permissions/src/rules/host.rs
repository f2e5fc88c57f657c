//! Rules about hosts and sockets.

use std::path::Path;

use wildmatch::WildMatch;

use crate::paths::real_path;

/// The names of this machine's loopback address. A rule for one is a rule for all.
const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

/// Whether `pattern` matches a host and port. The pattern is in lower case, and may contain a port
/// and `*`.
pub(crate) fn is_match(pattern: &str, host: &str, port: u16) -> bool {
    let pattern = WildMatch::new(pattern);
    let host = host.trim_end_matches('.');
    let names = if LOOPBACK_NAMES.contains(&host) { &LOOPBACK_NAMES[..] } else { &[host] };
    names.iter().any(|name| pattern.matches(name) || pattern.matches(&format!("{name}:{port}")))
}

/// The target of a `Network` rule.
#[derive(Clone, Debug)]
pub(super) enum NetworkPattern {
    AllHosts,
    Host(String),
    Socket(String),
}

impl NetworkPattern {
    /// `home` is the user's home.
    pub(super) fn new(text: Option<&str>, home: Option<&Path>) -> Self {
        let Some(text) = text else { return Self::AllHosts };
        let Some(path) = text.strip_prefix("unix:") else { return Self::Host(text.to_lowercase()) };
        match path.strip_prefix("~/").zip(home) {
            Some((rest, home)) => Self::Socket(home.join(rest).to_string_lossy().into()),
            None => Self::Socket(path.into()),
        }
    }

    pub(super) fn matches_host(&self, host: &str, port: u16) -> bool {
        match self {
            Self::AllHosts => true,
            Self::Host(pattern) => is_match(pattern, host, port),
            Self::Socket(_) => false,
        }
    }

    /// `path` has its links resolved, but the pattern may not, as in `/var/run/docker.sock`. A
    /// socket often grants all of the user's privileges, so `Network(*)` matches one only in a rule
    /// that `restricts`.
    pub(super) fn matches_socket(&self, path: &Path, restricts: bool) -> bool {
        let matches = |pattern: &str| WildMatch::new(pattern).matches(&path.to_string_lossy());
        match self {
            Self::AllHosts => restricts,
            Self::Host(_) => false,
            Self::Socket(pattern) => {
                let real = real_path(pattern.as_ref()).ok().filter(|_| pattern.starts_with('/'));
                matches(pattern) || real.is_some_and(|real| matches(&real.to_string_lossy()))
            }
        }
    }
}
