//! What every address space in the compartment may map.

use alloc::collections::BTreeMap;

use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::platform::budget;
use bulkhead_base::{Errno, Mutex, Once, Result};
use bulkhead_task::Memory;
use bulkhead_vfs::ImageNumber;

pub struct Sources {
    pub image: Memory,
    /// A function's code, and the images of a pod's members. None is ever taken away.
    pub further_images: Mutex<BTreeMap<ImageNumber, Memory>>,
    /// The personality's own code, which holds the vDSO.
    pub program: Memory,
    pub clock: Memory,
    /// All that the node has for compartments, in bytes.
    pub node_memory: u64,
}

pub static SOURCES: Once<Sources> = Once::unset();

impl Sources {
    pub(crate) fn slice(&self, number: ImageNumber, offset: u64, size: u64) -> Result<Memory> {
        let slice = |image: &Memory| {
            Ok(image.slice(&budget(), offset, size.next_multiple_of(PAGE_SIZE))?)
        };
        match number {
            ImageNumber::FIRST => slice(&self.image),
            _ => slice(self.further_images.lock().get(&number).ok_or(Errno::ENODEV)?),
        }
    }
}
