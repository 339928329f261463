//! The arguments of the calls on sockets.

use bulkhead_base::{Errno, Form, Result, UserAddress, UserPointer, argument, names};
use bulkhead_vfs::{OpenFlags, flags};
use linux_raw_sys::general::{O_CLOEXEC, O_NONBLOCK};
use linux_raw_sys::net::*;

// From <linux/net.h> and <linux/socket.h>.
const SOCK_CLOEXEC: u32 = O_CLOEXEC;
const SOCK_NONBLOCK: u32 = O_NONBLOCK;
const SOCK_TYPE_MASK: u32 = 0xf;
const SOCK_PACKET: u32 = 10;
const MSG_WAITFORONE: u32 = 0x1_0000;
const MSG_FASTOPEN: u32 = 0x2000_0000;

#[derive(Clone, Copy)]
pub struct Family(pub u32);

argument!(
    Family,
    Form::Choice(names![AF_UNSPEC, AF_UNIX, AF_INET, AF_INET6, AF_NETLINK, AF_PACKET]),
    |value| Family(value as u32)
);

flags! {
    SocketType [SOCK_TYPE_MASK: SOCK_STREAM, SOCK_DGRAM, SOCK_RAW, SOCK_SEQPACKET] {
        CLOEXEC = SOCK_CLOEXEC, NONBLOCK = SOCK_NONBLOCK,
    }
}

impl SocketType {
    /// The `SOCK_` number without the flags.
    pub fn kind(self) -> Result<u32> {
        Some((self - Self::all()).bits()).filter(|&kind| kind <= SOCK_PACKET).ok_or(Errno::EINVAL)
    }

    pub(crate) fn open_flags(self) -> OpenFlags {
        OpenFlags::from_bits_retain((self & Self::all()).bits())
    }
}

flags! {
    MessageFlags {
        OOB = MSG_OOB, PEEK = MSG_PEEK, DONTROUTE = MSG_DONTROUTE, TRUNC = MSG_TRUNC,
        DONTWAIT = MSG_DONTWAIT, EOR = MSG_EOR, WAITALL = MSG_WAITALL, CONFIRM = MSG_CONFIRM,
        ERRQUEUE = MSG_ERRQUEUE, NOSIGNAL = MSG_NOSIGNAL, MORE = MSG_MORE,
        WAITFORONE = MSG_WAITFORONE, FASTOPEN = MSG_FASTOPEN, CMSG_CLOEXEC = MSG_CMSG_CLOEXEC,
    }
}

#[derive(Clone, Copy)]
pub struct How(pub u32);

argument!(How, Form::Choice(names![SHUT_RD, SHUT_WR, SHUT_RDWR]), |value| How(value as u32));

#[derive(Clone, Copy)]
pub struct Level(pub u32);

argument!(
    Level,
    Form::Choice(names![SOL_IP, SOL_SOCKET, SOL_TCP, SOL_UDP, SOL_IPV6, SOL_RAW, SOL_NETLINK]),
    |value| Level(value as u32)
);

/// Room for a `sockaddr_storage`.
pub struct AddressBuffer([u8; 128]);

impl AddressBuffer {
    #[inline]
    pub fn new() -> Self {
        Self([0; _])
    }

    #[inline]
    pub fn read(&mut self, address: UserAddress, length: u32) -> Result<&[u8]> {
        let bytes = self.0.get_mut(..length as usize).ok_or(Errno::EINVAL)?;
        address.slice(bytes.len())?.read(bytes)?;
        Ok(bytes)
    }
}

/// Reads the size of one of the program's buffers.
#[inline]
pub fn room_at(size: UserPointer<i32>) -> Result<usize> {
    usize::try_from(size.read()?).map_err(|_| Errno::EINVAL)
}

/// Writes as much of an address as there is room for, and then its whole length.
#[inline]
pub fn write_address(bytes: &[u8], out: UserAddress, size: UserPointer<i32>) -> Result<()> {
    out.slice(room_at(size)?.min(bytes.len()))?.write(bytes)?;
    size.write(&(bytes.len() as i32))
}
