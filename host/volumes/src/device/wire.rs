//! The part of the NBD protocol that QEMU needs: fixed newstyle, and simple replies.

use std::io::{self, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError};

use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const REQUEST_MAGIC: u32 = 0x2560_9513;
const REPLY_MAGIC: u32 = 0x6744_6698;

pub const READ: u16 = 0;
pub const WRITE: u16 = 1;
pub const DISCONNECT: u16 = 2;
pub const WRITE_ZEROES: u16 = 6;

/// The most bytes that one request covers. QEMU splits any larger one.
pub const MAX_LENGTH: usize = 16 << 20;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Request {
    pub magic: U32,
    pub flags: U16,
    pub command: U16,
    pub cookie: U64,
    pub offset: U64,
    pub length: U32,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Reply {
    magic: U32,
    pub error: U32,
    pub cookie: U64,
}

/// `ENOTSUP` is not among them, since QEMU would answer it by writing real zeroes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Io = 5,
    Invalid = 22,
    NoSpace = 28,
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match error.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Self::NoSpace,
            _ => Self::Io,
        }
    }
}

impl Reply {
    pub fn new(cookie: U64, result: Result<(), Failure>) -> Self {
        let error = result.err().map_or(0, |failure| failure as u32);
        Self { magic: REPLY_MAGIC.into(), error: error.into(), cookie }
    }
}

/// Lets several threads send whole replies.
pub struct Replies(pub Mutex<UnixStream>);

impl Replies {
    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write_all(bytes)
    }

    pub fn answer(&self, cookie: U64, result: Result<(), Failure>) -> io::Result<()> {
        self.send(Reply::new(cookie, result).as_bytes())
    }
}
