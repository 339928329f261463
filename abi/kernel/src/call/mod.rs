//! The kernel's calls.
//!
//! A `syscall` instruction in the [common range](crate::layout::COMMON) is a kernel call. Its
//! number goes in `rax` and its arguments in `rdi`, `rsi`, `rdx`, `r10`, `r8` and `r9`. `rax`
//! returns a value or a negated [`Error`]. Long calls keep their progress in the argument registers,
//! so those, `rcx` and `r11` do not survive. Deadlines are absolute monotonic nanoseconds.

mod structures;
mod values;

pub use structures::*;
pub use values::*;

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
