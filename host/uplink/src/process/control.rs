//! The process's end of the daemon's socket.

use std::io::{self, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use crate::orders::Order;

/// Waits for the rest of an order that has begun. `None` means that the daemon is gone.
pub fn receive(mut socket: &UnixStream) -> io::Result<Option<(Order, Option<OwnedFd>)>> {
    let mut length = [0; 4];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let parts = &mut [IoSliceMut::new(&mut length)];
    if recvmsg(socket, parts, &mut control, RecvFlags::WAITALL)?.bytes < length.len() {
        return Ok(None);
    }
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let mut body = vec![0; u32::from_le_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok(Some((postcard::from_bytes(&body).map_err(io::Error::other)?, descriptor)))
}

pub fn acknowledge(socket: &UnixStream) -> io::Result<()> {
    // `Write` would use `sendto`, which is not allowed on this descriptor.
    Ok(rustix::io::write(socket, &[0]).map(drop)?)
}
