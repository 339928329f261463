//! Naming sockets, and making and ending connections.

use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Input, Result, UserAddress, UserPointer};
use bulkhead_vfs::{Caller, Fd, Mode};
use linux_raw_sys::net::{SHUT_RD, SHUT_RDWR, SHUT_WR};

use super::{Call, with_socket};
use crate::arguments::{AddressBuffer, How, write_address};
use crate::{LONGEST_BACKLOG, Shutdown, Socket, SocketType};

pub fn bind(caller: &Caller, fd: Fd, address: Input, length: u32) -> Result<()> {
    let file = caller.descriptors.get(fd)?;
    let protocol = &Socket::of(&file)?.protocol;
    protocol.common().permissions.store(Mode(file.status().mode).permissions(), Relaxed);
    protocol.bind(caller, AddressBuffer::new().read(address.0, length)?)
}

pub fn listen(caller: &Caller, fd: Fd, backlog: u32) -> Result<()> {
    with_socket(caller, fd, |call| {
        call.socket.protocol.listen(caller, backlog.min(LONGEST_BACKLOG))
    })
}

pub fn connect(caller: &Caller, fd: Fd, address: Input, length: u32) -> Result<()> {
    with_socket(caller, fd, |call| {
        call.socket.connect(caller, AddressBuffer::new().read(address.0, length)?, call.nonblocking)
    })
}

pub fn accept(caller: &Caller, fd: Fd, peer: UserAddress, size: UserPointer<i32>) -> Result<Fd> {
    accept4(caller, fd, peer, size, SocketType::empty())
}

pub fn accept4(
    caller: &Caller,
    fd: Fd,
    peer: UserAddress,
    size: UserPointer<i32>,
    flags: SocketType,
) -> Result<Fd> {
    with_socket(caller, fd, |Call { socket, nonblocking, .. }| {
        let flags = flags.only(SocketType::all())?;
        // A connection that could get no descriptor stays in the backlog.
        caller.descriptors.check_room(caller.owner.descriptor_limit())?;
        let (accepted, address) = socket.accept(caller, nonblocking)?;
        let file = Socket::open(caller, accepted, socket.settings.copy(), flags);
        if !peer.is_null() {
            write_address(address.bytes(), peer, size)?;
        }
        caller.install(file, flags.contains(SocketType::CLOEXEC))
    })
}

pub fn shutdown(caller: &Caller, fd: Fd, how: How) -> Result<()> {
    with_socket(caller, fd, |call| {
        if how.0 > SHUT_RDWR {
            return Err(Errno::EINVAL);
        }
        call.socket.protocol.shutdown(Shutdown { read: how.0 != SHUT_WR, write: how.0 != SHUT_RD })
    })
}

pub fn getsockname(
    caller: &Caller,
    fd: Fd,
    out: UserAddress,
    size: UserPointer<i32>,
) -> Result<()> {
    with_socket(caller, fd, |call| {
        write_address(call.socket.protocol.local_address().bytes(), out, size)
    })
}

pub fn getpeername(
    caller: &Caller,
    fd: Fd,
    out: UserAddress,
    size: UserPointer<i32>,
) -> Result<()> {
    with_socket(caller, fd, |call| {
        write_address(call.socket.protocol.peer_address()?.bytes(), out, size)
    })
}
