//! A thread's registers, and running it.

use core::arch::{asm, global_asm};
use core::mem::{MaybeUninit, offset_of};

use bulkhead_kernel_abi::call::{Registers, USER_CODE, USER_DATA};
use bulkhead_kernel_abi::layout::{COMMON, PRIVATE};

use super::instructions::{VECTOR_STATE_SIZE, fault_address};
use super::local::Local;
use crate::arch::{PLAIN_FLAGS, Trap, Vector};
use crate::pages::Access;

const PAGE_FAULT: u64 = 14;
/// Not a real vector: what the `syscall` entry records.
const CALL: u64 = 256;
/// CF, PF, AF, ZF, SF, TF, DF, OF, NT, RF, AC and ID.
const USER_FLAGS: u64 = 0x25_4dd5;
/// TF and RF, which `sysret` cannot restore.
const NEED_IRET: u64 = 0x1_0100;

global_asm!(
    include_str!("entry.s"),
    rsp0 = const offset_of!(Local, task_state.rsp0),
    kernel_stack = const offset_of!(Local, kernel_stack),
    user_stack = const offset_of!(Local, user_stack),
    bounce = const offset_of!(Local, bounce),
    vector = const offset_of!(Local, vector),
    registers_size = const size_of::<Registers>(),
    frame_rip = const offset_of!(Registers, rip),
    frame_rflags = const offset_of!(Registers, rflags),
    frame_rsp = const offset_of!(Registers, rsp),
    user_code = const USER_CODE,
    user_data = const USER_DATA,
    call_vector = const CALL,
    private_end = const PRIVATE.end,
    fatal = sym super::panic::fatal_trap,
);

unsafe extern "C" {
    fn enter_user(registers: &mut Registers, by_sysret: bool);
}

/// An XSAVE area (SDM 1, 13.4). The CPU reads only the parts that its header says were written.
#[repr(C, align(64))]
#[derive(Clone, Copy)]
struct VectorState {
    control: MaybeUninit<[u32; 6]>,
    mxcsr: u32,
    legacy: MaybeUninit<[u32; 121]>,
    header: [u64; 8],
    extended: MaybeUninit<[u8; VECTOR_STATE_SIZE - 576]>,
}

#[repr(C)]
#[derive(Clone)]
pub struct Context {
    /// First, since the CPU wants its end aligned to 16 bytes.
    pub registers: Registers,
    fs_base: u64,
    gs_base: u64,
    vector_state: VectorState,
}

impl Context {
    #[inline(always)]
    pub fn new(rip: u64, rsp: u64, rdi: u64) -> Self {
        const DEFAULT_MXCSR: u32 = 0x1f80;
        let vector_state = VectorState {
            control: MaybeUninit::uninit(),
            mxcsr: DEFAULT_MXCSR,
            legacy: MaybeUninit::uninit(),
            header: [0; 8],
            extended: MaybeUninit::uninit(),
        };
        let registers = Registers { rip, rsp, rdi, ..Registers::default() };
        Context { registers, fs_base: 0, gs_base: 0, vector_state }
    }

    /// Takes from the CPU what stays there while the kernel runs: vector state and segment bases.
    pub fn save(&mut self) {
        // SAFETY: the area is aligned and large enough. Nothing uses `gs` between the two swaps.
        unsafe {
            asm!(
                "xsave64 [{}]", "rdfsbase {}", "swapgs", "rdgsbase {}", "swapgs",
                in(reg) &mut self.vector_state, out(reg) self.fs_base, out(reg) self.gs_base,
                in("eax") u32::MAX, in("edx") u32::MAX,
                options(nostack),
            );
        }
    }

    pub fn restore(&self) {
        // SAFETY: only `new` and `save` write these, so the CPU accepts them. Selectors mean
        // nothing in 64-bit mode, but one that a thread has loaded must not be seen by the next.
        unsafe {
            asm!(
                "xrstor64 [{state}]",
                "swapgs",
                "mov eax, ds", "mov edx, es", "or eax, edx",
                "mov edx, fs", "or eax, edx", "mov edx, gs", "or ax, dx",
                "jz 2f",
                "xor eax, eax", "mov ds, eax", "mov es, eax", "mov fs, eax", "mov gs, eax",
                "2: wrfsbase {fs}", "wrgsbase {gs}",
                "swapgs",
                state = in(reg) &self.vector_state, fs = in(reg) self.fs_base, gs = in(reg) self.gs_base,
                inout("eax") u32::MAX => _, inout("edx") u32::MAX => _,
                options(nostack),
            );
        }
    }

    /// Runs ring 3 until it traps.
    #[inline]
    pub fn enter(&mut self) -> Trap {
        let registers = &mut self.registers;
        if registers.rip >= COMMON.end {
            // Returning to an address that is not canonical would fault in ring 0.
            return Trap::PageFault { address: registers.rip, access: Access::Execute };
        }
        registers.rflags = registers.rflags & USER_FLAGS | PLAIN_FLAGS;
        (registers.cs, registers.ss) = (USER_CODE, USER_DATA);
        let by_sysret = registers.rcx == registers.rip
            && registers.r11 == registers.rflags
            && registers.rflags & NEED_IRET == 0;
        // SAFETY: the selectors, flags and address above are ring 3's, whatever the rest holds.
        unsafe { enter_user(registers, by_sysret) };
        match registers.vector {
            CALL if registers.rip > PRIVATE.end => Trap::Call,
            CALL => Trap::StrayCall,
            // An access that the CPU makes with ring 0's rights would fault again whatever is mapped.
            PAGE_FAULT if registers.error_code & 1 << 2 != 0 => {
                let access = match registers.error_code {
                    code if code & 1 << 1 != 0 => Access::Write,
                    code if code & 1 << 4 != 0 => Access::Execute,
                    _ => Access::Read,
                };
                Trap::PageFault { address: fault_address(), access }
            }
            0..32 => Trap::Exception,
            vector => Trap::Interrupt(Vector(vector as u8)),
        }
    }
}

macro_rules! take_interrupt_during {
    ($instruction:literal) => {{
        let vector: u64;
        // SAFETY: the stub only records the vector, and returns with interrupts off.
        unsafe {
            asm!(
                "mov qword ptr gs:[{at}], 0", "sti", $instruction, "cli", "mov {}, gs:[{at}]",
                out(reg) vector, at = const offset_of!(Local, vector),
            );
        }
        (vector != 0).then_some(Vector(vector as u8))
    }};
}

/// A preemption point. Hold no lock.
pub fn poll_interrupt() -> Option<Vector> {
    take_interrupt_during!("nop")
}

pub fn wait_for_interrupt() -> Option<Vector> {
    take_interrupt_during!("hlt")
}
