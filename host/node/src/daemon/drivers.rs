//! Restarting the node's drivers.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bulkhead_abi::control::{Request, Status};
use tokio::time::{Instant, sleep};

use super::service::{ANSWER_PATIENCE, Service};
use crate::protocol::Driver;

const PAUSE: Duration = Duration::from_millis(10);

/// Returns once the node has counted the restart, or at once if it has not needed a driver yet.
pub async fn restart(service: &Service, driver: Driver) -> Result<()> {
    let (is_needed, kill, count): (_, _, fn(Status) -> u64) = match driver {
        Driver::Network => (&service.networks.has_had_members, Request::KillNetworkDriver, |it| {
            it.network_restarts
        }),
        Driver::Disk => {
            (&service.storage.has_had_disks, Request::KillDiskDriver, |it| it.disk_restarts)
        }
    };
    if !is_needed.get() {
        return Ok(());
    }
    let restarts = async || {
        let status = service.probe().await.map(count);
        status.context("the node does not answer; see `bulkhead node status`")
    };
    let before = restarts().await?;
    service.router.borrow_mut().supervisor.send(kill, &[]);
    let deadline = Instant::now() + ANSWER_PATIENCE;
    while restarts().await? == before {
        ensure!(
            Instant::now() < deadline,
            "the driver has not come back; see `bulkhead node logs`"
        );
        sleep(PAUSE).await;
    }
    Ok(())
}
