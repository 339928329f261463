//! The part of the daemon's protocol that every build, past and future, must speak.
//!
//! The daemon opens with a [`Greeting`], as one line of JSON. The client answers with one line:
//!
//! | Line | The daemon |
//! |---|---|
//! | `status` | answers with a [`Status`], as one line of JSON |
//! | `stop` | answers `stopped` once the node is gone, and then exits |
//! | `session` | goes on in the [protocol](crate::protocol) of its own build |
//!
//! Fields may be added, and readers ignore those that they do not know. Any other change needs a
//! new [`VERSION`], and clients that still speak this one.

use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;

pub(crate) const STATUS: &str = "status\n";
pub(crate) const STOP: &str = "stop\n";
pub(crate) const STOPPED: &str = "stopped\n";
pub(crate) const SESSION: &str = "session\n";

pub(crate) const MAX_LINE: u64 = 64 * 1024;

#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub version: u32,
    pub build: String,
    pub pid: u32,
}

/// Also what `bulkhead node status --format json` prints. Whatever is unknown is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub running: bool,
    /// Whether the node answered in time. The fields from `memory_total` on come from its answer.
    pub responding: bool,
    pub build: Option<String>,
    pub pid: Option<u32>,
    pub qemu_pid: Option<u32>,
    pub accel: Option<String>,
    pub cpus: Option<u32>,
    /// The size of the virtual machine.
    pub memory: Option<u64>,
    /// What it was built with.
    pub features: Option<Vec<String>>,
    pub memory_total: Option<u64>,
    pub memory_free: Option<u64>,
    pub compartments: Option<u32>,
    pub network_driver_restarts: Option<u64>,
    pub disk_restarts: Option<u64>,
    pub channel_restarts: Option<u64>,
    pub balloon_restarts: Option<u64>,
    pub switch_restarts: Option<u64>,
    /// Without one, its drivers are trusted.
    pub iommu: Option<bool>,
}

pub(crate) fn json_line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the handshake's types are plain data") + "\n"
}
