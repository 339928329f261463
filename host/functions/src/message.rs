//! Requests and responses that are whole in memory.

use std::borrow::Cow;
use std::net::IpAddr;

use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;

pub type Response = hyper::Response<Vec<u8>>;

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub struct Request {
    pub head: Parts,
    pub body: Vec<u8>,
    pub peer: IpAddr,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<Cow<'_, str>> {
        self.head.headers.get(name).map(text)
    }

    /// The query's names and values, decoded.
    pub fn parameters(&self) -> impl Iterator<Item = (String, String)> {
        let decoded = |text: &str| decode(&text.replace('+', " "));
        query_pairs(&self.head).map(move |(name, value)| (decoded(name), decoded(value)))
    }

    pub fn parameter(&self, wanted: &str) -> Option<String> {
        self.parameters().find_map(|(name, value)| (name == wanted).then_some(value))
    }
}

/// As they were sent.
pub fn query_pairs(head: &Parts) -> impl Iterator<Item = (&str, &str)> {
    let pairs = head.uri.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
    pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")))
}

pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub fn text(value: &HeaderValue) -> Cow<'_, str> {
    String::from_utf8_lossy(value.as_bytes())
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

pub fn typed(status: StatusCode, content_type: HeaderValue, body: Vec<u8>) -> Response {
    let mut response = empty(status).map(|_| body);
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

pub fn json(status: StatusCode, body: &serde_json::Value) -> Response {
    typed(status, JSON, body.to_string().into_bytes())
}

/// A value that no header can hold is left out.
pub fn set_header(response: &mut Response, name: &'static str, value: String) {
    if let Ok(value) = value.try_into() {
        response.headers_mut().insert(name, value);
    }
}

/// Anything but pairs of hexadecimal digits gives `None`.
pub fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair.first()?)? * 16 + digit(pair.get(1)?)?) as u8);
    text.as_bytes().chunks(2).map(byte).collect()
}

#[cfg(test)]
pub fn head(method: &str, target: &str, headers: &[(&str, &str)]) -> Parts {
    let start = hyper::Request::builder().method(method).uri(target);
    let request =
        headers.iter().fold(start, |request, (name, value)| request.header(*name, *value));
    request.body(()).unwrap().into_parts().0
}
