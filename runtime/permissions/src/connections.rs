//! Judging a connection that a command makes to what lies outside its sandbox.

use std::net::IpAddr;

use troupe_core::config::NetworkMode;
use troupe_process::Destination;

use crate::address;
use crate::judge::{Hearing, Weight};
use crate::rules::Subject;

/// Packages are served over HTTP and HTTPS.
const DOWNLOAD_PORTS: [u16; 2] = [80, 443];

pub(crate) fn hear(
    hearing: &mut Hearing<'_>,
    destination: &Destination,
    addresses: &[IpAddr],
    is_download: bool,
) {
    let name = || format!("connecting to {destination}");
    let surroundings = &hearing.judge.places.surroundings;
    let subject = match destination {
        Destination::Host { host, port } => Subject::Connection(host, *port),
        Destination::UnixSocket(path)
            if path.starts_with(&surroundings.troupe_home)
                && hearing.judge.places.concealment(path).is_some() =>
        {
            return hearing.find(
                Weight::Denied,
                "confinement".into(),
                &name,
                "could start agents with more rights",
            );
        }
        Destination::UnixSocket(path) => Subject::UnixSocket(path),
    };
    hearing.restrict(subject, &name);
    let mut may_download = is_download && surroundings.network == NetworkMode::Packages;
    if let Destination::Host { host, port } = destination {
        for address in addresses {
            let written =
                if address.is_ipv6() { format!("[{address}]") } else { address.to_string() };
            hearing.restrict(Subject::Connection(&written, *port), &name);
        }
        may_download = may_download
            && (surroundings.is_mirror(host, *port) || is_public_site(host, *port, addresses));
    }
    match hearing.allowance(subject) {
        Some(rule) => hearing.find(Weight::Allowed, rule.name(), &name, ""),
        None if surroundings.network == NetworkMode::Open => {
            hearing.find(Weight::Allowed, "confinement.network open".into(), &name, "")
        }
        None if may_download && matches!(destination, Destination::Host { .. }) => {
            hearing.find(Weight::Allowed, "confinement.network packages".into(), &name, "");
        }
        None => {
            let complaint =
                format!("is not allowed; the rule Network({destination}) would allow it");
            hearing.find(Weight::Asked, "confinement.network".into(), &name, &complaint);
        }
    }
}

/// `addresses` are none before the look-up, and where only the user's proxy can look names up.
fn is_public_site(host: &str, port: u16, addresses: &[IpAddr]) -> bool {
    let literal = host.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    DOWNLOAD_PORTS.contains(&port)
        && (literal.is_some() || host.trim_end_matches('.').contains('.'))
        && literal
            .iter()
            .chain(addresses)
            .all(|address| address::is_for_downloads(*address, literal.is_none()))
}
