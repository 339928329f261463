//! What the supervisor holds for as long as the node runs.

use core::mem::offset_of;

use bulkhead_abi::boot::{BootInfo, Bundle, ClockPage, Program};
use bulkhead_abi::call::{BudgetSpec, MemoryKind, PhysicalKind};
use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_task::{Budget, Capability, Error, Memory, Node, Port, Result, Space, padded_name};
use zerocopy::IntoBytes;

use crate::{RUNTIME, manifest};

pub struct System {
    pub info: &'static BootInfo,
    pub node: &'static Node,
    pub space: Space,
    pub root: Budget,
    /// The parent of every compartment's Budget.
    pub tenants: Budget,
    pub tenant_memory: u64,
    pub port: Port,
    pub images: Memory,
    pub clock: Memory,
    pub channel_driver: Loadable,
    pub personality: Loadable,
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

        let (bundle, mut contents) = (Memory::adopt(info.bundle), Bundle::default());
        bundle.read(0, contents.as_mut_bytes())?;
        let find = |name: &str| {
            let named = |program: &&Program| program.name == padded_name(name);
            let program = *contents.programs.iter().find(named).ok_or(Error::OutOfRange)?;
            let size = program.text_size + program.rodata_size + program.data_size;
            Ok(Loadable { program, memory: bundle.slice(&root, program.offset, size)? })
        };

        let clock = Memory::new(&root, PAGE_SIZE, MemoryKind::Shared)?;
        clock.write(0, ClockPage { scale: info.scale, realtime_offset: 0 }.as_bytes())?;

        let usage = root.usage()?;
        let taken = usage.memory
            + manifest::CHANNEL_DRIVER_RESERVATION
            + usage.limit / manifest::SYSTEM_SHARE;
        let tenant_memory = usage.limit.checked_sub(taken).ok_or(Error::NoMemory)?;
        let tenants =
            BudgetSpec { reservation: 0, limit: tenant_memory, threads: u64::MAX, cpus: u64::MAX };

        Ok(System {
            info,
            node,
            space,
            tenants: Budget::new(&root, &tenants)?,
            tenant_memory,
            port: Port::new(&root)?,
            images: node.memory(
                &root,
                info.image_window,
                info.image_window_size,
                PhysicalKind::Sealed,
            )?,
            clock,
            channel_driver: find(manifest::CHANNEL_DRIVER.program)?,
            personality: find(manifest::COMPARTMENT.program)?,
            root,
        })
    }

    pub fn now(&self) -> u64 {
        bulkhead_task::nanoseconds(&self.info.scale)
    }

    pub fn set_clock(&self, realtime_offset: u64) -> Result<()> {
        self.clock.write(offset_of!(ClockPage, realtime_offset) as u64, realtime_offset.as_bytes())
    }
}
