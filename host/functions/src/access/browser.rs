//! Keeping web pages out of a gateway that has no credentials.
//!
//! A page can make its visitor's browser send requests to loopback. The browser then says where the
//! request came from, unless the page's own name has been made to resolve to loopback, in which
//! case that name is the `Host`. A page that a function serves shares the API's origin, so the API
//! takes no request from any page.

use hyper::http::request::Parts;
use hyper::http::uri::Authority;

use super::is_loopback;
use crate::failure::{Failure, Kind};
use crate::message;

pub fn check(head: &Parts, allows_own_pages: bool) -> Result<(), Failure> {
    let header = |name| head.headers.get(name).map(message::text);
    // Every browser sends one.
    let host = header("host").unwrap_or("localhost".into());
    if !is_this_machine(&host) {
        return Err(Kind::Denied.because(format_args!(
            "without credentials the gateway answers only as localhost or a loopback address, \
             and not as {host:?}"
        )));
    }
    let is_own = |url: &str| {
        let authority = url.strip_prefix("http://").and_then(|rest| rest.split('/').next());
        allows_own_pages && authority == Some(&host)
    };
    let is_foreign = match header("sec-fetch-site").as_deref() {
        // The second is an address that the user typed.
        None | Some("none") => false,
        Some("same-origin") => !allows_own_pages,
        Some(_) => true,
    };
    if is_foreign || ["origin", "referer"].into_iter().flat_map(header).any(|url| !is_own(&url)) {
        return Err(Kind::Denied.because("the gateway takes no request from a web page"));
    }
    Ok(())
}

fn is_this_machine(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(is_loopback)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the API takes it, and whether a function's URL does.
    fn verdicts(headers: &[(&str, &str)]) -> [bool; 2] {
        [false, true].map(|is_url| check(&message::head("GET", "/", headers), is_url).is_ok())
    }

    #[test]
    fn only_this_machines_own_names_are_answered_to() {
        for host in ["localhost", "LocalHost:9000", "127.0.0.1:9000", "127.1.2.3", "[::1]:80"] {
            assert_eq!(verdicts(&[("host", host)]), [true; 2], "{host}");
        }
        for host in ["a.test", "localhost.a.test:9000", "127.0.0.1.a.test", "0.0.0.0:9000", ""] {
            assert_eq!(verdicts(&[("host", host)]), [false; 2], "{host}");
        }
    }

    #[test]
    fn only_a_functions_own_page_may_ask_and_only_for_urls() {
        for (header, expected) in [
            (("sec-fetch-site", "none"), [true, true]),
            (("sec-fetch-site", "same-origin"), [false, true]),
            (("origin", "http://localhost:9000"), [false, true]),
            (("referer", "http://localhost:9000/fn/f/"), [false, true]),
            (("sec-fetch-site", "same-site"), [false, false]),
            (("sec-fetch-site", "cross-site"), [false, false]),
            (("origin", "http://localhost:90001"), [false, false]),
            (("origin", "null"), [false, false]),
            (("referer", "https://a.test/"), [false, false]),
        ] {
            assert_eq!(verdicts(&[("host", "localhost:9000"), header]), expected, "{header:?}");
        }
    }
}
