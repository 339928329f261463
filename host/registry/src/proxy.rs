//! `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, read as Docker reads them.

use ureq::{Proxy, ProxyProtocol};

use crate::url::Url;
use crate::{Error, variable};

pub fn for_url(url: &Url) -> Result<Option<Proxy>, Error> {
    let exceptions = either_case("NO_PROXY").unwrap_or_default().1;
    let setting = either_case(if url.is_plain() { "HTTP_PROXY" } else { "HTTPS_PROXY" });
    let Some((name, value)) = setting.filter(|_| !is_direct(url, &exceptions)) else {
        return Ok(None);
    };
    match Proxy::new(&value) {
        Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => {
            Ok(Some(proxy))
        }
        _ => Err(Error::BadProxy(name)),
    }
}

fn either_case(name: &str) -> Option<(String, String)> {
    let names = [name.to_owned(), name.to_ascii_lowercase()];
    names.into_iter().find_map(|name| variable(&name).map(|value| (name, value)))
}

fn is_direct(url: &Url, exceptions: &str) -> bool {
    let names = [url.host(), format!("{}:{}", url.host(), url.port())];
    let covers = |entry: &str| {
        let domain = format!(".{}", entry.trim_start_matches(['*', '.']).to_ascii_lowercase());
        let is_below = url.address().is_none() && names.iter().any(|name| name.ends_with(&domain));
        entry == "*" || url.is_named_by(entry) || is_below
    };
    let mut entries = exceptions.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    url.is_loopback() || entries.any(covers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_name_domains_ports_and_ranges() {
        for (host, exceptions, expected) in [
            ("a.test", "", false),
            ("localhost:5000", "", true),
            ("a.test", "*", true),
            ("b.a.test", "c.test, A.test", true),
            ("ba.test", "a.test", false),
            ("a.test", ".a.test", false),
            ("a.test", "a.test:443", true),
            ("a.test:5000", "a.test:443", false),
            ("192.0.2.1", "192.0.2.0/24", true),
        ] {
            let url = Url::parse(&format!("https://{host}/")).unwrap();
            assert_eq!(is_direct(&url, exceptions), expected, "{host} in {exceptions}");
        }
    }
}
