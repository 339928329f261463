//! What goes wrong with a volume, and with a request.

use linux_raw_sys::errno::{EINVAL, EIO, ENOSPC, EOPNOTSUPP, EUCLEAN};

use crate::VERSION;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
    #[error("its format has version {0}, and this release reads only version {VERSION}")]
    NewerVersion(u32),
    #[error("its disk could not be read or written")]
    Io,
    #[error("there is no room left in it, or on the host's disk")]
    Full,
    #[error("its size must be from 1 MiB to 16 TiB")]
    BadSize,
}

impl Error {
    pub fn errno(&self) -> u32 {
        match self {
            Error::Damaged(_) => EUCLEAN,
            Error::NewerVersion(_) => EOPNOTSUPP,
            Error::Io => EIO,
            Error::Full => ENOSPC,
            Error::BadSize => EINVAL,
        }
    }
}

impl From<bulkhead_disk::Failed> for Error {
    fn from(_: bulkhead_disk::Failed) -> Self {
        Error::Io
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeskFailed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// With this errno. Nothing is wrong with the volume.
    Refused(u32),
    Volume(Error),
    Desk,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Fault::Volume(error)
    }
}

impl From<DeskFailed> for Fault {
    fn from(_: DeskFailed) -> Self {
        Fault::Desk
    }
}

pub fn require(condition: bool, errno: u32) -> Result<(), Fault> {
    if condition { Ok(()) } else { Err(Fault::Refused(errno)) }
}

pub fn verify(condition: bool, damage: &'static str) -> Result<(), Error> {
    if condition { Ok(()) } else { Err(Error::Damaged(damage)) }
}
