//! Bounds on how long a registry can keep a pull waiting, and on what it can make it hold.

use std::time::Duration;

/// To look a name up, to connect, or to get the next byte.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// For the whole of an answer's headers, and for the whole body of a manifest, token or error.
pub const DOCUMENT_TIME: Duration = Duration::from_secs(120);

pub const MAX_ATTEMPTS: u32 = 5;

/// Doubles with each attempt.
pub const FIRST_PAUSE: Duration = Duration::from_millis(250);

pub const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

/// New bytes of a blob that earn it a fresh set of attempts.
pub const HEADWAY: u64 = 1 << 20;

pub const MAX_REDIRECTS: usize = 10;

/// Bytes in a token service's answer, or in an error's.
pub const MAX_REPLY: u64 = 1 << 20;
