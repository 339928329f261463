//! Sessions for files and disks, which a compartment is given with an [`Equip`].
//!
//! Each appears in the compartment's table of [sessions](crate::channel::SessionEntry), and lasts as
//! long as the compartment, or a pod's folder as long as a container uses it. None depends on its Port, so any thread can wait for one.
//!
//! A *file server* is a compartment that runs no personality. It is given one disk, and sends
//! [`NoticeKind::Running`](crate::launch::NoticeKind) once it has opened the volume there. Otherwise it
//! says why not, and ends with [`OutcomeKind::JobFailed`](crate::launch::OutcomeKind). It holds a
//! client's session until all that the client wrote is durable, and only then is that client released.

use crate::fuse::MAX_MESSAGE;
use crate::layout::PAGE_SIZE;

numbered! {
    pub enum Equipment {
        /// A session with the host, with requests of [FUSE](crate::fuse) on `Stdout` and replies on
        /// `Stdin`. Its lanes end with the compartment.
        Folder,
        /// A Gate to a file server. The client's first call carries a Memory of its own, of
        /// [`VOLUME_SESSION_SIZE`]. For each further one it puts a request at [`DESK_OFFSET`], and
        /// the first word is its length. The reply takes its place, unless the answer's first word is
        /// an [`Error`](crate::call::Error).
        Volume,
        /// A Memory that starts with a [`DiskRing`], and has its buffer at [`BUFFER_OFFSET`].
        Disk,
        /// A sealed Memory with one more image, for a pod's members.
        Image,
    }
}

plain! {
    /// The answer, for the new session, is `Done` or `Refused`.
    pub struct Equip {
        pub session: u32,
        /// The session that the compartment was started with.
        pub compartment: u32,
        /// An [`Equipment`].
        pub kind: u32,
        /// For a volume: the session that its file server was started with, and not zero if that is
        /// to refuse every change.
        pub server: u32,
        pub is_read_only: u32,
        pub unused: u32,
        pub disk: DiskTerms,
        pub image: crate::control::Extent,
    }

    /// The slot is the session's until its compartment has been released. These are its terms in the
    /// driver's roster.
    pub struct DiskTerms {
        /// Below [`MAX_DISKS`]. The disk starts at `slot * SLOT_SIZE` on the block device.
        pub slot: u32,
        /// Up to [`MAX_BUFFER_BLOCKS`].
        pub buffer_blocks: u32,
        /// Up to [`MAX_DISK_BLOCKS`].
        pub blocks: u64,
        /// Bytes a second, and not zero.
        pub rate: u64,
    }

    /// In a [`Launch`](crate::launch::Launch).
    pub struct Mount {
        pub flags: MountFlags,
        /// That of its [`Equip`]. Several of a pod's mounts may have the same.
        pub session: u32,
    }
}

flags! {
    pub struct MountFlags {
        const READ_ONLY = 1 << 0;
        /// It is a volume, and not a folder of the host's.
        const VOLUME = 1 << 1;
        /// It is a single file.
        const FILE = 1 << 2;
        /// If it is empty, it first gets a copy of what the image has in that place.
        const COPY = 1 << 3;
        const NO_SUID = 1 << 4;
        const NO_EXEC = 1 << 5;
    }
}

pub const MAX_MOUNTS: usize = 128;

/// The names of entries in a table of sessions. A file server has the last three, of which
/// the last two only say who its clients are.
pub const FOLDER: [u8; 8] = *b"folder\0\0";
pub const IMAGE: [u8; 8] = *b"image\0\0\0";
pub const VOLUME: [u8; 8] = *b"volume\0\0";
pub const DISK: [u8; 8] = *b"disk\0\0\0\0";
pub const WRITER: [u8; 8] = *b"writer\0\0";
pub const READER: [u8; 8] = *b"reader\0\0";

/// On a file server's Port: a client has called. Its badge is the number of its session.
pub const CALL_KEY: u64 = 5;
pub const FILE_SERVER_RESERVATION: u64 = 12 << 20;
pub const FILE_SERVER_MEMORY: u64 = 256 << 20;

/// A `u64` that the server changes before it answers another client's change. What a client has
/// cached holds only while it stays the same.
pub const EPOCH_OFFSET: u64 = 0;
pub const DESK_OFFSET: u64 = 64;
pub const VOLUME_SESSION_SIZE: u64 = (DESK_OFFSET + MAX_MESSAGE as u64).next_multiple_of(PAGE_SIZE);

pub const BLOCK_SIZE: u64 = 4096;
pub const MAX_DISKS: usize = 1024;
pub const SLOT_SIZE: u64 = 1 << 44;
/// A write to this block of a slot stores nothing, and is answered once all earlier writes to that
/// slot are durable. The device's own flush would make each disk wait for all the others.
pub const BARRIER_BLOCK: u64 = SLOT_SIZE / BLOCK_SIZE - 1;
pub const MAX_DISK_BLOCKS: u64 = BARRIER_BLOCK;

pub const BUFFER_OFFSET: u64 = PAGE_SIZE;
pub const MAX_BUFFER_BLOCKS: u32 = 288;
/// For a writable layer, which may have little memory left when it asks.
pub const SPILL_BUFFER_BLOCKS: u32 = 32;
pub const RING_LENGTH: usize = 32;

numbered! {
    pub enum DiskOperation {
        Read,
        Write,
        /// Makes durable every write that had been completed. It has no blocks. This and
        /// `Reserve` must each come first in their batch.
        Flush,
        /// Has the host set room aside for up to [`MAX_RESERVED`] blocks, and leaves their bytes
        /// alone. On the device it is a request to write zeroes.
        Reserve,
    }
}

pub const MAX_RESERVED: u32 = 4096;

plain! {
    pub struct DiskRequest {
        pub block: u64,
        /// A [`DiskOperation`].
        pub operation: u16,
        /// Where in the buffer, in blocks.
        pub buffer_block: u16,
        pub count: u32,
    }

    /// Only the driver writes it.
    pub struct Completion {
        pub completed: u32,
        /// Not zero if any request of that batch failed, or made no sense.
        pub failed: u32,
    }

    /// A client submits a batch only once the last is complete. The requests of a batch run in any
    /// order, and may run twice.
    pub struct DiskRing {
        pub completion: Completion,
        /// It and `completed` count requests, modulo 2^32. Request N is at `N % RING_LENGTH`.
        pub submitted: u32,
        pub unused: u32,
        pub requests: [DiskRequest; RING_LENGTH],
    }
}

/// The pages of the driver's device memory. The first lists the device's address for each.
pub const DEVICE_PAGES: usize = 35;
