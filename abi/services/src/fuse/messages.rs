//! The structures of requests and replies. Flags, modes and errors have Linux's values.

use super::Fields;

plain! {
    pub struct Request {
        /// With this header.
        pub length: u32,
        /// An [`Operation`](super::Operation).
        pub operation: u32,
        pub serial: u64,
        pub node: u64,
        /// For an operation that makes a node: its owner.
        pub uid: u32,
        pub gid: u32,
        pub pid: u32,
        pub unused: u32,
    }

    pub struct Reply {
        /// With this header.
        pub length: u32,
        /// Zero, or a negated errno.
        pub error: i32,
        pub serial: u64,
    }

    pub struct Attributes {
        pub number: u64,
        pub size: u64,
        /// Of 512 bytes.
        pub sectors: u64,
        /// Of the last access, modification and change.
        pub seconds: [i64; 3],
        pub nanoseconds: [u32; 3],
        pub mode: u32,
        pub links: u32,
        pub uid: u32,
        pub gid: u32,
        /// As Linux encodes a device in 32 bits.
        pub device: u32,
        pub block_size: u32,
        pub unused: u32,
    }

    pub struct Entry {
        /// Zero says that there is no such name, for as long as the name is valid.
        pub node: u64,
        pub generation: u64,
        /// For how long the name is valid, and for how long the attributes are.
        pub valid_seconds: [u64; 2],
        pub valid_nanoseconds: [u32; 2],
        pub attributes: Attributes,
    }

    pub struct Described {
        pub valid_seconds: u64,
        pub valid_nanoseconds: u32,
        pub unused: u32,
        pub attributes: Attributes,
    }

    pub struct Forget {
        pub node: u64,
        pub count: u64,
    }

    pub struct Count {
        pub count: u32,
        pub unused: u32,
    }

    pub struct GetAttributes {
        pub flags: u32,
        pub unused: u32,
        pub handle: u64,
    }

    pub struct SetAttributes {
        pub fields: Fields,
        pub unused: u32,
        pub handle: u64,
        pub size: u64,
        pub lock_owner: u64,
        /// As in [`Attributes`].
        pub seconds: [i64; 3],
        pub nanoseconds: [u32; 3],
        pub mode: u32,
        pub unused_too: u32,
        pub uid: u32,
        pub gid: u32,
        pub unused_last: u32,
    }

    /// Here and below, the umask has been applied.
    pub struct MakeNode {
        pub mode: u32,
        pub device: u32,
        pub umask: u32,
        pub unused: u32,
    }

    pub struct MakeDirectory {
        pub mode: u32,
        pub umask: u32,
    }

    /// Fails with `EEXIST` if the name is taken.
    pub struct Create {
        pub flags: u32,
        pub mode: u32,
        pub umask: u32,
        pub unused: u32,
    }

    pub struct Rename {
        pub new_parent: u64,
        pub flags: u32,
        pub unused: u32,
    }

    /// It never has `O_TRUNC`, for which a [`SetAttributes`] follows.
    pub struct Open {
        pub flags: u32,
        pub unused: u32,
    }

    pub struct Opened {
        pub handle: u64,
        pub flags: u32,
        pub unused: u32,
    }

    pub struct Release {
        pub handle: u64,
        pub flags: u32,
        pub release_flags: u32,
        pub lock_owner: u64,
    }

    pub struct Flush {
        pub handle: u64,
        pub unused: u64,
        pub lock_owner: u64,
    }

    pub struct Transfer {
        pub handle: u64,
        pub offset: u64,
        pub size: u32,
        pub transfer_flags: u32,
        pub lock_owner: u64,
        /// The open file's, as they are now. A `Synchronise` follows for `O_SYNC` and `O_DSYNC`.
        pub flags: u32,
        pub unused: u32,
    }

    pub struct Listed {
        pub number: u64,
        /// Where the listing goes on.
        pub next_offset: u64,
        pub name_length: u32,
        /// The mode, shifted right by 12, or zero if it is not known.
        pub file_type: u32,
    }

    pub struct Synchronise {
        pub handle: u64,
        pub flags: u32,
        pub unused: u32,
    }

    pub struct Allocate {
        pub handle: u64,
        pub offset: u64,
        pub length: u64,
        pub mode: u32,
        pub unused: u32,
    }

    /// For `SEEK_DATA` and `SEEK_HOLE`.
    pub struct Seek {
        pub handle: u64,
        pub offset: u64,
        pub whence: u32,
        pub unused: u32,
    }

    pub struct SetXattr {
        pub size: u32,
        pub flags: u32,
    }

    pub struct Lock {
        pub start: u64,
        /// The last byte.
        pub end: u64,
        /// `F_RDLCK`, `F_WRLCK` or `F_UNLCK`.
        pub kind: u32,
        /// Zero unless a process of the client that asks holds it.
        pub pid: u32,
    }

    /// A record lock belongs to its owner, until that unlocks it or the client leaves. Releasing the
    /// handle that it was set through does not end it.
    pub struct Locking {
        pub handle: u64,
        pub owner: u64,
        pub lock: Lock,
        pub flags: u32,
        pub unused: u32,
    }

    pub struct Claim {
        pub handle: u64,
        pub is_writable: u64,
    }

    pub struct Room {
        pub blocks: u64,
        pub free_blocks: u64,
        pub available_blocks: u64,
        pub nodes: u64,
        pub free_nodes: u64,
        pub block_size: u32,
        pub longest_name: u32,
        /// The unit of the counts of blocks.
        pub fragment_size: u32,
        pub unused: [u32; 7],
    }

    pub struct Init {
        pub major: u32,
        pub minor: u32,
        pub most_read_ahead: u32,
        pub flags: u32,
    }

    /// A server may send more.
    pub struct Initialised {
        pub init: Init,
        pub unused: u32,
        pub most_written: u32,
    }
}
