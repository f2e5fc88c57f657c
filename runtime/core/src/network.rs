//! Which proxy a URL goes through, and how to tell when a proxy or a certificate is at fault.

use std::error::Error;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

/// The variables that name more root certificates.
pub const ROOT_VARIABLES: [&str; 4] =
    ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE"];

/// In `NO_PROXY`, as in Chrome's list, this has even loopback go through the proxy.
const PROXY_LOOPBACK: &str = "<-loopback>";

/// The proxies of one environment.
#[derive(Clone, Default)]
pub struct Proxies {
    http: Option<Result<Proxy, BadProxy>>,
    https: Option<Result<Proxy, BadProxy>>,
    exempt: Vec<String>,
}

/// A proxy. It is displayed without its credentials.
#[derive(Clone)]
pub struct Proxy {
    variable: &'static str,
    url: Url,
}

/// A variable that does not name a proxy. Its value may hold a password, so it is not repeated.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "{0} is not a proxy's URL; write it as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with \
     any of `#/?%` in the password percent-encoded"
)]
pub struct BadProxy(&'static str);

/// What kept a connection from being made, and the way round it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Obstacle {
    /// The cause and the fix.
    pub message: String,
    /// Whether trying again is of no use.
    pub is_lasting: bool,
}

impl Proxies {
    /// Reads the usual variables through `var`.
    pub fn from_env<'a>(var: impl Fn(&str) -> Option<&'a str>) -> Self {
        let first = |names: &[&'static str]| {
            let set = |name: &&'static str| Some((*name, var(name)?.trim()));
            names.iter().filter_map(set).find(|(_, value)| !value.is_empty())
        };
        let proxy = |[upper, lower]: [&'static str; 2]| {
            first(&[upper, lower, "ALL_PROXY", "all_proxy"])
                .map(|(variable, value)| Proxy::parse(variable, value))
        };
        let exempt = first(&["NO_PROXY", "no_proxy"]).map_or("", |(_, value)| value);
        let exempt = exempt.split([',', ';', ' ']).filter(|entry| !entry.is_empty());
        Self {
            http: proxy(["HTTP_PROXY", "http_proxy"]),
            https: proxy(["HTTPS_PROXY", "https_proxy"]),
            exempt: exempt.map(str::to_lowercase).collect(),
        }
    }

    /// Those that are set, the one for `https` first.
    pub fn all(&self) -> Result<Vec<&Proxy>, BadProxy> {
        self.https.iter().chain(&self.http).map(|it| it.as_ref().map_err(|bad| *bad)).collect()
    }

    /// The one that `url` goes through, if any.
    pub fn route(&self, url: &Url) -> Result<Option<&Proxy>, BadProxy> {
        let proxy = if url.scheme() == "https" { &self.https } else { &self.http };
        let proxy = proxy.as_ref().filter(|_| !self.is_exempt(url));
        proxy.map(|it| it.as_ref().map_err(|bad| *bad)).transpose()
    }

    /// Explains a failure to connect to `url`, if a proxy or a certificate had a part in it.
    pub fn obstacle(&self, url: &Url, error: &(dyn Error + 'static)) -> Option<Obstacle> {
        let said = std::iter::successors(Some(error), |&it| it.source()).last()?.to_string();
        let proxy = self.route(url).ok().flatten();
        let (message, is_lasting) = match proxy {
            _ if said.contains("certificate") => (distrust(&said, proxy), true),
            None => return None,
            Some(proxy) if said.contains("authorization required") => (proxy.wants_login(), true),
            Some(proxy) => {
                let how = match said.ends_with("unsuccessful") {
                    true => "would not connect to it".into(),
                    false => format!("failed: {said}"),
                };
                (format!("{proxy} {how}. Check that variable, or list the host in NO_PROXY"), false)
            }
        };
        Some(Obstacle { message, is_lasting })
    }

    fn is_exempt(&self, url: &Url) -> bool {
        let name = url.host_str().unwrap_or_default().trim_end_matches('.');
        let address = match url.host() {
            Some(Host::Ipv4(address)) => Some(IpAddr::from(address)),
            Some(Host::Ipv6(address)) => Some(address.to_canonical()),
            _ => None,
        };
        let is_loopback = name == "localhost"
            || address.is_some_and(|it| it.is_loopback() || it.is_unspecified());
        let port = url.port_or_known_default().map(|port| format!(":{port}")).unwrap_or_default();
        let covers = |entry: &str| {
            let plain = entry.trim_matches(['[', ']']);
            let net = plain.parse().or_else(|_| plain.parse::<IpAddr>().map(IpNet::from));
            let domain = entry.trim_start_matches(['*', '.']).trim_end_matches('.');
            match (net, address) {
                _ if entry == "*" => true,
                (Ok(net), Some(address)) => net.contains(&address),
                _ => name.strip_suffix(domain).is_some_and(|it| it.is_empty() || it.ends_with('.')),
            }
        };
        is_loopback && !self.exempt.iter().any(|entry| entry == PROXY_LOOPBACK)
            || address.is_some_and(is_on_link)
            || self.exempt.iter().any(|it| covers(it) || it.strip_suffix(&port).is_some_and(covers))
    }
}

/// Such an address, where a cloud's machines get their credentials, means another host to a proxy.
fn is_on_link(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || address.segments().starts_with(&[0xfd00, 0xec2])
        }
    }
}

fn distrust(said: &str, proxy: Option<&Proxy>) -> String {
    let fix = match proxy {
        _ if said.contains("expired") || said.contains("not valid yet") => {
            "Check this machine's clock".into()
        }
        _ if said.contains("not valid for name") => "Check the host's name".into(),
        Some(proxy) => format!(
            "If {proxy} inspects TLS, set NODE_EXTRA_CA_CERTS to a file with its root certificate"
        ),
        None => "If your network has a root certificate of its own, set NODE_EXTRA_CA_CERTS to a \
                 file with it"
            .to_owned(),
    };
    format!("its certificate is not trusted ({said}). {fix}")
}

impl Proxy {
    fn parse(variable: &'static str, value: &str) -> Result<Self, BadProxy> {
        let url = match value.split_once("://") {
            None => Url::parse(&format!("http://{value}")),
            // As GNOME writes it.
            Some(("socks", rest)) => Url::parse(&format!("socks5h://{rest}")),
            Some(_) => Url::parse(value),
        };
        let is_proxy = |url: &Url| {
            ["http", "https", "socks4", "socks4a", "socks5", "socks5h"].contains(&url.scheme())
                && url.has_host()
                // An `@` after the host ends a password that was not encoded.
                && !url[url::Position::BeforePath..].contains('@')
        };
        url.ok().filter(is_proxy).map(|url| Self { variable, url }).ok_or(BadProxy(variable))
    }

    /// Its URL, with any credentials.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// What to say when it answers 407.
    pub fn wants_login(&self) -> String {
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
        let proxies = Proxies::from_env(|name| Some(env.iter().find(|it| it.0 == name)?.1));
        let route = proxies.route(&url.parse().unwrap());
        route.map(|it| it.map(|it| it.url.to_string())).map_err(|bad| bad.to_string())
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
