//! Chooses the proxy for a URL, and diagnoses failures of proxies and certificates.

use std::error::Error;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

/// The environment variables that name additional root certificates.
pub const ROOT_CERTIFICATE_VARIABLES: [&str; 4] =
    ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE"];

/// This entry in `NO_PROXY` sends even loopback traffic through the proxy, as in Chrome.
const PROXY_LOOPBACK: &str = "<-loopback>";

/// The proxy settings of one environment.
#[derive(Clone, Default)]
pub struct Proxies {
    http: Option<Result<Proxy, InvalidProxy>>,
    https: Option<Result<Proxy, InvalidProxy>>,
    no_proxy: Vec<String>,
}

/// A proxy server. `Display` leaves out its credentials.
#[derive(Clone)]
pub struct Proxy {
    variable: &'static str,
    url: Url,
}

/// A proxy variable with an invalid value. The value may hold a password, so it is not shown.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "{0} is not a proxy's URL; write it as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with \
     any of `#/?%` in the password percent-encoded"
)]
pub struct InvalidProxy(&'static str);

/// Why a connection could not be made.
#[derive(Debug)]
#[non_exhaustive]
pub struct ConnectDiagnosis {
    /// The cause and the fix.
    pub message: String,
    /// Whether a retry cannot help.
    pub is_permanent: bool,
}

impl Proxies {
    /// Reads the standard proxy variables through `read_variable`.
    pub fn from_env<'a>(read_variable: impl Fn(&str) -> Option<&'a str>) -> Self {
        let first_set = |names: &[&'static str]| {
            names.iter().find_map(|&name| {
                let value = read_variable(name)?.trim();
                (!value.is_empty()).then_some((name, value))
            })
        };
        let read_proxy = |upper_case, lower_case| {
            let (variable, value) = first_set(&[upper_case, lower_case, "ALL_PROXY", "all_proxy"])?;
            Some(Proxy::parse(variable, value))
        };

        let no_proxy = first_set(&["NO_PROXY", "no_proxy"]).map_or("", |(_, value)| value);
        let entries = no_proxy.split([',', ';', ' ']).filter(|entry| !entry.is_empty());
        Self {
            http: read_proxy("HTTP_PROXY", "http_proxy"),
            https: read_proxy("HTTPS_PROXY", "https_proxy"),
            no_proxy: entries.map(str::to_lowercase).collect(),
        }
    }

    /// Returns the proxies that are set, with the proxy for `https` first.
    pub fn all(&self) -> Result<Vec<&Proxy>, InvalidProxy> {
        let settings = self.https.iter().chain(&self.http);
        settings.map(|setting| setting.as_ref().map_err(|error| *error)).collect()
    }

    /// Returns the proxy that `url` goes through, if any.
    pub fn proxy_for(&self, url: &Url) -> Result<Option<&Proxy>, InvalidProxy> {
        let setting = if url.scheme() == "https" { &self.https } else { &self.http };
        match setting {
            None => Ok(None),
            Some(_) if self.bypasses_proxy(url) => Ok(None),
            Some(Ok(proxy)) => Ok(Some(proxy)),
            Some(Err(error)) => Err(*error),
        }
    }

    /// Explains a failure to connect to `url`, if a proxy or a certificate caused it.
    pub fn diagnose(&self, url: &Url, error: &(dyn Error + 'static)) -> Option<ConnectDiagnosis> {
        let causes = std::iter::successors(Some(error), |&cause| cause.source());
        let root_cause = causes.last()?.to_string();
        let proxy = self.proxy_for(url).ok().flatten();
        if root_cause.contains("certificate") {
            let message = explain_certificate_error(&root_cause, proxy);
            return Some(ConnectDiagnosis { message, is_permanent: true });
        }

        let proxy = proxy?;
        if root_cause.contains("authorization required") {
            return Some(ConnectDiagnosis {
                message: proxy.authentication_message(),
                is_permanent: true,
            });
        }

        let problem = if root_cause.ends_with("unsuccessful") {
            "would not connect to it".into()
        } else {
            format!("failed: {root_cause}")
        };
        let message =
            format!("{proxy} {problem}. Check that variable, or list the host in NO_PROXY");
        Some(ConnectDiagnosis { message, is_permanent: false })
    }

    fn bypasses_proxy(&self, url: &Url) -> bool {
        let name = url.host_str().unwrap_or_default().trim_end_matches('.');
        let address = match url.host() {
            Some(Host::Ipv4(address)) => Some(IpAddr::from(address)),
            Some(Host::Ipv6(address)) => Some(address.to_canonical()),
            _ => None,
        };
        let is_loopback = name == "localhost"
            || address.is_some_and(|address| address.is_loopback() || address.is_unspecified());
        let proxies_loopback = self.no_proxy.iter().any(|entry| entry == PROXY_LOOPBACK);
        if (is_loopback && !proxies_loopback) || address.is_some_and(is_link_local) {
            return true;
        }

        let port = url.port_or_known_default().map(|port| format!(":{port}")).unwrap_or_default();
        let matches = |entry: &str| no_proxy_entry_matches(entry, name, address);
        self.no_proxy
            .iter()
            .any(|entry| matches(entry) || entry.strip_suffix(&port).is_some_and(matches))
    }
}

/// An entry is `*`, an address, a network, or a domain with all its subdomains.
fn no_proxy_entry_matches(entry: &str, name: &str, address: Option<IpAddr>) -> bool {
    if entry == "*" {
        return true;
    }

    let unbracketed = entry.trim_matches(['[', ']']);
    let network = unbracketed.parse().or_else(|_| unbracketed.parse::<IpAddr>().map(IpNet::from));
    if let (Ok(network), Some(address)) = (network, address) {
        return network.contains(&address);
    }

    let domain = entry.trim_start_matches(['*', '.']).trim_end_matches('.');
    name.strip_suffix(domain).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
}

/// Cloud machines get their credentials from a link-local address, which would name a different
/// host if a proxy connected to it.
fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || address.segments().starts_with(&[0xfd00, 0xec2])
        }
    }
}

fn explain_certificate_error(cause: &str, proxy: Option<&Proxy>) -> String {
    let fix = match proxy {
        _ if cause.contains("expired") || cause.contains("not valid yet") => {
            "Check this machine's clock".into()
        }
        _ if cause.contains("not valid for name") => "Check the host's name".into(),
        Some(proxy) => format!(
            "If {proxy} inspects TLS, set NODE_EXTRA_CA_CERTS to a file with its root certificate"
        ),
        None => "If your network has a root certificate of its own, set NODE_EXTRA_CA_CERTS to a \
                 file with it"
            .to_owned(),
    };
    format!("its certificate is not trusted ({cause}). {fix}")
}

impl Proxy {
    fn parse(variable: &'static str, value: &str) -> Result<Self, InvalidProxy> {
        let url = match value.split_once("://") {
            None => Url::parse(&format!("http://{value}")),
            // GNOME writes SOCKS proxies in this form.
            Some(("socks", rest)) => Url::parse(&format!("socks5h://{rest}")),
            Some(_) => Url::parse(value),
        };
        let is_proxy = |url: &Url| {
            ["http", "https", "socks4", "socks4a", "socks5", "socks5h"].contains(&url.scheme())
                && url.has_host()
                // An `@` after the host ends a password that was not encoded.
                && !url[url::Position::BeforePath..].contains('@')
        };
        match url {
            Ok(url) if is_proxy(&url) => Ok(Self { variable, url }),
            _ => Err(InvalidProxy(variable)),
        }
    }

    /// Returns the proxy's URL, with any credentials.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Returns the message for a proxy that answers 407.
    pub fn authentication_message(&self) -> String {
        let how = if self.url.username().is_empty() { "wants a" } else { "refused the" };
        format!("{self} {how} user and password. Give them as http://USER:PASSWORD@HOST:PORT")
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = &self.url[url::Position::BeforeHost..url::Position::AfterPort];
        write!(f, "the proxy {place} ({})", self.variable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(env: &[(&str, &'static str)], url: &str) -> Result<Option<String>, String> {
        let proxies = Proxies::from_env(|name| Some(env.iter().find(|(key, _)| *key == name)?.1));
        match proxies.proxy_for(&url.parse().unwrap()) {
            Ok(proxy) => Ok(proxy.map(|proxy| proxy.url.to_string())),
            Err(error) => Err(error.to_string()),
        }
    }

    #[test]
    fn each_scheme_has_its_variable_in_either_case_and_all_proxy_is_the_last_resort() {
        let env = [("HTTPS_PROXY", " "), ("https_proxy", "a:1"), ("all_proxy", "socks://b:2")];
        assert_eq!(route(&env, "https://x.test"), Ok(Some("http://a:1/".into())));
        assert_eq!(route(&env, "http://x.test"), Ok(Some("socks5h://b:2".into())));
        assert_eq!(route(&[("HTTP_PROXY", "a:1")], "https://x.test"), Ok(None));
    }

    #[test]
    fn no_proxy_takes_every_usual_form_and_local_addresses_need_no_entry() {
        let list =
            "a.test, .b.test,*.C.test;d.test:8443 10.0.0.0/8,11.0.0.1,12.0.0.1:8443,[2600::1]";
        let env = [("ALL_PROXY", "p:1"), ("no_proxy", list)];
        let direct = "a.test x.a.test a.test. b.test x.b.test x.c.test d.test:8443 10.9.9.9 11.0.0.1 \
                      12.0.0.1:8443 [2600::1] localhost 127.0.0.9 [::1] 0.0.0.0 169.254.0.1 [fe80::1]";
        let proxied = "xa.test a.test.x d.test d.test:443 11.0.0.11 111.0.0.1 12.0.0.1 [2600::2]";
        for (hosts, expected) in [(direct, false), (proxied, true)] {
            for host in hosts.split_whitespace() {
                let route = route(&env, &format!("https://{host}/")).unwrap();
                assert_eq!(route.is_some(), expected, "{host}");
            }
        }
        assert_eq!(route(&[("ALL_PROXY", "p:1"), ("NO_PROXY", "*")], "http://11.0.0.1"), Ok(None));
    }

    #[test]
    fn a_malformed_proxy_is_an_error_where_it_applies_and_its_password_is_not_shown() {
        for value in ["ftp://p", "http://me:hunter#2@p:1", "http://me:12/hunter@p:1", "http://"] {
            let error = route(&[("https_proxy", value)], "https://x.test").unwrap_err();
            assert!(error.starts_with("https_proxy is not") && !error.contains("hunter"));
            assert_eq!(route(&[("https_proxy", value)], "https://localhost"), Ok(None));
        }
    }
}
