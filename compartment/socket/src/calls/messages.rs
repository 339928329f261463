//! The calls that take a `struct msghdr`.

use alloc::vec::Vec;
use core::mem::offset_of;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::clock::Timespec;
use bulkhead_base::{Deadline, Errno, IoVector, Result, UserAddress, UserPointer, UserSlice};
use bulkhead_vfs::{Caller, Fd, Sink, Source};
use linux_raw_sys::general::UIO_MAXIOV;
use linux_raw_sys::net::{MSG_CMSG_CLOEXEC, MSG_CTRUNC, MSG_ERRQUEUE, MSG_OOB, MSG_TRUNC};
use zerocopy::FromBytes;

use super::{Call, with_socket};
use crate::arguments::{AddressBuffer, MessageFlags};
use crate::{Address, Control, Envelope, Letter, control};

/// A `struct msghdr`.
#[repr(C)]
#[derive(FromBytes)]
pub struct Header {
    name: UserAddress,
    name_length: i32,
    vectors: UserAddress,
    vector_count: usize,
    control: UserAddress,
    control_length: usize,
    flags: u32,
}

/// A `struct mmsghdr`.
#[repr(C)]
pub struct Batched {
    header: Header,
    length: u32,
}

fn field<T, F>(pointer: UserPointer<T>, offset: usize) -> UserPointer<F> {
    pointer.address().offset(offset as i64).cast()
}

impl Header {
    #[inline]
    fn name_length(&self) -> Result<usize> {
        let length = if self.name.is_null() { 0 } else { self.name_length };
        usize::try_from(length).map_err(|_| Errno::EINVAL)
    }

    #[inline]
    fn with_ranges<T>(&self, transfer: impl FnOnce(&[UserSlice]) -> Result<T>) -> Result<T> {
        if self.vector_count > UIO_MAXIOV as usize {
            return Err(Errno::EMSGSIZE);
        }
        self.vectors.cast::<IoVector>().with_ranges(self.vector_count as u32, transfer)
    }
}

impl Call<'_> {
    /// Also says whether all of it went.
    fn send_message(self, header: Header, flags: MessageFlags) -> Result<(usize, bool)> {
        let mut storage = None;
        let to = match header.name_length()?.min(size_of::<AddressBuffer>()) {
            0 => None,
            length => Some(storage.insert(AddressBuffer::new()).read(header.name, length as u32)?),
        };
        let control = match header.control_length {
            0 => Vec::new(),
            length => control::read(header.control, length)?,
        };
        header.with_ranges(|ranges| {
            let mut source = Source::scattered(ranges);
            let letter = Letter { to, flags: flags.bits(), control: &control };
            Ok((self.send(&mut source, &letter)?, source.remaining() == 0))
        })
    }

    fn receive_message(self, pointer: UserPointer<Header>, flags: MessageFlags) -> Result<usize> {
        let header = pointer.read()?;
        let name_room = header.name_length()?;
        let control_room = if header.control.is_null() { 0 } else { header.control_length };
        // GAP: TCP gives no stamps.
        let common = self.socket.protocol.common();
        let stamp = if self.socket.is_stream { 0 } else { common.stamp.load(Relaxed) };
        let mut envelope = Envelope {
            flags: flags.bits(),
            wants_sender: !header.name.is_null(),
            // The stamp goes first, and must not push out descriptors that have been opened.
            control_room: control_room.saturating_sub(if stamp == 0 {
                0
            } else {
                Control::STAMP_SPACE
            }),
            ..Envelope::default()
        };
        let (received, copied) = header.with_ranges(|ranges| {
            let mut sink = Sink::scattered(ranges);
            Ok((self.receive(&mut sink, &mut envelope)?, sink.done()))
        })?;
        if envelope.wants_sender {
            let name = envelope.from.as_ref().map_or(&[][..], Address::bytes);
            header.name.slice(name_room.min(name.len()))?.write(name)?;
            field(pointer, offset_of!(Header, name_length)).write(&(name.len() as i32))?;
        }

        let mut outcome = flags.bits() & (MSG_ERRQUEUE | MSG_CMSG_CLOEXEC | MSG_OOB);
        outcome |= if envelope.length > copied { MSG_TRUNC } else { 0 };
        if stamp != 0 {
            envelope.control.insert(0, Control::stamp(stamp, envelope.arrival));
        }
        let (control_length, is_cut) = match &envelope.control[..] {
            [] => (0, false),
            messages => control::write(messages, header.control, control_room)?,
        };
        outcome |= if is_cut || envelope.is_control_cut { MSG_CTRUNC } else { 0 };
        field(pointer, offset_of!(Header, control_length)).write(&control_length)?;
        field(pointer, offset_of!(Header, flags)).write(&outcome)?;
        Ok(received)
    }
}

pub fn sendmsg(
    caller: &Caller,
    fd: Fd,
    header: UserPointer<Header>,
    flags: MessageFlags,
) -> Result<usize> {
    with_socket(caller, fd, |call| Ok(call.send_message(header.read()?, flags)?.0))
}

pub fn recvmsg(
    caller: &Caller,
    fd: Fd,
    header: UserPointer<Header>,
    flags: MessageFlags,
) -> Result<usize> {
    with_socket(caller, fd, |call| call.receive_message(header, flags))
}

pub fn sendmmsg(
    caller: &Caller,
    fd: Fd,
    batch: UserPointer<Batched>,
    count: u32,
    flags: MessageFlags,
) -> Result<usize> {
    with_socket(caller, fd, |call| {
        let (done, result) =
            each_of(batch, count, |header| call.send_message(header.read()?, flags));
        if done == 0 { result.map(|()| 0) } else { Ok(done) }
    })
}

/// As on Linux, the timeout is looked at only after each message.
pub fn recvmmsg(
    caller: &Caller,
    fd: Fd,
    batch: UserPointer<Batched>,
    count: u32,
    flags: MessageFlags,
    timeout: UserPointer<Timespec>,
) -> Result<usize> {
    let deadline = timeout.read_optional()?.map(Timespec::nanoseconds).transpose()?;
    let deadline = deadline.map(Deadline::after);
    with_socket(caller, fd, |mut call| {
        let (done, result) = each_of(batch, count, |header| {
            let received = call.receive_message(header, flags)?;
            call.nonblocking |= flags.contains(MessageFlags::WAITFORONE);
            Ok((received, deadline.is_none_or(|deadline| deadline.remaining() != 0)))
        });
        match result {
            _ if done == 0 => return result.map(|()| 0),
            Err(Errno::EAGAIN | Errno::EINTR | Errno::ERESTARTSYS) | Ok(()) => {}
            Err(errno) => call.socket.protocol.common().fail(errno),
        }
        let left = deadline.map_or(0, Deadline::remaining);
        timeout.write_optional(&Timespec::from_nanoseconds(left)).map(|()| done)
    })
}

/// `transfer` gives a message's length, and whether to go on. Returns how many were done, and what
/// stopped the next.
#[inline(always)]
fn each_of(
    batch: UserPointer<Batched>,
    count: u32,
    mut transfer: impl FnMut(UserPointer<Header>) -> Result<(usize, bool)>,
) -> (usize, Result<()>) {
    let count = count.min(UIO_MAXIOV) as usize;
    for index in 0..count {
        let entry = batch.element(index);
        let step =
            transfer(field(entry, offset_of!(Batched, header))).and_then(|(length, more)| {
                field(entry, offset_of!(Batched, length)).write(&(length as u32)).map(|()| more)
            });
        match step {
            Ok(true) => {}
            Ok(false) => return (index + 1, Ok(())),
            Err(errno) => return (index, Err(errno)),
        }
    }
    (count, Ok(()))
}
