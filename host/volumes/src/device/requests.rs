//! Reads requests, and checks each against its slot. The node chooses their offsets and lengths.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use bulkhead_abi::storage::{BARRIER_BLOCK, BLOCK_SIZE, SLOT_SIZE};
use zerocopy::{FromBytes, IntoBytes};

use super::slot::Chore;
use super::wire::{self, Failure, MAX_LENGTH, Replies, Reply, Request};
use super::{Device, Durability};

const BARRIER: Range<u64> = BARRIER_BLOCK * BLOCK_SIZE..SLOT_SIZE;

/// Returns when the client leaves. An error is one that the stream cannot go on after.
pub fn serve(device: &Device, kind: Durability, socket: &UnixStream) -> io::Result<()> {
    let replies = Arc::new(Replies(Mutex::new(socket.try_clone()?)));
    // Only the pages of these that get used are ever allocated.
    let mut inbox = Inbox { socket, bytes: vec![0; MAX_LENGTH], unread: 0..0 };
    let mut outgoing = vec![0; size_of::<Reply>() + MAX_LENGTH];
    loop {
        let request = Request::read_from_bytes(inbox.take(size_of::<Request>())?).ok();
        let Request { command, cookie, offset, length, .. } = request
            .filter(|it| it.magic == wire::REQUEST_MAGIC && it.length <= MAX_LENGTH as u32)
            .ok_or(ErrorKind::InvalidData)?;
        let (command, length) = (command.get(), length.get() as usize);
        if command == wire::DISCONNECT {
            return Ok(());
        }
        let data = inbox.take(if command == wire::WRITE { length } else { 0 })?;
        let backing = device.backing(offset.get() / SLOT_SIZE);
        let Some(backing) = backing.filter(|it| it.durability == kind) else {
            replies.answer(cookie, Err(Failure::Invalid))?;
            continue;
        };
        let start = offset.get() % SLOT_SIZE;
        let range = start..start + length as u64;
        let result = match command {
            wire::WRITE if range == BARRIER && backing.durability == Durability::Scratch => Ok(()),
            wire::WRITE if range == BARRIER => {
                backing.defer(Chore::Sync, cookie, &replies)?;
                continue;
            }
            _ if range.end > backing.size => Err(Failure::Invalid),
            wire::WRITE => backing.file.write_all_at(data, start).map_err(Failure::from),
            wire::WRITE_ZEROES => {
                backing.defer(Chore::Reserve(range), cookie, &replies)?;
                continue;
            }
            wire::READ => {
                let reply = &mut outgoing[..size_of::<Reply>() + length];
                let (head, body) = reply.split_at_mut(size_of::<Reply>());
                head.copy_from_slice(Reply::new(cookie, Ok(())).as_bytes());
                if backing.file.read_exact_at(body, start).is_ok() {
                    replies.send(reply)?;
                    continue;
                }
                Err(Failure::Io)
            }
            _ => Err(Failure::Invalid),
        };
        replies.answer(cookie, result)?;
    }
}

/// Reads all that has come with one call, and lends it out where it lies.
struct Inbox<'a> {
    socket: &'a UnixStream,
    bytes: Vec<u8>,
    unread: Range<usize>,
}

impl Inbox<'_> {
    /// `count` is at most [`MAX_LENGTH`].
    fn take(&mut self, count: usize) -> io::Result<&[u8]> {
        if self.unread.len() < count {
            self.bytes.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        while self.unread.len() < count {
            match self.socket.read(&mut self.bytes[self.unread.end..]) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(more) => self.unread.end += more,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.unread.start += count;
        Ok(&self.bytes[self.unread.start - count..self.unread.start])
    }
}
