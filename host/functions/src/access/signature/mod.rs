//! AWS Signature Version 4, in the `Authorization` header.

#[cfg(test)]
mod tests;

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use hmac::{Hmac, KeyInit, Mac};
use hyper::http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::Credentials;
use crate::failure::{Failure, Kind};
use crate::message;

pub const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
const MAX_SKEW: TimeDelta = TimeDelta::minutes(15);

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'/');

/// A signature that is timely and names a known key. It proves nothing until it is verified.
pub struct Claim {
    signing_key: Vec<u8>,
    /// What is signed, and the canonical request, each without the hash that ends it.
    preamble: String,
    request: Vec<u8>,
    signature: Vec<u8>,
}

impl Claim {
    /// `fields` is what follows the algorithm's name.
    pub fn read(
        credentials: &Credentials,
        head: &Parts,
        fields: &str,
        now: DateTime<Utc>,
    ) -> Result<Self, Failure> {
        let field = |name: &str| {
            let mut pairs = fields.split(',').filter_map(|field| field.trim().split_once('='));
            let value = pairs.find_map(|(key, value)| (key == name).then_some(value));
            value.ok_or_else(|| bad(format_args!("the Authorization header has no {name}")))
        };
        let (id, scope) = field("Credential")?.split_once('/').unwrap_or_default();
        let time = signing_time(head, now)?;
        let [day, _region, "lambda", "aws4_request"] = scope.split('/').collect::<Vec<_>>()[..]
        else {
            return Err(bad("the Credential must be KEY/DAY/REGION/lambda/aws4_request"));
        };
        if time.split('T').next() != Some(day) {
            return Err(bad("the Credential's day is not that of X-Amz-Date"));
        }
        let secret = credentials.secret(id);
        let secret = secret.ok_or_else(|| Kind::Denied.because("the access key is unknown"))?;
        let derive = |key: Vec<u8>, part| mac(&key, part).finalize().into_bytes().to_vec();
        Ok(Self {
            signing_key: scope.split('/').fold(format!("AWS4{secret}").into_bytes(), derive),
            preamble: format!("{ALGORITHM}\n{time}\n{scope}\n"),
            request: canonical_request(head, field("SignedHeaders")?)?,
            signature: message::from_hex(field("Signature")?).unwrap_or_default(),
        })
    }

    /// The body itself is hashed, whatever `X-Amz-Content-SHA256` says.
    pub fn verify(mut self, body: &[u8]) -> Result<(), Failure> {
        self.request.extend(hash(body).bytes());
        let expected = mac(&self.signing_key, &(self.preamble + &hash(&self.request)));
        // This takes the same time wherever the two differ.
        (expected.verify_slice(&self.signature))
            .map_err(|_| bad("the signature does not match the request; check the secret key"))
    }
}

fn signing_time(head: &Parts, now: DateTime<Utc>) -> Result<&str, Failure> {
    let text = head.headers.get("x-amz-date").and_then(|it| it.to_str().ok()).unwrap_or_default();
    let time = NaiveDateTime::parse_from_str(text, TIME_FORMAT)
        .map_err(|_| bad("X-Amz-Date must be a time such as 20250131T235959Z"))?;
    if (time.and_utc() - now).abs() > MAX_SKEW {
        return Err(bad(format_args!(
            "the request was signed at {text}, and the gateway's clock says {}; they may differ \
             by {} minutes",
            now.format(TIME_FORMAT),
            MAX_SKEW.num_minutes()
        )));
    }
    Ok(text)
}

fn canonical_request(head: &Parts, signed_headers: &str) -> Result<Vec<u8>, Failure> {
    let signed: Vec<_> = signed_headers.split(';').collect();
    // A name that came many times would have its value copied as often.
    if !signed.is_sorted_by(|first, second| first < second) {
        return Err(bad("SignedHeaders must be in order, with each name once"));
    }
    let present = head.headers.keys().map(|name| name.as_str());
    let mut decisive = present.filter(|name| name.starts_with("x-amz-")).chain(["host"]);
    if let Some(name) = decisive.find(|name| !signed.contains(name)) {
        return Err(bad(format_args!("the header {name} must be signed")));
    }

    // Signers also resolve `..`. We do not, or a signature for one function would open another.
    let mut path: Vec<_> = head.uri.path().chars().collect();
    path.dedup_by(|first, second| (*first, *second) == ('/', '/'));
    let path = utf8_percent_encode(&String::from_iter(path), ESCAPED).to_string();
    let mut pairs: Vec<_> = message::query_pairs(head).collect();
    pairs.sort_unstable();
    let query: Vec<_> = pairs.iter().map(|(name, value)| format!("{name}={value}")).collect();

    let mut request = format!("{}\n{path}\n{}\n", head.method, query.join("&")).into_bytes();
    for name in signed {
        if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
            return Err(bad("SignedHeaders must be in lower case"));
        }
        let values = head.headers.get_all(name).iter().map(|value| {
            let words = value.as_bytes().split(u8::is_ascii_whitespace);
            words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(&b' ')
        });
        let values = values.collect::<Vec<_>>().join(&b',');
        request.extend([name.as_bytes(), b":", &values, b"\n"].concat());
    }
    request.extend(format!("\n{signed_headers}\n").bytes());
    Ok(request)
}

pub fn mac(key: &[u8], text: &str) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length").chain_update(text)
}

fn hash(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn bad(reason: impl std::fmt::Display) -> Failure {
    Kind::BadSignature.because(reason)
}
