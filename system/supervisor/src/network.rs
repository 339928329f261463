//! The switch and its uplink, whose driver is started again whenever it ends.

use bulkhead_abi::call::{BudgetSpec, DomainStatus, Ending, NEVER};
use bulkhead_abi::network::{DEVICE_PAGES, PortSpec};
use bulkhead_task::{Budget, Capability, Domain, Error, Result, Signal};

use crate::driver::Bay;
use crate::manifest::{NETWORK_DRIVER, NETWORK_DRIVER_RESERVATION};
use crate::switch::{OpenPort, Switch};
use crate::system::System;
use crate::{DRIVER_ENDED, RUNTIME};

const VIRTIO_NET: u32 = 0x1041_1af4;

/// A driver that has lasted this long is not in a crash loop. No pause is longer either.
const STEADY: u64 = 10_000_000_000;
/// After the second crash in a row. Each further one doubles it.
const FIRST_PAUSE: u64 = 10_000_000;

pub struct Network {
    pub switch: Switch,
    pub restarts: u64,
    bay: Bay,
    uplink: OpenPort,
    /// Raised when the driver ends, and again when all of it is free.
    progress: Signal,
    driver: Driver,
    crashes_in_a_row: u32,
}

enum Driver {
    Running {
        budget: Budget,
        domain: Domain,
        since: u64,
    },
    /// Its thread may still be on a CPU, so it can have no successor yet.
    Ending,
    Absent {
        until: u64,
    },
}

impl Network {
    pub fn start(system: &System) -> Result<Self> {
        let bay = Bay::new(system, VIRTIO_NET, DEVICE_PAGES as u64, NETWORK_DRIVER_RESERVATION)?;
        let signal = |key| Signal::new(&system.port, &system.root, key);
        let switch = Switch::start(system, &signal(DRIVER_ENDED)?)?;
        let uplink = switch.open(&PortSpec::default(), &[], &bay.budget, &bay.wake_up)?;
        bay.list_pages(system, &uplink.packets, DEVICE_PAGES as u64)?;
        let (progress, driver) = (signal(crate::NETWORK_DRIVER)?, Driver::Ending);
        let mut network =
            Network { switch, restarts: 0, bay, uplink, progress, driver, crashes_in_a_row: 0 };
        network.start_driver(system).and(Ok(network))
    }

    fn start_driver(&mut self, system: &System) -> Result<()> {
        let Network { bay, uplink, progress, .. } = self;
        let budget = Budget::new(&bay.budget, &BudgetSpec::UNLIMITED)?;
        let others = [uplink.packets.handle(), uplink.doorbell.handle(), system.node.handle()];
        // What the last one left in the queues may be what it died of.
        let may_resume = self.crashes_in_a_row < 2;
        let domain = bay.start(system, &NETWORK_DRIVER, &budget, &others, progress, may_resume)?;
        self.driver = Driver::Running { budget, domain, since: system.now() };
        Ok(())
    }

    pub fn kill_driver(&self) -> Result<()> {
        if let Driver::Running { budget, .. } = &self.driver { budget.kill(None) } else { Ok(()) }
    }

    pub fn follow_driver(&mut self, system: &System) -> Result<()> {
        let Driver::Running { budget, domain, since } = &self.driver else {
            let doublings = self.crashes_in_a_row.checked_sub(2);
            let pause = doublings.map_or(0, |count| (FIRST_PAUSE << count.min(16)).min(STEADY));
            self.driver = Driver::Absent { until: system.now() + pause };
            return Ok(());
        };
        let DomainStatus { ending, detail } = domain.status()?;
        let ending = Ending::from_number(ending).ok_or(Error::Running)?;
        RUNTIME.log(format_args!("restarting the network driver: {ending:?} ({detail:#x})"));
        let earlier = if system.now() - since < STEADY { self.crashes_in_a_row } else { 0 };
        self.crashes_in_a_row = if ending == Ending::Killed { 0 } else { earlier + 1 };
        budget.kill(Some(&self.progress))?;
        self.driver = Driver::Ending;
        Ok(())
    }

    pub fn restart_at(&self) -> u64 {
        if let Driver::Absent { until } = self.driver { until } else { NEVER }
    }

    pub fn restart_driver(&mut self, system: &System) -> Result<()> {
        self.restarts += 1;
        self.start_driver(system)
    }
}
