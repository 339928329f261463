//! Calls on threads.

use core::sync::atomic::Ordering::Relaxed;

use bulkhead_kernel_abi::call::{
    Error, Handle, Rights, ThreadSpec, ThreadUsage, UpcallFrame, Upcalls,
};
use bulkhead_kernel_abi::layout::{COMMON, PAGE_SIZE};

use super::upcall;
use crate::arch::{self, Context};
use crate::objects::{Body, Domain, Space, Thread};
use crate::pages::Ref;
use crate::{Result, Stop, require, scheduler};

/// The entry stub uses these without looking at them again.
fn check(upcalls: &Upcalls) -> Result<()> {
    let Upcalls { frame, syscall, event, recover } = *upcalls;
    let fits = frame.is_multiple_of(16)
        && frame % PAGE_SIZE + size_of::<UpcallFrame>() as u64 <= PAGE_SIZE;
    let hosts_programs =
        fits && [frame, syscall, event].iter().all(|address| COMMON.contains(address));
    require(
        (hosts_programs || frame | syscall | event == 0)
            && (recover == 0 || COMMON.contains(&recover)),
        Error::BadArgument,
    )
}

pub fn create(body: &mut Body, domain: u64, space: u64, spec: u64) -> Result<u64> {
    let spec: ThreadSpec = body.read(spec)?;
    let domain = body
        .get_optional::<Domain>(domain, Rights::MANAGE)?
        .unwrap_or_else(|| body.domain().clone());
    let space =
        body.get_optional::<Space>(space, Rights::MANAGE)?.unwrap_or_else(|| domain.common.clone());
    require(space.is_related_to(&domain.common), Error::Denied)?;
    require(space.budget.lies_within(&domain.budget), Error::Denied)?;
    require(COMMON.contains(&spec.entry), Error::BadArgument)?;
    check(&spec.upcalls)?;

    let thread = Thread::new(&domain, &space.budget)?;
    let mut new = Body::new(
        &thread,
        space,
        Context::new(spec.entry, spec.stack, spec.argument),
        spec.upcalls,
    )?;
    if domain == *body.domain() {
        // It starts with its creator's vector state and segment bases, which are still in the CPU.
        new.context.save();
        thread.bind(body.thread.cpus());
    }
    let handle = body.install(thread)?;
    domain.admit(new).inspect_err(|_| _ = body.domain().handles.lock().remove(Handle(handle)))?;
    Ok(handle)
}

pub fn exit(body: &mut Body, running: u64) -> Result<u64> {
    if running != 0 {
        body.write(running, &0u32)?;
    }
    Err(Stop::Exit)
}

/// `Context::enter` makes any registers safe to load.
pub fn resume(body: &mut Body, registers: u64, guarded: u64) -> Result<u64> {
    body.context.registers = body.read(registers)?;
    if guarded != 0 {
        upcall::set_guarded(body, true);
    }
    Ok(body.context.registers.rax)
}

pub fn kick(body: &Body, thread: u64) -> Result<u64> {
    body.get::<Thread>(thread, Rights::WRITE)?.kick();
    Ok(0)
}

pub fn make_way(body: &mut Body) -> Result<u64> {
    (body.context.registers.rax, body.pending) = (0, None);
    Err(Stop::Busy)
}

fn thread_or_own(body: &Body, thread: u64, needed: Rights) -> Result<Ref<Thread>> {
    Ok(body.get_optional(thread, needed)?.unwrap_or_else(|| body.thread.clone()))
}

pub fn time(body: &Body, thread: u64) -> Result<u64> {
    let thread = thread_or_own(body, thread, Rights::READ)?;
    Ok(if thread == body.thread { body.cpu_time() } else { thread.cpu_time() })
}

pub fn usage(body: &mut Body, thread: u64, answer: u64) -> Result<u64> {
    let thread = thread_or_own(body, thread, Rights::READ)?;
    scheduler::charge(body, arch::now());
    let usage = ThreadUsage {
        program_time: thread.program_time.load(Relaxed),
        native_time: thread.native_time.load(Relaxed),
        page_faults: thread.page_faults.load(Relaxed),
        sleeps: thread.sleeps.load(Relaxed),
        preemptions: thread.preemptions.load(Relaxed),
    };
    body.write(answer, &usage)
}

pub fn bind(body: &mut Body, thread: u64, cpus: u64) -> Result<u64> {
    require(thread_or_own(body, thread, Rights::MANAGE)?.bind(cpus), Error::BadArgument)?;
    if body.thread.may_run_on(arch::cpu()) { Ok(0) } else { make_way(body) }
}

/// Whoever runs a thread of the Domain has its common range loaded, and so must answer a flush.
pub fn fence(body: &Body) -> Result<u64> {
    body.domain().common.viewers.flush(0..0);
    Ok(0)
}
