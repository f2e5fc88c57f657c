//! Checks a connection from a command to something outside its sandbox.

use std::net::IpAddr;

use troupe_core::policy::NetworkMode;
use troupe_process::Destination;

use super::address;
use super::evaluation::{Evaluation, Severity};
use crate::rules::Subject;

/// Packages are served over HTTP and HTTPS.
const DOWNLOAD_PORTS: [u16; 2] = [80, 443];

pub(crate) fn check(
    evaluation: &mut Evaluation<'_>,
    destination: &Destination,
    addresses: &[IpAddr],
    is_download: bool,
) {
    let name = || format!("connecting to {destination}");
    let user_environment = &evaluation.checker.paths.environment;
    let subject = match destination {
        Destination::Host { host, port } => Subject::Connection(host, *port),
        Destination::UnixSocket(path)
            if path.starts_with(&user_environment.troupe_home)
                && evaluation.checker.paths.hidden_reason(path).is_some() =>
        {
            return evaluation.record(
                Severity::Denied,
                "confinement".into(),
                &name,
                "could start agents with more rights",
            );
        }
        Destination::UnixSocket(path) => Subject::UnixSocket(path),
    };

    evaluation.check_restrictions(subject, &name);
    let mut may_download = is_download && user_environment.network == NetworkMode::Packages;
    if let Destination::Host { host, port } = destination {
        for address in addresses {
            let literal =
                if address.is_ipv6() { format!("[{address}]") } else { address.to_string() };
            evaluation.check_restrictions(Subject::Connection(&literal, *port), &name);
        }
        may_download = may_download
            && (user_environment.is_mirror(host, *port) || is_public_site(host, *port, addresses));
    }

    match evaluation.find_allow_rule(subject) {
        Some(rule) => evaluation.record(Severity::Allowed, rule.name(), &name, ""),
        None if user_environment.network == NetworkMode::Open => {
            evaluation.record(Severity::Allowed, "confinement.network open".into(), &name, "")
        }
        None if may_download && matches!(destination, Destination::Host { .. }) => {
            evaluation.record(Severity::Allowed, "confinement.network packages".into(), &name, "");
        }
        None => {
            let explanation =
                format!("is not allowed; the rule Network({destination}) would allow it");
            evaluation.record(Severity::Asked, "confinement.network".into(), &name, &explanation);
        }
    }
}

/// Whether `host` is a public web site. `addresses` is empty before the DNS lookup, and where only
/// the user's proxy can resolve names.
fn is_public_site(host: &str, port: u16, addresses: &[IpAddr]) -> bool {
    let literal = host.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    let is_qualified = literal.is_some() || host.trim_end_matches('.').contains('.');
    let was_looked_up = literal.is_none();
    let mut all_addresses = literal.iter().chain(addresses);
    DOWNLOAD_PORTS.contains(&port)
        && is_qualified
        && all_addresses.all(|address| address::is_download_address(*address, was_looked_up))
}
