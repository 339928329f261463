//! Sending a thread to its Domain's own handlers. [`Upcalls`](bulkhead_abi::call::Upcalls) has the
//! contract.

use bulkhead_abi::call::{Cause, Ending, UpcallFrame};
use bulkhead_abi::layout::{COMMON, PAGE_SIZE};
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
    arch::set_bounce(body.frame.as_ref().map_or_else(Bounce::default, |page| {
        let kernel_frame = page.bytes(frame % PAGE_SIZE, size_of::<UpcallFrame>() as u64) as u64;
        Bounce { kernel_frame, frame, entry }
    }));
}

fn is_in_program(body: &Body) -> bool {
    !COMMON.contains(&body.context.registers.rip)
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
