//! One connection to the daemon.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::Error;
use crate::handshake::{self, Greeting};
use crate::protocol::{self, Input, Reply, Request};

/// The daemon answers the handshake by itself, however busy the node is.
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(30);

pub struct Connection {
    reader: BufReader<UnixStream>,
    daemon_build: String,
}

/// Sends a run's input, from any thread.
#[derive(Clone)]
pub struct Sender(Arc<Mutex<UnixStream>>);

impl Connection {
    pub(crate) fn greet(stream: UnixStream) -> Result<Self, Error> {
        stream.set_read_timeout(Some(HANDSHAKE_PATIENCE))?;
        let mut reader = BufReader::new(stream);
        let greeting: Greeting = serde_json::from_str(&read_line(&mut reader)?)
            .map_err(|error| Error::Io(error.into()))?;
        if greeting.version != handshake::VERSION {
            return Err(Error::OtherHandshake(greeting.pid));
        }
        Ok(Self { reader, daemon_build: greeting.build })
    }

    pub(crate) fn exchange_line(&mut self, line: &str) -> Result<String, Error> {
        self.reader.get_ref().write_all(line.as_bytes())?;
        read_line(&mut self.reader)
    }

    pub(crate) fn wait_without_limit(&self) -> io::Result<()> {
        self.reader.get_ref().set_read_timeout(None)
    }

    /// Returns the first reply.
    pub fn request(&mut self, request: &Request) -> Result<Reply, Error> {
        if self.daemon_build != crate::BUILD {
            return Err(Error::OtherBuild(self.daemon_build.clone()));
        }
        let mut stream = self.reader.get_ref();
        stream.write_all(&[handshake::SESSION.as_bytes(), &protocol::encode(request)].concat())?;
        self.wait_without_limit()?;
        self.receive()
    }

    /// `Reply::Failed` and `Reply::Denied` come back as errors.
    pub fn receive(&mut self) -> Result<Reply, Error> {
        let mut prefix = [0; 4];
        self.reader.read_exact(&mut prefix)?;
        let mut message = protocol::buffer_for(prefix)?;
        self.reader.read_exact(&mut message)?;
        match protocol::decode(&message)? {
            Reply::Failed(reason) => Err(Error::Failed(reason)),
            Reply::Denied(denial) => Err(Error::Denied(denial)),
            reply => Ok(reply),
        }
    }

    /// For a connection that has no [`Sender`]. `receive` reports a failure.
    pub(crate) fn send(&self, input: &Input) {
        let _ = self.reader.get_ref().write_all(&protocol::encode(input));
    }

    /// Call this once: only clones of one `Sender` keep their messages apart.
    pub fn sender(&self) -> io::Result<Sender> {
        Ok(Sender(Arc::new(Mutex::new(self.reader.get_ref().try_clone()?))))
    }

    pub(crate) fn await_hang_up(mut self) {
        let _ = io::copy(&mut self.reader, &mut io::sink());
    }
}

/// Until it has made a request, a connection becomes readable only when the node ends.
impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.get_ref().as_fd()
    }
}

impl Sender {
    /// A failure means that the daemon has hung up, which `Connection::receive` reports.
    pub fn send(&self, input: &Input) {
        let message = protocol::encode(input);
        let _ = self.0.lock().unwrap_or_else(PoisonError::into_inner).write_all(&message);
    }
}

fn read_line(reader: &mut BufReader<UnixStream>) -> Result<String, Error> {
    let mut line = String::new();
    reader.take(handshake::MAX_LINE).read_line(&mut line)?;
    if line.ends_with('\n') { Ok(line) } else { Err(Error::HungUp) }
}
