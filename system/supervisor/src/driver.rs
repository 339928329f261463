//! What every driver is started with: a Budget, a Port, and one virtio device.

use bulkhead_abi::call::{BudgetSpec, Handle, MemoryKind};
use bulkhead_abi::channel::DEVICE_KEY;
use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_task::{Budget, Capability, Domain, Interrupt, Memory, Port, Result, Signal};
use zerocopy::IntoBytes;

use crate::manifest::{DRIVER_RESERVATION, Task};
use crate::pci::{Function, Virtio};
use crate::spawn::spawn;
use crate::system::System;

/// The device goes on writing and interrupting whatever becomes of its driver, so this is kept.
pub struct Bay {
    pub budget: Budget,
    pub port: Port,
    /// What the interrupt raises.
    pub wake_up: Signal,
    device: Virtio,
    buffers: Memory,
    _interrupt: Interrupt,
}

impl Bay {
    /// `identity` is the device id and the vendor id together.
    pub fn new(system: &System, identity: u32, pages: u64) -> Result<Self> {
        let spec =
            BudgetSpec { reservation: DRIVER_RESERVATION, threads: 1, ..BudgetSpec::UNLIMITED };
        let budget = Budget::new(&system.root, &spec)?;
        let port = Port::new(&budget)?;
        let wake_up = Signal::new(&port, &budget, DEVICE_KEY)?;
        let (interrupt, msi) = system.node.interrupt(&budget, &wake_up)?;
        let device = Function::find(system, identity)?.enable_virtio(system, msi)?;
        let buffers = Memory::new(&budget, pages * PAGE_SIZE, MemoryKind::Shared)?;
        for page in 0..pages {
            buffers.write(
                page * 8,
                system.node.physical_address(&buffers, page * PAGE_SIZE)?.as_bytes(),
            )?;
        }
        Ok(Bay { budget, port, wake_up, device, buffers, _interrupt: interrupt })
    }

    /// `others` are the handles that follow the registers, the buffers and the Port in the manifest.
    pub fn start<const N: usize>(
        &self,
        system: &System,
        task: &Task<N>,
        others: &[Handle],
        when_ended: &Signal,
    ) -> Result<Domain> {
        let Virtio { registers, common, notify, notify_stride } = &self.device;
        let usual = [registers.handle(), self.buffers.handle(), self.port.handle()];
        let handles = core::array::from_fn(|index| {
            usual.get(index).copied().unwrap_or_else(|| others[index - usual.len()])
        });
        let facts = [("common", *common), ("notify", *notify), ("notify stride", *notify_stride)];
        Ok(spawn(task, &system.find(task.program)?, &self.budget, when_ended, handles, &facts)?
            .domain)
    }
}
