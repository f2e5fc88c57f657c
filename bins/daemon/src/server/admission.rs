//! Keeping other sites' pages away from the port.

use hyper::HeaderMap;
use hyper::header::{HOST, ORIGIN};
use url::{Host, Origin, Url};

pub(super) struct Admission {
    origins: Vec<Origin>,
}

impl Admission {
    pub(super) fn new(origins: Vec<Origin>) -> Self {
        Self { origins }
    }

    /// Says why not.
    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), &'static str> {
        let text = |name| headers.get(name).map(|it| it.to_str().unwrap_or_default());
        let own = text(HOST).and_then(|host| Url::parse(&format!("http://{host}")).ok());
        // Any other name may be one that a stranger has pointed at this machine. The port is not
        // compared, since a tunnel changes it.
        let own = own.filter(|url| match url.host() {
            Some(Host::Domain(name)) => name == "localhost" || self.knows(name),
            address => address.is_some(),
        });
        let own =
            own.ok_or("The Host must be localhost, an IP address, or that of an --allow-origin.")?;
        let Some(origin) = text(ORIGIN) else { return Ok(()) };
        match Url::parse(origin).map(|url| url.origin()) {
            Ok(origin) if origin == own.origin() || self.origins.contains(&origin) => Ok(()),
            _ => Err("This Origin is not allowed; see `troupe daemon start --allow-origin`."),
        }
    }

    fn knows(&self, name: &str) -> bool {
        let has_it =
            |it: &Origin| matches!(it, Origin::Tuple(_, Host::Domain(it), _) if it == name);
        self.origins.iter().any(has_it)
    }
}
