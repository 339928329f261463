//! A request on its way to a server, and the reply on its way back.

use alloc::vec::Vec;
use core::mem::offset_of;

use bulkhead_abi::fuse::{Operation, Reply, Request, Transfer};
use bulkhead_base::{Errno, Pages, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Sink, Source};

const HEADER: usize = size_of::<Request>();

pub struct Message<'a, 'b> {
    /// The header, and all but the data.
    head: Vec<u8>,
    /// For a write: where its data comes from, and how much at most.
    data: Option<(&'a mut Source<'b>, usize)>,
}

impl<'a, 'b> Message<'a, 'b> {
    pub(super) fn new(operation: Operation, node: u64) -> Self {
        let mut head = Vec::with_capacity(128);
        head.extend(Request { operation: operation as u32, node, ..Request::default() }.as_bytes());
        Message { head, data: None }
    }

    pub(super) fn with(mut self, part: &(impl IntoBytes + Immutable + ?Sized)) -> Self {
        self.head.extend(part.as_bytes());
        self
    }

    pub(super) fn with_name(self, name: &[u8]) -> Self {
        self.with(name).with(&0u8)
    }

    /// Follows a [`Transfer`], whose size is then that of what could be read.
    pub(super) fn with_data(self, source: &'a mut Source<'b>, most: usize) -> Self {
        Message { data: Some((source, most)), ..self }
    }

    pub(super) fn edit(mut self, change: impl FnOnce(&mut Request)) -> Self {
        let mut header = self.header();
        change(&mut header);
        self.head[..HEADER].copy_from_slice(header.as_bytes());
        self
    }

    pub fn header(&self) -> Request {
        Request::read_from_prefix(&self.head).map(|(header, _)| header).unwrap_or_default()
    }

    /// `length` is that of the whole, and `count` that of its data.
    fn note_lengths(&mut self, length: usize, count: usize) {
        self.head[..4].copy_from_slice((length as u32).as_bytes());
        if self.data.is_some() {
            let size = &mut self.head[HEADER + offset_of!(Transfer, size)..][..4];
            size.copy_from_slice((count as u32).as_bytes());
        }
    }

    pub fn into_bytes(mut self) -> Result<Vec<u8>> {
        let (start, mut count) = (self.head.len(), 0);
        if let Some((source, most)) = &mut self.data {
            let most = source.remaining().min(*most);
            self.head.try_reserve_exact(most)?;
            self.head.resize(start + most, 0);
            count = source.take(&mut self.head[start..])?;
            self.head.truncate(start + count);
        }
        self.note_lengths(start + count, count);
        Ok(self.head)
    }

    /// Returns its length.
    pub fn put_on(mut self, desk: &Pages, offset: u64) -> Result<usize> {
        let (start, mut count) = (offset + self.head.len() as u64, 0);
        if let Some((source, most)) = &mut self.data {
            let most = source.remaining().min(*most);
            while count < most {
                match source.take_into_pages(desk, start + count as u64, most - count) {
                    Ok(taken) => count += taken,
                    Err(errno) if count == 0 => return Err(errno),
                    Err(_) => break,
                }
            }
        }
        self.note_lengths(self.head.len() + count, count);
        desk.write(offset, &self.head)?;
        Ok(self.head.len() + count)
    }
}

/// The length of its body.
fn check(reply: &Reply, room: usize) -> Result<usize> {
    if reply.error != 0 {
        return Err(Errno::from_number(reply.error.unsigned_abs()).unwrap_or(Errno::EIO));
    }
    Ok((reply.length as usize).checked_sub(size_of::<Reply>()).ok_or(Errno::EIO)?.min(room))
}

/// Gives the sink as much of a reply's body as it has room for.
pub fn accept(reply: &[u8], answer: &mut Sink) -> Result<()> {
    let (header, body) = Reply::read_from_prefix(reply).or(Err(Errno::EIO))?;
    let length = check(&header, answer.remaining())?;
    answer.put(body.get(..length).ok_or(Errno::EIO)?).map(drop)
}

/// As `accept`, for a reply that lies on a desk.
pub fn accept_from(desk: &Pages, offset: u64, answer: &mut Sink) -> Result<()> {
    // One copy does for all but data.
    let mut start = [0; 192];
    desk.read(offset, &mut start)?;
    let (header, body) = Reply::read_from_prefix(&start).or(Err(Errno::EIO))?;
    let (length, mut done) = (check(&header, answer.remaining())?, 0);
    if let Some(body) = body.get(..length) {
        return answer.put(body).map(drop);
    }
    while done < length {
        let at = offset + (size_of::<Reply>() + done) as u64;
        match answer.put_pages(desk, at, length - done)? {
            0 => return Err(Errno::EIO),
            count => done += count,
        }
    }
    Ok(())
}
