//! The switch and its uplink.

use bulkhead_abi::network::{DEVICE_PAGES, PortSpec};
use bulkhead_task::{Capability, Result, Signal};

use crate::driver::Bay;
use crate::keeper::Keeper;
use crate::manifest::{NETWORK_DRIVER, RESTARTABLE_BUDGET};
use crate::switch::{OpenPort, Switch};
use crate::system::System;
use crate::{DRIVER_ENDED, NETWORK_DRIVER_ENDED};

const VIRTIO_NET: u32 = 0x1041_1af4;

pub struct Network {
    pub switch: Switch,
    pub keeper: Keeper,
    uplink: OpenPort,
}

impl Network {
    pub fn start(system: &System) -> Result<Self> {
        let bay = Bay::new(system, VIRTIO_NET, DEVICE_PAGES as u64, &RESTARTABLE_BUDGET)?;
        let switch =
            Switch::start(system, &Signal::new(&system.port, &system.root, DRIVER_ENDED)?)?;
        let uplink = switch.open(&PortSpec::default(), &[], &bay.budget, &bay.wake_up)?;
        bay.list_pages(system, &uplink.packets, DEVICE_PAGES as u64)?;
        let keeper = Keeper::new("network", NETWORK_DRIVER_ENDED, bay);
        let mut network = Network { switch, keeper, uplink };
        network.start_driver(system).and(Ok(network))
    }

    pub fn start_driver(&mut self, system: &System) -> Result<()> {
        let OpenPort { packets, doorbell, .. } = &self.uplink;
        let others = [packets.handle(), doorbell.handle(), system.node.handle()];
        self.keeper.start(system, &NETWORK_DRIVER, &others)
    }
}
