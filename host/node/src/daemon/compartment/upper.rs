//! Moves a compartment's changed files between the node and its caller's overlay.
//!
//! Each way they pass through a file with no name. So the daemon's thread never waits for a walk of
//! the layer, and a save that is cut short leaves the layer as it was.

use std::fs::File;
use std::io::Seek;

use anyhow::{Context, Result};
use bulkhead_overlay::Upper;
use tokio::task::spawn_blocking;

use super::Compartment;
use crate::state::Overlay;

impl Compartment {
    /// What the upper layer holds, for it to start with.
    pub(super) async fn pack_upper(&self) -> Result<File> {
        let (overlay, writes_back) = {
            let spec = &self.record.borrow().spec;
            (spec.overlay.clone(), spec.writes_back())
        };
        let Overlay { merged, device, upper, covered } = overlay.context("it has no overlay")?;
        let mut file = self.service.storage.scratch()?;
        let pack = move || {
            let upper = upper.context("it has no upper layer")?;
            let covered: Vec<_> = covered.iter().map(|path| path.as_path().to_owned()).collect();
            let upper = Upper::pack((merged.as_path(), device), upper.as_path(), &covered, &file)?;
            file.rewind()?;
            anyhow::Ok((upper, file))
        };
        let (upper, file) = spawn_blocking(pack).await??;
        self.upper.set(writes_back.then_some(upper));
        Ok(file)
    }

    /// A failure is logged too, since the caller may have gone.
    pub(super) async fn write_back(&self, session: u32, upper: Upper) -> Result<()> {
        let write = async {
            let mut file = self.service.storage.scratch()?;
            self.receive_changes(session, &mut file).await?;
            spawn_blocking(move || upper.write_back(&file)).await?
        };
        write.await.inspect_err(|error| {
            let name = &self.record.borrow().name;
            self.service.storage.note(&format!("saving the files of {name}: {error:#}"));
        })
    }
}
