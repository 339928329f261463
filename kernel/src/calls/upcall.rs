//! Sending a thread to its Domain's own handlers. [`Upcalls`] has the
//! contract.

use core::mem::offset_of;

use bulkhead_kernel_abi::call::{Cause, Ending, Registers, UpcallFrame, Upcalls};
use bulkhead_kernel_abi::layout::{COMMON, PAGE_SIZE};
use zerocopy::IntoBytes;

use crate::arch::{self, Bounce};
use crate::objects::{Body, Domain};
use crate::pages::Access;
use crate::{Result, Stop};

/// Holding the page means that writing the frame can never fault.
pub fn find_frame(body: &mut Body) -> Result<()> {
    body.frame = Some(body.space.page(body.upcalls.frame, Access::Write, &mut body.eviction)?);
    install(body);
    Ok(())
}

/// Tells this CPU's entry stub where the thread's programs' calls go.
pub fn install(body: &Body) {
    let (frame, entry) = (body.upcalls.frame, body.upcalls.syscall);
    if !body.is_guarded {
        arch::unguard();
    }
    // The stub does not change page tables, so a guarded thread's calls go through the kernel.
    let page = body.frame.as_ref().filter(|_| !body.is_guarded);
    arch::set_bounce(page.map_or_else(Bounce::default, |page| {
        let kernel_frame = page.bytes(frame % PAGE_SIZE, size_of::<UpcallFrame>() as u64) as u64;
        Bounce { kernel_frame, frame, entry }
    }));
}

pub fn set_guarded(body: &mut Body, is_guarded: bool) {
    body.is_guarded = is_guarded;
    install(body);
}

/// Does for a guarded thread what the entry stub does for any other.
pub fn deliver_call(body: &mut Body) -> Result<()> {
    let Some(page) = &body.frame else { return Err(give_up(body, Cause::Exception)) };
    let (registers, Upcalls { frame, syscall, .. }) = (&mut body.context.registers, body.upcalls);
    let saved = [registers.rip, registers.cs, registers.rflags, registers.rsp];
    page.write(frame % PAGE_SIZE + offset_of!(Registers, rip) as u64, saved.as_bytes());
    (registers.rip, registers.rsp, registers.rflags) = (syscall, frame, arch::PLAIN_FLAGS);
    (registers.rcx, registers.r11) = (registers.rip, registers.rflags);
    set_guarded(body, false);
    Ok(())
}

pub fn is_in_program(body: &Body) -> bool {
    body.is_guarded || !COMMON.contains(&body.context.registers.rip)
}

/// False if the thread is in native code, which looks after itself until it returns to the program.
pub fn deliver_kick(body: &mut Body) -> bool {
    is_in_program(body) && body.thread.take_kick() && deliver(body, Cause::Kick, 0).is_ok()
}

pub fn deliver(body: &mut Body, cause: Cause, address: u64) -> Result<()> {
    let (in_program, upcalls) = (is_in_program(body), body.upcalls);
    let registers = &mut body.context.registers;
    match &body.frame {
        Some(page) if in_program => {
            let frame = UpcallFrame { registers: *registers, cause: cause as u64, address };
            page.write(upcalls.frame % PAGE_SIZE, frame.as_bytes());
            (registers.rip, registers.rsp, registers.rflags) = (upcalls.event, upcalls.frame, 0);
            set_guarded(body, false);
        }
        _ if !in_program && upcalls.recover != 0 && registers.rip != upcalls.recover => {
            (registers.r11, registers.rcx) = (registers.rip, cause as u64);
            registers.rip = upcalls.recover;
        }
        _ => return Err(give_up(body, cause)),
    }
    Ok(())
}

/// Ends the Domain of a thread that cannot go on.
pub fn give_up(body: &Body, cause: Cause) -> Stop {
    let ending = if cause == Cause::NoMemory { Ending::OutOfMemory } else { Ending::Faulted };
    Domain::end(body.domain(), ending, body.context.registers.rip);
    Stop::Exit
}
