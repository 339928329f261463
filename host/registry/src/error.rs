//! Why a request failed, and whether another may do better. No message holds a secret.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::Duration;

use bulkhead_images::{Digest, DiskError, Quoted};

use crate::limits::{MAX_ATTEMPTS, MAX_REDIRECTS, MAX_RETRY_AFTER};
use crate::url::INSECURE_REGISTRIES;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {reason}", .path.display())]
    Configuration { path: PathBuf, reason: String },
    #[error("the credential helper {program} failed: {reason}")]
    Helper { program: Quoted, reason: String },
    #[error("${0} is not the URL of an HTTP or HTTPS proxy")]
    BadProxy(String),

    #[error("the connection to {peer} failed: {cause}{}", advice(.cause))]
    Connection { peer: String, cause: ureq::Error },
    #[error("{host} answered {status}{detail}")]
    Status { host: String, status: u16, detail: String, retry_after: Option<Duration> },
    #[error("{0}; check the image's name and tag")]
    NotFound(Box<Error>),
    #[error("{0}; the repository does not exist, or needs a `docker login`")]
    NeedsLogin(Box<Error>),
    #[error("{0}; check the image's name, and the credentials in Docker's configuration")]
    Denied(Box<Error>),
    #[error("{0}; gave up after {MAX_ATTEMPTS} attempts")]
    GaveUp(Box<Error>),
    #[error(
        "{0}; it asks for a wait of {1} s, and a pull waits at most {most} s",
        most = MAX_RETRY_AFTER.as_secs()
    )]
    LongWait(Box<Error>, u64),

    #[error("the registry points to {0}, which is not an HTTP or HTTPS URL")]
    BadUrl(Quoted),
    #[error("refusing plain HTTP to {0}; name it in ${INSECURE_REGISTRIES} to allow that")]
    Plain(String),
    #[error("the registry redirects more than {MAX_REDIRECTS} times")]
    Redirects,
    #[error("{0} answered without a usable token")]
    NoToken(String),
    #[error("{host} sent more than {limit} bytes in one document, which is the limit")]
    TooLarge { host: String, limit: u64 },
    #[error("the image has Docker's obsolete schema 1; it must be pushed again")]
    SchemaOne,
    #[error("the registry sent bytes whose digest is {found}, not {expected}")]
    WrongDigest { expected: Digest, found: Digest },
    #[error("the registry's blob {digest} does not have the {size} bytes that its manifest states")]
    WrongSize { digest: Digest, size: u64 },
    #[error("the registry resumed blob {0} at the wrong place")]
    WrongRange(Digest),

    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("the download is no longer needed")]
    Abandoned,
}

impl Error {
    /// A refused connection, an unknown host and a bad certificate are not: they fail at once.
    pub(crate) fn is_transient(&self) -> bool {
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, TimedOut, UnexpectedEof};
        match self {
            Self::Connection { cause: ureq::Error::Io(cause), .. } => matches!(
                cause.kind(),
                BrokenPipe | ConnectionAborted | ConnectionReset | TimedOut | UnexpectedEof
            ),
            // A host that never answers is more likely walled off than busy.
            Self::Connection { cause: ureq::Error::Timeout(during), .. } => {
                !matches!(during, ureq::Timeout::Resolve | ureq::Timeout::Connect)
            }
            Self::Status { status, .. } => matches!(status, 408 | 429 | 500 | 502..=599),
            Self::WrongDigest { .. } | Self::WrongSize { .. } | Self::WrongRange(_) => true,
            _ => false,
        }
    }

    /// Whether the peer may simply not speak TLS. One that shows a certificate does.
    pub(crate) fn may_lack_tls(&self) -> bool {
        let Self::Connection { cause, .. } = self else { return false };
        matches!(tls_error(cause), None | Some(rustls::Error::InvalidMessage(_)))
    }

    pub(crate) fn reading(host: &str, cause: io::Error) -> Self {
        Self::Connection { peer: host.to_owned(), cause: cause.into() }
    }
}

fn tls_error(error: &ureq::Error) -> Option<&rustls::Error> {
    match error {
        ureq::Error::Rustls(error) => Some(error),
        ureq::Error::Io(error) => error.get_ref()?.downcast_ref(),
        _ => None,
    }
}

fn advice(error: &ureq::Error) -> String {
    match tls_error(error) {
        Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)) => {
            "; to trust its authority, add /etc/docker/certs.d/REGISTRY/ca.crt".to_owned()
        }
        Some(rustls::Error::InvalidMessage(_)) => {
            format!("; if it speaks plain HTTP, name it in ${INSECURE_REGISTRIES}")
        }
        _ => String::new(),
    }
}

impl From<Error> for bulkhead_images::Error {
    fn from(error: Error) -> Self {
        Self::Origin(error.into())
    }
}
