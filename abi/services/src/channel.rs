//! The host channel: one byte stream between the daemon and the channel driver, cut into frames.
//!
//! A *session* is the set of one-way *lanes* between the host and one Domain. A lane's sender may
//! have [`Lane::window`] bytes outstanding, and the receiver returns credit as it consumes them. A
//! receiver therefore never has to stop reading the channel, and a slow lane stalls no other.
//!
//! The host numbers sessions and never reuses a number. It sends on a session only after
//! [`Event::Started`](crate::control::Event::Started). Both sides drop frames for a session that
//! they do not know, since those may have crossed its end.

/// The `name` of QEMU's `virtserialport`, which is port 1 of its `virtio-serial-pci`.
pub const PORT_NAME: &str = "bulkhead";

/// The supervisor's session. It is open from boot, and uses the two control lanes alone.
pub const SUPERVISOR_SESSION: u32 = 0;

pub const MAX_PAYLOAD: usize = 32 * 1024;

plain! {
    pub struct FrameHeader {
        pub session: u32,
        /// A [`Lane`].
        pub lane: u16,
        /// A [`FrameKind`].
        pub kind: u16,
        /// The bytes that follow a `Data` frame, or the bytes that a `Credit` frame returns.
        pub count: u32,
    }
}

numbered! {
    pub enum FrameKind {
        /// From a lane's sender: up to [`MAX_PAYLOAD`] bytes.
        Data,
        /// From a lane's sender: nothing more will come. Once a compartment has exited, the node
        /// sends what is left on each of its outbound lanes, and then this.
        End,
        /// From a lane's receiver: it has consumed `count` more bytes.
        Credit,
        /// From a lane's receiver: nobody reads any more. Writers get a broken pipe.
        Close,
    }
}

numbered! {
    pub enum Lane {
        /// To the node: [`Request`](crate::control::Request)s for the supervisor, or
        /// [`Order`](crate::launch::Order)s for a personality.
        ControlIn,
        /// To the host: the supervisor's [`Event`](crate::control::Event)s, or a personality's
        /// own text, such as a trace or its last words.
        ControlOut,
        Stdin,
        Stdout,
        Stderr,
    }
}

impl Lane {
    /// Control comes first, and is served first.
    pub const ALL: [Lane; 5] =
        [Lane::ControlIn, Lane::ControlOut, Lane::Stdin, Lane::Stdout, Lane::Stderr];

    pub const fn to_host(self) -> bool {
        matches!(self, Lane::ControlOut | Lane::Stdout | Lane::Stderr)
    }

    /// The credit with which the lane's sender starts.
    pub const fn window(self) -> u32 {
        if self.to_host() { 4 * RING_SIZE } else { RING_SIZE }
    }

    /// Where the lane's [`RingHeader`] lies in a session's Memory.
    pub const fn header_offset(self) -> u64 {
        (self as u64 - 1) * size_of::<RingHeader>() as u64
    }

    /// Where the lane's [`RING_SIZE`] bytes lie in a session's Memory.
    pub const fn data_offset(self) -> u64 {
        crate::layout::PAGE_SIZE + (self as u64 - 1) * RING_SIZE as u64
    }
}

pub const RING_SIZE: u32 = 64 * 1024;

/// The size of a session's Memory. Only the pages that get used are ever allocated.
pub const SESSION_SIZE: u64 = Lane::Stderr.data_offset() + RING_SIZE as u64;

plain! {
    /// One side's half of a ring's header. Only that side writes it.
    pub struct RingSide {
        /// The bytes that this side has produced or consumed, modulo 2^32.
        pub position: u32,
        /// Not zero once this side has ended or closed the ring.
        pub finished: u32,
        /// Not zero while this side wants its doorbell rung when the other moves.
        pub waiting: u32,
        pub unused: u32,
    }

    pub struct RingHeader {
        pub producer: RingSide,
        pub consumer: RingSide,
    }
}

/// The keys on a compartment's Port: its first session's doorbell, and a change to its table of
/// further sessions. The doorbell of entry N in that table has the key `FIRST_ENTRY_KEY + N`.
pub const DOORBELL_KEY: u64 = 0;
pub const TABLE_CHANGED_KEY: u64 = 1;
/// The compartment raises this one itself.
pub const BELL_KEY: u64 = 2;
/// The first on a clone's Port. All of its sessions are new, behind the handles of the old.
pub const CLONED_KEY: u64 = 4;
pub const FIRST_ENTRY_KEY: u64 = 1 << 16;

/// For jobs. A table has room for mounts, a disk, and a pod's members and their images besides.
pub const MAX_JOBS: usize = 512;
pub const MAX_ENTRIES: usize = 1024;
pub const HOST: [u8; 8] = *b"host\0\0\0\0";
pub const MEMBER: [u8; 8] = *b"member\0\0";

plain! {
    /// An entry of the Memory that a compartment is granted as `sessions`. The supervisor always
    /// uses the first free entry, and writes `session` last.
    ///
    /// A session's handles are the compartment's to close. When the session is taken away, its
    /// doorbells are revoked, and the entry is freed or may already hold another.
    pub struct SessionEntry {
        /// The kind of session, padded with NULs: [`HOST`], [`MEMBER`], or one for
        /// [storage](crate::storage). Empty if the entry has never been used.
        pub name: [u8; 8],
        pub rings: crate::call::Handle,
        /// For a volume, its Gate.
        pub doorbell: crate::call::Handle,
        /// For a folder or a disk: where the other side's doorbell arrives. For a member, its Budget.
        pub port: crate::call::Handle,
        /// A disk's size in blocks, an image's in bytes, or the session of a job's member.
        pub detail: u64,
        /// The host's number for it, or zero if the entry is free.
        pub session: u64,
    }
}

/// The driver's own bell, on its Port.
pub const MARK_KEY: u64 = crate::tasks::DEVICE_KEY + 1;

/// The pages of the driver's device memory. The first lists the device's address for each.
pub const DEVICE_PAGES: usize = 52;

/// The slots of its roster. The terms of each are the session's number, and how many bytes its
/// inbound control ring holds to begin with.
pub const MAX_SESSIONS: usize = 1 << 20;
/// Of the Memory in which it keeps all that its successor must know.
pub const NOTES_SIZE: u64 = 128 * MAX_SESSIONS as u64;
