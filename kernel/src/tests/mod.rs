//! The kernel's tests, on the model in `arch/hosted.rs`.
//!
//! Most make calls as ring 3 would, through the real scheduler loop. Every one ends by checking that
//! its Budgets are back at zero, and that each frame it took is free.

mod ledger;
mod model;
mod rig;
mod ring3;
mod task;

mod addresses;
mod allocators;
mod budgets;
mod cloning;
mod copy_on_write;
mod exhaustion;
mod fuzz;
mod handles;
mod ipc;
mod mappings;
mod memories;
mod ports;
mod scheduling;
mod stress;
mod surveys;
mod threads;
mod tree;

pub use ledger::{count_allocation, note_given, note_taken};
pub use ring3::run_ring_3;

mod prelude {
    pub use bulkhead_kernel_abi::call::Call::*;
    pub use bulkhead_kernel_abi::call::{Error, MapFlags, MapRequest, NEVER, Protection, Rights};

    pub use super::rig::{Machine, Rig, settle, spec};
    pub use super::task::{Task, request};

    pub const PAGE: u64 = bulkhead_kernel_abi::layout::PAGE_SIZE;
    /// An address in the private range, at the start of a last-level table.
    pub const BASE: u64 = 1 << 30;
    pub const LOCAL: u64 = bulkhead_kernel_abi::call::MemoryKind::Local as u64;
    pub const SHARED: u64 = bulkhead_kernel_abi::call::MemoryKind::Shared as u64;
    pub const ALL: u64 = Rights::all().bits() as u64;
    pub const READ_WRITE: Protection = Protection::READ.union(Protection::WRITE);

    pub fn bits(flags: impl bitflags::Flags<Bits = u32>) -> u64 {
        flags.bits().into()
    }

    /// A failure prints its smallest case, so no file is kept.
    pub fn cases(cases: u32) -> proptest::test_runner::Config {
        proptest::test_runner::Config { cases, failure_persistence: None, ..Default::default() }
    }
}
