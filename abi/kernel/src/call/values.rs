//! The handles, flags, numbers and limits that calls take and give.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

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

pub const MAX_MEMORY_SIZE: u64 = 1 << 48;

/// In one Space. It is Linux's own default.
pub const MAX_MAPPINGS: usize = 65530;

pub const MESSAGE_HANDLES: usize = 4;

/// The selectors of ring 3. They are Linux's, which some programs look at.
pub const USER_CODE: u64 = 0x33;
pub const USER_DATA: u64 = 0x2b;
