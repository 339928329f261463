//! What is known of a snapshot. It lies in the node's memory, and none of it is stored.

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::network::Publication;
use super::{Restart, Spec};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub name: String,
    /// The name and the spec of the compartment that it was taken of.
    pub compartment: String,
    pub spec: Spec,
    pub created: u64,
}

impl Snapshot {
    pub fn not_found(name: &str) -> anyhow::Error {
        anyhow!("no such snapshot: {}", name.escape_debug())
    }

    /// A clone has none of what only one compartment can have, and no restart policy.
    pub fn spec_of_clone(&self, keep: bool, published: Vec<Publication>) -> Result<Spec> {
        let mut spec = Spec { keep, restart: Restart::No, ..self.spec.clone() };
        ensure!(
            spec.network.is_some() || published.is_empty(),
            "the snapshot {} has no network, so its clones can publish no port",
            self.name
        );
        if let Some(access) = &mut spec.network {
            ensure!(
                access.namespace.is_none(),
                "the snapshot {} is of a compartment in a network namespace, which has no address \
                 for a clone",
                self.name
            );
            (access.address, access.published) = (None, published);
        }
        Ok(spec)
    }
}
