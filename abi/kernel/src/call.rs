//! The kernel's calls.
//!
//! A `syscall` instruction in the [common range](crate::layout::COMMON) is a kernel call. Its
//! number goes in `rax` and its arguments in `rdi`, `rsi`, `rdx`, `r10`, `r8` and `r9`. `rax`
//! returns a value or a negated [`Error`]. Long calls keep their progress in the argument registers,
//! so those, `rcx` and `r11` do not survive. Deadlines are absolute monotonic nanoseconds.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

numbered! {
    /// Each call's arguments are listed in order. `?` marks a handle that may be [`Handle::NONE`];
    /// for a Space or a Domain that means the caller's own.
    pub enum Call {
        /// `handle`
        HandleClose,
        /// `handle, rights` → a handle with no more than those rights
        HandleDuplicate,
        /// `count`: makes room in the caller's table, which IPC never does by itself
        HandleReserve,
        /// `gate or signal`: every handle to it stops working
        HandleRevoke,

        /// `parent, &BudgetSpec` → Budget
        BudgetCreate,
        /// `budget, signal?`: ends everything beneath it, and raises `signal` when all of it is free.
        /// A Signal that a dead Budget pays for, or whose Port one does, is dropped instead
        BudgetKill,
        /// `budget, &mut BudgetUsage`
        BudgetUsage,
        /// `budget, &mut [u64; 3]`: how many of its threads have wanted a CPU, in [`LOAD_UNIT`]s,
        /// averaged over each of the [`LOAD_PERIODS`]
        BudgetLoad,
        /// `budget?`: it pays too for the CPU time that the caller has used since it last called this
        BudgetBill,

        /// `budget, signal?` → Domain, which raises `signal` when it ends
        DomainCreate,
        /// `domain` → its common Space
        DomainSpace,
        /// `domain, handle, rights, at?` → the handle there. `at` names a handle to replace.
        DomainGrant,
        /// `domain, &mut DomainStatus`
        DomainStatus,
        /// `domain, index, &mut HandleInfo`: the first of its handles from that place on
        DomainHandle,
        /// `detail`: ends the caller's Domain
        DomainExit,
        /// `domain`: returns once all its threads are parked
        DomainFreeze,
        /// `domain`
        DomainThaw,
        /// `frozen domain, budget, signal?, takes over?` → a frozen copy. One that takes over has
        /// its Budget pay for the pages that the original's did.
        DomainClone,

        /// `budget` → an empty Space in the caller's Domain
        SpaceCreate,
        /// `space?, budget` → a copy-on-write copy
        SpaceClone,
        /// `space`: moves the calling thread there
        SpaceEnter,
        /// `space?, &MapRequest` → address
        SpaceMap,
        /// `space?, address, size`
        SpaceUnmap,
        /// `space?, address, size, Protection`
        SpaceProtect,
        /// `space?, address, size`: forgets the pages and keeps the mappings
        SpaceDiscard,
        /// `space?, address, size`: takes the faults now, so that running out is an error
        SpacePopulate,
        /// `space?, address, size, destination`: moves the pages to an equal mapping there
        SpaceMove,
        /// `space?, address, &mut MappingInfo`: the first mapping that ends above `address`
        SpaceQuery,
        /// `space?, address, size, tag`: gives a part of one mapping another tag
        SpaceTag,
        /// `space?, &mut SpaceUsage`
        SpaceUsage,
        /// `space?, address` → the first address from there on that has a page
        SpaceSeek,
        /// `space?, address, &mut [PageInfo; SURVEY_PAGES]`: describes the pages from there on, as
        /// far as that mapping goes
        SpaceSurvey,
        /// `space?, address, buffer, size`
        SpaceRead,
        /// `space?, address, buffer, size`
        SpaceWrite,

        /// `budget, size, MemoryKind` → Memory
        MemoryCreate,
        /// `sealed or device memory, budget, offset, size` → Memory for that part alone
        MemorySlice,
        /// `memory, size`: what is cut off is unmapped everywhere
        MemoryResize,
        /// `memory, offset, size`: those bytes read as zero, and their whole pages are freed
        MemoryDiscard,
        /// `memory, offset, buffer, size` → bytes copied, which may be fewer
        MemoryRead,
        /// `memory, offset, buffer, size` → bytes copied, which may be fewer. A local Memory grows.
        /// With a size of zero, the page at that offset gets memory and keeps its bytes.
        MemoryWrite,
        /// `memory, &mut MemoryInfo`
        MemoryInfo,
        /// `local memory, offset` → the first offset from there on that is not in a hole, or the size
        MemorySeek,

        /// `domain?, space?, &ThreadSpec` → a running Thread. No Space means the common one. In
        /// the caller's own Domain it starts with the caller's vector state, segment bases and CPUs.
        /// That Space's Budget pays for it, and must be the Domain's or lie beneath that.
        ThreadCreate,
        /// `address`: ends the caller. Zero is stored in the `u32` there, unless it is null.
        ThreadExit,
        /// `thread`: interrupts its wait, or else sends it to its `event` entry from program code
        ThreadKick,
        /// No arguments
        ThreadYield,
        /// `thread?` → nanoseconds of CPU time
        ThreadTime,
        /// `thread?, &mut ThreadUsage`
        ThreadUsage,
        /// No arguments → the number of the CPU that runs the caller
        ThreadCpu,
        /// `thread?, cpus`: from now on it runs only on those of its Budget's CPUs that have a bit
        ThreadBind,
        /// No arguments: returns once each running thread of the Domain has taken an interrupt,
        /// which orders its accesses to memory and its fetching of instructions
        ThreadFence,
        /// `&Registers, guarded`: loads them all in one step, except the selectors and privileged
        /// flags. A guarded thread has no common range, and so no kernel call, until its next upcall.
        ThreadResume,
        /// `address, expected, deadline, WaitFlags, mask`: sleeps if the `u32` there is `expected`
        AddressWait,
        /// `address, count, WaitFlags, mask` → how many woke, of those whose masks overlap this one
        AddressWake,
        /// `address, count, WaitFlags, destination` → how many now wait there instead
        AddressRequeue,
        /// `address, WaitFlags, space, other address` → whether a wait on either is one on both
        AddressCompare,

        /// `budget` → Port
        PortCreate,
        /// `port, deadline` → the key of the Signal that was raised first
        PortWait,
        /// `port, budget, key` → Signal
        SignalCreate,
        /// `signal`: queues it on its Port, unless it is queued already
        SignalRaise,

        /// `budget, signal?` → Endpoint, which raises `signal` when a call arrives
        EndpointCreate,
        /// `endpoint, &mut Message, deadline` → a reply handle
        EndpointReceive,
        /// `endpoint, budget, badge` → Gate
        GateCreate,
        /// `gate, &mut Message`: sends it, and waits for the reply in its place
        GateCall,
        /// `reply, &Message`: consumes the handle
        ReplySend,

        /// `node, budget, address, size, PhysicalKind` → Memory for a range that is not RAM
        NodeMemory,
        /// `node, shared memory, offset` → that page's physical address, for a device
        NodeAddress,
        /// `node, budget, signal, &mut Msi` → Interrupt
        NodeInterrupt,
        /// `node, &mut [u32; SPARE_PAGES]` → how many free pages it has numbered there, for the host
        /// to take back. The caller's Budget holds them until the next such call.
        NodeSpare,
        /// `node, buffer, size`
        NodeLog,
        /// `node`: resets the machine
        NodeHalt,
    }
}

numbered! {
    pub enum Error {
        NoSuchCall,
        BadHandle,
        WrongKind,
        /// The handle or the mapping lacks a right that the call needs.
        Denied,
        BadArgument,
        /// A pointer into the caller's memory is not mapped as the call needs.
        BadAddress,
        /// A Budget's memory limit. Private ranges and local Memories meet it [`HEADROOM`] early.
        NoMemory,
        /// Any other limit: threads, handles, mappings, nesting or interrupt vectors.
        LimitReached,
        /// No free range is large enough.
        NoRoom,
        Occupied,
        Unmapped,
        /// Past the end of a Memory.
        OutOfRange,
        /// The word does not hold the expected value.
        Changed,
        TimedOut,
        Kicked,
        /// The object was killed or revoked, or the other side has gone.
        Dead,
        /// The Domain is not frozen.
        Running,
    }
}

/// An index and a generation in the holder's table.
#[repr(transparent)]
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
pub struct Handle(pub u64);

impl Handle {
    pub const NONE: Handle = Handle(0);
}

pub const SPARE_PAGES: usize = 128;
pub const SURVEY_PAGES: usize = 32;

/// In seconds. Each is the time in which what has passed fades to 1/e of its weight.
pub const LOAD_PERIODS: [u64; 3] = [60, 300, 900];
pub const LOAD_UNIT: u64 = 1 << 16;

/// What a program's pages and files must leave of a Budget, so that its Domain can still act.
pub const HEADROOM: u64 = 256 << 10;

/// The deadline that never comes.
pub const NEVER: u64 = u64::MAX;

flags! {
    pub struct Rights {
        /// Read a Memory or a Space; see a Budget's or a Domain's state; borrow a Node's free pages.
        const READ = 1 << 0;
        /// Write a Memory or a Space; allocate from a Budget; call, raise, kick or log.
        const WRITE = 1 << 1;
        /// Map a Memory as code.
        const EXECUTE = 1 << 2;
        /// Change the object itself: kill, revoke, resize, map into, grant to, receive from.
        /// Make a Budget, a Domain or an Endpoint from a Budget.
        const MANAGE = 1 << 3;
        /// Give the handle to another Domain.
        const DELEGATE = 1 << 4;
        /// A clone of the holder shares this Memory, and its mappings, if it cannot write it.
        const INHERIT = 1 << 5;
    }
}

flags! {
    pub struct Protection {
        const READ = 1 << 0;
        const WRITE = 1 << 1;
        const EXECUTE = 1 << 2;
    }
}

flags! {
    /// With neither `EXACT` nor `REPLACE`, a mapping takes the highest free range that ends at or
    /// below its address.
    pub struct MapFlags {
        /// Writes reach the Memory. Otherwise they go to private copies.
        const SHARED = 1 << 0;
        /// At the address, unless something is there.
        const EXACT = 1 << 1;
        /// At the address, in place of whatever is there.
        const REPLACE = 1 << 2;
        /// `offset` is an address, and the new mapping is what the mapping there would be if it
        /// went on from that address. The request's Memory, protection and tag are not used.
        const ALIKE = 1 << 3;
        /// With `ALIKE`: it goes on from that mapping's end instead.
        const EXTEND = 1 << 4;
    }
}

flags! {
    pub struct PageFlags {
        /// The Space has it.
        const PRESENT = 1 << 0;
        /// It was made for a Space, and belongs to no Memory.
        const PRIVATE = 1 << 1;
        /// The mapping's Memory has a page for this place.
        const BACKED = 1 << 2;
    }
}

flags! {
    pub struct WaitFlags {
        /// In a shared mapping, the word is known by its Memory and offset.
        const SHARED = 1 << 0;
        /// A kick ends the wait.
        const KICKABLE = 1 << 1;
        /// The waker expects to sleep soon, so whoever wakes should take over its CPU.
        const HAND_OVER = 1 << 2;
    }
}

numbered! {
    pub enum MemoryKind {
        /// Resizable, and part of its Domain: copied with it, and never delegated.
        Local,
        /// Of a fixed size, and keeps each page that it gets. For rings and device buffers.
        Shared,
    }
}

numbered! {
    pub enum PhysicalKind {
        /// Cached and never written.
        Sealed,
        /// Uncached registers.
        Device,
    }
}

numbered! {
    pub enum Ending {
        Exited,
        Killed,
        /// Native code faulted, and had no `recover` entry.
        Faulted,
        /// The Domain could not be given a page that it needed to go on.
        OutOfMemory,
    }
}

numbered! {
    /// Why a thread was sent to its `event` or `recover` entry.
    pub enum Cause {
        Kick,
        /// An exception other than a page fault.
        Exception,
        Unmapped,
        Denied,
        /// Mapped, but past the end of the Memory.
        OutOfRange,
        NoMemory,
    }
}

numbered! {
    pub enum ObjectKind {
        Budget,
        Domain,
        Space,
        Memory,
        Thread,
        Port,
        Signal,
        Endpoint,
        Gate,
        Interrupt,
        Node,
        Reply,
        /// A handle's place in a clone, until something is granted there.
        Vacant,
    }
}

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

pub const MAX_MEMORY_SIZE: u64 = 1 << 48;

/// In one Space. It is Linux's own default.
pub const MAX_MAPPINGS: usize = 65530;

pub const MESSAGE_HANDLES: usize = 4;

/// The selectors of ring 3. They are Linux's, which some programs look at.
pub const USER_CODE: u64 = 0x33;
pub const USER_DATA: u64 = 0x2b;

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
