//! One query to one name server, from a socket of its own.

use std::net::SocketAddr;
use std::rc::Rc;

use rustix::io::Errno;
use rustix::net::{self, SendFlags, SocketType};

use super::query::HEADER;
use crate::process::quota::{Owner, Socket};
use crate::process::reactor::{Reactor, Token};
use crate::process::wire::{field, word};

pub struct Exchange {
    socket: Socket,
    unsent: Vec<u8>,
    /// Over TCP, what has come so far.
    received: Option<Vec<u8>>,
}

impl Exchange {
    pub fn begin(
        reactor: &mut Reactor,
        owner: &Rc<Owner>,
        token: Token,
        (server, kind): (SocketAddr, SocketType),
        query: &[u8],
    ) -> Result<Self, Errno> {
        let socket = owner.connect(server, kind, None)?;
        if kind == SocketType::DGRAM {
            net::send(&socket, query, SendFlags::empty())?;
            reactor.watch(&socket, token)?;
            return Ok(Exchange { socket, unsent: Vec::new(), received: None });
        }
        reactor.watch_changes(&socket, token)?;
        let unsent = [&(query.len() as u16).to_be_bytes(), query].concat();
        Ok(Exchange { socket, unsent, received: Some(Vec::new()) })
    }

    pub fn is_tcp(&self) -> bool {
        self.received.is_some()
    }

    /// The next message, or `AGAIN`.
    pub fn receive(&mut self, buffer: &mut [u8]) -> Result<Vec<u8>, Errno> {
        let Some(received) = &mut self.received else {
            let length = rustix::io::read(&self.socket, &mut *buffer)?;
            return Ok(buffer[..length].to_vec());
        };
        while !self.unsent.is_empty() {
            self.unsent.drain(..net::send(&self.socket, &self.unsent, SendFlags::NOSIGNAL)?);
        }
        loop {
            let length = field(received, 0).map(|length| usize::from(u16::from_be_bytes(length)));
            if let Some(message) = length.and_then(|length| received.get(2..2 + length)) {
                return Ok(message.to_vec());
            }
            match rustix::io::read(&self.socket, &mut *buffer)? {
                0 => return Err(Errno::CONNRESET),
                count => received.extend(&buffer[..count]),
            }
        }
    }
}

/// Whether `message` has the identifier and the question that are in `asked`.
pub fn is_answer_to(asked: &[u8], message: &[u8]) -> bool {
    let question = message.get(HEADER..asked.len());
    question.is_some_and(|question| question.eq_ignore_ascii_case(&asked[HEADER..]))
        && word(message, 0) == word(asked, 0)
        && message[2] & 0x80 != 0
}
