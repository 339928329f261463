//! The balloon's driver, and telling it when to look for free pages.

use bulkhead_abi::tasks::Service;
use bulkhead_task::{Capability, Result};

use crate::bay::Bay;
use crate::keeper::{Keeper, Kept};
use crate::manifest::BALLOON_DRIVER;
use crate::system::System;

const VIRTIO_BALLOON: u32 = 5;
/// Their table of addresses, the queue and one buffer.
const PAGES: usize = 3;

pub struct Balloon(Bay);

impl Kept for Balloon {
    fn keeper(&mut self) -> &mut Keeper {
        &mut self.0.keeper
    }

    fn start_task(&mut self, system: &System) -> Result<()> {
        // Its forerunner may have been cut short.
        if self.0.keeper.starts > 0 {
            self.ring();
        }
        self.0.start(system, &BALLOON_DRIVER, &[system.node.handle()], |_| Ok(()))
    }
}

impl Balloon {
    pub fn start(system: &System) -> Result<Self> {
        let keeper = Keeper::new(system, Service::Balloon)?;
        Balloon(Bay::new(system, keeper, (VIRTIO_BALLOON, PAGES), None)?).started(system)
    }

    pub fn ring(&self) {
        self.0.wake_up.raise();
    }
}
