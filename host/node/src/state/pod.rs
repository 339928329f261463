//! A pod is one compartment with several containers. The first is its *head*, and the others, its
//! *members*, each have a record of their own, so every command works on them.

use serde::{Deserialize, Serialize};

use super::Id;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pod {
    /// Its network, host name, `/dev/shm` and budget are the pod's, and its limits bound them all.
    /// The members end when it does.
    Head,
    Member {
        head: Id,
        /// Its processes are numbered with the head's, and see them.
        shares_processes: bool,
    },
}
