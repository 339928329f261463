//! Takes requests apart, and puts replies together.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::io::{Errno, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const LONGEST_NAME: usize = 255;

/// One step down from a directory: not empty, `.` or `..`, and without a slash or a NUL.
#[derive(Clone, Copy)]
pub struct Name<'a>(&'a Path);

impl<'a> Name<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        if matches!(bytes, b"" | b"." | b"..") || bytes.contains(&b'/') || bytes.contains(&0) {
            return Err(Errno::INVAL);
        }
        if bytes.len() > LONGEST_NAME {
            return Err(Errno::NAMETOOLONG);
        }
        Ok(Self(Path::new(OsStr::from_bytes(bytes))))
    }

    pub fn path(self) -> &'a Path {
        self.0
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0.as_os_str().as_bytes()
    }
}

/// What is left of a request.
#[derive(Clone, Copy)]
pub struct Body<'a>(pub &'a [u8]);

impl<'a> Body<'a> {
    pub fn take<T: FromBytes>(&mut self) -> Result<T> {
        let (value, rest) = T::read_from_prefix(self.0).map_err(|_| Errno::INVAL)?;
        self.0 = rest;
        Ok(value)
    }

    /// Up to the next NUL.
    pub fn text(&mut self) -> Result<&'a [u8]> {
        let length = self.0.iter().position(|&byte| byte == 0).ok_or(Errno::INVAL)?;
        let text = &self.0[..length];
        self.0 = &self.0[length + 1..];
        Ok(text)
    }

    pub fn name(&mut self) -> Result<Name<'a>> {
        Name::new(self.text()?)
    }

    /// A name that ends the request, so that one with a NUL in it is not taken for a shorter one.
    pub fn last_name(self) -> Result<Name<'a>> {
        Name::new(self.0.strip_suffix(b"\0").ok_or(Errno::INVAL)?)
    }

    /// All the rest, which must be of this size.
    pub fn data(self, size: u32) -> Result<&'a [u8]> {
        if self.0.len() == size as usize { Ok(self.0) } else { Err(Errno::INVAL) }
    }
}

pub fn put(reply: &mut Vec<u8>, value: impl IntoBytes + Immutable) {
    reply.extend_from_slice(value.as_bytes());
}
