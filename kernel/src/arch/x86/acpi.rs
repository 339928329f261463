//! What the node needs from ACPI (version 6.5, section 5.2): which CPUs there are, and where PCI
//! configuration space and the IOMMU are.

use bulkhead_kernel_abi::boot::MAX_CPUS;

use super::memory::read_physical;

const HEADER_SIZE: u64 = 36;
const LOCAL_APIC: u8 = 0;
const ENABLED: u8 = 1;

pub struct Tables {
    pub apic_ids: [u8; MAX_CPUS],
    pub cpu_count: usize,
    pub pci_config: u64,
    pub iommu: u64,
}

fn end_of(table: u64) -> u64 {
    table + u64::from(read_physical::<u32>(table + 4))
}

fn find(rsdp: u64, signature: &[u8; 4]) -> Option<u64> {
    assert!(&read_physical::<[u8; 8]>(rsdp) == b"RSD PTR ", "the firmware left no ACPI tables");
    let rsdt = u64::from(read_physical::<u32>(rsdp + 16));
    (rsdt + HEADER_SIZE..end_of(rsdt))
        .step_by(4)
        .map(|entry| u64::from(read_physical::<u32>(entry)))
        .find(|&table| &read_physical::<[u8; 4]>(table) == signature)
}

pub fn read(rsdp: u64) -> Tables {
    let [mcfg, madt] =
        [b"MCFG", b"APIC"].map(|it| find(rsdp, it).expect("an ACPI table is missing"));
    let pci_config = read_physical(mcfg + HEADER_SIZE + 8);
    // The table's first structure describes a remapping unit (VT-d, section 8.3).
    let iommu = find(rsdp, b"DMAR").map_or(0, |dmar| read_physical(dmar + HEADER_SIZE + 20));
    let mut tables = Tables { apic_ids: [0; MAX_CPUS], cpu_count: 0, pci_config, iommu };
    let mut entry = madt + HEADER_SIZE + 8;
    while entry < end_of(madt) {
        let [kind, length, _, id, flags] = read_physical::<[u8; 5]>(entry);
        if kind == LOCAL_APIC && flags & ENABLED != 0 && tables.cpu_count < MAX_CPUS {
            tables.apic_ids[tables.cpu_count] = id;
            tables.cpu_count += 1;
        }
        entry += u64::from(length.max(2));
    }
    tables
}
