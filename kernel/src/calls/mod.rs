//! From a trap to its result. Each call decodes and checks here, and an object then acts.

mod address;
mod domain;
mod ipc;
mod memory;
mod node;
mod space;
mod thread;
pub mod upcall;

use core::sync::atomic::Ordering::Relaxed;

use bulkhead_kernel_abi::call::{Call, Cause, Error, Rights};
use bulkhead_kernel_abi::layout::COMMON;

use crate::arch::{self, Trap};
use crate::objects::{Body, Chance, Queue};
use crate::{Result, Stop};

/// The rights to a Budget that it takes to make a Budget, a Domain or an Endpoint from it. With those,
/// a tenant could shed its debts, run on through a freeze, or hold one up with a call to itself.
const TO_DIVIDE: Rights = Rights::WRITE.union(Rights::MANAGE);

/// Takes the thread's pending trap as far as it will go. `Ok` means that ring 3 can run again.
#[inline]
pub fn advance(body: &mut Body) -> Result<()> {
    let Some(trap) = body.pending else { return Ok(()) };
    let result = attempt(body, trap);
    match result {
        Ok(value) if trap == Trap::Call => body.context.registers.rax = value,
        Ok(_) => {}
        Err(Stop::Failed(error)) => return fail(body, trap, error),
        Err(stop) => return Err(stop),
    }
    (body.pending, body.chance) = (None, Chance::First);
    Ok(())
}

#[inline]
fn attempt(body: &mut Body, trap: Trap) -> Result<u64> {
    if body.wait.is_some() {
        return resume(body);
    }
    if body.chance == Chance::AfterReaping {
        if body.thread.has_garbage() {
            return Err(Stop::Busy);
        }
        body.chance = Chance::Last;
    }
    if let Some(eviction) = &mut body.eviction {
        // One that fails is kept for the second chance, since its call may not start it again.
        eviction.advance(&body.thread.domain.common)?;
        body.eviction = None;
    }
    match trap {
        Trap::Call | Trap::StrayCall if body.is_guarded => {
            upcall::deliver_call(body).map(|()| body.context.registers.rax)
        }
        Trap::Call => dispatch(body),
        Trap::PageFault { address, .. } if body.is_guarded && address >= COMMON.start => {
            Err(Error::Unmapped.into())
        }
        Trap::PageFault { address, access } => {
            body.space.fault(address, access, &mut body.eviction)?;
            Ok(body.thread.page_faults.fetch_add(1, Relaxed))
        }
        Trap::FrameMissing => upcall::find_frame(body).map(|()| 0),
        _ => upcall::deliver(body, Cause::Exception, 0).map(|()| 0),
    }
}

#[cold]
fn fail(body: &mut Body, trap: Trap, error: Error) -> Result<()> {
    body.job = None;
    // Memory that is only waiting for the reaper is not used up. But an attempt that fails leaves
    // garbage of its own, so a trap gets one second chance, once the reaper has caught up.
    if error == Error::NoMemory && body.thread.has_garbage() && body.chance == Chance::First {
        body.chance = Chance::AfterReaping;
        return Err(Stop::Busy);
    }
    (body.pending, body.eviction, body.chance) = (None, None, Chance::First);
    let cause = match error {
        Error::Denied => Cause::Denied,
        Error::OutOfRange => Cause::OutOfRange,
        Error::NoMemory => Cause::NoMemory,
        _ => Cause::Unmapped,
    };
    match trap {
        Trap::Call => body.context.registers.rax = (error as u64).wrapping_neg(),
        Trap::PageFault { address, .. } => upcall::deliver(body, cause, address)?,
        _ => return Err(upcall::give_up(body, cause)),
    }
    Ok(())
}

/// For a thread that has slept. `Stop::Again` makes its call afresh.
fn resume(body: &mut Body) -> Result<u64> {
    let Some((wait, happened)) = body.unblock() else { return Err(Stop::Again) };
    match wait.queue {
        Queue::Address { .. } if happened => Ok(0),
        Queue::Address { kickable } => {
            address::check_patience(body, kickable, wait.deadline).and(Err(Stop::Again))
        }
        Queue::Reply(inbox) => ipc::collect_answer(body, inbox),
        Queue::Port(_) | Queue::Inbox(_) if !happened => Err(Stop::Again),
        // Nobody else was woken for this, so it is taken even in a freeze. But a freeze wakes each
        // thread only once, so the thread must then leave the queue again, and not sleep.
        Queue::Port(_) | Queue::Inbox(_) => match dispatch(body) {
            Err(Stop::Block) if body.domain().is_halted() => Err(Stop::Again),
            result => result,
        },
    }
}

fn dispatch(body: &mut Body) -> Result<u64> {
    let registers = &body.context.registers;
    let [a, b, c, d, e] =
        [registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8];
    // It indexes two tables.
    let number = arch::confine(registers.rax, Call::NodeHalt as u64 + 1);
    match Call::from_number(number).ok_or(Error::NoSuchCall)? {
        Call::HandleClose => domain::close(body, a),
        Call::HandleDuplicate => domain::duplicate(body, a, b),
        Call::HandleReserve => domain::reserve(body, a),
        Call::HandleRevoke => ipc::revoke(body, a),

        Call::BudgetCreate => domain::create_budget(body, a, b),
        Call::BudgetKill => domain::kill_budget(body, a, b),
        Call::BudgetUsage => domain::budget_usage(body, a, b),
        Call::BudgetLoad => domain::budget_load(body, a, b),
        Call::BudgetBill => domain::bill(body, a),

        Call::DomainCreate => domain::create(body, a, b),
        Call::DomainSpace => domain::common_space(body, a),
        Call::DomainGrant => domain::grant(body, a, b, c, d),
        Call::DomainStatus => domain::status(body, a, b),
        Call::DomainHandle => domain::describe_handle(body, a, b, c),
        Call::DomainExit => domain::exit(body, a),
        Call::DomainFreeze => domain::freeze(body, a),
        Call::DomainThaw => domain::thaw(body, a),
        Call::DomainClone if !cfg!(feature = "cloning") => Err(Error::NoSuchCall.into()),
        Call::DomainClone => domain::clone(body, a, b, c, d),

        Call::SpaceCreate => space::create(body, a),
        Call::SpaceClone => space::clone(body, a, b),
        Call::SpaceEnter => space::enter(body, a),
        Call::SpaceMap => space::map(body, a, b),
        Call::SpaceUnmap => space::unmap(body, a, b, c),
        Call::SpaceProtect => space::protect(body, a, b, c, d),
        Call::SpaceDiscard => space::discard(body, a, b, c),
        Call::SpacePopulate => space::populate(body, a, b, c),
        Call::SpaceMove => space::move_pages(body, a, b, c, d),
        Call::SpaceQuery => space::query(body, a, b, c),
        Call::SpaceTag => space::tag(body, a, b, c, d),
        Call::SpaceUsage => space::usage(body, a, b),
        Call::SpaceSeek => space::seek(body, a, b),
        Call::SpaceSurvey => space::survey(body, a, b, c),
        Call::SpaceRead => space::read(body, a),
        Call::SpaceWrite => space::write(body, a),

        Call::MemoryCreate => memory::create(body, a, b, c),
        Call::MemorySlice => memory::slice(body, a, b, c, d),
        Call::MemoryResize => memory::resize(body, a, b),
        Call::MemoryDiscard => memory::discard(body, a, b, c),
        Call::MemoryRead => memory::read(body, a, b, c, d),
        Call::MemoryWrite => memory::write(body, a, b, c, d),
        Call::MemoryInfo => memory::info(body, a, b),
        Call::MemorySeek => memory::seek(body, a, b),

        Call::ThreadCreate => thread::create(body, a, b, c),
        Call::ThreadExit => thread::exit(body, a),
        Call::ThreadKick => thread::kick(body, a),
        Call::ThreadYield => thread::make_way(body),
        Call::ThreadTime => thread::time(body, a),
        Call::ThreadUsage => thread::usage(body, a, b),
        Call::ThreadCpu => Ok(arch::cpu() as u64),
        Call::ThreadBind => thread::bind(body, a, b),
        Call::ThreadFence => thread::fence(body),
        Call::ThreadResume => thread::resume(body, a, b),
        Call::AddressWait => address::wait(body, a, b, c, d, e),
        Call::AddressWake => address::wake(body, a, b, c, d),
        Call::AddressRequeue => address::requeue(body, a, b, c, d),
        Call::AddressCompare => address::compare(body, a, b, c, d),

        Call::PortCreate => ipc::create_port(body, a),
        Call::PortWait => ipc::wait(body, a, b),
        Call::SignalCreate => ipc::create_signal(body, a, b, c),
        Call::SignalRaise => ipc::raise(body, a),
        Call::EndpointCreate => ipc::create_endpoint(body, a, b),
        Call::EndpointReceive => ipc::receive(body, a, b, c),
        Call::GateCreate => ipc::create_gate(body, a, b, c),
        Call::GateCall => ipc::call(body, a, b),
        Call::ReplySend => ipc::reply(body, a, b),

        Call::NodeMemory => node::memory(body, a, b, c, d, e),
        Call::NodeAddress => node::address(body, a, b, c),
        Call::NodeInterrupt => node::interrupt(body, a, b, c, d),
        Call::NodeSpare => node::spare(body, a, b),
        Call::NodeLog => node::log(body, a, b, c),
        Call::NodeHalt => node::halt(body, a),
    }
}

/// Decodes a set of flags, and refuses any that is unknown.
fn flags<T: bitflags::Flags<Bits = u32>>(register: u64) -> Result<T> {
    u32::try_from(register).ok().and_then(T::from_bits).ok_or(Error::BadArgument.into())
}
