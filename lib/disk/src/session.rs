//! The client's side of a [`DiskRing`].

use core::mem::offset_of;
use core::ops::Range;

use bulkhead_abi::call::{MapFlags, MapRequest, NEVER, Protection};
use bulkhead_abi::channel::SessionEntry;
use bulkhead_abi::layout::COMMON;
use bulkhead_abi::storage::{
    BUFFER_OFFSET, Completion, DiskOperation, DiskRequest, DiskRing, MAX_RESERVED, RING_LENGTH,
};
use bulkhead_task::{Capability, Memory, Port, Signal, Space};
use zerocopy::IntoBytes;

use crate::{BLOCK_SIZE, Block, Disk, Failed, Run};

pub struct Session {
    memory: Memory,
    doorbell: Signal,
    port: Port,
    blocks: u64,
    buffer: &'static mut [Block],
    ring: DiskRing,
}

impl Session {
    /// Takes the entry's handles, unless it fails. The buffer stays mapped for good.
    pub fn open(common: &Space, entry: &SessionEntry) -> bulkhead_task::Result<Self> {
        let memory = core::mem::ManuallyDrop::new(Memory::adopt(entry.rings));
        let size = memory.info()?.size - BUFFER_OFFSET;
        let request = MapRequest {
            address: COMMON.end,
            size,
            memory: entry.rings,
            offset: BUFFER_OFFSET,
            protection: Protection::READ | Protection::WRITE,
            flags: MapFlags::SHARED,
            tag: 0,
        };
        // SAFETY: the mapping replaces nothing. The device writes it only during a call of `read`,
        // which borrows the whole session.
        let buffer = unsafe {
            let start = common.map(&request)?;
            // A fault later on might find no memory for a page table.
            common
                .populate(start..start + size)
                .inspect_err(|_| _ = common.unmap(start..start + size))?;
            core::slice::from_raw_parts_mut(start as *mut Block, size as usize / BLOCK_SIZE)
        };
        Ok(Session {
            memory: core::mem::ManuallyDrop::into_inner(memory),
            doorbell: Signal::adopt(entry.doorbell),
            port: Port::adopt(entry.port),
            blocks: entry.detail,
            buffer,
            ring: DiskRing::default(),
        })
    }

    fn transfer(&mut self, operation: DiskOperation, runs: &[Run]) -> Result<(), Failed> {
        for batch in runs.chunks(RING_LENGTH) {
            for run in batch {
                self.ring.requests[self.ring.submitted as usize % RING_LENGTH] = DiskRequest {
                    block: run.block,
                    operation: operation as u16,
                    buffer_block: run.buffer_block as u16,
                    count: run.count as u32,
                };
                self.ring.submitted = self.ring.submitted.wrapping_add(1);
            }
            if self.submit_and_wait().or(Err(Failed))?.failed != 0 {
                return Err(Failed);
            }
        }
        Ok(())
    }

    fn submit_and_wait(&self) -> bulkhead_task::Result<Completion> {
        let DiskRing { requests, submitted, .. } = &self.ring;
        // In two steps, since a driver that has just started looks without being rung.
        self.memory.write(offset_of!(DiskRing, requests) as u64, requests.as_bytes())?;
        self.memory.write(offset_of!(DiskRing, submitted) as u64, submitted.as_bytes())?;
        self.doorbell.raise();
        let mut completion = Completion::default();
        loop {
            // A kick only has it look once more.
            let _ = self.port.wait(NEVER);
            self.memory.read(0, completion.as_mut_bytes())?;
            if completion.completed == *submitted {
                return Ok(completion);
            }
        }
    }
}

impl Disk for Session {
    fn blocks(&self) -> u64 {
        self.blocks
    }

    fn buffer(&mut self) -> &mut [Block] {
        self.buffer
    }

    fn read(&mut self, runs: &[Run]) -> Result<(), Failed> {
        self.transfer(DiskOperation::Read, runs)
    }

    fn write(&mut self, runs: &[Run]) -> Result<(), Failed> {
        self.transfer(DiskOperation::Write, runs)
    }

    fn flush(&mut self) -> Result<(), Failed> {
        self.transfer(DiskOperation::Flush, &[Run { block: 0, buffer_block: 0, count: 0 }])
    }

    fn reserve(&mut self, blocks: Range<u64>) -> Result<(), Failed> {
        blocks.clone().step_by(MAX_RESERVED as usize).try_for_each(|block| {
            let count = (blocks.end - block).min(MAX_RESERVED.into()) as usize;
            self.transfer(DiskOperation::Reserve, &[Run { block, buffer_block: 0, count }])
        })
    }
}
