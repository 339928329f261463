//! Threads, and sleeping on a word of memory.

use core::sync::atomic::AtomicU32;

use bulkhead_abi::call::{Call, ThreadSpec, ThreadUsage, WaitFlags};

use crate::handle::{capability, create, optional};
use crate::raw::{address_of, call, harmless};
use crate::{Domain, Result, Space};

capability! {
    /// Dropping this does not stop the thread.
    Thread
}

impl Thread {
    /// # Safety
    /// In the caller's own Domain, the entry points must be fit to run on the given stacks, and
    /// those must outlive the thread.
    pub unsafe fn start(
        domain: Option<&Domain>,
        space: Option<&Space>,
        spec: &ThreadSpec,
    ) -> Result<Self> {
        create(Call::ThreadCreate, [optional(domain), optional(space), address_of(spec)])
    }

    pub fn kick(&self) {
        // This fails only once the thread has ended, when there is nothing to interrupt.
        let _ = harmless(Call::ThreadKick, [self.0]);
    }

    pub fn cpu_time(&self) -> u64 {
        harmless(Call::ThreadTime, [self.0]).unwrap_or(0)
    }

    pub fn usage(&self) -> ThreadUsage {
        let mut usage = ThreadUsage::default();
        // SAFETY: the kernel writes only the answer.
        let _ = unsafe { call(Call::ThreadUsage, [self.0, &raw mut usage as u64]) };
        usage
    }

    pub fn bind(&self, cpus: u64) -> Result<()> {
        harmless(Call::ThreadBind, [self.0, cpus]).map(drop)
    }
}

/// Ends the calling thread, and clears `running` once its stack is no longer in use.
pub fn exit(running: &'static AtomicU32) -> ! {
    loop {
        // SAFETY: the word is atomic, and outlives the thread.
        let _ = unsafe { call(Call::ThreadExit, [address_of(running)]) };
    }
}

#[inline(never)]
pub fn yield_now() {
    let _ = harmless(Call::ThreadYield, []);
}

/// As if each running thread of the Domain had just made a full barrier.
pub fn fence_all() {
    let _ = harmless(Call::ThreadFence, []);
}

pub fn current_cpu() -> u32 {
    harmless(Call::ThreadCpu, []).unwrap_or(0) as u32
}

#[inline]
pub fn wait(address: u64, expected: u32, deadline: u64, flags: WaitFlags, mask: u32) -> Result<()> {
    let arguments = [address, expected.into(), deadline, flags.bits().into(), mask.into()];
    harmless(Call::AddressWait, arguments).map(drop)
}

#[inline]
pub fn wake(address: u64, count: u32, flags: WaitFlags, mask: u32) -> Result<u32> {
    let arguments = [address, count.into(), flags.bits().into(), mask.into()];
    Ok(harmless(Call::AddressWake, arguments)? as u32)
}

pub fn requeue(address: u64, count: u32, flags: WaitFlags, destination: u64) -> Result<u32> {
    let arguments = [address, count.into(), flags.bits().into(), destination];
    Ok(harmless(Call::AddressRequeue, arguments)? as u32)
}

/// Whether a word of the caller's is the same, to waits and wakes, as one in that Space.
pub fn is_same_word(address: u64, flags: WaitFlags, space: &Space, other: u64) -> bool {
    harmless(Call::AddressCompare, [address, flags.bits().into(), optional(Some(space)), other])
        == Ok(1)
}
