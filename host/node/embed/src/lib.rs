//! The node that this binary boots. The build script compiles and packs it.

#![forbid(unsafe_code)]

mod features;
mod symbols;

pub use features::Feature;
pub use symbols::{Symbol, symbol_at};

/// The kernel's ELF file, cut down to what QEMU loads.
pub static KERNEL: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kernel"));

/// The native programs, laid out as `bulkhead_abi::boot::Bundle` describes.
pub static BUNDLE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/bundle"));

/// Differs between any two builds whose node or daemon differs.
pub const BUILD: &str = env!("BULKHEAD_BUILD");
