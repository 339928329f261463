//! How a node comes up.
//!
//! QEMU loads the kernel through PVH, and the *bundle* of native programs as its one module. The
//! kernel's command line is `images=ADDRESS,SIZE`, in hexadecimal without a prefix: the physical
//! range at which the host has mapped the image window.
//!
//! The node's log is I/O port [`LOG_PORT`]. A backtrace in it is a run of lines of the form
//! `  at PROGRAM 0xADDRESS`, where `PROGRAM` is `kernel` or a name from the bundle. A node that
//! cannot go on says why in the log and resets the machine.

use core::ops::Range;

use crate::call::{Handle, Protection};
use crate::layout::PROGRAM_BASE;

pub const LOG_PORT: u16 = 0xe9;

pub const MAX_CPUS: usize = 64;

/// Physical addresses, the image window's included, lie below this.
pub const PHYSICAL_LIMIT: u64 = 512 << 30;

plain! {
    /// The bundle's first page starts with this. Unused entries are zero.
    pub struct Bundle {
        /// The kernel starts the first, which is the supervisor.
        pub programs: [Program; 8],
    }

    /// A native program, linked at [`PROGRAM_BASE`]. Its four parts
    /// follow each other in memory, and the first three in the bundle too. The offset and the sizes
    /// are multiples of the page size.
    pub struct Program {
        /// Padded with NULs.
        pub name: [u8; 16],
        pub offset: u64,
        pub entry: u64,
        pub text_size: u64,
        pub rodata_size: u64,
        pub data_size: u64,
        pub bss_size: u64,
    }

    /// Monotonic nanoseconds are `(tsc - base) * multiplier >> 32`.
    pub struct TscScale {
        pub base: u64,
        pub multiplier: u64,
    }

    /// The page that the supervisor writes and every other Domain may read.
    pub struct ClockPage {
        pub scale: TscScale,
        /// Nanoseconds from the Unix epoch to monotonic zero. Changes in one aligned store.
        pub realtime_offset: u64,
    }

    /// What the kernel leaves on top of the supervisor's stack.
    pub struct BootInfo {
        pub scale: TscScale,
        /// The physical address of PCI configuration space.
        pub pci_config: u64,
        /// That of the IOMMU's registers, or zero if there is none.
        pub iommu: u64,
        pub image_window: u64,
        pub image_window_size: u64,
        pub cpus: u64,
        /// The machine's devices and its log.
        pub node: Handle,
        /// All free memory.
        pub budget: Handle,
        /// The supervisor's own common Space.
        pub space: Handle,
        pub bundle: Handle,
    }

    /// An entry of the table that the supervisor leaves on top of a new Domain's stack. The table
    /// ends with an empty name.
    pub struct Grant {
        /// Padded with NULs.
        pub name: [u8; 16],
        /// A handle, or the address at which a Memory has been mapped, or a plain number.
        pub value: u64,
    }
}

impl Program {
    /// Where each part is mapped, how, and whether it comes from the bundle. Some may be empty.
    pub fn parts(&self) -> [(Range<u64>, Protection, bool); 4] {
        let rodata = PROGRAM_BASE + self.text_size;
        let data = rodata + self.rodata_size;
        let bss = data + self.data_size;
        [
            (PROGRAM_BASE..rodata, Protection::READ | Protection::EXECUTE, true),
            (rodata..data, Protection::READ, true),
            (data..bss, Protection::READ | Protection::WRITE, true),
            (bss..bss + self.bss_size, Protection::READ | Protection::WRITE, false),
        ]
    }
}
