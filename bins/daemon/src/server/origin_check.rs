//! Keeps other sites' pages away from the port.

use hyper::HeaderMap;
use hyper::header::{HOST, ORIGIN};
use url::{Host, Origin, Url};

const BAD_HOST: &str = "The Host must be localhost, an IP address, or that of an --allow-origin.";
const BAD_ORIGIN: &str = "This Origin is not allowed; see `troupe daemon start --allow-origin`.";

pub(super) struct OriginCheck {
    /// The origins that are allowed besides the daemon's own.
    allowed: Vec<Origin>,
}

impl OriginCheck {
    pub(super) fn new(allowed: Vec<Origin>) -> Self {
        Self { allowed }
    }

    /// Checks a request's `Host` and `Origin` headers. The error is the text of the refusal.
    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), &'static str> {
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header(HOST).ok_or(BAD_HOST)?;
        let own_url = Url::parse(&format!("http://{host}")).or(Err(BAD_HOST))?;
        if !own_url.host().is_some_and(|host| self.allows_host(&host)) {
            return Err(BAD_HOST);
        }

        let Some(origin) = header(ORIGIN) else { return Ok(()) };
        let origin = Url::parse(origin).or(Err(BAD_ORIGIN))?.origin();
        if origin != own_url.origin() && !self.allowed.contains(&origin) {
            return Err(BAD_ORIGIN);
        }
        Ok(())
    }

    /// An attacker may have pointed any other name at this machine (DNS rebinding). The port is not
    /// compared, because a tunnel changes it.
    fn allows_host(&self, host: &Host<&str>) -> bool {
        let Host::Domain(name) = *host else { return true };
        let has_name = |origin: &Origin| matches!(origin, Origin::Tuple(_, Host::Domain(domain), _) if domain == name);
        name == "localhost" || self.allowed.iter().any(has_name)
    }
}
