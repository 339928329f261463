//! All that is known of one compartment. Times are nanoseconds since the Unix epoch.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::disk::Format;
use super::network::Endpoint;
use super::{Exit, Id, Restart, Spec, Spill};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub id: Id,
    pub name: String,
    pub created: u64,
    pub spec: Spec,
    pub state: State,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub status: Status,
    pub started: u64,
    /// These four describe its last end, and are cleared when it starts again.
    pub finished: Option<u64>,
    pub exit: Option<Exit>,
    pub usage: Option<Usage>,
    /// What went wrong on Bulkhead's side, fit to show the user.
    pub error: Option<String>,
    /// Made by its policy, since the user last started it.
    pub restarts: u32,
    pub stopped_by_user: bool,
    /// While it is on its network.
    pub endpoint: Option<Endpoint>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Running,
    Paused,
    Restarting,
    Exited,
}

/// Nanoseconds and bytes, as the node measured them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub life: u64,
    /// On the clock of the node that it ran in.
    pub freed_at: u64,
    pub cpu_time: u64,
    pub peak_memory: u64,
}

impl Format for Record {
    const NEWEST: u32 = 4;

    /// An older reader would start it without what it does not know, and then store it without.
    fn version(&self) -> u32 {
        let Spec { network, mounts, spill, pod, limits, .. } = &self.spec;
        match network {
            _ if pod.is_some() || limits.shares != 0 => 4,
            Some(access) if access.namespace.is_some() => 4,
            _ if !mounts.is_empty() || *spill != Spill::default() => 3,
            Some(_) => 2,
            None => 1,
        }
    }
}

impl Record {
    /// Whether its policy starts it again after its last end.
    pub(crate) fn wants_restart(&self) -> bool {
        let Some(exit) = self.state.exit else { return false };
        let wanted = match self.spec.restart {
            Restart::No => false,
            Restart::OnFailure(most) => {
                exit.code() != 0 && (most == 0 || self.state.restarts < most)
            }
            Restart::Always | Restart::UnlessStopped => true,
        };
        wanted && !self.state.stopped_by_user && !exit.is_false_start()
    }

    /// Whether its policy starts it with each new node.
    pub(crate) fn wants_revival(&self) -> bool {
        match self.spec.restart {
            Restart::Always => true,
            Restart::UnlessStopped => !self.state.stopped_by_user,
            Restart::No | Restart::OnFailure(_) => false,
        }
    }
}

impl State {
    pub(crate) const LOST: &str = "the node was lost, and with it the changes to this \
                                   compartment's files since it last started";

    /// For a state that no daemon stands behind. `last_seen` is the last sign of life.
    pub(super) fn mourn(&mut self, last_seen: impl FnOnce() -> u64) {
        if matches!(self.status, Status::Running | Status::Paused) {
            (self.exit, self.error) = (Some(Exit::NodeLost), Some(Self::LOST.to_owned()));
            self.finished = Some(last_seen().max(self.started));
        }
        (self.status, self.endpoint) = (Status::Exited, None);
    }
}

pub fn now() -> u64 {
    nanoseconds(SystemTime::now())
}

pub(super) fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}
