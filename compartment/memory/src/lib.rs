//! A Linux process's address space: `mmap` and its relatives, and loading ELF programs.
//!
//! The kernel keeps the only list of mappings, so `fork` copies none here. Each mapping's tag says
//! what `/proc/PID/maps` calls it. A Space refuses any address in the personality's range.

#![cfg_attr(target_os = "none", no_std)]

extern crate alloc;

mod elf;
mod load;
mod map;
mod names;
mod remap;
mod space;
mod stack;
mod vdso;

use bulkhead_base::Once;
use bulkhead_task::Memory;
pub use load::{Loaded, load};
pub use map::{Advice, MmapFlags, Prot};
pub use names::{Mapped, Name};
pub use remap::RemapFlags;
pub use space::{AddressSpace, Landmarks};
pub use stack::{Arguments, Invocation, Strings};

/// What every address space in the compartment may map.
pub struct Sources {
    pub image: Memory,
    /// The personality's own code, which holds the vDSO.
    pub program: Memory,
    pub clock: Memory,
    /// All that the node has for compartments, in bytes.
    pub node_memory: u64,
}

pub static SOURCES: Once<Sources> = Once::unset();
