//! The terminal that a caller asks for with `--console-socket`, and passing descriptors.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result};
use bulkhead_bundle::config::ConsoleSize;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};

use super::container::at_socket;

/// Hands the caller the master of a new terminal, and returns the other end. That is raw, since
/// the compartment's own terminal does the echoing and editing.
pub fn open(socket: &Path, size: Option<ConsoleSize>) -> Result<OwnedFd> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = openpt(flags).context("cannot open a terminal")?;
    unlockpt(&master)?;
    let device = ioctl_tiocgptpeer(&master, flags)?;
    let mut modes = tcgetattr(&device)?;
    modes.make_raw();
    tcsetattr(&device, OptionalActions::Now, &modes)?;
    if let Some(ConsoleSize { height: ws_row, width: ws_col }) = size {
        tcsetwinsize(&device, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 })?;
    }
    let caller = at_socket(socket, UnixStream::connect)
        .with_context(|| format!("cannot connect to the console socket {socket:?}"))?;
    send(&caller, b"/dev/ptmx", master.as_fd())?;
    Ok(device)
}

pub fn send(socket: &UnixStream, text: &[u8], descriptor: BorrowedFd) -> Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (descriptors, mut control) = ([descriptor], SendAncillaryBuffer::new(&mut space));
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(socket, &[IoSlice::new(text)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Takes one byte of text with it.
pub fn receive(socket: &UnixStream) -> Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    descriptor.context("no descriptor came")
}
