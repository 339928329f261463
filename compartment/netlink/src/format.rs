//! Messages and their attributes. See netlink(7).

use alloc::vec::Vec;
use core::net::IpAddr;

use bulkhead_base::Result;
use zerocopy::{FromBytes, Immutable, IntoBytes};

const ALIGNMENT: usize = 4;

/// A `struct nlmsghdr`.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub struct Header {
    pub length: u32,
    pub kind: u16,
    pub flags: u16,
    pub sequence: u32,
    pub port: u32,
}

/// The length, which counts this header too, and the kind.
type AttributeHeader = [u16; 2];

/// Ends at the first that is malformed.
pub fn messages(mut bytes: &[u8]) -> impl Iterator<Item = (Header, &[u8])> {
    core::iter::from_fn(move || {
        let (header, _) = Header::read_from_prefix(bytes).ok()?;
        Some((header, next_item(&mut bytes, size_of::<Header>(), header.length as usize)?))
    })
}

pub fn attribute(mut bytes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let ([length, kind], _) = AttributeHeader::read_from_prefix(bytes).ok()?;
        let value = next_item(&mut bytes, size_of::<AttributeHeader>(), length.into())?;
        if kind == wanted {
            return Some(value);
        }
    }
}

fn next_item<'a>(bytes: &mut &'a [u8], header_size: usize, length: usize) -> Option<&'a [u8]> {
    let body = bytes.get(header_size..length)?;
    *bytes = bytes.get(length.next_multiple_of(ALIGNMENT)..).unwrap_or_default();
    Some(body)
}

/// A message without its header.
pub struct Record {
    kind: u16,
    body: Vec<u8>,
}

impl Record {
    pub fn new(kind: u16, start: &(impl IntoBytes + Immutable + ?Sized)) -> Self {
        Self { kind, body: Vec::new() }.and(start.as_bytes())
    }

    pub fn and(mut self, bytes: &[u8]) -> Self {
        self.body.extend_from_slice(bytes);
        self.body.resize(self.body.len().next_multiple_of(ALIGNMENT), 0);
        self
    }

    pub fn with(self, kind: u16, value: &(impl IntoBytes + Immutable + ?Sized)) -> Self {
        let length = size_of::<AttributeHeader>() + size_of_val(value);
        self.and([length as u16, kind].as_bytes()).and(value.as_bytes())
    }

    pub fn with_address(self, kind: u16, address: impl Into<Option<IpAddr>>) -> Self {
        match address.into() {
            Some(IpAddr::V4(address)) => self.with(kind, &address.octets()),
            Some(IpAddr::V6(address)) => self.with(kind, &address.octets()),
            None => self,
        }
    }

    pub fn into_message(self, flags: u32, sequence: u32, port: u32) -> Vec<u8> {
        let length = (size_of::<Header>() + self.body.len()) as u32;
        let header = Header { length, kind: self.kind, flags: flags as u16, sequence, port };
        [header.as_bytes(), &self.body].concat()
    }
}

/// The datagrams of a dump.
#[derive(Default)]
pub struct Listing(Vec<Vec<u8>>);

impl Listing {
    /// Programs may read a dump into a buffer of one page.
    const DATAGRAM_SIZE: usize = 4096;

    pub fn add(&mut self, message: &[u8]) -> Result<()> {
        if self.0.last().is_none_or(|last| last.len() + message.len() > Self::DATAGRAM_SIZE) {
            let mut datagram = Vec::new();
            datagram.try_reserve_exact(Self::DATAGRAM_SIZE)?;
            self.0.try_reserve(1)?;
            self.0.push(datagram);
        }
        self.0.last_mut().into_iter().for_each(|last| last.extend_from_slice(message));
        Ok(())
    }

    pub fn end_with(mut self, last: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        self.0.try_reserve(1)?;
        self.0.push(last);
        Ok(self.0)
    }
}
