//! The switch and its uplink, whose driver is started again whenever it ends.

use bulkhead_abi::call::{BudgetSpec, DomainStatus, Ending, NEVER};
use bulkhead_abi::network::{DEVICE_PAGES, PortSpec};
use bulkhead_task::{Budget, Capability, Domain, Result, Signal};

use crate::driver::Bay;
use crate::manifest::{NETWORK_DRIVER, UPLINK_BUDGET};
use crate::switch::{OpenPort, Switch};
use crate::system::System;
use crate::{DRIVER_ENDED, NETWORK_DRIVER_ENDED, RUNTIME};

const VIRTIO_NET: u32 = 0x1041_1af4;

/// A driver that has lasted this long is not in a crash loop. No pause is longer either.
const STEADY: u64 = 10_000_000_000;
/// After the second crash in a row. Each further one doubles it.
const FIRST_PAUSE: u64 = 10_000_000;

pub struct Network {
    pub switch: Switch,
    pub restarts: u64,
    /// `NEVER` while there is a driver.
    pub restart_at: u64,
    bay: Bay,
    uplink: OpenPort,
    driver: Option<Driver>,
    crashes_in_a_row: u32,
}

struct Driver {
    budget: Budget,
    domain: Domain,
    when_ended: Signal,
    started_at: u64,
}

impl Network {
    pub fn start(system: &System) -> Result<Self> {
        let bay = Bay::new(system, VIRTIO_NET, DEVICE_PAGES as u64, &UPLINK_BUDGET)?;
        let switch =
            Switch::start(system, &Signal::new(&system.port, &system.root, DRIVER_ENDED)?)?;
        let uplink = switch.open(&PortSpec::default(), &[], &bay.budget, &bay.wake_up)?;
        bay.list_pages(system, &uplink.packets, DEVICE_PAGES as u64)?;
        let mut network = Network {
            switch,
            restarts: 0,
            restart_at: NEVER,
            bay,
            uplink,
            driver: None,
            crashes_in_a_row: 0,
        };
        network.start_driver(system).and(Ok(network))
    }

    fn start_driver(&mut self, system: &System) -> Result<()> {
        let Network { bay, uplink, .. } = self;
        let budget = Budget::new(&bay.budget, &BudgetSpec { threads: 1, ..BudgetSpec::UNLIMITED })?;
        let when_ended = Signal::new(&system.port, &bay.budget, NETWORK_DRIVER_ENDED)?;
        let others = [uplink.packets.handle(), uplink.doorbell.handle(), system.node.handle()];
        // What the last one left in the queues may be what it died of.
        let may_resume = self.crashes_in_a_row < 2;
        let domain =
            bay.start(system, &NETWORK_DRIVER, &budget, &others, &when_ended, may_resume)?;
        self.driver = Some(Driver { budget, domain, when_ended, started_at: system.now() });
        Ok(())
    }

    /// Kills the driver unless it has ended by itself, and sets the time for the next.
    pub fn end_driver(&mut self, system: &System) -> Result<()> {
        let Some(Driver { budget, domain, when_ended, started_at }) = self.driver.take() else {
            return Ok(());
        };
        // A kill alone could leave its thread on a CPU for a moment, beside its successor's.
        let was_alive = domain.freeze().is_ok();
        let DomainStatus { ending, detail } = domain.status()?;
        when_ended.revoke()?;
        budget.kill(None)?;
        let ending = Ending::from_number(ending).unwrap_or(Ending::Killed);
        RUNTIME.log(format_args!("restarting the network driver: {ending:?} ({detail:#x})"));

        let earlier = if system.now() - started_at < STEADY { self.crashes_in_a_row } else { 0 };
        self.crashes_in_a_row = if was_alive { 0 } else { earlier + 1 };
        let doublings = self.crashes_in_a_row.checked_sub(2);
        let pause = doublings.map_or(0, |count| (FIRST_PAUSE << count.min(16)).min(STEADY));
        self.restart_at = system.now() + pause;
        Ok(())
    }

    pub fn restart_driver_if_due(&mut self, system: &System) -> Result<()> {
        if self.driver.is_some() || system.now() < self.restart_at {
            return Ok(());
        }
        (self.restarts, self.restart_at) = (self.restarts + 1, NEVER);
        self.start_driver(system)
    }
}
