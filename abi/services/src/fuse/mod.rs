//! The part of FUSE 7.31 that the personality speaks to file servers. See fuse(4).
//!
//! A request is a [`Request`], its operation's structure, and then names that end in NUL, or data. A
//! reply is a [`Reply`], and unless that is an error, what the operation names after `→`.
//!
//! Permissions are the client's business. It also works out the owner and the mode of what it makes,
//! and when set-ID bits go. The servers of folders and volumes rely on it for nothing else.

mod messages;

pub use self::messages::*;

pub const VERSION: (u32, u32) = (7, 31);
pub const ROOT: u64 = 1;

/// The most data that one request or reply carries.
pub const MAX_DATA: usize = 1 << 20;
pub const MAX_MESSAGE: usize = MAX_DATA + 4096;

macro_rules! operations {
    ($($(#[$meta:meta])* $name:ident = $number:literal,)*) => {
        #[repr(u32)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Operation {
            $($(#[$meta])* $name = $number,)*
        }

        impl Operation {
            pub fn from_number(number: u32) -> Option<Self> {
                match number {
                    $($number => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

operations! {
    /// A name → [`Entry`]. Each `Entry` with a node counts, and the node lasts until all are forgotten.
    Lookup = 1,
    /// [`GetAttributes`] → [`Described`]
    GetAttributes = 3,
    /// [`SetAttributes`] → [`Described`]
    SetAttributes = 4,
    /// → the text, without a NUL
    ReadLink = 5,
    /// A name, and the text → [`Entry`]
    Symlink = 6,
    /// [`MakeNode`], a name → [`Entry`]
    MakeNode = 8,
    /// [`MakeDirectory`], a name → [`Entry`]
    MakeDirectory = 9,
    /// A name
    Unlink = 10,
    /// A name
    RemoveDirectory = 11,
    /// The new parent as a `u64`, the old name, the new one
    Rename = 12,
    /// The node to link as a `u64`, a name → [`Entry`]
    Link = 13,
    /// [`Open`] → [`Opened`]
    Open = 14,
    /// [`Transfer`] → the data, which is short only at the end of the file
    Read = 15,
    /// [`Transfer`], the data → [`Count`]. With `O_APPEND`, it goes to the end whatever the offset.
    Write = 16,
    /// → [`Room`]
    StatFileSystem = 17,
    /// [`Release`]. The handle's flock and its claim go with it.
    Release = 18,
    /// [`Synchronise`]
    Synchronise = 20,
    /// [`SetXattr`], a name, the value
    SetXattr = 21,
    /// [`Count`], a name → the value, or a `Count` if that was zero
    GetXattr = 22,
    /// [`Count`] → the names, or a `Count` if that was zero
    ListXattrs = 23,
    /// A name
    RemoveXattr = 24,
    /// [`Flush`]. Only programs are sent this.
    Flush = 25,
    /// [`Init`] → [`Initialised`]. Only programs are sent this.
    Init = 26,
    /// [`Open`] → [`Opened`]
    OpenDirectory = 27,
    /// [`Transfer`] → each a [`Listed`] and its name, padded to eight bytes. `.` and `..` are among
    /// them. An offset is below 2^63, and is good for any handle of that directory.
    ReadDirectory = 28,
    /// [`Release`]
    ReleaseDirectory = 29,
    /// [`Synchronise`]
    SynchroniseDirectory = 30,
    /// [`Locking`] → [`Lock`]
    GetLock = 31,
    /// [`Locking`]. It fails with `EAGAIN` in place of waiting. Its handle may be a directory's.
    SetLock = 32,
    /// [`Create`], a name → [`Entry`], [`Opened`]
    Create = 35,
    /// [`Count`], and so many [`Forget`]. There is no reply.
    Forget = 42,
    /// [`Allocate`]
    Allocate = 43,
    /// [`Rename`], the old name, the new one
    RenameWithFlags = 45,
    /// [`Seek`] → the offset, as a `u64`
    Seek = 46,
    /// Everything that the server has been told becomes durable.
    SynchroniseAll = 50,
    /// [`Claim`]. It is ours alone, and comes before a shared mapping, whose pages no other client
    /// could see. `ENOSYS` allows the mapping.
    ///
    /// It fails with `EBUSY` if another client has the file open for writing, or with `is_writable`
    /// open at all. While it lasts, such an `Open` fails with `ETXTBSY`, as does another client's
    /// change of the size.
    Claim = 0x4248,
}

flags! {
    /// Which fields of a [`SetAttributes`] count.
    pub struct Fields {
        const MODE = 1 << 0;
        const UID = 1 << 1;
        const GID = 1 << 2;
        const SIZE = 1 << 3;
        const ACCESSED = 1 << 4;
        const MODIFIED = 1 << 5;
        const HANDLE = 1 << 6;
        /// Beside `ACCESSED`: by the server's clock.
        const ACCESSED_NOW = 1 << 7;
        const MODIFIED_NOW = 1 << 8;
    }
}

/// In [`GetAttributes`].
pub const BY_HANDLE: u32 = 1;
/// In [`Synchronise`].
pub const DATA_ONLY: u32 = 1;
/// In [`Locking`]: the lock is flock(2)'s, and belongs to the handle. A change of kind gives up the
/// old one first.
pub const FLOCK: u32 = 1;
/// The `end` of a [`Lock`] that grows with its file.
pub const LOCK_END: u64 = i64::MAX as u64;
