//! A job on a compartment's files, as a stream to read or to write.

use std::collections::VecDeque;
use std::io::{self, Read, Write};

use bulkhead_abi::channel::{Lane, MAX_PAYLOAD};

use super::{Connection, Error, request};
use crate::home::Home;
use crate::protocol::{Input, Job, Reply, Request, Stream};
use crate::settings::Wishes;
use crate::state::{Exit, Id};
use crate::text::Complaint;

/// The stream ends early if the job does, so only `finish` says whether it was whole.
pub struct Transfer {
    connection: Connection,
    unread: VecDeque<u8>,
    credit: usize,
    refused_input: bool,
    complaint: Complaint,
    end: Option<Result<Exit, Error>>,
}

impl Transfer {
    /// Starts a node if need be.
    pub fn begin(home: &Home, id: &Id, job: Job) -> Result<Self, Error> {
        let job = Request::Job { id: id.clone(), job };
        let (connection, first) = request(home, &Wishes::default(), &job)?;
        let (unread, complaint) = Default::default();
        let credit = Lane::Stdin.window() as usize;
        let mut transfer =
            Self { connection, unread, credit, refused_input: false, complaint, end: None };
        transfer.absorb(first);
        Ok(transfer)
    }

    fn absorb(&mut self, reply: Reply) {
        match reply {
            Reply::Output(stream, bytes) => {
                self.connection.send(&Input::Consumed(stream, bytes.len() as u32));
                match stream {
                    // Only a reader takes a reply while nothing is unread, and only it wants any.
                    Stream::Stdout if self.unread.is_empty() => self.unread = bytes.into(),
                    Stream::Diagnostics => self.complaint.push(&bytes),
                    _ => {}
                }
            }
            Reply::StdinCredit(count) => self.credit += count as usize,
            Reply::Exited(exit) => self.end = Some(Ok(exit)),
            _ => {}
        }
    }

    fn advance_until(&mut self, enough: impl Fn(&Self) -> bool) {
        while self.end.is_none() && !enough(self) {
            match self.connection.receive() {
                Ok(reply) => self.absorb(reply),
                Err(error) => self.end = Some(Err(error)),
            }
        }
    }

    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// Whether a write failed because the job had ended.
    pub fn refused_input(&self) -> bool {
        self.refused_input
    }

    /// Ends the job's input, and waits for its end. The text explains a failure.
    pub fn outcome(mut self) -> Result<(Exit, String), Error> {
        self.connection.send(&Input::StdinEnd);
        self.advance_until(|_| false);
        let exit = self.end.unwrap_or(Err(Error::HungUp))?;
        Ok((exit, self.complaint.explain(exit)))
    }

    pub fn finish(self) -> Result<(), Error> {
        match self.outcome()? {
            (Exit::Status(0), _) => Ok(()),
            (_, why) => Err(Error::Failed(why)),
        }
    }
}

impl Read for Transfer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.advance_until(|transfer| !transfer.unread.is_empty());
        self.unread.read(buffer)
    }
}

impl Write for Transfer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.advance_until(|transfer| transfer.credit > 0);
        if self.has_ended() {
            self.refused_input = true;
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let count = bytes.len().min(self.credit).min(MAX_PAYLOAD);
        self.connection.send(&Input::Stdin(bytes[..count].to_vec()));
        self.credit -= count;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
