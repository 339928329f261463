//! What a signal handler finds on its stack: Linux's `rt_sigframe`.

use core::mem::offset_of;

use bulkhead_abi::call::{Registers, USER_CODE, USER_DATA};
use bulkhead_base::{Errno, Result, UserAddress};
use linux_raw_sys::general::{
    MINSIGSTKSZ, SA_ONSTACK, SA_RESTORER, SS_AUTODISARM, SS_DISABLE, SS_ONSTACK,
};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::info::PaddedInfo;
use super::{Action, Info, SignalSet};
use crate::Task;
use crate::machine::VectorState;

const RED_ZONE: u64 = 128;
/// `UC_FP_XSTATE`, `UC_SIGCONTEXT_SS` and `UC_STRICT_RESTORE_SS`.
const CONTEXT_FLAGS: u64 = 7;
/// Those that a frame or a tracer may choose: CF, PF, AF, ZF, SF, TF, DF, OF, RF and AC.
pub const PROGRAM_FLAGS: u64 = 0x5_0dd5;
/// TF, DF and RF.
const FLAGS_CLEARED_FOR_HANDLER: u64 = 0x1_0500;

/// A `stack_t`. See sigaltstack(2).
#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct AlternateStack {
    start: u64,
    flags: u32,
    padding: u32,
    size: u64,
}

impl AlternateStack {
    fn holds(&self, pointer: u64) -> bool {
        pointer > self.start && pointer - self.start <= self.size
    }

    fn is_in_use(&self, pointer: u64) -> bool {
        self.flags & SS_AUTODISARM == 0 && self.holds(pointer)
    }

    /// As the program sees it with its stack pointer there.
    pub fn shown(&self, pointer: u64) -> Self {
        let state = if self.size == 0 {
            SS_DISABLE
        } else if self.is_in_use(pointer) {
            SS_ONSTACK
        } else {
            0
        };
        AlternateStack { flags: self.flags | state, ..*self }
    }

    pub fn replace(&mut self, new: Self, pointer: u64) -> Result<()> {
        *self = match new.flags & !SS_AUTODISARM {
            _ if self.is_in_use(pointer) => return Err(Errno::EPERM),
            SS_DISABLE => Self::default(),
            0 | SS_ONSTACK if new.size < MINSIGSTKSZ.into() => return Err(Errno::ENOMEM),
            0 | SS_ONSTACK => {
                AlternateStack { flags: new.flags & SS_AUTODISARM, padding: 0, ..new }
            }
            _ => return Err(Errno::EINVAL),
        };
        Ok(())
    }
}

/// A `ucontext_t`.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Context {
    flags: u64,
    link: u64,
    stack: AlternateStack,
    general: [u64; 18],
    selectors: [u16; 4],
    error_code: u64,
    vector: u64,
    old_mask: SignalSet,
    fault_address: u64,
    vector_state: UserAddress,
    reserved: [u64; 8],
    mask: SignalSet,
}

#[repr(C)]
#[derive(IntoBytes, Immutable)]
struct Frame {
    return_address: u64,
    context: Context,
    info: PaddedInfo,
}

fn in_context_order(registers: &mut Registers) -> [&mut u64; 18] {
    let Registers {
        rax,
        rbx,
        rcx,
        rdx,
        rsi,
        rdi,
        rbp,
        r8,
        r9,
        r10,
        r11,
        r12,
        r13,
        r14,
        r15,
        rip,
        rflags,
        rsp,
        ..
    } = registers;
    [r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, rflags]
}

impl Task {
    /// Changes no register if it fails.
    pub(super) fn push_frame(
        &mut self,
        info: Info,
        action: &Action,
        mask: SignalSet,
    ) -> Result<()> {
        let (registers, alternate) = (&mut self.frame.registers, self.own.alternate_stack);
        let is_nested = alternate.is_in_use(registers.rsp);
        let switches = action.has(SA_ONSTACK) && alternate.size != 0 && !is_nested;
        let top = if switches {
            alternate.start.wrapping_add(alternate.size)
        } else {
            registers.rsp.wrapping_sub(RED_ZONE)
        };
        let vector_state =
            UserAddress(top.wrapping_sub(VectorState::size()) & !(VectorState::ALIGNMENT - 1));
        // Aligned as after a `call`.
        let address =
            (vector_state.0.wrapping_sub(size_of::<Frame>() as u64) & !15).wrapping_sub(8);
        if !action.has(SA_RESTORER) || ((is_nested || switches) && !alternate.holds(address)) {
            return Err(Errno::EFAULT);
        }

        let context = Context {
            flags: CONTEXT_FLAGS,
            link: 0,
            stack: alternate.shown(registers.rsp),
            general: in_context_order(registers).map(|register| *register),
            selectors: [USER_CODE as u16, 0, 0, USER_DATA as u16],
            error_code: registers.error_code,
            vector: registers.vector,
            old_mask: mask,
            fault_address: self.frame.address,
            vector_state,
            reserved: [0; 8],
            mask,
        };
        VectorState::save(vector_state)?;
        UserAddress(address).cast().write(&Frame {
            return_address: action.restorer,
            context,
            info: info.padded(),
        })?;

        VectorState::reset();
        if alternate.flags & SS_AUTODISARM != 0 {
            self.own.alternate_stack = AlternateStack::default();
        }
        (registers.rip, registers.rsp, registers.rax) = (action.handler, address, 0);
        registers.rdi = info.number.into();
        registers.rsi = address + offset_of!(Frame, info) as u64;
        registers.rdx = address + offset_of!(Frame, context) as u64;
        registers.rflags &= !FLAGS_CLEARED_FOR_HANDLER;
        Ok(())
    }

    /// The handler's `ret` has taken the return address, so the context is on top.
    pub(crate) fn pop_frame(&mut self) -> Result<()> {
        let mut registers = self.frame.registers;
        let (pointer, flags) = (registers.rsp, registers.rflags);
        let context: Context = UserAddress(pointer).cast().read()?;
        if context.vector_state.is_null() {
            VectorState::reset();
        } else {
            VectorState::restore(context.vector_state)?;
        }
        in_context_order(&mut registers)
            .into_iter()
            .zip(context.general)
            .for_each(|(register, value)| *register = value);
        registers.rflags = flags & !PROGRAM_FLAGS | registers.rflags & PROGRAM_FLAGS;
        self.replace_registers(registers);
        self.thread.set_blocked(context.mask);
        // As on Linux, a stack that cannot be set is no reason to fail.
        let _ = self.own.alternate_stack.replace(context.stack, registers.rsp);
        Ok(())
    }
}
