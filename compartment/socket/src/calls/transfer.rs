//! `sendto` and `recvfrom`, and what the flags mean to every call that sends or receives.

use bulkhead_base::{Errno, Input, Output, Result, UserAddress, UserPointer};
use bulkhead_vfs::{Caller, Fd, Sink, Source};
use linux_raw_sys::general::SIGPIPE;

use super::{Call, with_socket};
use crate::arguments::{AddressBuffer, MessageFlags, write_address};
use crate::{Address, Envelope, Letter};

impl Call<'_> {
    // GAP: TCP Fast Open is off, as with `tcp_fastopen` at zero.
    #[inline(always)]
    pub(super) fn send(self, source: &mut Source, letter: &Letter) -> Result<usize> {
        let flags = MessageFlags::from_bits_retain(letter.flags);
        let refused = MessageFlags::OOB | MessageFlags::FASTOPEN;
        if flags.intersects(refused)
            && (flags.contains(MessageFlags::FASTOPEN) || !self.socket.is_stream)
        {
            return Err(Errno::EOPNOTSUPP);
        }
        let nonblocking = self.nonblocking || flags.contains(MessageFlags::DONTWAIT);
        let result = self.socket.send(self.caller, source, letter, nonblocking);
        if result == Err(Errno::EPIPE)
            && self.socket.is_stream
            && !flags.contains(MessageFlags::NOSIGNAL)
        {
            self.caller.owner.raise(SIGPIPE);
        }
        result.map(|()| source.done())
    }

    #[inline(always)]
    pub(super) fn receive(self, sink: &mut Sink, envelope: &mut Envelope) -> Result<usize> {
        let (socket, flags) = (self.socket, MessageFlags::from_bits_retain(envelope.flags));
        if !flags.intersects(MessageFlags::OOB | MessageFlags::ERRQUEUE) {
            let nonblocking = self.nonblocking || flags.contains(MessageFlags::DONTWAIT);
            socket.receive(self.caller, sink, envelope, nonblocking)?;
        } else if flags.contains(MessageFlags::ERRQUEUE) {
            socket.protocol.receive_error(sink, envelope)?;
        } else if let Some(byte) =
            socket.protocol.urgent_byte(flags.contains(MessageFlags::PEEK))?
        {
            envelope.length = sink.put(&[byte]).map(|_| 1)?;
        }
        let wants_length = flags.contains(MessageFlags::TRUNC) && !socket.is_stream;
        Ok(if wants_length { envelope.length } else { sink.done() })
    }
}

pub fn sendto(
    caller: &Caller,
    fd: Fd,
    buffer: Input,
    count: usize,
    flags: MessageFlags,
    address: Input,
    length: u32,
) -> Result<usize> {
    with_socket(caller, fd, |call| {
        let (mut source, mut storage) = (Source::program(buffer.0.slice(count)?), None);
        let mut letter = Letter { flags: flags.bits(), ..Letter::default() };
        if !address.0.is_null() {
            letter.to = Some(storage.insert(AddressBuffer::new()).read(address.0, length)?);
        }
        call.send(&mut source, &letter)
    })
}

pub fn recvfrom(
    caller: &Caller,
    fd: Fd,
    buffer: Output,
    count: usize,
    flags: MessageFlags,
    sender: UserAddress,
    size: UserPointer<i32>,
) -> Result<usize> {
    with_socket(caller, fd, |call| {
        let wants_sender = !sender.is_null();
        let mut envelope = Envelope { flags: flags.bits(), wants_sender, ..Envelope::default() };
        let received = call.receive(&mut Sink::program(buffer.0.slice(count)?), &mut envelope)?;
        if wants_sender {
            write_address(envelope.from.as_ref().map_or(&[], Address::bytes), sender, size)?;
        }
        Ok(received)
    })
}
