//! What the supervisor holds for as long as the node runs.

use core::mem::offset_of;

use bulkhead_abi::boot::{BootInfo, Bundle, ClockPage, Program};
use bulkhead_abi::call::{MemoryKind, PhysicalKind};
use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_task::{Budget, Capability, Error, Memory, Node, Port, Result, Space, padded_name};
use zerocopy::IntoBytes;

use crate::RUNTIME;
use crate::iommu::Iommu;

pub struct System {
    pub info: &'static BootInfo,
    pub node: &'static Node,
    pub space: Space,
    pub root: Budget,
    pub port: Port,
    pub images: Memory,
    pub clock: Memory,
    pub iommu: Option<Iommu>,
    bundle: Memory,
}

/// A program, and its own part of the bundle.
pub struct Loadable {
    pub program: Program,
    pub memory: Memory,
}

impl System {
    pub fn new(info: &'static BootInfo) -> Result<Self> {
        let (space, root) = (Space::adopt(info.space), Budget::adopt(info.budget));
        let node = RUNTIME.start(&space, Node::adopt(info.node));

        let clock = Memory::new(&root, PAGE_SIZE, MemoryKind::Shared)?;
        clock.write(0, ClockPage { scale: info.scale, realtime_offset: 0 }.as_bytes())?;

        let mut system = System {
            info,
            node,
            space,
            port: Port::new(&root)?,
            images: node.memory(
                &root,
                info.image_window,
                info.image_window_size,
                PhysicalKind::Sealed,
            )?,
            clock,
            bundle: Memory::adopt(info.bundle),
            iommu: None,
            root,
        };
        system.iommu = (info.iommu != 0).then(|| Iommu::start(&system)).transpose()?;
        Ok(system)
    }

    pub fn find(&self, name: &str) -> Result<Loadable> {
        let mut contents = Bundle::default();
        self.bundle.read(0, contents.as_mut_bytes())?;
        let program = contents
            .programs
            .into_iter()
            .find(|program| program.name == padded_name(name))
            .ok_or(Error::OutOfRange)?;
        let size = program.text_size + program.rodata_size + program.data_size;
        Ok(Loadable { program, memory: self.bundle.slice(&self.root, program.offset, size)? })
    }

    pub fn now(&self) -> u64 {
        bulkhead_task::nanoseconds(&self.info.scale)
    }

    pub fn set_clock(&self, realtime_offset: u64) -> Result<()> {
        self.clock.write(offset_of!(ClockPage, realtime_offset) as u64, realtime_offset.as_bytes())
    }
}
