//! What a function returned, as a response. None of it is trusted.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{CONNECTION, CONTENT_TYPE, HeaderName, HeaderValue, SET_COOKIE};
use hyper::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::message::{self, JSON, Response};

/// Of the JSON of each part but the body.
const MAX_PART: usize = 32 << 10;

/// Those that frame the message or govern the connection, and those that would give a function a
/// say over the URLs of others.
const NOT_THE_FUNCTIONS: [&str; 13] = [
    "alt-svc",
    "connection",
    "content-length",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "service-worker-allowed",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-amzn-errortype",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Described<'a> {
    status_code: &'a RawValue,
    headers: Option<&'a RawValue>,
    cookies: Option<&'a RawValue>,
    body: Option<&'a RawValue>,
    is_base64_encoded: Option<&'a RawValue>,
}

/// Only an object with a `statusCode` describes a response. Anything else is the body of one.
pub fn interpret(payload: Vec<u8>) -> Result<Response> {
    // To serde, an array is a structure too.
    let is_object = payload.trim_ascii_start().starts_with(b"{");
    match serde_json::from_slice::<Described>(&payload) {
        Ok(described) if is_object => described.response(),
        _ => Ok(message::typed(StatusCode::OK, JSON, payload)),
    }
}

impl Described<'_> {
    fn response(&self) -> Result<Response> {
        let status = scalar(part("statusCode", Some(self.status_code))?).ok();
        let status = status.and_then(|status| status.parse::<StatusCode>().ok());
        let status = status.filter(|status| (200..600).contains(&status.as_u16()));
        let mut response = message::empty(status.context("statusCode must be from 200 to 599")?);
        *response.headers_mut() = self.headers()?;
        *response.body_mut() = self.body()?;
        Ok(response)
    }

    fn headers(&self) -> Result<HeaderMap> {
        let value = |value| anyhow::Ok(HeaderValue::try_from(scalar(value)?)?);
        let mut headers = HeaderMap::new();
        for (name, given) in part::<BTreeMap<String, Value>>("headers", self.headers)? {
            let mut add = |given| {
                anyhow::Ok(headers.try_append(HeaderName::try_from(&name)?, value(given)?)?)
            };
            add(given).with_context(|| format!("the header {name:?} cannot be sent"))?;
        }
        for cookie in part::<Vec<Value>>("cookies", self.cookies)? {
            headers.try_append(SET_COOKIE, value(cookie).context("a cookie cannot be sent")?)?;
        }
        let options: Vec<_> = headers.get_all(CONNECTION).iter().cloned().collect();
        let hop_by_hop = options.iter().flat_map(HeaderValue::to_str).flat_map(|it| it.split(','));
        for name in hop_by_hop.map(str::trim).chain(NOT_THE_FUNCTIONS) {
            headers.remove(name);
        }
        headers.entry(CONTENT_TYPE).or_insert(JSON);
        Ok(headers)
    }

    fn body(&self) -> Result<Vec<u8>> {
        let text = match self.body.map(RawValue::get) {
            None => String::new(),
            Some(json) if json.starts_with('"') => serde_json::from_str(json)?,
            Some(json) => json.to_owned(),
        };
        match part("isBase64Encoded", self.is_base64_encoded)? {
            true => BASE64_STANDARD.decode(text).context("the body is not base64"),
            false => Ok(text.into_bytes()),
        }
    }
}

fn part<T: DeserializeOwned + Default>(name: &str, json: Option<&RawValue>) -> Result<T> {
    let Some(json) = json.map(RawValue::get) else { return Ok(T::default()) };
    ensure!(json.len() <= MAX_PART, "{name} has {} bytes, and the limit is {MAX_PART}", json.len());
    serde_json::from_str(json).ok().with_context(|| format!("{name} has the wrong type"))
}

fn scalar(value: Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => bail!("expected a string"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn respond(answer: &Value) -> Result<Response> {
        interpret(answer.to_string().into_bytes())
    }

    #[test]
    fn what_describes_no_response_is_the_body_of_one() {
        for payload in ["null", "\"hi\"", "{\"body\": 1}", "[404, {}, [], \"\", false]", "<", ""] {
            let response = interpret(payload.into()).unwrap();
            assert_eq!(response.status(), 200);
            assert_eq!(response.headers()[CONTENT_TYPE], JSON);
            assert_eq!(response.body(), payload.as_bytes());
        }
    }

    #[test]
    fn a_description_is_read_as_loosely_as_handlers_write_it() {
        let answer = json!({
            "statusCode": "201", "headers": {"N": 5}, "cookies": null, "body": {"a": 1}, "more": 0
        });
        let response = respond(&answer).unwrap();
        assert_eq!(response.status(), 201);
        assert_eq!(response.headers()["n"], "5");
        assert_eq!(response.body(), br#"{"a":1}"#);
    }

    #[test]
    fn a_function_has_no_say_in_framing_or_the_connection() {
        let mut answer = json!({"statusCode": 200, "headers": {"Private": "1", "Kept": "1"}});
        for name in NOT_THE_FUNCTIONS {
            answer["headers"][name.to_uppercase()] = "close, PRIVATE".into();
        }
        let response = respond(&answer).unwrap();
        let mut names: Vec<_> = response.headers().keys().map(HeaderName::as_str).collect();
        names.sort();
        assert_eq!(names, ["content-type", "kept"]);
    }

    #[test]
    fn what_http_cannot_carry_is_refused() {
        for (key, value) in [
            ("statusCode", json!(101)),
            ("statusCode", json!(600)),
            ("statusCode", json!(null)),
            ("headers", json!({"a": "1\r\nb: 2"})),
            ("headers", json!({"a: 1\r\nb": "2"})),
            ("headers", json!({"a": ["1"]})),
            ("headers", json!({"a": "1".repeat(MAX_PART)})),
            ("headers", json!("a")),
            ("cookies", json!(["a=1\nb: 2"])),
            ("isBase64Encoded", json!(true)),
        ] {
            let mut answer = json!({"statusCode": 200, "body": "?"});
            answer[key] = value;
            assert!(respond(&answer).is_err(), "{answer}");
        }
    }
}
