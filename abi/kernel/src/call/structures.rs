//! What calls read and write through pointers.

use super::values::*;

plain! {
    pub struct HandleInfo {
        pub handle: Handle,
        /// Of a Memory, in bytes.
        pub size: u64,
        /// Its place in the table.
        pub index: u32,
        /// An [`ObjectKind`].
        pub kind: u32,
        pub rights: Rights,
        /// Not zero for a Signal or a Gate that has been revoked.
        pub revoked: u32,
    }

    /// Sizes are in bytes.
    pub struct BudgetSpec {
        /// Taken from the parent at once, so allocations within it never fail.
        pub reservation: u64,
        pub limit: u64,
        pub threads: u64,
        /// One bit for each CPU that may be used, within the parent's.
        pub cpus: u64,
        /// The most CPU time that it may use, in thousandths of one CPU, or zero for no limit.
        pub quota: u64,
        /// Its part of the CPU time for which it competes with its siblings: 1 to `MOST_SHARES`.
        pub shares: u64,
    }

    /// Figures include the Budgets beneath.
    pub struct BudgetUsage {
        pub memory: u64,
        pub peak_memory: u64,
        /// The part of `memory` that is in its own Memories, and not in those beneath.
        pub stored: u64,
        pub limit: u64,
        pub threads: u64,
        pub thread_limit: u64,
        pub cpu_time: u64,
        /// As in [`BudgetSpec`].
        pub quota: u64,
    }

    /// In bytes.
    pub struct SpaceUsage {
        pub mapped: u64,
        pub peak_mapped: u64,
        /// What is mapped writable, and is not shared.
        pub writable: u64,
        pub resident: u64,
        pub peak_resident: u64,
    }

    pub struct PageInfo {
        pub flags: PageFlags,
        /// At least this many Spaces have it. Zero for the page of zeroes, and for a sealed one.
        pub sharers: u32,
    }

    pub struct ThreadUsage {
        /// Nanoseconds outside the common range, and inside. Timer interrupts sample which it is.
        pub program_time: u64,
        pub native_time: u64,
        pub page_faults: u64,
        /// How often it has left its CPU in order to wait.
        pub sleeps: u64,
        /// How often it has had to make way.
        pub preemptions: u64,
    }

    pub struct DomainStatus {
        /// An [`Ending`], or zero while the Domain lives.
        pub ending: u64,
        pub detail: u64,
    }

    pub struct MapRequest {
        pub address: u64,
        pub size: u64,
        /// [`Handle::NONE`] maps zeroes.
        pub memory: Handle,
        pub offset: u64,
        pub protection: Protection,
        pub flags: MapFlags,
        /// The caller's own note, which `SpaceQuery` returns.
        pub tag: u64,
    }

    pub struct MappingInfo {
        pub start: u64,
        pub end: u64,
        pub offset: u64,
        pub protection: Protection,
        pub flags: MapFlags,
        pub tag: u64,
    }

    pub struct MemoryInfo {
        pub size: u64,
        /// The bytes that have pages behind them.
        pub committed: u64,
    }

    pub struct ThreadSpec {
        pub entry: u64,
        pub stack: u64,
        /// Arrives in `rdi`.
        pub argument: u64,
        pub upcalls: Upcalls,
    }

    /// Where a thread goes when it needs its Domain's attention. Zero means that it has no such
    /// entry, and that the Domain ends instead.
    pub struct Upcalls {
        /// The address of an [`UpcallFrame`], within one page. Both entries below start with their
        /// stack pointer there.
        pub frame: u64,
        /// For `syscall` in the private range. The kernel has stored `rip`, `rflags` and `rsp`;
        /// the other registers, apart from `rcx` and `r11`, are still the program's.
        pub syscall: u64,
        /// For a fault or a kick in the private range. The kernel has stored the whole frame.
        pub event: u64,
        /// For a fault in the common range. `r11` holds the instruction's address and `rcx` the
        /// [`Cause`]; nothing else has changed.
        pub recover: u64,
    }

    /// The general registers, ending as `iretq` wants them.
    pub struct Registers {
        pub rax: u64,
        pub rbx: u64,
        pub rcx: u64,
        pub rdx: u64,
        pub rsi: u64,
        pub rdi: u64,
        pub rbp: u64,
        pub r8: u64,
        pub r9: u64,
        pub r10: u64,
        pub r11: u64,
        pub r12: u64,
        pub r13: u64,
        pub r14: u64,
        pub r15: u64,
        pub vector: u64,
        pub error_code: u64,
        pub rip: u64,
        pub cs: u64,
        pub rflags: u64,
        pub rsp: u64,
        pub ss: u64,
    }

    pub struct UpcallFrame {
        pub registers: Registers,
        /// A [`Cause`].
        pub cause: u64,
        /// The address that a page fault was about.
        pub address: u64,
    }

    pub struct Message {
        /// Set by the kernel to the badge of the Gate that a call came through.
        pub badge: u64,
        pub words: [u64; 6],
        /// The receiver gets copies. Each needs [`Rights::DELEGATE`].
        pub handles: [Handle; MESSAGE_HANDLES],
    }

    /// What a device must write, and where, to raise an Interrupt.
    pub struct Msi {
        pub address: u64,
        pub data: u64,
    }
}

impl BudgetSpec {
    /// Linux's.
    pub const USUAL_SHARES: u64 = 1024;
    pub const MOST_SHARES: u64 = 1 << 18;

    pub const UNLIMITED: Self = BudgetSpec {
        reservation: 0,
        limit: u64::MAX,
        threads: u64::MAX,
        cpus: u64::MAX,
        quota: 0,
        shares: Self::USUAL_SHARES,
    };
}

impl BudgetUsage {
    pub fn free_memory(&self) -> u64 {
        self.limit.saturating_sub(self.memory)
    }
}
