//! x86-64, as a virtual machine presents it. "SDM" is the Intel Software Developer's Manual.

mod acpi;
mod apic;
mod clock;
mod context;
mod descriptors;
mod instructions;
mod local;
mod memory;
mod panic;
mod pvh;
mod root;
mod speculation;
mod start;

pub use apic::{acknowledge, interrupt, msi, set_timer};
pub use clock::now;
pub use context::{Context, poll_interrupt, wait_for_interrupt};
pub use core::hint::spin_loop as relax;
pub use local::{cpu, set_bounce};
pub(super) use memory::copy_user;
pub use memory::{address_of, copy_page, kernel_entries, pointer_to, zero_page};
pub use panic::{log, reset};
pub use pvh::is_free_for_devices;
pub(super) use root::{forget_all_pages, forget_page};
pub use root::{guard, load_tables, unguard};
pub use speculation::{confine, separate_domains};
