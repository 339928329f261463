//! The program that every thread runs: it does what a test has asked of it, and otherwise yields.
//!
//! Its state is in its registers, so a clone carries on from where its template was. `rbx` holds the
//! thread's number, and `r15` is set while it makes a call for the test.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Mutex;

use bulkhead_kernel_abi::call::{Call, Cause, Error, Handle, Registers, Rights};
use bulkhead_kernel_abi::layout::COMMON;

use super::task::Task;
use crate::arch::{self, Trap, UserFault, Viewers};
use crate::objects::{Body, Domain};
use crate::pages::{Access, Ref};
use crate::scheduler;
use crate::tree::Node;

pub const ENTRY: u64 = COMMON.start;
pub const RECOVER: u64 = ENTRY + 1;

pub enum Order {
    Call(Call, [u64; 5]),
    Load(u64, usize),
    Store(u64, Vec<u8>),
    /// Gives the id of the Domain behind a handle.
    Identify(u64),
}

pub type Outcome = Result<Vec<u8>, Error>;

// These are never held around kernel code: a CPU that waits for one answers no flush.
pub static ORDERS: Mutex<BTreeMap<Task, Order>> = Mutex::new(BTreeMap::new());
pub static OUTCOMES: Mutex<BTreeMap<Task, Outcome>> = Mutex::new(BTreeMap::new());

thread_local! {
    static DOMAIN: RefCell<Option<Ref<Domain>>> = const { RefCell::new(None) };
}

/// Runs a thread until it yields, sleeps, parks or ends.
pub fn run(body: Node<Body>) {
    DOMAIN.set(Some(body.domain().clone()));
    scheduler::run_thread(body);
    DOMAIN.set(None);
}

pub fn run_ring_3(registers: &mut Registers) -> Trap {
    Viewers::answer();
    if registers.rbx == 0 {
        registers.rbx = registers.rdi;
    }
    let domain = DOMAIN.with_borrow(|domain| domain.clone().unwrap());
    let task = Task { domain: domain.id(), number: registers.rbx };
    let report = |outcome| _ = OUTCOMES.lock().unwrap().insert(task, outcome);
    let order = ORDERS.lock().unwrap().remove(&task);
    let fault = |UserFault(address), access, order| {
        ORDERS.lock().unwrap().insert(task, order);
        Trap::PageFault { address, access }
    };

    if std::mem::take(&mut registers.r15) != 0 {
        let error = Error::from_number(registers.rax.wrapping_neg());
        report(error.map_or(Ok(registers.rax.to_ne_bytes().into()), Err));
    }
    match order {
        _ if std::mem::replace(&mut registers.rip, ENTRY) == RECOVER => {
            report(Err(match Cause::from_number(registers.rcx).unwrap() {
                Cause::Denied => Error::Denied,
                Cause::OutOfRange => Error::OutOfRange,
                Cause::NoMemory => Error::NoMemory,
                Cause::Unmapped => Error::Unmapped,
                cause => panic!("{cause:?} is no page fault"),
            }))
        }
        Some(Order::Call(call, arguments)) => {
            [registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8] = arguments;
            (registers.rax, registers.r15) = (call as u64, 1);
            return Trap::Call;
        }
        Some(Order::Load(address, size)) => {
            let mut bytes = vec![0; size];
            match arch::copy_from_user(&mut bytes, address) {
                Ok(()) => report(Ok(bytes)),
                Err(at) => return fault(at, Access::Read, Order::Load(address, size)),
            }
        }
        Some(Order::Store(address, bytes)) => match arch::copy_to_user(address, &bytes) {
            Ok(()) => report(Ok(Vec::new())),
            Err(at) => return fault(at, Access::Write, Order::Store(address, bytes)),
        },
        Some(Order::Identify(handle)) => {
            let found = domain.handles.lock().get::<Domain>(Handle(handle), Rights::empty());
            report(Ok(found.unwrap().0.id().to_ne_bytes().into()));
        }
        None => {}
    }
    registers.rax = Call::ThreadYield as u64;
    Trap::Call
}
