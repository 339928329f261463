//! Who may ask. With credentials, whoever holds them; without, any program on this host but a page
//! in a browser.

mod browser;
mod credentials;
mod signature;

use std::net::IpAddr;

use anyhow::{Result, ensure};
use bulkhead_node::state::now;
use chrono::DateTime;
use hyper::header::AUTHORIZATION;
use hyper::http::request::Parts;

pub use self::credentials::Credentials;
pub use self::signature::Claim;
use crate::failure::{Failure, Kind};
use crate::route::Route;

pub fn check_address(address: IpAddr, credentials: Option<&Credentials>) -> Result<()> {
    ensure!(
        credentials.is_some() || is_loopback(address),
        "other machines could reach {address}, so it needs credentials: give --credentials FILE, \
         or set BULKHEAD_ACCESS_KEY_ID and BULKHEAD_SECRET_ACCESS_KEY"
    );
    Ok(())
}

fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

/// Checks all that can be checked without the body. What is returned is still to be verified.
pub fn admit(
    credentials: Option<&Credentials>,
    head: &mut Parts,
    route: Option<&Route>,
) -> Result<Option<Claim>, Failure> {
    let Some(credentials) = credentials else {
        return browser::check(head, matches!(route, Some(Route::Url { .. }))).map(|()| None);
    };
    // A function must not see it, or it could send the request again.
    let authorization = head.headers.remove(AUTHORIZATION);
    let authorization = authorization.as_ref().and_then(|value| value.to_str().ok());
    match authorization.and_then(|value| value.split_once(' ')) {
        Some((signature::ALGORITHM, fields)) => {
            let now = DateTime::from_timestamp_nanos(now() as i64);
            Claim::read(credentials, head, fields, now).map(Some)
        }
        Some(("Bearer", token))
            if route == Some(&Route::Metrics) && credentials.is_metrics_token(token) =>
        {
            Ok(None)
        }
        _ => Err(Kind::Denied.because(
            "sign the request with AWS Signature Version 4; /metrics also takes the metrics token",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_served_without_credentials() {
        let credentials = Credentials::example();
        for address in ["127.0.0.1", "127.8.9.10", "::1", "::ffff:127.0.0.1"] {
            assert!(check_address(address.parse().unwrap(), None).is_ok(), "{address}");
        }
        for address in ["0.0.0.0", "::", "192.0.2.1", "::ffff:192.0.2.1", "::ffff:0.0.0.0"] {
            let address = address.parse().unwrap();
            assert!(check_address(address, None).is_err(), "{address}");
            assert!(check_address(address, Some(&credentials)).is_ok(), "{address}");
        }
    }
}
