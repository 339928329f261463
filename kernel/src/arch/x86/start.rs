//! Bringing up the first CPU, and then the others.

use core::arch::{asm, global_asm};
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use super::{acpi, apic, clock, descriptors, instructions, memory, pvh};
use crate::boot::{self, Machine};
use crate::pages::{Page, Physical, free};
use crate::scheduler;

global_asm!(
    include_str!("boot.s"),
    first = sym first_cpu,
    other = sym other_cpu,
    root = sym memory::KERNEL_ROOT,
    next_cpu = sym NEXT_CPU,
    stacks = const memory::STACKS as i64,
    stack_stride = const memory::STACK_STRIDE,
);

unsafe extern "C" {
    /// The physical start and end of the code that other CPUs begin in.
    safe static TRAMPOLINE: [u64; 2];
}

const TRAMPOLINE_PAGE: u64 = 0x8000;
const PATIENCE: u64 = 30_000_000_000;

static NEXT_CPU: AtomicU32 = AtomicU32::new(1);
static READY: AtomicUsize = AtomicUsize::new(0);

fn prepare(cpu: usize) {
    descriptors::load(cpu);
    apic::enable(cpu);
    READY.fetch_add(1, Release);
}

extern "C" fn first_cpu(start_info: u64) -> ! {
    instructions::enable_features(0);
    memory::map_kernel();
    let handover = pvh::read(Physical(start_info));
    let tables = acpi::read(handover.rsdp);
    // SAFETY: `pvh` has left out all that is in use, and the firmware's tables have been read.
    unsafe { free::initialise(handover.free) };
    Page::initialise();
    (0..tables.cpu_count).for_each(memory::map_stacks);
    descriptors::initialise();
    prepare(0);
    let scale = clock::calibrate();

    let [start, end] = TRAMPOLINE;
    let to = memory::pointer_to(Physical(TRAMPOLINE_PAGE));
    // SAFETY: memory below 1 MiB is not given to the allocator.
    unsafe { to.copy_from(memory::pointer_to(Physical(start)), (end - start) as usize) };
    let others = tables.apic_ids[..tables.cpu_count].iter().filter(|&&id| id != apic::own_id());
    others.for_each(|&id| apic::start_cpu(id, TRAMPOLINE_PAGE));
    while READY.load(Acquire) < tables.cpu_count {
        assert!(clock::now() < PATIENCE, "a CPU did not start");
        core::hint::spin_loop();
    }

    boot::start_supervisor(Machine {
        cpus: tables.cpu_count,
        scale,
        pci_config: tables.pci_config,
        iommu: tables.iommu,
        supervisor: memory::read_physical(handover.bundle.start),
        bundle: handover.bundle,
        image_window: handover.image_window,
    });
    let stack = memory::stack_top(0);
    // SAFETY: nothing on the boot stack is needed again.
    unsafe {
        asm!("mov rsp, {}", "xor ebp, ebp", "call {}", in(reg) stack, sym schedule, options(noreturn))
    }
}

extern "C" fn other_cpu(cpu: usize) -> ! {
    instructions::enable_features(cpu);
    prepare(cpu);
    schedule()
}

extern "C" fn schedule() -> ! {
    scheduler::run()
}
