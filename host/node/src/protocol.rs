//! Messages between a command and a daemon of the same build.
//!
//! Each is its length, as a little-endian `u32`, and then its `postcard` form. A connection
//! carries one [`Request`]. After `Run`, it carries [`Input`]s, and closing it kills the
//! compartment. A daemon that hangs up before its first [`Reply`] has done nothing, so the client
//! may connect again.

use bulkhead_abi::call::Ending;
use bulkhead_abi::channel::Lane;
use bulkhead_abi::control::{Exited, MAX_LAUNCH};
use bulkhead_abi::launch::{Outcome, OutcomeKind};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::handshake::Status;

const MAX_MESSAGE: usize = MAX_LAUNCH + 4096;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    AwaitReady,
    ImagesInUse,
    Run {
        image: String,
        /// A `Launch` and its strings.
        #[serde(with = "serde_bytes")]
        launch: Vec<u8>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Input {
    /// No more than the lane's window, plus what `StdinCredit` has returned.
    Stdin(#[serde(with = "serde_bytes")] Vec<u8>),
    StdinEnd,
    Consumed(Stream, u32),
    Close(Stream),
    Signal(u8),
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// With what the host knows of the node.
    Ready(Status),
    ImagesInUse(Vec<String>),
    Started,
    Output(Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    StdinCredit(u32),
    StdinClosed,
    /// Comes after the last `Output`.
    Exited(Exit),
    Released(Usage),
    /// Ends any exchange. The text is fit to show the user.
    Failed(String),
}

/// A lane from a compartment to the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    /// The personality's own text.
    Diagnostics,
    Stdout,
    Stderr,
}

impl Stream {
    pub const ALL: [Stream; 3] = [Stream::Diagnostics, Stream::Stdout, Stream::Stderr];

    pub(crate) fn lane(self) -> Lane {
        match self {
            Self::Diagnostics => Lane::ControlOut,
            Self::Stdout => Lane::Stdout,
            Self::Stderr => Lane::Stderr,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Status(u8),
    /// From 1 to 64.
    Signal(u8),
    ExecFailed {
        errno: u16,
    },
    BadWorkingDirectory {
        errno: u16,
    },
    BadImage,
    OutOfMemory,
    Killed,
    Crashed,
    Faulted {
        address: u64,
    },
    /// The compartment's last words made no sense.
    Garbled,
}

impl From<Exited> for Exit {
    fn from(exited: Exited) -> Self {
        match Ending::from_number(exited.ending.into()) {
            Some(Ending::Exited) => Self::from_outcome(zerocopy::transmute!(exited.detail)),
            Some(Ending::Killed) => Self::Killed,
            Some(Ending::Faulted) => Self::Faulted { address: exited.detail },
            Some(Ending::OutOfMemory) => Self::OutOfMemory,
            None => Self::Garbled,
        }
    }
}

impl Exit {
    fn from_outcome(outcome: Outcome) -> Self {
        match (OutcomeKind::from_number(outcome.kind.into()), outcome.value) {
            (Some(OutcomeKind::Exited), status @ 0..=255) => Self::Status(status as u8),
            (Some(OutcomeKind::Signalled), signal @ 1..=64) => Self::Signal(signal as u8),
            (Some(OutcomeKind::ExecFailed), errno @ 1..4096) => {
                Self::ExecFailed { errno: errno as u16 }
            }
            (Some(OutcomeKind::BadWorkingDirectory), errno @ 1..4096) => {
                Self::BadWorkingDirectory { errno: errno as u16 }
            }
            (Some(OutcomeKind::BadImage), _) => Self::BadImage,
            (Some(OutcomeKind::OutOfMemory), _) => Self::OutOfMemory,
            (Some(OutcomeKind::Crashed), _) => Self::Crashed,
            _ => Self::Garbled,
        }
    }
}

/// Nanoseconds and bytes, as the node measured them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub life: u64,
    pub cpu_time: u64,
    pub peak_memory: u64,
}

pub(crate) fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).expect("messages are plain data");
    let length = bytes.len() as u32 - 4;
    bytes[..4].copy_from_slice(&length.to_le_bytes());
    bytes
}

/// A buffer for the message that `prefix` announces.
pub(crate) fn buffer_for(prefix: [u8; 4]) -> std::io::Result<Vec<u8>> {
    let length = u32::from_le_bytes(prefix) as usize;
    (length <= MAX_MESSAGE).then(|| vec![0; length]).ok_or(std::io::ErrorKind::InvalidData.into())
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> std::io::Result<T> {
    postcard::from_bytes(bytes).map_err(std::io::Error::other)
}
