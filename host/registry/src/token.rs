//! Trading credentials for a token, at the service that a registry names.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::Error;
use crate::client::{Client, Request};
use crate::credentials::Credentials;
use crate::limits::MAX_REPLY;
use crate::url::Url;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Asks for no more than to pull from `path`, whatever scope the registry suggests.
pub fn fetch(
    client: &Client,
    realm: &str,
    service: Option<&str>,
    path: &str,
    credentials: &Credentials,
) -> Result<String, Error> {
    let scope = format!("repository:{path}:pull");
    let mut fields = vec![("scope", scope.as_str())];
    fields.extend(service.map(|service| ("service", service)));
    let get = |authorization| {
        let joint = if realm.contains('?') { '&' } else { '?' };
        let url = Url::parse(&format!("{realm}{joint}{}", encode(&fields)))?;
        client.send(&url, Request { authorization, ..Request::default() })
    };
    let mut answer = match credentials {
        Credentials::Bearer(token) => return Ok(token.clone()),
        Credentials::Anonymous => get(None)?,
        Credentials::Basic(authorization) => get(Some(authorization))?,
        Credentials::Identity(token) => {
            fields.extend([("grant_type", "refresh_token"), ("refresh_token", token)]);
            fields.push(("client_id", "bulkhead"));
            let form = encode(&fields);
            client.send(&Url::parse(realm)?, Request { form: Some(&form), ..Request::default() })?
        }
    };
    if answer.status() != 200 {
        return Err(answer.into_error());
    }
    let reply: Value = serde_json::from_slice(&answer.read(MAX_REPLY)?).unwrap_or_default();
    let is_usable = |token: &&str| !token.is_empty() && token.bytes().all(|b| b.is_ascii_graphic());
    let token =
        ["token", "access_token"].iter().find_map(|key| reply[key].as_str().filter(is_usable));
    token.map(str::to_owned).ok_or_else(|| Error::NoToken(answer.url.authority().to_owned()))
}

fn encode(fields: &[(&str, &str)]) -> String {
    let pair =
        |(key, value): &(&str, &str)| format!("{key}={}", utf8_percent_encode(value, ESCAPED));
    fields.iter().map(pair).collect::<Vec<_>>().join("&")
}
