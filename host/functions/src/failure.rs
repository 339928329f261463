//! Service errors, under the names from which Lambda's clients make their exceptions.

use std::fmt::Display;

use bulkhead_node::client;
use bulkhead_node::state::function::DenialKind;
use hyper::StatusCode;
use hyper::header::{HeaderValue, RETRY_AFTER};
use serde_json::json;

use crate::message::{self, Response};

#[derive(Debug)]
pub struct Failure {
    pub kind: Kind,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Invalid,
    Malformed,
    Denied,
    BadSignature,
    NotFound,
    UnknownOperation,
    TooSlow,
    Conflict,
    OtherRevision,
    TooLarge,
    Overloaded,
    Internal,
    /// A function has failed behind its URL.
    BadGateway,
}

impl Kind {
    pub fn because(self, reason: impl Display) -> Failure {
        Failure { kind: self, reason: format!("{reason:#}") }
    }

    fn status_and_name(self) -> (StatusCode, &'static str) {
        match self {
            Self::Invalid => (StatusCode::BAD_REQUEST, "InvalidParameterValueException"),
            Self::Malformed => (StatusCode::BAD_REQUEST, "InvalidRequestContentException"),
            Self::Denied => (StatusCode::FORBIDDEN, "AccessDeniedException"),
            Self::BadSignature => (StatusCode::FORBIDDEN, "InvalidSignatureException"),
            Self::NotFound => (StatusCode::NOT_FOUND, "ResourceNotFoundException"),
            Self::UnknownOperation => (StatusCode::NOT_FOUND, "UnknownOperationException"),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, "RequestTimeoutException"),
            Self::Conflict => (StatusCode::CONFLICT, "ResourceConflictException"),
            Self::OtherRevision => (StatusCode::PRECONDITION_FAILED, "PreconditionFailedException"),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "RequestTooLargeException"),
            Self::Overloaded => (StatusCode::TOO_MANY_REQUESTS, "TooManyRequestsException"),
            Self::Internal => (StatusCode::INTERNAL_SERVER_ERROR, "ServiceException"),
            Self::BadGateway => (StatusCode::BAD_GATEWAY, "FunctionFailedException"),
        }
    }
}

impl Failure {
    pub fn unsupported(what: impl Display) -> Self {
        Kind::Invalid.because(format_args!("Bulkhead does not support {what}"))
    }

    pub fn into_response(self) -> Response {
        let (status, name) = self.kind.status_and_name();
        // Lambda's model spells the key differently from one error to the next.
        let key = match self.kind {
            Kind::NotFound | Kind::Internal => "Message",
            _ => "message",
        };
        let culprit = if self.kind == Kind::Internal { "Service" } else { "User" };
        let mut body = json!({ "Type": culprit, key: self.reason });
        if self.kind == Kind::Overloaded {
            body["Reason"] = "ConcurrentInvocationLimitExceeded".into();
        }
        let mut response = message::json(status, &body);
        let headers = response.headers_mut();
        headers.insert("x-amzn-errortype", HeaderValue::from_static(name));
        if self.kind == Kind::Overloaded {
            headers.insert(RETRY_AFTER, 1.into());
        }
        response
    }
}

impl From<client::Error> for Failure {
    fn from(error: client::Error) -> Self {
        let client::Error::Denied(denial) = error else { return Kind::Internal.because(error) };
        let kind = match denial.kind {
            DenialKind::Invalid => Kind::Invalid,
            DenialKind::NotFound => Kind::NotFound,
            DenialKind::Conflict => Kind::Conflict,
            DenialKind::TooLarge => Kind::TooLarge,
            DenialKind::Overloaded => Kind::Overloaded,
        };
        Self { kind, reason: denial.reason }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Kind::Internal.because(error)
    }
}
