//! A request's body, taken apart as it arrives. See RFC 9112, sections 6 and 7.1.

use bulkhead_abi::launch::MAX_NOTICE_BODY;
use httparse::Status;

use crate::request::{MAX_HEAD, Malformed};

/// A trailer of this name turns an answer that has been streamed into an error.
const ERROR_TRAILER: &[u8] = b"lambda-runtime-function-error-type:";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    Data { left: u64, is_chunk: bool },
    ChunkSize,
    ChunkEnd,
    Trailers { failed: bool },
    Over { failed: bool },
}

/// What the first bytes of the input are.
#[derive(Debug, PartialEq, Eq)]
pub struct Piece {
    pub length: usize,
    pub is_data: bool,
    /// What comes after them.
    pub rest: Body,
}

impl Body {
    pub fn of_length(left: u64) -> Self {
        if left == 0 { Body::Over { failed: false } } else { Body::Data { left, is_chunk: false } }
    }

    pub fn chunked() -> Self {
        Body::ChunkSize
    }

    /// `None` if more must come, or if it is over.
    pub fn next_piece(self, input: &[u8]) -> Result<Option<Piece>, Malformed> {
        if let Body::Data { left, is_chunk } = self {
            let length = left.min(input.len().min(MAX_NOTICE_BODY) as u64);
            let rest = match (left - length, is_chunk) {
                (0, true) => Body::ChunkEnd,
                (0, false) => Body::Over { failed: false },
                (left, _) => Body::Data { left, is_chunk },
            };
            return Ok((length > 0).then_some(Piece {
                length: length as usize,
                is_data: true,
                rest,
            }));
        }
        let Some(end) = input.iter().position(|&byte| byte == b'\n') else {
            return if input.len() < MAX_HEAD { Ok(None) } else { Err(Malformed) };
        };
        let line = &input[..=end];
        let rest = match (self, line == b"\r\n") {
            (Body::ChunkSize, false) => match httparse::parse_chunk_size(line) {
                Ok(Status::Complete((_, 0))) => Body::Trailers { failed: false },
                Ok(Status::Complete((_, left))) => Body::Data { left, is_chunk: true },
                _ => return Err(Malformed),
            },
            (Body::ChunkEnd, true) => Body::ChunkSize,
            (Body::Trailers { failed }, true) => Body::Over { failed },
            (Body::Trailers { failed }, false) => {
                Body::Trailers { failed: failed || is_error(line) }
            }
            (Body::Over { .. }, _) => return Ok(None),
            _ => return Err(Malformed),
        };
        Ok(Some(Piece { length: line.len(), is_data: false, rest }))
    }
}

fn is_error(trailer: &[u8]) -> bool {
    trailer.split_at_checked(ERROR_TRAILER.len()).is_some_and(|(name, value)| {
        name.eq_ignore_ascii_case(ERROR_TRAILER) && !value.trim_ascii().is_empty()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the data, how the body stands, and the input that is left.
    fn decode(
        mut body: Body,
        text: &str,
        step: usize,
    ) -> Result<(Vec<u8>, Body, Vec<u8>), Malformed> {
        let (mut data, mut input) = (Vec::new(), Vec::new());
        for bytes in text.as_bytes().chunks(step) {
            input.extend(bytes);
            while let Some(Piece { length, is_data, rest }) = body.next_piece(&input)? {
                data.extend(input.drain(..length).filter(|_| is_data));
                body = rest;
            }
        }
        Ok((data, body, input))
    }

    #[test]
    fn a_body_survives_being_cut_anywhere_and_leaves_the_next_request() {
        let chunks = "2;x=y\r\nhe\r\n4\r\nllo\n\r\n0\r\nA: b\r\n\r\nGET\n";
        for (body, text) in [(Body::chunked(), chunks), (Body::of_length(6), "hello\nGET\n")] {
            for step in 1..=text.len() {
                let expected = (b"hello\n".into(), Body::Over { failed: false }, b"GET\n".into());
                assert_eq!(decode(body, text, step), Ok(expected));
            }
        }
    }

    #[test]
    fn only_a_trailer_that_names_an_error_fails_the_answer() {
        for (value, failed) in [("Oops", true), ("", false)] {
            let text = format!("0\r\nLambda-Runtime-Function-Error-Type: {value}\r\n\r\n");
            assert_eq!(decode(Body::chunked(), &text, 7).unwrap().1, Body::Over { failed });
        }
    }

    #[test]
    fn a_chunk_that_is_longer_than_it_said_is_refused() {
        for text in ["1\r\nab\r\n", "zz\r\n", "\r\n"] {
            assert_eq!(decode(Body::chunked(), text, 1), Err(Malformed));
        }
    }
}
