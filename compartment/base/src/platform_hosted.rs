//! Stands in for the kernel in unit tests. `platform.rs` documents each item.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use bulkhead_abi::boot::TscScale;
use bulkhead_abi::call::{BudgetUsage, Error, WaitFlags};
use bulkhead_task::{Budget, Memory, Signal, Space};

use crate::{Container, Errno, Once, Result, UserSlice};

static START: LazyLock<(Instant, SystemTime)> =
    LazyLock::new(|| (Instant::now(), SystemTime::now()));
static SLEEPERS: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub static PLATFORM: Once<Platform> = Once::unset();

pub struct Platform {
    pub budget: Budget,
    pub common: Space,
    pub event_bell: Signal,
    pub cpus: u32,
    /// Which of the node's CPUs those are.
    pub cpu_set: u64,
    pub scale: TscScale,
    pub realtime_offset: &'static AtomicU64,
}

/// Only code that runs in a node can use this, or [`Pages::memory`].
pub fn budget() -> ManuallyDrop<Budget> {
    Container::current().budget()
}

/// A test runs its timers itself.
pub(crate) fn wake_event_thread() {}

pub fn memory_usage() -> BudgetUsage {
    Container::current().usage()
}

pub fn monotonic() -> u64 {
    START.0.elapsed().as_nanos() as u64
}

pub fn realtime_offset() -> u64 {
    START.1.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

pub(crate) fn wait(
    word: &AtomicU32,
    expected: u32,
    deadline: u64,
    _: WaitFlags,
) -> bulkhead_task::Result<()> {
    let timeout = Duration::from_nanos(deadline.saturating_sub(monotonic()));
    let unchanged = |_: &mut ()| word.load(SeqCst) == expected;
    match SLEEPERS.1.wait_timeout_while(lock(&SLEEPERS.0), timeout, unchanged) {
        Ok((_, waited)) if waited.timed_out() => Err(Error::TimedOut),
        _ => Ok(()),
    }
}

pub(crate) fn wake_one(_: &AtomicU32, _: WaitFlags) {
    let _guard = lock(&SLEEPERS.0);
    SLEEPERS.1.notify_all();
}

pub struct Pages(Mutex<Vec<u8>>);

impl Pages {
    pub const MAX_SIZE: u64 = 1 << 30;
    /// Copies to and from programs stop here, so that tests meet short ones.
    const MAX_COPY: usize = 16 * 1024;

    pub fn new() -> Result<Self> {
        Ok(Self(Mutex::default()))
    }

    pub fn adopt(_: Memory) -> Self {
        unreachable!("there is no kernel to make a Memory")
    }

    pub fn memory(&self) -> &Memory {
        unreachable!("there is no kernel to map these")
    }

    pub fn resize(&self, size: u64) -> Result<()> {
        if size > Self::MAX_SIZE {
            return Err(Errno::EFBIG);
        }
        lock(&self.0).resize(size as usize, 0);
        Ok(())
    }

    /// Here only a byte that is not zero makes a page count.
    pub fn commit(&self, _: u64) -> Result<()> {
        Ok(())
    }

    pub fn discard(&self, offset: u64, size: u64) -> Result<()> {
        lock(&self.0)
            .iter_mut()
            .skip(offset as usize)
            .take(size as usize)
            .for_each(|byte| *byte = 0);
        Ok(())
    }

    pub fn committed(&self) -> u64 {
        let used = |page: &&[u8]| page.iter().any(|&byte| byte != 0);
        lock(&self.0).chunks(4096).filter(used).count() as u64 * 4096
    }

    pub fn next_data(&self, offset: u64) -> u64 {
        let (bytes, first) = (lock(&self.0), offset as usize / 4096);
        let used = bytes.chunks(4096).skip(first).position(|page| *page != [0; 4096][..page.len()]);
        used.map_or(bytes.len() as u64, |skipped| offset.max((first + skipped) as u64 * 4096))
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let range = offset as usize..offset as usize + buffer.len();
        buffer.copy_from_slice(lock(&self.0).get(range).ok_or(Errno::EINVAL)?);
        Ok(())
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let end = offset + bytes.len() as u64;
        if end > lock(&self.0).len() as u64 {
            self.resize(end)?;
        }
        lock(&self.0)[offset as usize..end as usize].copy_from_slice(bytes);
        Ok(())
    }

    pub fn read_to_user(&self, offset: u64, buffer: UserSlice) -> Result<usize> {
        buffer.take(Self::MAX_COPY).write(lock(&self.0).get(offset as usize..).unwrap_or_default())
    }

    pub fn write_from_user(&self, offset: u64, bytes: UserSlice) -> Result<usize> {
        let mut copy = vec![0; bytes.len().min(Self::MAX_COPY)];
        bytes.read(&mut copy)?;
        self.write(offset, &copy)?;
        Ok(copy.len())
    }
}
