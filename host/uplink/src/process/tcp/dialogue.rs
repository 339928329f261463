//! Queries to the resolver over TCP, one at a time. Each message follows its length (RFC 1035,
//! section 4.2.2).

use std::collections::VecDeque;
use std::io::Read;

use rustix::io::Errno;

use crate::process::quota::Lease;
use crate::process::resolver::LONGEST_QUERY;
use crate::process::wire::field;

pub struct Dialogue {
    queries: Vec<u8>,
    answer: VecDeque<u8>,
    is_waiting: bool,
    has_finished: bool,
    is_nonsense: bool,
    _lease: Lease,
}

impl Dialogue {
    pub fn new(lease: Lease) -> Self {
        let (queries, answer, is_waiting, has_finished, is_nonsense) = Default::default();
        Dialogue { queries, answer, is_waiting, has_finished, is_nonsense, _lease: lease }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<usize, Errno> {
        let count = bytes.len().min(2 + LONGEST_QUERY - self.queries.len());
        self.queries.extend(&bytes[..count]);
        self.is_nonsense |= self.next_length() > Some(LONGEST_QUERY);
        if count == 0 { Err(Errno::AGAIN) } else { Ok(count) }
    }

    pub fn finish(&mut self) {
        self.has_finished = true;
    }

    pub fn next_query(&mut self) -> Option<Vec<u8>> {
        let length = self.next_length().filter(|_| self.has_query() && self.is_idle())?;
        self.is_waiting = true;
        Some(self.queries.drain(..2 + length).skip(2).collect())
    }

    pub fn answer(&mut self, message: &[u8]) {
        self.is_waiting = false;
        match u16::try_from(message.len()) {
            Ok(length @ 1..) => self.answer.extend(length.to_be_bytes().iter().chain(message)),
            _ => self.is_nonsense = true,
        }
    }

    pub fn is_readable(&self) -> bool {
        let is_over = self.has_finished && self.is_idle() && !self.has_query();
        !self.answer.is_empty() || self.is_nonsense || is_over
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Errno> {
        match self.answer.read(buffer).unwrap_or(0) {
            0 if self.is_nonsense => Err(Errno::CONNRESET),
            0 if !self.is_readable() => Err(Errno::AGAIN),
            count => Ok(count),
        }
    }

    fn is_idle(&self) -> bool {
        !self.is_waiting && !self.is_nonsense && self.answer.is_empty()
    }

    fn has_query(&self) -> bool {
        self.next_length().is_some_and(|length| self.queries.len() >= 2 + length)
    }

    fn next_length(&self) -> Option<usize> {
        field(&self.queries, 0).map(|length| u16::from_be_bytes(length).into())
    }
}
