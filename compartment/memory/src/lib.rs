//! A Linux process's address space: `mmap` and its relatives, and loading ELF programs.
//!
//! The kernel keeps the only list of mappings, so `fork` copies none here. What Linux knows of a
//! mapping and the kernel does not is in its tag, as [`Marks`]. A Space refuses any address in the
//! personality's range.

#![cfg_attr(target_os = "none", no_std)]

extern crate alloc;

mod advice;
mod elf;
mod foreign;
mod growth;
mod labels;
mod load;
mod locking;
mod map;
mod marks;
mod objects;
mod policy;
mod protect;
mod remap;
mod shared;
mod sources;
mod space;
mod stack;
mod survey;
mod vdso;

pub use advice::Advice;
pub use growth::Allowance;
pub use load::{Loaded, load};
pub use locking::LockAllFlags;
pub use map::MmapFlags;
pub use marks::Marks;
pub use objects::Object;
pub use policy::Policy;
pub use protect::Prot;
pub use remap::RemapFlags;
pub use shared::SharedMemory;
pub use sources::{SOURCES, Sources};
pub use space::{AddressSpace, LOWEST_ADDRESS, Landmarks};
pub use stack::{Arguments, Invocation, Strings};
pub use survey::{Census, Mapping};
