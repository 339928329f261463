//! What every driver is started with: a Port, and one virtio device with its buffers.

use alloc::vec::Vec;

use bulkhead_abi::call::{Handle, MemoryKind};
use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_abi::tasks::DEVICE_KEY;
use bulkhead_task::{Budget, Capability, Domain, Interrupt, Memory, Result, Signal};
use zerocopy::IntoBytes;

use crate::iommu::Reach;
use crate::keeper::Keeper;
use crate::manifest::Task;
use crate::pci::{Function, Virtio};
use crate::spawn::load;
use crate::system::System;

/// The device goes on writing and interrupting whatever becomes of its driver, so this is kept.
pub struct Bay {
    pub keeper: Keeper,
    /// What the interrupt raises.
    pub wake_up: Signal,
    device: Virtio,
    buffers: Memory,
    /// The device's, for each page. A driver may have spoilt its copy.
    addresses: Vec<u64>,
    reach: Option<Reach>,
    _interrupt: Interrupt,
}

impl Bay {
    /// `kind` is virtio's number for the device. `more` is a Memory that it reaches beside its buffers.
    pub fn new(
        system: &System,
        keeper: Keeper,
        (kind, pages): (u32, usize),
        more: Option<&Memory>,
    ) -> Result<Self> {
        let (budget, slot) = (&keeper.budget, keeper.service as u64);
        let wake_up = Signal::new(&keeper.port, budget, DEVICE_KEY)?;
        let (interrupt, msi) = system.node.interrupt(budget, &wake_up)?;
        let mut reach =
            system.iommu.as_ref().map(|it| it.confine(system, slot, budget)).transpose()?;
        let device = Function::find(system, slot, kind)?.enable_virtio(system, msi)?;
        let buffers = Memory::new(budget, pages as u64 * PAGE_SIZE, MemoryKind::Shared)?;
        let mut addresses = pin(system, &buffers)?;
        addresses.extend(more.map(|more| pin(system, more)).transpose()?.into_iter().flatten());
        if let Some(reach) = &mut reach {
            reach.open(system, 0, budget, &mut addresses)?;
        }
        Ok(Bay { keeper, wake_up, device, buffers, addresses, reach, _interrupt: interrupt })
    }

    /// Lets the device reach a client's pages, and turns their physical addresses into its own.
    pub fn expose(
        &mut self,
        system: &System,
        slot: u32,
        payer: &Budget,
        pages: &mut [u64],
    ) -> Result<()> {
        self.reach.as_mut().map_or(Ok(()), |reach| reach.open(system, 1 + slot, payer, pages))
    }

    pub fn conceal(&mut self, system: &System, slot: u32) -> Result<()> {
        self.reach.as_mut().map_or(Ok(()), |reach| reach.close(system, 1 + slot))
    }

    /// `others` are the handles that follow the registers, the buffers and the Port in the manifest.
    /// `introduce` can give the driver more before it runs.
    pub fn start<const N: usize>(
        &mut self,
        system: &System,
        manifest: &Task<N>,
        others: &[Handle],
        introduce: impl FnOnce(&Domain) -> Result<()>,
    ) -> Result<()> {
        self.buffers.write(0, self.addresses.as_bytes())?;
        let Virtio { registers, common, notify, notify_stride } = &self.device;
        let usual = [registers.handle(), self.buffers.handle(), self.keeper.port.handle()];
        let handles = core::array::from_fn(|index| {
            usual.get(index).copied().unwrap_or_else(|| others[index - usual.len()])
        });
        let task = self.keeper.prepare(system, u64::MAX)?;
        let facts = [
            ("common", *common),
            ("notify", *notify),
            ("notify stride", *notify_stride),
            ("may resume", task.may_resume.into()),
            ("tsc base", system.info.scale.base),
            ("tsc multiplier", system.info.scale.multiplier),
        ];
        let code = system.find(manifest.program)?;
        let loaded = load(manifest, &code, &task.budget, &task.when_ended, handles, &facts)?;
        introduce(loaded.domain())?;
        task.domain = Some(loaded.run()?.domain);
        Ok(())
    }
}

/// Gives each page its memory, and returns their physical addresses.
pub fn pin(system: &System, memory: &Memory) -> Result<Vec<u64>> {
    let offsets = (0..memory.info()?.size).step_by(PAGE_SIZE as usize);
    offsets.map(|offset| system.node.physical_address(memory, offset)).collect()
}
