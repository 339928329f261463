//! A context, which belongs to an address space and is known by the address of its ring.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use bulkhead_base::{Errno, Mutex, Result, UserAddress, WaitQueue};
use bulkhead_memory::{MmapFlags, Prot};
use bulkhead_process::Task;
use bulkhead_vfs::{AllocateMode, Backing, EventCounter, OpenFile};
use linux_raw_sys::general::MAP_SHARED;

use crate::poll::Poll;
use crate::ring::{Completion, Ring};

/// Linux's `aio-max-nr`: for all of a compartment's contexts together.
pub const MAX_REQUESTS: u32 = 65536;

static REQUESTS: AtomicU32 = AtomicU32::new(0);

/// How many the contexts were made for.
pub fn requests() -> u32 {
    REQUESTS.load(Relaxed)
}

/// A part of `MAX_REQUESTS`.
struct Share(u32);

impl Share {
    fn take(count: u32) -> Result<Self> {
        let add = |taken: u32| taken.checked_add(count).filter(|&sum| sum <= MAX_REQUESTS);
        REQUESTS.fetch_update(Relaxed, Relaxed, add).map(|_| Self(count)).or(Err(Errno::EAGAIN))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        REQUESTS.fetch_sub(self.0, Relaxed);
    }
}

pub struct Context {
    // GAP: it stays the same if the ring is moved with `mremap`.
    pub address: UserAddress,
    size: u64,
    pub ring: Mutex<Ring>,
    pub completed: WaitQueue,
    pub polls: Mutex<Vec<Arc<Poll>>>,
    pub is_destroyed: AtomicBool,
    _share: Share,
}

/// Where the result of one request goes.
pub struct Receipt {
    pub data: u64,
    pub request: UserAddress,
    pub counter: Option<Arc<OpenFile>>,
}

type Contexts = Vec<Arc<Context>>;

fn with_contexts<T>(task: &Task, act: impl FnOnce(&mut Contexts) -> Result<T>) -> Result<T> {
    let mut kept = task.memory.aio_contexts.lock();
    let any: &mut dyn Any = &mut **kept.get_or_insert_with(|| Box::new(Contexts::new()));
    act(any.downcast_mut().ok_or(Errno::EINVAL)?)
}

impl Context {
    pub fn create(task: &Task, requests: u32) -> Result<Arc<Self>> {
        let (caller, share) = (&task.caller, Share::take(requests)?);
        let (file, size) =
            (OpenFile::in_memory(caller, b"[aio]", false)?, Ring::size_for(2 * requests));
        // All of it now, so that no result is lost for want of memory.
        file.allocate(caller, 0..size, AllocateMode::empty()).or(Err(Errno::ENOMEM))?;
        let Backing::Pages(pages) = file.backing(true)? else { return Err(Errno::ENOMEM) };
        let ring = Mutex::new(Ring::new(pages, size)?);
        with_contexts(task, |contexts| {
            contexts.try_reserve(1)?;
            let (access, shared) =
                (Prot::READ | Prot::WRITE, MmapFlags::from_bits_retain(MAP_SHARED));
            let address =
                task.memory.map(0, size, access, shared, Some((file, 0)), &task.allowance())?;
            let context = Arc::new(Self {
                address: UserAddress(address),
                size,
                ring,
                completed: WaitQueue::new(),
                polls: Mutex::default(),
                is_destroyed: false.into(),
                _share: share,
            });
            contexts.push(context.clone());
            Ok(context)
        })
    }

    pub fn find(task: &Task, address: UserAddress) -> Result<Arc<Self>> {
        with_contexts(task, |contexts| {
            contexts.iter().find(|context| context.address == address).cloned().ok_or(Errno::EINVAL)
        })
    }

    pub fn destroy(task: &Task, address: UserAddress) -> Result<()> {
        let context = with_contexts(task, |contexts| {
            contexts
                .extract_if(.., |context| context.address == address)
                .next()
                .ok_or(Errno::EINVAL)
        })?;
        context.is_destroyed.store(true, Relaxed);
        context.completed.wake_all();
        task.memory.unmap(address.0, context.size)
    }

    /// Follows `Ring::promise_slot`.
    pub fn complete(&self, receipt: &Receipt, result: Result<usize>) {
        let result = match result {
            Ok(count) => count as i64,
            Err(errno) => -i64::from(if errno.restarts() { Errno::EINTR } else { errno }.number()),
        };
        let Receipt { data, request, counter } = receipt;
        let completion = Completion { data: *data, request: request.0, result, second_result: 0 };
        // It fails only if the program has thrown the ring's pages away.
        let _ = self.ring.lock().push(&completion);
        counter.as_ref().and_then(|file| file.operations_as()).map(EventCounter::count_one);
        self.completed.wake_all();
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.polls.get_mut().iter().for_each(|poll| poll.stop_watching());
    }
}
