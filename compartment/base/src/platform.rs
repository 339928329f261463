//! What the personality's lower layers ask of the kernel.

use core::mem::ManuallyDrop;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use bulkhead_abi::boot::TscScale;
use bulkhead_abi::call::{BudgetUsage, Error, MemoryKind, WaitFlags};
use bulkhead_task::{Budget, Memory, Signal, Space, thread};

use crate::{Container, Errno, Once, Result, UserSlice};

pub struct Platform {
    pub budget: Budget,
    pub common: Space,
    /// Reaches the event thread's Port.
    pub event_bell: Signal,
    pub cpus: u32,
    /// Which of the node's CPUs those are.
    pub cpu_set: u64,
    pub scale: TscScale,
    pub realtime_offset: &'static AtomicU64,
}

pub static PLATFORM: Once<Platform> = Once::unset();

/// That of the calling thread's container.
#[inline]
pub fn budget() -> ManuallyDrop<Budget> {
    Container::current().budget()
}

pub(crate) fn wake_event_thread() {
    PLATFORM.event_bell.raise();
}

pub fn memory_usage() -> BudgetUsage {
    Container::current().usage()
}

#[inline]
pub fn monotonic() -> u64 {
    bulkhead_task::nanoseconds(&PLATFORM.scale)
}

#[inline]
pub fn realtime_offset() -> u64 {
    PLATFORM.realtime_offset.load(Relaxed)
}

#[inline]
pub(crate) fn wait(
    word: &AtomicU32,
    expected: u32,
    deadline: u64,
    flags: WaitFlags,
) -> bulkhead_task::Result<()> {
    thread::wait(word.as_ptr() as u64, expected, deadline, flags, !0)
}

#[inline]
pub(crate) fn wake_one(word: &AtomicU32, flags: WaitFlags) {
    // Only a word in a program can be at a bad address.
    let _ = thread::wake(word.as_ptr() as u64, 1, flags, !0);
}

/// A sparse run of bytes that programs can map: the contents of a file that has been written.
pub struct Pages(Memory);

/// To a program, the compartment's memory is also its disk.
fn storage_errno(error: Error) -> Errno {
    match error {
        Error::NoMemory | Error::LimitReached => Errno::ENOSPC,
        Error::OutOfRange => Errno::EFBIG,
        other => other.into(),
    }
}

impl Pages {
    pub const MAX_SIZE: u64 = bulkhead_abi::call::MAX_MEMORY_SIZE;

    pub fn new() -> Result<Self> {
        Memory::new(&budget(), 0, MemoryKind::Local).map(Self).map_err(storage_errno)
    }

    pub fn adopt(memory: Memory) -> Self {
        Self(memory)
    }

    pub fn memory(&self) -> &Memory {
        &self.0
    }

    /// Programs that touch a mapping past the new size get `SIGBUS`.
    pub fn resize(&self, size: u64) -> Result<()> {
        self.0.resize(size).map_err(storage_errno)
    }

    /// Gives the page that holds an offset memory, and leaves its bytes alone.
    pub fn commit(&self, offset: u64) -> Result<()> {
        self.0.write_some(offset, 0, 0).map(drop).map_err(storage_errno)
    }

    /// Makes a hole.
    pub fn discard(&self, offset: u64, size: u64) -> Result<()> {
        self.0.discard(offset, size).map_err(storage_errno)
    }

    /// The bytes that are not holes.
    pub fn committed(&self) -> u64 {
        self.0.info().map_or(0, |info| info.committed)
    }

    /// The first offset from there on that is not in a hole, or else the size.
    pub fn next_data(&self, offset: u64) -> u64 {
        self.0.seek(offset).unwrap_or(offset)
    }

    /// The whole range must lie within the size.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        Ok(self.0.read(offset, buffer)?)
    }

    /// Grows to hold the bytes.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.0.write(offset, bytes).map_err(storage_errno)
    }

    /// Returns how much it copied. That may be less than asked for, but is zero only at the end.
    #[inline]
    pub fn read_to_user(&self, offset: u64, buffer: UserSlice) -> Result<usize> {
        // SAFETY: no reference points into the program.
        Ok(unsafe { self.0.read_some(offset, buffer.address().0, buffer.len()) }?)
    }

    /// Grows to hold what it copied, and returns how much that is: maybe less than asked for.
    #[inline]
    pub fn write_from_user(&self, offset: u64, bytes: UserSlice) -> Result<usize> {
        self.0.write_some(offset, bytes.address().0, bytes.len()).map_err(storage_errno)
    }
}
