//! What every driver is started with: a Budget, a Port, and one virtio device.

use bulkhead_abi::call::{BudgetSpec, Handle, MemoryKind};
use bulkhead_abi::channel::DEVICE_KEY;
use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_task::{Budget, Capability, Domain, Interrupt, Memory, Port, Result, Signal};
use zerocopy::IntoBytes;

use crate::manifest::Task;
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
    pub fn new(system: &System, identity: u32, pages: u64, spec: &BudgetSpec) -> Result<Self> {
        let budget = Budget::new(&system.root, spec)?;
        let port = Port::new(&budget)?;
        let wake_up = Signal::new(&port, &budget, DEVICE_KEY)?;
        let (interrupt, msi) = system.node.interrupt(&budget, &wake_up)?;
        let device = Function::find(system, identity)?.enable_virtio(system, msi)?;
        let buffers = Memory::new(&budget, pages * PAGE_SIZE, MemoryKind::Shared)?;
        let bay = Bay { budget, port, wake_up, device, buffers, _interrupt: interrupt };
        bay.list_pages(system, &bay.buffers, 0).and(Ok(bay))
    }

    /// Tells the driver the physical address of each page, from that entry of its table on.
    pub fn list_pages(&self, system: &System, memory: &Memory, first_entry: u64) -> Result<()> {
        (0..memory.info()?.size / PAGE_SIZE).try_for_each(|page| {
            let address = system.node.physical_address(memory, page * PAGE_SIZE)?;
            self.buffers.write((first_entry + page) * 8, address.as_bytes())
        })
    }

    /// `others` are the handles that follow the registers, the buffers and the Port in the manifest.
    /// A driver that `may_resume` can take the device as an earlier one left it.
    pub fn start<const N: usize>(
        &self,
        system: &System,
        task: &Task<N>,
        budget: &Budget,
        others: &[Handle],
        when_ended: &Signal,
        may_resume: bool,
    ) -> Result<Domain> {
        let Virtio { registers, common, notify, notify_stride } = &self.device;
        let usual = [registers.handle(), self.buffers.handle(), self.port.handle()];
        let handles = core::array::from_fn(|index| {
            usual.get(index).copied().unwrap_or_else(|| others[index - usual.len()])
        });
        let facts = [
            ("common", *common),
            ("notify", *notify),
            ("notify stride", *notify_stride),
            ("may resume", may_resume.into()),
            ("tsc base", system.info.scale.base),
            ("tsc multiplier", system.info.scale.multiplier),
        ];
        Ok(spawn(task, &system.find(task.program)?, budget, when_ended, handles, &facts)?.domain)
    }
}
