//! The IOMMU, in the legacy mode of Intel's VT-d (revision 4.1, chapters 3, 6, 7, 9 and 11).
//!
//! Each device has addresses of its own, in *regions* of 2 MiB. One that has not been given any
//! reaches nothing. QEMU's unit sees what the CPUs write, and caches no absent entry.

use alloc::collections::BTreeMap;

use bulkhead_abi::call::MemoryKind;
use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_abi::storage::MAX_DISKS;
use bulkhead_task::{Budget, Error, Interrupt, Memory, Result, Signal};
use zerocopy::IntoBytes;

use crate::TRESPASS;
use crate::pci::Registers;
use crate::system::System;

const CAPABILITIES: u64 = 0x08;
const MORE_CAPABILITIES: u64 = 0x10;
const COMMAND: u64 = 0x18;
const STATUS: u64 = 0x1c;
const ROOT_TABLE: u64 = 0x20;
const CONTEXT_COMMAND: u64 = 0x28;
const FAULT_STATUS: u64 = 0x34;
const FAULT_CONTROL: u64 = 0x38;
const FAULT_DATA: u64 = 0x3c;
const FAULT_ADDRESS: u64 = 0x40;

const CACHING_MODE: u64 = 1 << 7;
const THREE_LEVELS: u64 = 1 << 9;
const TRANSLATE: u32 = 1 << 31;
const TAKE_ROOT: u32 = 1 << 30;
/// It asks for an invalidation, until that is done. In a fault's record it marks one, and clears it.
const TOP_BIT: u64 = 1 << 63;
const ALL_CONTEXTS: u64 = TOP_BIT | 1 << 61;
/// These wait for the reads and writes that are under way.
const ALL_PAGES: u64 = TOP_BIT | 1 << 60 | 3 << 48;
const OVERFLOW: u32 = 1;

const PRESENT: u64 = 1;
const WIDTH_39: u64 = 1;
const READ_WRITE: u64 = 3;
const ENTRIES: u64 = PAGE_SIZE / 8;
/// Enough for a driver's own region, and one for each disk.
const DIRECTORIES: u64 = (1 + MAX_DISKS as u64).div_ceil(ENTRIES);

pub struct Iommu {
    registers: Registers,
    /// The root table, and the contexts of the only bus.
    tables: Memory,
    _interrupt: Interrupt,
}

/// What one device can reach.
pub struct Reach {
    /// The top table, and the directories.
    tables: Memory,
    regions: BTreeMap<u32, Memory>,
}

impl Iommu {
    pub fn start(system: &System) -> Result<Self> {
        let registers = Registers::map(system, system.info.iommu, PAGE_SIZE)?;
        if registers.read_wide(CAPABILITIES) & (THREE_LEVELS | CACHING_MODE) != THREE_LEVELS {
            return Err(Error::Denied);
        }
        let tables = Memory::new(&system.root, 2 * PAGE_SIZE, MemoryKind::Shared)?;
        let address = |offset| system.node.physical_address(&tables, offset);
        tables.write(0, (address(PAGE_SIZE)? | PRESENT).as_bytes())?;
        registers.write_wide(ROOT_TABLE, address(0)?);

        let signal = Signal::new(&system.port, &system.root, TRESPASS)?;
        let (interrupt, msi) = system.node.interrupt(&system.root, &signal)?;
        registers.write(FAULT_DATA, msi.data as u32);
        registers.write(FAULT_ADDRESS, msi.address as u32);
        registers.write(FAULT_CONTROL, 0);

        let iommu = Iommu { registers, tables, _interrupt: interrupt };
        iommu.command(TAKE_ROOT);
        iommu.invalidate(CONTEXT_COMMAND, ALL_CONTEXTS);
        iommu.forget_pages();
        iommu.command(TRANSLATE);
        Ok(iommu)
    }

    fn command(&self, bit: u32) {
        self.registers.write(COMMAND, bit);
        while self.registers.read(STATUS) & bit == 0 {}
    }

    fn invalidate(&self, register: u64, request: u64) {
        self.registers.write_wide(register, request);
        while self.registers.read_wide(register) & TOP_BIT != 0 {}
    }

    fn forget_pages(&self) {
        let offset = self.registers.read_wide(MORE_CAPABILITIES) >> 8 & 0x3ff;
        self.invalidate(16 * offset + 8, ALL_PAGES);
    }

    /// For the device in that PCI slot, which is also the number of its domain.
    pub fn confine(&self, system: &System, slot: u64, budget: &Budget) -> Result<Reach> {
        let tables = Memory::new(budget, (1 + DIRECTORIES) * PAGE_SIZE, MemoryKind::Shared)?;
        let address = |page| system.node.physical_address(&tables, page * PAGE_SIZE);
        for index in 0..DIRECTORIES {
            tables.write(8 * index, (address(1 + index)? | READ_WRITE).as_bytes())?;
        }
        let context = PAGE_SIZE + 16 * (slot << 3);
        self.tables.write(context + 8, (slot << 8 | WIDTH_39).as_bytes())?;
        self.tables.write(context, (address(0)? | PRESENT).as_bytes())?;
        Ok(Reach { tables, regions: BTreeMap::new() })
    }

    /// One bit for the PCI slot of each device that has been stopped since the last call.
    pub fn take_trespassers(&self) -> u32 {
        let (capabilities, mut slots) = (self.registers.read_wide(CAPABILITIES), 0);
        let (first, last) = (capabilities >> 24 & 0x3ff, capabilities >> 40 & 0xff);
        for place in (first..=first + last).map(|record| 16 * record + 8) {
            let record = self.registers.read_wide(place);
            if record & TOP_BIT != 0 {
                slots |= 1 << (record >> 3 & 31);
                self.registers.write(place + 4, (TOP_BIT >> 32) as u32);
            }
        }
        self.registers.write(FAULT_STATUS, OVERFLOW);
        slots
    }
}

impl Reach {
    /// Fills a region with those physical pages, and puts the device's addresses in their place.
    pub fn open(
        &mut self,
        system: &System,
        region: u32,
        payer: &Budget,
        pages: &mut [u64],
    ) -> Result<()> {
        let table = Memory::new(payer, PAGE_SIZE, MemoryKind::Shared)?;
        pages.iter_mut().for_each(|page| *page |= READ_WRITE);
        table.write(0, pages.as_bytes())?;
        let numbers = u64::from(region) * ENTRIES..;
        pages.iter_mut().zip(numbers).for_each(|(page, number)| *page = number * PAGE_SIZE);
        self.set(region, system.node.physical_address(&table, 0)? | READ_WRITE)?;
        self.regions.insert(region, table);
        Ok(())
    }

    pub fn close(&mut self, system: &System, region: u32) -> Result<()> {
        self.set(region, 0)?;
        system.iommu.iter().for_each(Iommu::forget_pages);
        self.regions.remove(&region);
        Ok(())
    }

    fn set(&self, region: u32, entry: u64) -> Result<()> {
        self.tables.write(PAGE_SIZE + 8 * u64::from(region), entry.as_bytes())
    }
}
