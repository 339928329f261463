//! The network's driver, which is the switch's uplink.

use bulkhead_abi::call::{Handle, MemoryKind, Rights};
use bulkhead_abi::network::{DEVICE_PAGES, PAIR_SIZE, PortSpec};
use bulkhead_abi::tasks::Service;
use bulkhead_task::{Capability, Memory, Result};

use crate::bay::Bay;
use crate::keeper::{Keeper, Kept};
use crate::manifest::NETWORK_DRIVER;
use crate::switch::Switch;
use crate::system::System;

const VIRTIO_NET: u32 = 1;

pub struct Network {
    pub switch: Switch,
    bay: Bay,
    /// Its rings and the switch's doorbell, which the switch's record holds.
    uplink: [Handle; 2],
}

impl Kept for Network {
    fn keeper(&mut self) -> &mut Keeper {
        &mut self.bay.keeper
    }

    fn start_task(&mut self, system: &System) -> Result<()> {
        let others = [self.uplink[0], self.uplink[1], system.node.handle()];
        self.bay.start(system, &NETWORK_DRIVER, &others, |_| Ok(()))
    }
}

impl Network {
    pub fn start(system: &System) -> Result<Self> {
        let keeper = Keeper::new(system, Service::Network)?;
        let packets = Memory::new(&keeper.budget, PAIR_SIZE, MemoryKind::Shared)?;
        let bay = Bay::new(system, keeper, (VIRTIO_NET, DEVICE_PAGES), Some(&packets))?;
        let (mut switch, doorbell) =
            (Switch::start(system)?, bay.wake_up.duplicate(Rights::WRITE | Rights::DELEGATE)?);
        let (_, uplink) =
            switch.open((&PortSpec::default(), &[]), &bay.keeper.budget, packets, doorbell)?;
        Network { switch, bay, uplink }.started(system)
    }
}
