//! How a compartment or a job ended.

use bulkhead_abi::call::Ending;
use bulkhead_abi::control::Exited;
use bulkhead_abi::launch::{Outcome, OutcomeKind};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    BadMountPoint {
        errno: u16,
    },
    JobFailed {
        errno: u16,
    },
    BadImage,
    OutOfMemory,
    /// By the supervisor, with no say for the personality.
    Killed,
    TimedOut,
    NodeLost,
    Crashed,
    Faulted {
        address: u64,
    },
    /// The compartment's last words made no sense.
    Garbled,
}

impl Exit {
    /// Bulkhead's own failure.
    pub const FAILED: u8 = 125;
    pub const KILLED: u8 = 128 + 9;

    /// Docker's exit code.
    pub fn code(self) -> u8 {
        match self {
            Self::Status(status) => status,
            Self::Signal(signal) => signal.saturating_add(128),
            Self::ExecFailed { errno } if i32::from(errno) == libc::ENOENT => 127,
            Self::ExecFailed { .. } => 126,
            Self::OutOfMemory | Self::Killed | Self::TimedOut => Self::KILLED,
            Self::NodeLost => 255,
            _ => Self::FAILED,
        }
    }

    pub fn cause(self) -> &'static str {
        match self {
            Self::Status(_) => "exit",
            Self::Signal(_) | Self::Killed => "signal",
            Self::OutOfMemory => "memory",
            Self::TimedOut => "timeout",
            Self::NodeLost => "node lost",
            _ => "error",
        }
    }

    /// Whether the command never ran.
    pub fn is_false_start(self) -> bool {
        matches!(
            self,
            Self::ExecFailed { .. }
                | Self::BadWorkingDirectory { .. }
                | Self::BadMountPoint { .. }
                | Self::BadImage
        )
    }
}

impl From<Exited> for Exit {
    fn from(exited: Exited) -> Self {
        match Ending::from_number(exited.ending.into()) {
            Some(Ending::Exited) => {
                let outcome: Outcome = zerocopy::transmute!(exited.detail);
                outcome.into()
            }
            Some(Ending::Killed) => Self::Killed,
            Some(Ending::Faulted) => Self::Faulted { address: exited.detail },
            Some(Ending::OutOfMemory) => Self::OutOfMemory,
            None => Self::Garbled,
        }
    }
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        let errno = outcome.value as u16;
        match (OutcomeKind::from_number(outcome.kind.into()), outcome.value) {
            (Some(OutcomeKind::Exited), status @ 0..=255) => Self::Status(status as u8),
            (Some(OutcomeKind::Signalled), signal @ 1..=64) => Self::Signal(signal as u8),
            (Some(OutcomeKind::ExecFailed), 1..4096) => Self::ExecFailed { errno },
            (Some(OutcomeKind::BadWorkingDirectory), 1..4096) => {
                Self::BadWorkingDirectory { errno }
            }
            (Some(OutcomeKind::BadMountPoint), 1..4096) => Self::BadMountPoint { errno },
            (Some(OutcomeKind::JobFailed), 1..4096) => Self::JobFailed { errno },
            (Some(OutcomeKind::BadImage), _) => Self::BadImage,
            (Some(OutcomeKind::OutOfMemory), _) => Self::OutOfMemory,
            (Some(OutcomeKind::Crashed), _) => Self::Crashed,
            _ => Self::Garbled,
        }
    }
}
