//! What a program may learn of the system that it runs on.

use bulkhead_abi::call::LOAD_UNIT;
use bulkhead_base::clock::{SECOND, monotonic};
use bulkhead_base::platform::{budget, memory_usage};
use bulkhead_base::{Errno, Output, Result, UserPointer, random};
use bulkhead_vfs::{MAX_TRANSFER, Sink, flags};
use linux_raw_sys::general::{GRND_INSECURE, GRND_NONBLOCK, GRND_RANDOM};
use zerocopy::{Immutable, IntoBytes};

use crate::{Task, table};

const SI_LOAD_SHIFT: u32 = 16;

flags! {
    RandomFlags { NONBLOCK = GRND_NONBLOCK, RANDOM = GRND_RANDOM, INSECURE = GRND_INSECURE }
}

/// A `struct sysinfo`.
#[repr(C)]
#[derive(Default, IntoBytes, Immutable)]
pub struct SystemInfo {
    uptime: u64,
    loads: [u64; 3],
    total_memory: u64,
    free_memory: u64,
    shared_buffers_and_swap: [u64; 4],
    threads: u64,
    high_memory: [u64; 2],
    memory_unit: u64,
}

pub fn sysinfo(_: &Task, result: UserPointer<SystemInfo>) -> Result<()> {
    let (usage, threads) = (memory_usage(), table::lock().thread_count());
    result.write(&SystemInfo {
        uptime: monotonic().div_ceil(SECOND),
        loads: budget().load()?.map(|load| (load << SI_LOAD_SHIFT) / LOAD_UNIT),
        total_memory: usage.limit,
        free_memory: usage.free_memory(),
        threads: threads.min(u16::MAX.into()) as u64,
        memory_unit: 1,
        ..SystemInfo::default()
    })
}

pub fn getrandom(task: &Task, buffer: Output, size: usize, flags: RandomFlags) -> Result<usize> {
    if flags.only(RandomFlags::all())?.contains(RandomFlags::RANDOM | RandomFlags::INSECURE) {
        return Err(Errno::EINVAL);
    }
    let (buffer, mut done) = (buffer.0.slice(size.min(MAX_TRANSFER))?, 0);
    while done < buffer.len() && (done == 0 || !task.thread.sleeper.is_interrupted()) {
        match random::fill_user(buffer.skip(done).take(Sink::STRIDE)) {
            Ok(count) => done += count,
            Err(errno) if done == 0 => return Err(errno),
            Err(_) => break,
        }
    }
    Ok(done)
}
