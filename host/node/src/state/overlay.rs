//! A root that belongs to an OCI runtime's caller.

use serde::{Deserialize, Serialize};

use super::{Spec, Text};

/// The spec's image is its lower layers, and lies in the cache of those. The compartment starts with
/// what the upper layer holds, and its changes go there when it ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overlay {
    /// Where it is mounted, and that mount's device number.
    pub merged: Text,
    pub device: u64,
    pub upper: Option<Text>,
    /// Paths, with no links, where the compartment has a mount or a file of its own. What the upper
    /// layer has there stays on the host.
    pub covered: Vec<Text>,
}

impl Spec {
    pub(crate) fn has_upper_layer(&self) -> bool {
        self.overlay.as_ref().is_some_and(|overlay| overlay.upper.is_some())
    }

    pub(crate) fn writes_back(&self) -> bool {
        self.has_upper_layer() && !self.read_only
    }
}
