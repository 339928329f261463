//! A pod is one compartment with several containers. The first is its *head*, and the others, its
//! *members*, each have a record of their own, so every command works on them.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::{Id, Spec, Spill};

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

impl Spec {
    /// That of its pod, if it is a member.
    pub fn head(&self) -> Option<&Id> {
        if let Some(Pod::Member { head, .. }) = &self.pod { Some(head) } else { None }
    }

    /// Refuses what a member cannot have of its own.
    pub fn check_membership(&self) -> Result<()> {
        let Some(Pod::Member { shares_processes, .. }) = self.pod else { return Ok(()) };
        let the_pods = [
            ("a network", self.network.is_some()),
            ("a set of CPUs", self.limits.cpus != 0),
            ("a budget", self.budget.is_some()),
            ("a size for /dev/shm", self.shm_size != 0),
            ("a disk to spill to", self.spill != Spill::default()),
        ];
        if let Some((what, _)) = the_pods.into_iter().find(|(_, is_asked)| *is_asked) {
            bail!("{what} is not supported for a pod's member; give it to the head");
        }
        if self.volumes().next().is_some() {
            bail!("a volume is not supported for a pod's member; mount a folder of the host's");
        }
        if self.init && shares_processes {
            bail!("an init is not supported for a member that shares the head's processes");
        }
        Ok(())
    }
}
