//! What a thread keeps to itself.

use alloc::sync::Arc;
use core::sync::atomic::AtomicBool;

use bulkhead_abi::call::{Registers, UpcallFrame};
use bulkhead_base::{Credentials, Result, UserAddress};
use bulkhead_memory::AddressSpace;
use bulkhead_vfs::Caller;

use crate::diversion::Diversion;
use crate::life::VforkWait;
use crate::signal::{AlternateStack, SuspendedCall};
use crate::{Process, Resources, Thread};

/// Carries out the system call that is in the task's registers.
pub type Dispatch = fn(&mut Task) -> Result<u64>;

/// It lies at the top of its thread's stack in the personality.
#[repr(C)]
pub struct Task {
    /// First, since the kernel starts each upcall with the stack pointer here.
    pub(crate) frame: UpcallFrame,
    /// Set by the `recover` entry when a copy failed for want of memory.
    pub(crate) starved: AtomicBool,
    /// Whether the program runs without the personality in its address space.
    pub(crate) is_guarded: bool,
    /// The trap flag is its tracer's, and not the program's own.
    pub(crate) is_stepping: bool,
    pub(crate) dispatch: Dispatch,
    /// The number of the call whose result is in the registers. Kept only on the slow way back.
    pub(crate) current_call: Option<u64>,
    pub caller: Caller,
    pub thread: Arc<Thread>,
    pub memory: Arc<AddressSpace>,
    pub(crate) own: Belongings,
}

/// What a new thread, and a new program, start without.
#[derive(Default)]
pub(crate) struct Belongings {
    pub alternate_stack: AlternateStack,
    /// Cleared and woken when the thread lets go of its memory.
    pub clear_id: UserAddress,
    /// Where the thread stores its id before it first runs.
    pub store_id: UserAddress,
    pub first_fs_base: Option<u64>,
    pub vfork_parent: Option<Arc<VforkWait>>,
    pub suspended_call: Option<SuspendedCall>,
    pub diversion: Option<Diversion>,
    pub exit_code: u8,
    /// The count of its process's stops when it last told its tracer of one.
    pub stops_reported: u64,
}

/// The task has one reference to each of its resources, and its thread another.
pub(crate) fn is_shared<T>(resource: &Arc<T>) -> bool {
    Arc::strong_count(resource) > 2
}

impl Task {
    pub(crate) fn new(
        registers: Registers,
        dispatch: Dispatch,
        thread: Arc<Thread>,
        resources: Resources,
        own: Belongings,
    ) -> Self {
        let Resources { descriptors, view, credentials, memory } = resources;
        let caller = Caller {
            descriptors,
            view,
            credentials,
            sleeper: thread.sleeper.clone(),
            owner: thread.clone(),
        };
        let frame = UpcallFrame { registers, cause: 0, address: 0 };
        let is_guarded = !caller.credentials.owns_compartment();
        let (starved, current_call) = (false.into(), None);
        Task {
            frame,
            starved,
            is_guarded,
            is_stepping: false,
            dispatch,
            current_call,
            caller,
            thread,
            memory,
            own,
        }
    }

    #[inline(always)]
    pub fn call_number(&self) -> u64 {
        self.frame.registers.rax
    }

    #[inline(always)]
    pub fn call_arguments(&self) -> [u64; 6] {
        let Registers { rdi, rsi, rdx, r10, r8, r9, .. } = self.frame.registers;
        [rdi, rsi, rdx, r10, r8, r9]
    }

    #[inline]
    pub fn process(&self) -> &Arc<Process> {
        &self.thread.process
    }

    pub(crate) fn credentials(&self) -> &Credentials {
        &self.caller.credentials
    }

    pub(crate) fn resources(&self) -> Resources {
        let Caller { descriptors, view, credentials, .. } = &self.caller;
        Resources {
            descriptors: descriptors.clone(),
            view: view.clone(),
            credentials: credentials.clone(),
            memory: self.memory.clone(),
        }
    }

    /// Follows every replacement of one of the resources.
    pub(crate) fn publish_resources(&mut self) {
        self.is_guarded = !self.credentials().owns_compartment();
        self.thread.set_resources(Some(self.resources()));
    }

    /// The caller must then publish its resources.
    pub(crate) fn unshare_descriptors(&mut self) -> Result<()> {
        if is_shared(&self.caller.descriptors) {
            self.caller.descriptors = Arc::new(self.caller.descriptors.copy()?);
        }
        Ok(())
    }

    /// Changes nothing if `change` fails.
    pub(crate) fn change_credentials<T>(
        &mut self,
        change: impl FnOnce(&mut Credentials) -> Result<T>,
    ) -> Result<T> {
        let mut credentials = self.credentials().clone();
        let value = change(&mut credentials)?;
        self.edit_credentials(|current| *current = credentials);
        Ok(value)
    }

    pub(crate) fn edit_credentials(&mut self, edit: impl FnOnce(&mut Credentials)) {
        edit(Arc::make_mut(&mut self.caller.credentials));
        self.publish_resources();
    }

    /// Makes the way back to the program load every register, and not only a call's result.
    pub(crate) fn replace_registers(&mut self, registers: Registers) {
        self.frame.registers = registers;
        self.thread.sleeper.set_interrupted(true);
    }
}
