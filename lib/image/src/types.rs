//! Plain values that the reader and the builder share.

/// Names an inode within one image. Numbers run without gaps from [`InodeNumber::ROOT`] to the
/// image's inode count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InodeNumber(pub u32);

impl InodeNumber {
    pub const ROOT: Self = Self(1);
}

/// The values are Linux's `d_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum FileType {
    Fifo = 1,
    CharacterDevice = 2,
    Directory = 4,
    BlockDevice = 6,
    Regular = 8,
    Symlink = 10,
    Socket = 12,
}

impl FileType {
    /// The type's bits in `st_mode`.
    #[inline]
    pub const fn mode_bits(self) -> u32 {
        (self as u32) << 12
    }

    #[inline]
    pub const fn from_mode(mode: u32) -> Option<Self> {
        Self::from_code((mode >> 12) as u8 & 0xf)
    }

    #[inline]
    pub(crate) const fn from_code(code: u8) -> Option<Self> {
        Some(match code {
            1 => Self::Fifo,
            2 => Self::CharacterDevice,
            4 => Self::Directory,
            6 => Self::BlockDevice,
            8 => Self::Regular,
            10 => Self::Symlink,
            12 => Self::Socket,
            _ => return None,
        })
    }
}

/// Time since the Unix epoch. The nanoseconds count forwards, also when the seconds are negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timestamp {
    pub seconds: i64,
    pub nanoseconds: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Device {
    pub major: u32,
    pub minor: u32,
}

impl Device {
    /// The number as Linux's `makedev` encodes it for `st_rdev`.
    #[inline]
    pub const fn encoded(self) -> u64 {
        let (major, minor) = (self.major as u64, self.minor as u64);
        (major & !0xfff) << 32 | (minor & !0xff) << 12 | (major & 0xfff) << 8 | minor & 0xff
    }
}
