//! Where requests go, and where they may go without TLS.

use std::net::IpAddr;

use bulkhead_images::Quoted;
use ureq::http::Uri;

use crate::{Error, HUB, variable};

pub const INSECURE_REGISTRIES: &str = "BULKHEAD_INSECURE_REGISTRIES";

/// An absolute HTTP or HTTPS URL, with no user in it.
#[derive(Clone, Debug)]
pub struct Url(Uri);

impl Url {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let uri = text.parse::<Uri>().ok().filter(|uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.host().is_some_and(|host| !host.is_empty())
                && uri.authority().is_some_and(|authority| !authority.as_str().contains('@'))
        });
        // A query may hold a signature.
        let shown = || Quoted::new(text.split('?').next().unwrap_or_default());
        uri.map(Self).ok_or_else(|| Error::BadUrl(shown()))
    }

    pub fn of_registry(registry: &str, is_plain: bool, path: &str) -> Result<Self, Error> {
        let host = if registry == HUB { "registry-1.docker.io" } else { registry };
        Self::parse(&format!("{}://{host}{path}", if is_plain { "http" } else { "https" }))
    }

    /// Follows a `Location`.
    pub fn join(&self, location: &str) -> Result<Self, Error> {
        let (scheme, authority, path) = (self.scheme(), self.authority(), self.0.path());
        let first = location.split(['/', '?']).next().unwrap_or_default();
        Self::parse(&match location {
            _ if first.contains(':') => location.to_owned(),
            _ if location.starts_with("//") => format!("{scheme}:{location}"),
            _ if location.starts_with('/') => format!("{scheme}://{authority}{location}"),
            _ if location.starts_with('?') => format!("{scheme}://{authority}{path}{location}"),
            _ => {
                let folder = path.rsplit_once('/').unwrap_or_default().0;
                format!("{scheme}://{authority}{folder}/{location}")
            }
        })
    }

    pub fn uri(&self) -> &Uri {
        &self.0
    }

    pub fn scheme(&self) -> &str {
        self.0.scheme_str().unwrap_or_default()
    }

    pub fn is_plain(&self) -> bool {
        self.scheme() == "http"
    }

    pub fn authority(&self) -> &str {
        self.0.authority().map_or("", |authority| authority.as_str())
    }

    pub fn host(&self) -> String {
        self.0.host().unwrap_or_default().to_ascii_lowercase()
    }

    pub fn port(&self) -> u16 {
        self.0.port_u16().unwrap_or(if self.is_plain() { 80 } else { 443 })
    }

    /// What two URLs must share to share credentials.
    pub fn origin(&self) -> String {
        format!("{}://{}:{}", self.scheme(), self.host(), self.port())
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.host().trim_matches(['[', ']']).parse().ok()
    }

    pub fn is_loopback(&self) -> bool {
        self.host() == "localhost" || self.address().is_some_and(|address| address.is_loopback())
    }

    /// Whether `entry` is its `HOST`, its `HOST:PORT`, or a range that holds its address.
    pub fn is_named_by(&self, entry: &str) -> bool {
        let in_range =
            |address| entry.parse().is_ok_and(|net: ipnet::IpNet| net.contains(&address));
        entry.eq_ignore_ascii_case(&self.host())
            || entry.eq_ignore_ascii_case(&format!("{}:{}", self.host(), self.port()))
            || self
                .address()
                .is_some_and(|address| entry.parse() == Ok(address) || in_range(address))
    }
}

/// The hosts that one pull may reach without TLS.
pub struct PlainHosts {
    named: String,
    /// A registry that is far away must not be able to point at this machine's own services.
    includes_loopback: bool,
}

impl PlainHosts {
    pub fn for_registry(registry: &Url) -> Self {
        let named = variable(INSECURE_REGISTRIES).unwrap_or_default();
        Self { named, includes_loopback: registry.is_loopback() }
    }

    pub fn include(&self, url: &Url) -> bool {
        (self.includes_loopback && url.is_loopback())
            || self.named.split(',').any(|entry| url.is_named_by(entry.trim()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_registry_has_a_host_of_another_name() {
        let name: bulkhead_images::RemoteName = "debian".parse().unwrap();
        let url = Url::of_registry(name.registry(), false, "/v2/").unwrap();
        assert_eq!(url.origin(), "https://registry-1.docker.io:443");
    }

    #[test]
    fn a_location_may_be_relative_and_must_be_http() {
        let url = Url::parse("https://a.test/b/c?d").unwrap();
        for (location, expected) in [
            ("http://e.test/f", "http://e.test/f"),
            ("//e.test/f", "https://e.test/f"),
            ("/f?g=h://i", "https://a.test/f?g=h://i"),
            ("f", "https://a.test/b/f"),
            ("?g", "https://a.test/b/c?g"),
        ] {
            assert_eq!(url.join(location).unwrap().uri(), expected);
        }
        assert!(url.join("ftp://e.test/").is_err() && url.join("https://u@e.test/").is_err());
    }

    #[test]
    fn plain_http_is_for_named_hosts_and_for_a_loopback_registrys_own_machine() {
        let allows = |includes_loopback, host| {
            let hosts = PlainHosts { named: "a.test:5000, 192.0.2.0/24".into(), includes_loopback };
            hosts.include(&Url::parse(&format!("http://{host}/")).unwrap())
        };
        assert!(allows(false, "a.test:5000") && allows(false, "192.0.2.7:1"));
        assert!(allows(true, "localhost:1") && allows(true, "[::1]"));
        assert!(!allows(true, "a.test") && !allows(true, "localhost.test"));
        assert!(!allows(false, "127.0.0.1"));
    }
}
