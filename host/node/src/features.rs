//! Refusing what this build has left out.

use anyhow::{Result, ensure};
pub use bulkhead_embed::Feature;

use crate::state::{Source, Spec};

#[inline]
pub fn require(feature: Feature) -> Result<()> {
    let name = feature.name();
    ensure!(
        feature.is_built(),
        "this build of Bulkhead has no {name}; use one that was made with `--features {name}`"
    );
    Ok(())
}

impl Spec {
    pub(crate) fn check_features(&self) -> Result<()> {
        let of_mounts = self.mounts.iter().map(|mount| match mount.source {
            Source::Host { .. } => Feature::Folders,
            Source::Volume { .. } => Feature::Volumes,
        });
        let network = self.network.as_ref().map(|_| Feature::Network);
        let disk = self.spill.size.is_some_and(|size| size != 0).then_some(Feature::Volumes);
        of_mounts.chain(network).chain(disk).try_for_each(require)
    }
}
