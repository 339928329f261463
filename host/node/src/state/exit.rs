//! How a compartment or a job ended.

use bulkhead_abi::call::Ending;
use bulkhead_abi::control::Exited;
use bulkhead_abi::launch::{Outcome, OutcomeKind};
use serde::{Deserialize, Serialize};

use super::Process;
use crate::text::{Lines, describe_errno};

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

    /// `None` if the end was the program's own doing.
    ///
    /// The words for a command that cannot start are Docker's, which callers match.
    pub fn explain(self, process: &Process) -> Option<String> {
        Some(match self {
            Self::Status(_) | Self::Signal(_) => return None,
            Self::ExecFailed { errno } => {
                let program = process.arguments.first()?;
                let why = match self.code() == 127 && !program.0.contains(&b'/') {
                    true => "executable file not found in $PATH".to_owned(),
                    false => describe_errno(errno),
                };
                format!("cannot execute {program:?}: {why}")
            }
            Self::BadWorkingDirectory { errno } => {
                let (folder, why) = (&process.working_directory, describe_errno(errno));
                format!("cannot enter the working directory {folder:?}: {why}")
            }
            Self::BadMountPoint { errno } => {
                format!("cannot mount on a path given to -v or --tmpfs: {}", describe_errno(errno))
            }
            Self::JobFailed { errno } => {
                format!("cannot start the command: {}", describe_errno(errno))
            }
            Self::BadImage => "the node cannot read this image; add it again".into(),
            Self::OutOfMemory => {
                "the compartment ran out of memory and was killed; `-m` raises its \
                              limit, and `bulkhead node start --memory` makes a larger node"
                    .into()
            }
            Self::Killed => "the compartment was killed".into(),
            Self::TimedOut => "the compartment reached its timeout and was killed".into(),
            Self::NodeLost => "the node was lost".into(),
            Self::Crashed => "the compartment's personality crashed; this is a bug".into(),
            Self::Faulted { address } => {
                let place =
                    Lines::default().push(format!("  at personality {address:#x}\n").as_bytes());
                format!(
                    "the compartment's personality faulted; this is a bug\n{}",
                    place.trim_end()
                )
            }
            Self::Garbled => "the compartment ended with an impossible status".into(),
        })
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
