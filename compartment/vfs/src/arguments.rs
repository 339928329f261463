//! The system call arguments that reach the file system as they are.

use bulkhead_base::{Form, argument};
use linux_raw_sys::general::*;

/// Defines a set of flags that is also a system call argument, from Linux's constants.
#[macro_export]
macro_rules! flags {
    ($(#[$doc:meta])* $type:ident $([$mask:ident: $($choice:ident),*])? {
        $($flag:ident = $constant:ident),* $(,)?
    }) => {
        bitflags::bitflags! {
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub struct $type: u32 {
                $(const $flag = $constant;)*
            }
        }

        impl $type {
            /// Fails with `EINVAL` if any flag but these is set.
            #[inline]
            pub fn only(self, known: Self) -> bulkhead_base::Result<Self> {
                known.contains(self).then_some(self).ok_or(bulkhead_base::Errno::EINVAL)
            }
        }

        bulkhead_base::argument!(
            $type,
            bulkhead_base::Form::Flags {
                mask: 0 $(| $mask as u64)?,
                choice: bulkhead_base::names![$($($choice),*)?],
                flags: bulkhead_base::names![$($constant),*],
            },
            |value| $type::from_bits_retain(value as u32)
        );
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fd(pub i32);

argument!(Fd, Form::Int, |value| Fd(value as i32));

/// Where a relative path starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DirFd(pub i32);

impl DirFd {
    pub const CWD: DirFd = DirFd(AT_FDCWD);
}

const AT_FDCWD_LOW_HALF: u64 = AT_FDCWD as u32 as u64;

argument!(DirFd, Form::Choice(&[(AT_FDCWD_LOW_HALF, "AT_FDCWD")]), |value| DirFd(value as i32));

/// Permission bits. `mknod` also passes a file type in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode(pub u32);

impl Mode {
    pub const fn permissions(self) -> u32 {
        self.0 & 0o7777
    }
}

argument!(Mode, Form::Octal, |value| Mode(value as u16 as u32));

flags! {
    OpenFlags [O_ACCMODE: O_RDONLY, O_WRONLY, O_RDWR] {
        CREAT = O_CREAT, EXCL = O_EXCL, NOCTTY = O_NOCTTY, TRUNC = O_TRUNC, APPEND = O_APPEND,
        NONBLOCK = O_NONBLOCK, SYNC = O_SYNC, DSYNC = O_DSYNC, ASYNC = FASYNC, DIRECT = O_DIRECT,
        LARGEFILE = O_LARGEFILE, NOFOLLOW = O_NOFOLLOW, NOATIME = O_NOATIME, CLOEXEC = O_CLOEXEC,
        PATH = O_PATH, TMPFILE = O_TMPFILE, DIRECTORY = O_DIRECTORY,
    }
}

impl OpenFlags {
    pub const RDONLY: Self = Self::from_bits_retain(O_RDONLY);
    pub const WRONLY: Self = Self::from_bits_retain(O_WRONLY);
    pub const RDWR: Self = Self::from_bits_retain(O_RDWR);
    pub const ACCMODE: Self = Self::from_bits_retain(O_ACCMODE);
    /// `O_TMPFILE` also has `O_DIRECTORY`, so that a kernel without it refuses to write.
    pub const UNNAMED: Self = Self::TMPFILE.difference(Self::DIRECTORY);
    /// All that mean anything with `O_PATH`.
    pub const FOR_PATH: Self =
        Self::from_bits_retain(O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    /// What an open file with these flags may do.
    #[inline]
    pub fn access(self) -> Access {
        match self.bits() & (O_ACCMODE | O_PATH) {
            O_RDONLY => Access::READ,
            O_WRONLY => Access::WRITE,
            O_RDWR => Access::READ | Access::WRITE,
            _ => Access::empty(),
        }
    }
}

flags! {
    AtFlags {
        SYMLINK_NOFOLLOW = AT_SYMLINK_NOFOLLOW, REMOVEDIR = AT_REMOVEDIR,
        SYMLINK_FOLLOW = AT_SYMLINK_FOLLOW, NO_AUTOMOUNT = AT_NO_AUTOMOUNT,
        EMPTY_PATH = AT_EMPTY_PATH, FORCE_SYNC = AT_STATX_FORCE_SYNC, DONT_SYNC = AT_STATX_DONT_SYNC,
    }
}

flags! {
    /// The values are also those of one class's bits in a mode.
    Access { READ = R_OK, WRITE = W_OK, EXECUTE = X_OK }
}

flags! {
    ResolveFlags {
        NO_XDEV = RESOLVE_NO_XDEV, NO_MAGICLINKS = RESOLVE_NO_MAGICLINKS,
        NO_SYMLINKS = RESOLVE_NO_SYMLINKS, BENEATH = RESOLVE_BENEATH, IN_ROOT = RESOLVE_IN_ROOT,
        CACHED = RESOLVE_CACHED,
    }
}

impl ResolveFlags {
    /// Those that keep a walk under the directory that it starts from.
    pub const SCOPES: Self = Self::BENEATH.union(Self::IN_ROOT);
}

flags! { RenameFlags { NOREPLACE = RENAME_NOREPLACE, EXCHANGE = RENAME_EXCHANGE } }

flags! {
    MountFlags { RDONLY = MS_RDONLY, NOSUID = MS_NOSUID, NODEV = MS_NODEV, NOEXEC = MS_NOEXEC }
}

flags! { XattrFlags { CREATE = XATTR_CREATE, REPLACE = XATTR_REPLACE } }

flags! {
    /// For one read or write.
    TransferFlags {
        HIPRI = RWF_HIPRI, DSYNC = RWF_DSYNC, SYNC = RWF_SYNC, NOWAIT = RWF_NOWAIT,
        APPEND = RWF_APPEND,
    }
}

flags! {
    Seals {
        SEAL = F_SEAL_SEAL, SHRINK = F_SEAL_SHRINK, GROW = F_SEAL_GROW, WRITE = F_SEAL_WRITE,
        FUTURE_WRITE = F_SEAL_FUTURE_WRITE,
    }
}

flags! {
    AllocateMode {
        KEEP_SIZE = FALLOC_FL_KEEP_SIZE, PUNCH_HOLE = FALLOC_FL_PUNCH_HOLE,
        ZERO_RANGE = FALLOC_FL_ZERO_RANGE,
    }
}
