//! The personality's stacks. Each lies between unmapped guards in an aligned slot, so any address in
//! it tells which thread it is. Its top holds the thread's `Task`, its container, a word that the
//! kernel clears when the thread has gone, and a pointer to its `Thread` while it runs a program.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicU32};

use bulkhead_abi::call::{MapFlags, MapRequest, Protection};
use bulkhead_abi::layout::{COMMON, FIRST_STACK, HEAP, PAGE_SIZE};
use bulkhead_base::platform::PLATFORM;
use bulkhead_base::{Container, Mutex, Result};

use super::affiliation::Affiliation;
use crate::{Task, Thread};

pub const SLOT_SIZE: u64 = 128 << 10;
const STACK: Range<u64> = 32 << 10..96 << 10;
const IN_USE_OFFSET: u64 = STACK.end - 16;
const THREAD_OFFSET: u64 = STACK.end - 8;
const AFFILIATION_OFFSET: u64 = IN_USE_OFFSET - size_of::<Affiliation>() as u64;
pub const TASK_OFFSET: u64 = (AFFILIATION_OFFSET - size_of::<Task>() as u64) & !15;
/// More idle stacks than this give up their pages.
const KEPT: usize = 16;

const _: () =
    assert!(STACK.end - TASK_OFFSET <= PAGE_SIZE && COMMON.start + SLOT_SIZE <= FIRST_STACK.start);

/// The address of its slot.
#[derive(Clone, Copy)]
pub struct Stack(u64);

struct Pool {
    slots: u64,
    /// In the order in which their threads began to exit. Has room for every slot, as has `bare`.
    retired: VecDeque<Stack>,
    bare: Vec<Stack>,
}

static POOL: Mutex<Pool> =
    Mutex::new(Pool { slots: 0, retired: VecDeque::new(), bare: Vec::new() });

impl Pool {
    fn take_idle(&mut self) -> Option<Stack> {
        self.retired.pop_front_if(|stack| stack.in_use().load(Acquire) == 0)
    }

    fn add_slot(&mut self) -> Result<Stack> {
        let room = self.slots as usize + 1;
        self.retired.try_reserve(room - self.retired.len())?;
        self.bare.try_reserve(room - self.bare.len())?;
        // The first shares a page table with the personality's code.
        let stack =
            Stack(if self.slots == 0 { COMMON.start } else { HEAP.end + self.slots * SLOT_SIZE });
        let (address, size) = (stack.range().start, STACK.end - STACK.start);
        let protection = Protection::READ | Protection::WRITE;
        // SAFETY: this replaces nothing.
        unsafe {
            PLATFORM.common.map(&MapRequest {
                address,
                size,
                protection,
                flags: MapFlags::EXACT,
                ..MapRequest::default()
            })
        }?;
        self.slots += 1;
        Ok(stack)
    }
}

impl Stack {
    pub fn take() -> Result<Self> {
        let mut pool = POOL.lock();
        let stack = match pool.take_idle() {
            Some(stack) => stack,
            None => {
                let stack = pool.bare.pop().map_or_else(|| pool.add_slot(), Ok)?;
                let top = stack.range().end;
                PLATFORM
                    .common
                    .populate(top - PAGE_SIZE..top)
                    .inspect_err(|_| pool.bare.push(stack))?;
                stack
            }
        };
        stack.in_use().store(1, Relaxed);
        stack.affiliation().set(Container::current());
        Ok(stack)
    }

    pub fn current() -> Self {
        let local = 0u8;
        Stack(core::hint::black_box(&raw const local) as u64 & !(SLOT_SIZE - 1))
    }

    pub fn is_current(self) -> bool {
        self.0 == Self::current().0
    }

    fn range(self) -> Range<u64> {
        self.0 + STACK.start..self.0 + STACK.end
    }

    pub fn task(self) -> *mut Task {
        (self.0 + TASK_OFFSET) as *mut Task
    }

    fn in_use(self) -> &'static AtomicU32 {
        // SAFETY: a stack is never unmapped, and nothing else uses this word.
        unsafe { AtomicU32::from_ptr((self.0 + IN_USE_OFFSET) as *mut u32) }
    }

    pub(super) fn affiliation(self) -> &'static Affiliation {
        // SAFETY: as in `in_use`. It is all atomics, and any bits will do.
        unsafe { &*((self.0 + AFFILIATION_OFFSET) as *const Affiliation) }
    }

    /// It is null unless the stack's `Task` holds that `Thread`, in an `Arc`.
    pub fn thread(self) -> &'static AtomicPtr<Thread> {
        // SAFETY: as in `in_use`.
        unsafe { AtomicPtr::from_ptr((self.0 + THREAD_OFFSET) as *mut *mut Thread) }
    }

    /// `None` in the event thread, whose stack is not one of these.
    pub fn current_if_pooled() -> Option<Self> {
        Some(Self::current()).filter(|stack| !FIRST_STACK.contains(&stack.0))
    }

    /// # Safety
    /// No thread may have been started on it.
    pub unsafe fn give_back_unused(self) {
        self.in_use().store(0, Relaxed);
        POOL.lock().retired.push_front(self);
    }

    /// For a thread that runs on one of these.
    pub(super) fn exit_thread() -> ! {
        let (stack, mut pool) = (Self::current(), POOL.lock());
        while pool.retired.len() >= KEPT
            && let Some(idle) = pool.take_idle()
        {
            // SAFETY: its thread has gone. If this fails, the pages only stay.
            let _ = unsafe { PLATFORM.common.discard(idle.range()) };
            pool.bare.push(idle);
        }
        pool.retired.push_back(stack);
        drop(pool);
        bulkhead_task::thread::exit(stack.in_use())
    }
}
