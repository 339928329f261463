//! A request's head. See RFC 9112, and the Runtime API of 2018-06-01.

use core::mem::MaybeUninit;

use httparse::Status;

use crate::body::Body;

const MAX_HEADERS: usize = 64;
/// Lambda allows the cause of an error, which is a header, 1 MiB.
pub const MAX_HEAD: usize = 1280 << 10;

#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

#[derive(Debug, PartialEq, Eq)]
pub enum Route<'a> {
    Next,
    /// Waits until the runtime is in a clone.
    Restore,
    /// An error while it initialises or is restored is for no request.
    Answer {
        request_id: Option<&'a str>,
        failed: bool,
    },
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Request<'a> {
    pub route: Route<'a>,
    pub body: Body,
    pub expects_continue: bool,
    pub is_last: bool,
    /// Of the head.
    pub length: usize,
}

impl<'a> Request<'a> {
    /// `None` if more must come.
    pub fn parse(bytes: &'a [u8]) -> Result<Option<Self>, Malformed> {
        let mut headers = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut []);
        let length = match head.parse_with_uninit_headers(bytes, &mut headers) {
            Ok(Status::Complete(length)) => length,
            Ok(Status::Partial) if bytes.len() < MAX_HEAD => return Ok(None),
            _ => return Err(Malformed),
        };
        let value = |name: &str| {
            let header = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
            header.map(|header| header.value.trim_ascii())
        };
        let is = |name, wanted: &str| {
            value(name).is_some_and(|value| value.eq_ignore_ascii_case(wanted.as_bytes()))
        };
        let body = match (value("transfer-encoding"), value("content-length")) {
            (Some(_), _) if is("transfer-encoding", "chunked") => Body::chunked(),
            (Some(_), _) => return Err(Malformed),
            (None, Some(digits)) => {
                let length = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
                Body::of_length(length.ok_or(Malformed)?)
            }
            (None, None) => Body::of_length(0),
        };
        Ok(Some(Request {
            route: route(head.method.ok_or(Malformed)?, head.path.ok_or(Malformed)?),
            body,
            expects_continue: is("expect", "100-continue"),
            is_last: head.version == Some(0) || is("connection", "close"),
            length,
        }))
    }
}

fn route<'a>(method: &str, path: &'a str) -> Route<'a> {
    let path = path.split_once('?').map_or(path, |(path, _)| path);
    let Some(path) = path.strip_prefix("/2018-06-01/runtime/") else { return Route::Unknown };
    let of_call = path.strip_prefix("invocation/").and_then(|rest| rest.split_once('/'));
    match (method, path, of_call) {
        ("GET", "invocation/next", _) => Route::Next,
        ("GET", "restore/next", _) => Route::Restore,
        ("POST", "init/error" | "restore/error", _) => {
            Route::Answer { request_id: None, failed: true }
        }
        ("POST", _, Some((id, kind @ ("response" | "error")))) => {
            Route::Answer { request_id: Some(id), failed: kind == "error" }
        }
        _ => Route::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POST: &str = "POST /2018-06-01/runtime/invocation/abc/error HTTP/1.1\r\n";

    #[test]
    fn a_head_is_understood_only_once_it_is_whole() {
        let head = format!("{POST}content-LENGTH: 12 \r\nExpect: 100-continue\r\n\r\n");
        for length in 0..head.len() {
            assert_eq!(Request::parse(&head.as_bytes()[..length]), Ok(None));
        }
        let expected = Request {
            route: Route::Answer { request_id: Some("abc"), failed: true },
            body: Body::of_length(12),
            expects_continue: true,
            is_last: false,
            length: head.len(),
        };
        assert_eq!(Request::parse(format!("{head}body").as_bytes()), Ok(Some(expected)));
    }

    #[test]
    fn a_body_of_no_known_length_and_an_endless_head_are_refused() {
        let endless = format!("X: {}", "x".repeat(MAX_HEAD));
        for rest in ["Content-Length: -1\r\n\r\n", "Transfer-Encoding: gzip\r\n\r\n", &endless] {
            assert_eq!(Request::parse(format!("{POST}{rest}").as_bytes()), Err(Malformed));
        }
    }
}
