//! Starting the balloon's driver, and telling it when to look for free pages.

use bulkhead_task::{Capability, Domain, Result, Signal};

use crate::driver::Bay;
use crate::manifest::{BALLOON_DRIVER, DRIVER_BUDGET};
use crate::system::System;

const VIRTIO_BALLOON: u32 = 0x1045_1af4;
/// Their table of addresses, the queue and one buffer.
const PAGES: u64 = 3;

pub struct Balloon {
    pub driver: Domain,
    pub doorbell: Signal,
    _bay: Bay,
}

impl Balloon {
    pub fn start(system: &System, when_ended: &Signal) -> Result<Self> {
        let bay = Bay::new(system, VIRTIO_BALLOON, PAGES, &DRIVER_BUDGET)?;
        let driver = bay.start(
            system,
            &BALLOON_DRIVER,
            &bay.budget,
            &[system.node.handle()],
            when_ended,
            false,
        )?;
        Ok(Balloon { driver, doorbell: Signal::new(&bay.port, &bay.budget, 0)?, _bay: bay })
    }
}
