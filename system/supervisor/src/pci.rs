//! Setting up all of a virtio device that its driver must not touch: where
//! its registers lie, and where its interrupt goes.

use bulkhead_abi::call::{Msi, PhysicalKind};
use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_task::{Error, Memory, Result};

use crate::system::System;

/// The bottom of the chipset's window for 32-bit devices.
const DEVICE_WINDOW: u64 = 0xc000_0000;
const WINDOW_PER_SLOT: u64 = 16 << 20;
const SLOT_SIZE: u64 = 1 << 15;

// PCI Local Bus 3.0, sections 6.1, 6.7 and 6.8.2.
const COMMAND: u64 = 0x04;
const BARS: u64 = 0x10;
const CAPABILITIES: u64 = 0x34;
/// Memory, bus master, and no interrupt by pin.
const ENABLED: u32 = 0b110 | 1 << 10;
const VENDOR_SPECIFIC: u8 = 0x09;
const MSI_X: u8 = 0x11;
const MSI_X_ENABLE: u32 = 1 << 31;
// Virtio 1.2, sections 4.1.2 and 4.1.4.
const VIRTIO: u32 = 0x1040_1af4;
const COMMON_CONFIGURATION: u8 = 1;
const NOTIFICATIONS: u8 = 2;

/// Registers that are mapped for good.
#[derive(Clone, Copy)]
pub struct Registers(u64);

impl Registers {
    pub fn map(system: &System, address: u64, size: u64) -> Result<Self> {
        let memory = system.node.memory(&system.root, address, size, PhysicalKind::Device)?;
        system.space.share(&memory).map(Registers)
    }

    pub fn read_wide(self, offset: u64) -> u64 {
        u64::from(self.read(offset)) | u64::from(self.read(offset + 4)) << 32
    }

    /// The high half comes last.
    pub fn write_wide(self, offset: u64, value: u64) {
        self.write(offset, value as u32);
        self.write(offset + 4, (value >> 32) as u32);
    }

    pub fn read(self, offset: u64) -> u32 {
        // SAFETY: the offsets are those of registers within what was mapped.
        unsafe { ((self.0 + offset) as *const u32).read_volatile() }
    }

    pub fn write(self, offset: u64, value: u32) {
        // SAFETY: as in `read`.
        unsafe { ((self.0 + offset) as *mut u32).write_volatile(value) }
    }
}

/// Its configuration space, and its part of the window.
pub struct Function(Registers, u64);

/// A BAR, and the offsets of the structures in it.
pub struct Virtio {
    pub registers: Memory,
    pub common: u64,
    pub notify: u64,
    pub notify_stride: u64,
}

impl Function {
    /// `kind` is virtio's number for the device that must be in that slot of the root bus.
    pub fn find(system: &System, slot: u64, kind: u32) -> Result<Self> {
        let space = Registers::map(system, system.info.pci_config + slot * SLOT_SIZE, PAGE_SIZE)?;
        let function = Function(space, DEVICE_WINDOW + slot * WINDOW_PER_SLOT);
        (space.read(0) == VIRTIO + (kind << 16)).then_some(function).ok_or(Error::OutOfRange)
    }

    /// The offset of the first capability whose first four bytes satisfy `wanted`.
    fn capability(&self, wanted: impl Fn([u8; 4]) -> bool) -> Result<u64> {
        let pointer = |byte: u32| Some(u64::from(byte & 0xfc)).filter(|&offset| offset != 0);
        let list = core::iter::successors(pointer(self.0.read(CAPABILITIES)), |&at| {
            pointer(self.0.read(at) >> 8)
        });
        list.take(64).find(|&at| wanted(self.0.read(at).to_le_bytes())).ok_or(Error::OutOfRange)
    }

    /// Moves a memory BAR to the first fitting address from `next`, and returns that and its size.
    fn place(&self, bar: u32, next: u64) -> (u64, u64) {
        let register = BARS + 4 * u64::from(bar & 7);
        self.0.write(register, u32::MAX);
        let probed = self.0.read(register);
        let size = u64::from((probed & !0xf).wrapping_neg()).max(PAGE_SIZE);
        let address = next.next_multiple_of(size);
        self.0.write(register, address as u32);
        let is_wide = probed & 0b100 != 0;
        if is_wide {
            self.0.write(register + 4, 0);
        }
        (address, size)
    }

    fn enable_interrupt(&self, system: &System, msi_x: u64, next: u64, msi: Msi) -> Result<()> {
        let table = self.0.read(msi_x + 4);
        let (address, size) = self.place(table, next);
        self.0.write(COMMAND, ENABLED);
        let entry = Registers::map(system, address, size)?;
        let words = [msi.address as u32, (msi.address >> 32) as u32, msi.data as u32, 0];
        for (offset, word) in (u64::from(table & !7)..).step_by(4).zip(words) {
            entry.write(offset, word);
        }
        self.0.write(msi_x, self.0.read(msi_x) | MSI_X_ENABLE);
        Ok(())
    }

    pub fn enable_virtio(self, system: &System, msi: Msi) -> Result<Virtio> {
        let structure =
            |kind| self.capability(|header| header[0] == VENDOR_SPECIFIC && header[3] == kind);
        let (common, notify) = (structure(COMMON_CONFIGURATION)?, structure(NOTIFICATIONS)?);
        let bar = self.0.read(common + 4) & 7;
        if self.0.read(notify + 4) & 7 != bar {
            return Err(Error::Denied);
        }
        self.0.write(COMMAND, 0);
        let (address, size) = self.place(bar, self.1);
        // A device without MSI-X must be polled.
        match self.capability(|header| header[0] == MSI_X) {
            // A driver that could reach the table could send any interrupt.
            Ok(msi_x) if self.0.read(msi_x + 4) & 7 == bar => return Err(Error::Denied),
            Ok(msi_x) => self.enable_interrupt(system, msi_x, address + size, msi)?,
            Err(_) => self.0.write(COMMAND, ENABLED),
        }
        Ok(Virtio {
            registers: system.node.memory(&system.root, address, size, PhysicalKind::Device)?,
            common: self.0.read(common + 8).into(),
            notify: self.0.read(notify + 8).into(),
            notify_stride: self.0.read(notify + 16).into(),
        })
    }
}
