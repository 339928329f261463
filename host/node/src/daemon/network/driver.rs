//! Restarting the node's network driver.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bulkhead_abi::control::Request;
use tokio::time::{Instant, sleep};

use crate::daemon::service::{ANSWER_PATIENCE, Service};

const PAUSE: Duration = Duration::from_millis(10);

/// Returns once the node has counted the restart, or at once if it has not needed a driver yet.
pub async fn restart_driver(service: &Service) -> Result<()> {
    if !service.networks.has_had_members.get() {
        return Ok(());
    }
    let restarts = async || {
        let status = service.probe().await.map(|status| status.network_restarts);
        status.context("the node does not answer; see `bulkhead node status`")
    };
    let before = restarts().await?;
    service.router.borrow_mut().supervisor.send(Request::KillNetworkDriver, &[]);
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
