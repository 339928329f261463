//! A request on its way in, and its reply on its way out.

use alloc::vec::Vec;

use bulkhead_abi::fuse::{Reply, Request};
use linux_raw_sys::errno::EINVAL;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::DeskFailed;
use crate::error::Fault;

/// Holds a request, and gets the reply in its place. The client may change it at any time, so no
/// byte is read twice.
pub trait Desk {
    fn read(&mut self, offset: usize, buffer: &mut [u8]) -> Result<(), DeskFailed>;

    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<(), DeskFailed>;
}

pub struct Call<'a> {
    pub client: u32,
    pub is_read_only: bool,
    pub now: u64,
    pub request: Request,
    /// What has been fetched from the desk, and not yet taken. It is all of the request, except
    /// for the data of a long write.
    pub rest: &'a [u8],
    pub desk: &'a mut dyn Desk,
    /// It starts with room for the header.
    pub reply: &'a mut Vec<u8>,
    /// How much data is on the desk already, after the reply's header.
    pub delivered: usize,
}

impl<'a> Call<'a> {
    pub fn take<T: FromBytes>(&mut self) -> Result<T, Fault> {
        let (value, rest) = T::read_from_prefix(self.rest).or(Err(Fault::Refused(EINVAL)))?;
        self.rest = rest;
        Ok(value)
    }

    pub fn name(&mut self) -> Result<&'a [u8], Fault> {
        let length = self.rest.iter().position(|&byte| byte == 0).ok_or(Fault::Refused(EINVAL))?;
        let name = &self.rest[..length];
        self.rest = &self.rest[length + 1..];
        Ok(name)
    }

    pub fn answer(&mut self, value: &(impl IntoBytes + Immutable + ?Sized)) {
        self.reply.extend_from_slice(value.as_bytes());
    }

    pub fn deliver(&mut self, data: &[u8]) -> Result<(), DeskFailed> {
        self.desk.write(size_of::<Reply>() + self.delivered, data)?;
        self.delivered += data.len();
        Ok(())
    }

    pub fn finish(self, errno: Option<u32>) -> Result<(), DeskFailed> {
        let mut header = Reply { serial: self.request.serial, ..Reply::default() };
        if let Some(errno) = errno {
            self.reply.truncate(size_of::<Reply>());
            (header.length, header.error) = (self.reply.len() as u32, -(errno as i32));
        } else {
            header.length = (self.reply.len() + self.delivered) as u32;
        }
        self.reply[..size_of::<Reply>()].copy_from_slice(header.as_bytes());
        self.desk.write(0, self.reply)
    }
}
