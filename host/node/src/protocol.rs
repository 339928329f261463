//! Messages between a command and a daemon of the same build.
//!
//! Each is its length, as a little-endian `u32`, and then its `postcard` form. A connection
//! carries one [`Request`]. After one that attaches, it carries [`Input`]s, and closing it kills
//! the compartment or the job. If a daemon hangs up before its first [`Reply`], the client may
//! connect and ask again.

use std::time::Duration;

use bulkhead_abi::channel::Lane;
use bulkhead_abi::control::MAX_LAUNCH;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::handshake::Status;
use crate::state::function::{Activity, Answer, Denial, Function, Replacing};
use crate::state::network::{Blueprint, Network, Publication};
use crate::state::{Budget, Exit, Id, Limits, Record, Snapshot, Spec, Text, Usage};

const MAX_MESSAGE: usize = 2 * MAX_LAUNCH;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    AwaitReady,
    /// Without `attach`, the replies end with `Running` or `Exited`.
    Run {
        id: Id,
        name: Option<String>,
        spec: Box<Spec>,
        attach: Option<Attach>,
    },
    /// As `Run`.
    Clone {
        id: Id,
        name: Option<String>,
        snapshot: String,
        keep: bool,
        published: Vec<Publication>,
        attach: Option<Attach>,
    },
    /// Runs an ended compartment again. The reply for one that runs already is `Running`.
    Start {
        id: Id,
        attach: Option<Attach>,
    },
    Job {
        id: Id,
        job: Job,
    },
    /// `Output`s, `CaughtUp`, with `follow` more `Output`s, and `Done`. The reply for one that has
    /// ended is `Done` alone: its log is on disk.
    Logs {
        id: Id,
        follow: bool,
    },
    /// Its replies end with `Done`.
    Query(Query),
    /// The reply is `Done`.
    RestartDriver(Driver),
    /// The reply is `Done`, once the function has initialised and is on disk.
    Deploy {
        function: Box<Function>,
        replacing: Replacing,
    },
    /// The reply is `Answer`, or for an event `Accepted`, once that is on disk.
    Invoke {
        name: String,
        #[serde(with = "serde_bytes")]
        payload: Vec<u8>,
        is_event: bool,
    },
    /// As `Logs`. Without a daemon, the log is on disk.
    FunctionLogs {
        name: String,
        follow: bool,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Driver {
    Network,
    Disk,
    Channel,
    Balloon,
    Switch,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Attach {
    /// As in `Input::Resize`.
    pub terminal_size: u32,
    /// Whether to send `Reply::Running` once the program has been executed.
    pub announce: bool,
}

/// See [`OrderKind`](bulkhead_abi::launch::OrderKind). Those on files also work on a compartment that
/// has ended.
#[derive(Debug, Serialize, Deserialize)]
pub enum Job {
    Execute {
        #[serde(with = "serde_bytes")]
        launch: Vec<u8>,
        detach: bool,
    },
    Archive(Text),
    Extract(Text),
    Examine(Text),
    SaveChanges,
    /// Joins `Stdin` and `Stdout` to this TCP port of the compartment's loopback. `Running` says that
    /// it has connected. It needs a running compartment.
    Connect(u16),
}

impl Job {
    pub fn needs_processes(&self) -> bool {
        matches!(self, Self::Execute { .. } | Self::Connect(_))
    }
}

/// What can be asked without a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Query {
    List {
        all: bool,
    },
    /// Names a compartment in any way that the user may.
    Act(String, Action),
    Budgets,
    CreateBudget {
        name: String,
        parent: Option<String>,
        limits: Limits,
        exclusive: bool,
    },
    RemoveBudget(String),
    Networks,
    CreateNetwork(Blueprint),
    RemoveNetwork(String),
    Snapshots,
    TakeSnapshot {
        compartment: String,
        name: String,
    },
    RemoveSnapshot(String),
    /// The one with that name, or all.
    Functions(Option<String>),
    RemoveFunction(String),
    RemoveVolume(String),
    KillFileServer(String),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Action {
    Find,
    /// Answers with the record after its next end.
    Wait,
    /// With `SIGKILL`, it answers once the compartment has ended.
    Signal(u8),
    /// No grace means no end to it.
    Stop {
        grace: Option<Duration>,
    },
    Pause,
    Resume,
    Remove {
        force: bool,
    },
    /// These two have an empty answer unless the compartment is in the node.
    Measure,
    Holdings {
        index: u32,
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
    /// Rows in the high half, and columns in the low.
    Resize(u32),
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// With what the host knows of the node.
    Ready(Status),
    /// The node has made the compartment, or the job's session.
    Started,
    /// The program has been executed.
    Running,
    Output(Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    StdinCredit(u32),
    StdinClosed,
    /// A program has tried to reach another machine, and the compartment has no network.
    NoNetwork,
    /// A process has been killed for want of memory. It need not be the first.
    OutOfMemory,
    /// Comes after the last `Output`, and once whatever is kept is on disk.
    Exited(Exit),
    Released(Usage),
    CaughtUp,
    Record(Box<Record>),
    Budget(Budget),
    Network(Network),
    Snapshot(Box<Snapshot>),
    Function(Box<(Function, Activity)>),
    Answer(Box<Answer>),
    /// With the call's request ID.
    Accepted(String),
    Measurement(Measurement),
    Holding(Holding),
    /// Fit to show the user. The exchange goes on.
    Warning(String),
    Done,
    /// Ends any exchange. The text is fit to show the user.
    Failed(String),
    /// Likewise.
    Denied(Denial),
}

/// As in [`Measured`](bulkhead_abi::control::Measured).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measurement {
    pub threads: u32,
    pub memory: u64,
    pub peak_memory: u64,
    pub memory_limit: u64,
    pub cpu_time: u64,
    pub monotonic: u64,
}

/// As in [`Holding`](bulkhead_abi::control::Holding).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holding {
    pub index: u32,
    pub name: String,
    pub kind: u32,
    pub rights: u32,
    pub size: u64,
    pub revoked: bool,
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
