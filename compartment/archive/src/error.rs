//! What went wrong, and with which file.

use alloc::vec::Vec;
use core::fmt::{self, Write};

use bulkhead_base::Errno;

/// A longer path is reported by its start.
const MAX_REPORTED: usize = 1024;

/// Displays as one line, `PATH: CAUSE`, with no control character.
#[derive(Debug, PartialEq, Eq)]
pub struct Error {
    pub errno: Errno,
    pub path: Vec<u8>,
    /// Says it better than the errno's text does.
    pub reason: Option<&'static str>,
}

/// An [`Error`] that has no path yet.
pub(crate) struct Fault(pub Errno, pub Option<&'static str>);

pub(crate) type Result<T, E = Fault> = core::result::Result<T, E>;

impl Fault {
    pub const fn bad_archive(reason: &'static str) -> Self {
        Self(Errno::EINVAL, Some(reason))
    }
}

impl<E: Into<Errno>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self(error.into(), None)
    }
}

impl Error {
    pub(crate) fn new(fault: impl Into<Fault>, top: &[u8], entry: &[u8]) -> Self {
        let Fault(errno, reason) = fault.into();
        let entry = if entry == b"." { b"" } else { entry.strip_prefix(b"./").unwrap_or(entry) };
        let slash: &[u8] = if entry.is_empty() || top.ends_with(b"/") { b"" } else { b"/" };
        let path = [top, slash, entry].into_iter().flatten().copied().take(MAX_REPORTED).collect();
        Self { errno, path, reason }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for chunk in self.path.utf8_chunks() {
            for letter in chunk.valid().chars() {
                match letter.is_control() {
                    true => write!(out, "{}", letter.escape_default())?,
                    false => out.write_char(letter)?,
                }
            }
            write!(out, "{}", chunk.invalid().escape_ascii())?;
        }
        write!(out, ": {}", self.reason.unwrap_or(self.errno.describe().1))
    }
}
