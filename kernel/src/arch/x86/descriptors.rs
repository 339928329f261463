//! The segment and interrupt descriptor tables (SDM 3, chapters 3 and 7).

use core::arch::asm;
use core::mem::MaybeUninit;

use bulkhead_kernel_abi::boot::MAX_CPUS;

use super::instructions::{FMASK, GS_BASE, LSTAR, STAR, write_msr};
use super::local::{Local, TaskState};
use super::memory::trap_stack_tops;

const KERNEL_CODE: u64 = 0x10;
pub const KERNEL_DATA: u64 = 0x18;
/// `sysret` counts from the 32-bit code segment, which is left out so that nothing can run in it.
const USER_BASE: u64 = 0x23;
const TASK: u64 = 0x38;
/// TF, IF, DF, IOPL, NT and AC.
const CLEARED_BY_SYSCALL: u64 = 0x4_7700;
const STUB_SIZE: u64 = 32;

static mut LOCALS: [MaybeUninit<Local>; MAX_CPUS] = [const { MaybeUninit::zeroed() }; _];
static mut IDT: [[u64; 2]; 256] = [[0; 2]; 256];

unsafe extern "C" {
    fn trap_stubs();
    fn syscall_entry();
}

#[repr(C, packed)]
struct Pointer {
    limit: u16,
    base: u64,
}

pub fn initialise() {
    let gates = core::array::from_fn(|vector| {
        let stub = trap_stubs as *const () as u64 + vector as u64 * STUB_SIZE;
        // These can arrive anywhere, also where the stack pointer is ring 3's.
        let stack = match vector {
            2 | 8 | 18 => 1,
            1 => 2,
            _ => 0,
        };
        let attributes = if vector == 3 { 0xee } else { 0x8e };
        let low =
            stub & 0xffff | KERNEL_CODE << 16 | stack << 32 | attributes << 40 | stub >> 16 << 48;
        [low, stub >> 32]
    });
    // SAFETY: no CPU has loaded it yet.
    unsafe { IDT = gates };
}

pub fn load(cpu: usize) {
    assert!(cpu < MAX_CPUS);
    // SAFETY: each CPU comes here once, for its own, and zeroes are a valid `Local`.
    let local = unsafe { &mut *(&raw mut LOCALS).cast::<Local>().add(cpu) };
    let [fatal, debug] = trap_stack_tops(cpu);
    local.cpu = cpu;
    local.task_state.trap_stacks = [fatal, debug, 0, 0, 0, 0, 0];
    // A map that starts past the end denies every port.
    local.task_state.io_map = size_of::<TaskState>() as u16;

    let task = &raw const local.task_state as u64;
    let limit = size_of::<TaskState>() as u64 - 1;
    local.gdt = [
        0,
        0,
        0x00af_9b00_0000_ffff,
        0x00cf_9300_0000_ffff,
        0,
        0x00cf_f300_0000_ffff,
        0x00af_fb00_0000_ffff,
        limit | (task & 0xff_ffff) << 16 | 0x89 << 40 | task >> 24 << 56,
        task >> 32,
    ];
    let gdt =
        Pointer { limit: size_of_val(&local.gdt) as u16 - 1, base: &raw const local.gdt as u64 };
    let idt = Pointer { limit: 4095, base: &raw const IDT as u64 };
    // SAFETY: the tables are complete, and last forever.
    unsafe {
        asm!(
            "lgdt [{gdt}]", "lidt [{idt}]",
            "push {code}", "lea {scratch}, [rip + 2f]", "push {scratch}", "retfq",
            "2: mov ss, {data:e}",
            "mov ds, {null:e}", "mov es, {null:e}", "mov fs, {null:e}", "mov gs, {null:e}",
            // Until then, the CPU would take whatever is at address zero for a table of segments.
            "lldt {null:x}", "ltr {task:x}",
            gdt = in(reg) &gdt, idt = in(reg) &idt, code = const KERNEL_CODE, scratch = out(reg) _,
            data = in(reg) KERNEL_DATA, null = in(reg) 0, task = in(reg) TASK,
        );
        write_msr(GS_BASE, local as *mut Local as u64);
        write_msr(STAR, USER_BASE << 48 | KERNEL_CODE << 32);
        write_msr(LSTAR, syscall_entry as *const () as u64);
        write_msr(FMASK, CLEARED_BY_SYSCALL);
    }
}
