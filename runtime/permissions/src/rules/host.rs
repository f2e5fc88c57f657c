//! Rules about hosts and sockets.

use std::path::Path;

use wildmatch::WildMatch;

use crate::real_path;

/// The names of this machine's loopback address. A rule for one is a rule for all.
const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

/// `pattern` is in lower case, and may have a port and `*`.
pub(crate) fn covers(pattern: &str, host: &str, port: u16) -> bool {
    let pattern = WildMatch::new(pattern);
    let host = host.trim_end_matches('.');
    let names = if LOOPBACK_NAMES.contains(&host) { &LOOPBACK_NAMES[..] } else { &[host] };
    names.iter().any(|name| pattern.matches(name) || pattern.matches(&format!("{name}:{port}")))
}

/// What a `Network` rule is about.
#[derive(Clone, Debug)]
pub(super) enum NetworkPattern {
    AllHosts,
    Host(String),
    Socket(String),
}

impl NetworkPattern {
    /// `home` is the user's.
    pub(super) fn new(text: Option<&str>, home: Option<&Path>) -> Self {
        let Some(text) = text else { return Self::AllHosts };
        let Some(path) = text.strip_prefix("unix:") else { return Self::Host(text.to_lowercase()) };
        match path.strip_prefix("~/").zip(home) {
            Some((rest, home)) => Self::Socket(home.join(rest).to_string_lossy().into()),
            None => Self::Socket(path.into()),
        }
    }

    pub(super) fn covers_host(&self, host: &str, port: u16) -> bool {
        match self {
            Self::AllHosts => true,
            Self::Host(pattern) => covers(pattern, host, port),
            Self::Socket(_) => false,
        }
    }

    /// `path` has its links resolved, and the pattern may not, as in `/var/run/docker.sock`. A socket
    /// often gives all of the user's rights, so `Network(*)` covers one only if it `restricts`.
    pub(super) fn covers_socket(&self, path: &Path, restricts: bool) -> bool {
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
