//! Restarting the node's drivers, and its switch.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bulkhead_abi::control::{Request, Status};
use bulkhead_abi::tasks::Service as Task;
use tokio::time::{Instant, sleep};
use zerocopy::IntoBytes;

use super::service::{ANSWER_PATIENCE, Service};
use crate::protocol::Driver;

const PAUSE: Duration = Duration::from_millis(2);

fn tasks(driver: Driver) -> &'static [Task] {
    match driver {
        Driver::Network => &[Task::Network],
        Driver::Disk => &[Task::VolumeDisk, Task::SpillDisk],
        Driver::Channel => &[Task::Channel],
        Driver::Balloon => &[Task::Balloon],
        Driver::Switch => &[Task::Switch],
    }
}

fn starts(status: &Status, task: Task) -> u64 {
    status.starts[task as usize - 1]
}

pub fn restarts(status: &Status, driver: Driver) -> u64 {
    let counts = tasks(driver).iter().map(|&task| starts(status, task).saturating_sub(1));
    counts.max().unwrap_or_default()
}

/// Returns once the node has counted the restart, or at once if it has not needed that driver yet.
pub async fn restart(service: &Service, driver: Driver) -> Result<()> {
    for &task in tasks(driver) {
        let count = async || {
            let status = service.probe().await.map(|status| starts(&status, task));
            status.context("the node does not answer; see `bulkhead node status`")
        };
        let (before, deadline) = (count().await?, Instant::now() + ANSWER_PATIENCE);
        service.router.borrow_mut().supervisor.send(Request::Restart, &[(task as u32).as_bytes()]);
        while before != 0 && count().await? == before {
            ensure!(Instant::now() < deadline, "it has not come back; see `bulkhead node logs`");
            sleep(PAUSE).await;
        }
    }
    Ok(())
}
