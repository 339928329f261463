//! What the entry stubs reach through `gs`.

use core::arch::asm;
use core::mem::offset_of;

use crate::arch::Bounce;

/// SDM 3, 9.7.
#[repr(C, packed(4))]
pub struct TaskState {
    reserved: u32,
    /// Where the CPU pushes a trap from ring 3: the end of the running thread's registers.
    pub rsp0: u64,
    unused: [u64; 3],
    pub trap_stacks: [u64; 7],
    unused_too: [u16; 5],
    pub io_map: u16,
}

#[repr(C, align(128))]
pub struct Local {
    pub task_state: TaskState,
    pub cpu: usize,
    /// The stack pointer to come back to from ring 3.
    pub kernel_stack: u64,
    pub user_stack: u64,
    pub bounce: Bounce,
    /// The interrupt that arrived while the kernel had them on.
    pub vector: u64,
    pub gdt: [u64; 9],
}

#[inline]
pub fn cpu() -> usize {
    let cpu;
    // SAFETY: in the kernel `gs` is this CPU's `Local`, and its number never changes.
    unsafe {
        asm!("mov {}, gs:[{}]", out(reg) cpu, const offset_of!(Local, cpu), options(pure, nomem, nostack, preserves_flags));
    }
    cpu
}

/// The caller keeps the frame's page for as long as it enters ring 3 with this setting.
pub fn set_bounce(bounce: Bounce) {
    // SAFETY: only this CPU's entry stub reads these.
    unsafe {
        asm!(
            "mov gs:[{at}], {}", "mov gs:[{at} + 8], {}", "mov gs:[{at} + 16], {}",
            in(reg) bounce.kernel_frame, in(reg) bounce.frame, in(reg) bounce.entry,
            at = const offset_of!(Local, bounce),
            options(nostack, preserves_flags),
        );
    }
}
