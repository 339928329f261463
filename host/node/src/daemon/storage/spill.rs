//! The disk that a compartment's writable layer spills to: a sparse file with no name.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result};
use bulkhead_abi::storage::SPILL_BUFFER_BLOCKS;
use bulkhead_volumes::{Durability, Slot};
use tokio::sync::mpsc::Receiver;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::daemon::link::Ended;
use crate::daemon::service::Service;
use crate::state::Spill;

/// After a refusal, so that asking costs the host little.
const PAUSE: Duration = Duration::from_millis(100);

/// Grants one disk at most. Returns once the compartment has been released.
pub async fn serve(
    service: &Service,
    compartment: u32,
    spill: Spill,
    mut asks: Receiver<()>,
    has_disk: &Cell<bool>,
) {
    let (mut slot, mut has_complained) = (None, false);
    while asks.recv().await.is_some() {
        if slot.is_some() || spill.quota() == 0 {
            continue;
        }
        // From now, since a snapshot could otherwise come between the request and its answer.
        has_disk.set(true);
        match grant(service, compartment, spill).await {
            Ok(granted) => slot = Some(granted),
            Err(error) if error.is::<Ended>() => {}
            Err(error) => {
                has_disk.set(false);
                if !std::mem::replace(&mut has_complained, true) {
                    service.storage.log.note(&format!("a writable layer got no disk: {error:#}"));
                }
                sleep(PAUSE).await;
            }
        }
    }
    if let Some(slot) = slot {
        // Freeing a large file takes a while.
        spawn_blocking(move || drop(slot));
    }
}

async fn grant(service: &Service, compartment: u32, spill: Spill) -> Result<Slot> {
    let (folder, device) = (service.storage.home.node_folder(), service.storage.device.clone());
    let make = move || {
        let file = tempfile::tempfile_in(folder)?;
        file.set_len(spill.quota())?;
        device.insert(file, Durability::Scratch)
    };
    let slot = spawn_blocking(make).await?.context("cannot make its file")?;
    service.give_disk(compartment, &slot, SPILL_BUFFER_BLOCKS, spill.bandwidth()).await?;
    Ok(slot)
}
