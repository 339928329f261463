//! A thread's registers, as its tracer sees them.

use bulkhead_abi::call::{Registers, USER_CODE, USER_DATA};
use bulkhead_base::{Errno, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Task;
use crate::machine::{Segment, TRAP_FLAG};
use crate::signal::PROGRAM_FLAGS;

/// A `struct user_regs_struct`.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub struct UserRegisters {
    /// In the order of [`in_user_order`].
    general: [u64; 15],
    /// All ones outside a system call.
    pub call_number: u64,
    pub rip: u64,
    cs: u64,
    rflags: u64,
    pub rsp: u64,
    ss: u64,
    bases: [u64; 2],
    data_selectors: [u64; 4],
}

const SEGMENTS: [Segment; 2] = [Segment::Fs, Segment::Gs];

fn in_user_order(r: &mut Registers) -> [&mut u64; 15] {
    let Registers { rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, .. } = r;
    let (r12, r13, r14, r15) = (&mut r.r12, &mut r.r13, &mut r.r14, &mut r.r15);
    [r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi]
}

impl UserRegisters {
    pub const WORDS: usize = size_of::<Self>() / 8;

    pub fn result(&self) -> u64 {
        let [.., rax, _, _, _, _] = self.general;
        rax
    }

    pub fn arguments(&self) -> [u64; 6] {
        let [.., r10, r9, r8, _, _, rdx, rsi, rdi] = self.general;
        [rdi, rsi, rdx, r10, r8, r9]
    }

    /// Selectors and privileged flags stay as they are.
    pub fn replace(&mut self, new: Self) -> Result<()> {
        if new.bases.iter().any(|&base| base >= Segment::BASE_LIMIT) {
            return Err(Errno::EIO);
        }
        let rflags = self.rflags & !PROGRAM_FLAGS | new.rflags & PROGRAM_FLAGS;
        *self = UserRegisters { rflags, cs: self.cs, ss: self.ss, data_selectors: [0; 4], ..new };
        Ok(())
    }
}

impl Task {
    pub(super) fn user_registers(&mut self) -> UserRegisters {
        let registers = &mut self.frame.registers;
        UserRegisters {
            general: in_user_order(registers).map(|register| *register),
            call_number: self.current_call.unwrap_or(u64::MAX),
            rip: registers.rip,
            cs: USER_CODE,
            rflags: registers.rflags,
            rsp: registers.rsp,
            ss: USER_DATA,
            bases: SEGMENTS.map(Segment::base),
            data_selectors: [0; 4],
        }
    }

    pub(super) fn load_user_registers(&mut self, new: &UserRegisters) {
        let registers = &mut self.frame.registers;
        let general = in_user_order(registers).into_iter().zip(new.general);
        general.for_each(|(register, value)| *register = value);
        (registers.rip, registers.rflags, registers.rsp) = (new.rip, new.rflags, new.rsp);
        self.current_call = Some(new.call_number).filter(|&number| number as i32 != -1);
        // The program itself may have loaded a base that no tracer could.
        for (segment, base) in SEGMENTS.into_iter().zip(new.bases) {
            if base != segment.base() {
                segment.set_base(base);
            }
        }
    }

    pub(crate) fn begin_step(&mut self) {
        self.is_stepping = self.frame.registers.rflags & TRAP_FLAG == 0;
        self.frame.registers.rflags |= TRAP_FLAG;
    }

    /// Before a signal handler, a child or the tracer could see the flag.
    #[inline]
    pub(crate) fn end_step(&mut self) {
        if core::mem::take(&mut self.is_stepping) {
            self.frame.registers.rflags &= !TRAP_FLAG;
        }
    }
}
