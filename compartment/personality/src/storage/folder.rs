//! The way to one of the host's folders: requests on one lane, and replies on another.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::channel::{Lane, RING_SIZE, SessionEntry};
use bulkhead_abi::fuse::{Operation, Reply};
use bulkhead_base::container::is_pod;
use bulkhead_base::{Deadline, Errno, Mutex, Pages, Result, clock};
use bulkhead_task::{Capability, Error, Memory, Port, Signal};
use bulkhead_vfs::{Message, Service, Sink, accept};
use zerocopy::FromBytes;

use super::find_entry;
use crate::host::{Ring, Wires};

/// The largest extended attribute fits too.
const MOST_DATA: usize = RING_SIZE as usize;
/// So many replies may lie unread.
const MOST_OWED: usize = 64;

/// Whoever starts a job on the host expects it to see what they have just changed there.
static JOBS: AtomicU64 = AtomicU64::new(0);

pub fn note_new_job() {
    JOBS.fetch_add(1, Relaxed);
}

pub struct Folder(Mutex<Line>);

/// The host answers each request in turn.
struct Line {
    requests: Ring,
    replies: Ring,
    port: Listener,
    /// How many replies are still to be read.
    owed: usize,
    /// The latest, from its start. It is kept, so that the middle of a reply never lacks memory.
    buffer: Vec<u8>,
}

struct Listener {
    port: Port,
    session: u32,
}

impl Listener {
    /// Returns false if no doorbell will ever ring: a pod's folder can be taken away.
    fn wait(&self) -> bool {
        let deadline = if is_pod() { Deadline::after(clock::SECOND) } else { Deadline::NEVER };
        self.port.wait(deadline.0) != Err(Error::TimedOut) || find_entry(self.session).is_some()
    }
}

impl Folder {
    pub fn new(entry: &SessionEntry) -> Self {
        let rings = Pages::adopt(Memory::adopt(entry.rings));
        let wires = Arc::new(Wires { rings, doorbell: Signal::adopt(entry.doorbell) });
        let [requests, replies] =
            [Lane::Stdout, Lane::Stdin].map(|lane| Ring::new(wires.clone(), lane));
        let port = Listener { port: Port::adopt(entry.port), session: entry.session as u32 };
        Folder(Mutex::new(Line { requests, replies, port, owed: 0, buffer: Vec::new() }))
    }
}

/// Repeats a step until it no longer has to wait for the host.
fn persist(
    port: &Listener,
    ring: &mut Ring,
    mut step: impl FnMut(&mut Ring) -> Result<bool>,
) -> Result<()> {
    loop {
        match step(ring) {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            // A kick only has it look once more.
            Err(Errno::EAGAIN) if port.wait() => {}
            // Half a message may have passed, so nothing more can.
            Err(_) => return Err(Errno::ENOTCONN).inspect_err(|_| ring.finish()),
        }
    }
}

impl Line {
    fn send(&mut self, message: Message) -> Result<()> {
        let has_reply = message.header().operation != Operation::Forget as u32;
        let bytes = message.into_bytes()?;
        for piece in bytes.chunks(RING_SIZE as usize / 2) {
            persist(&self.port, &mut self.requests, |ring| ring.send(piece).and(Ok(true)))?;
        }
        self.requests.stop_waiting();
        self.owed += usize::from(has_reply);
        Ok(())
    }

    fn read(&mut self, range: core::ops::Range<usize>) -> Result<()> {
        let Line { port, replies, buffer, .. } = self;
        let mut at = range.start;
        persist(port, replies, |ring| {
            let mut sink = Sink::own(&mut buffer[at..range.end]);
            ring.read(&mut sink)?;
            at += sink.done();
            if at < range.end && sink.done() == 0 { Err(Errno::EPIPE) } else { Ok(at == range.end) }
        })
    }

    /// Reads all the replies that are owed, and returns the last.
    fn receive(&mut self) -> Result<&[u8]> {
        const HEADER: usize = size_of::<Reply>();
        let mut length = 0;
        while self.owed > 0 {
            self.make_room(0)?;
            self.read(0..HEADER)?;
            length = Reply::read_from_prefix(&self.buffer).map_or(0, |(it, _)| it.length as usize);
            if !(HEADER..=self.buffer.len()).contains(&length) {
                self.replies.finish();
                return Err(Errno::ENOTCONN);
            }
            self.read(HEADER..length)?;
            self.owed -= 1;
        }
        Ok(&self.buffer[..length])
    }

    /// For a reply with that much in it.
    fn make_room(&mut self, body: usize) -> Result<()> {
        let size = body.clamp(4096, MOST_DATA) + size_of::<Reply>();
        self.buffer.try_reserve_exact(size.saturating_sub(self.buffer.len()))?;
        self.buffer.resize(size.max(self.buffer.len()), 0);
        Ok(())
    }
}

impl Service for Folder {
    fn most_data(&self) -> usize {
        MOST_DATA
    }

    fn epoch(&self) -> u64 {
        JOBS.load(Relaxed)
    }

    fn call(&self, message: Message, answer: &mut Sink) -> Result<()> {
        let mut line = self.0.lock();
        line.make_room(answer.remaining())?;
        line.send(message)?;
        accept(line.receive()?, answer)
    }

    fn post(&self, message: Message) {
        let mut line = self.0.lock();
        if line.send(message).is_ok() && line.owed > MOST_OWED {
            let _ = line.receive();
        }
    }
}
