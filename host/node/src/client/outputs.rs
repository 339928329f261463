//! Writes the compartment's output. Each destination has a thread, so that one that blocks stalls
//! no other, and credit goes back only for what has been written.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::Sender;
use crate::protocol::{Input, Stream};
use crate::text::Lines;

type Chunk = (Stream, Vec<u8>);
/// For standard output, and for errors.
type Destinations = [Arc<dyn AsFd + Send + Sync>; 2];

pub struct Outputs {
    daemon: Sender,
    destinations: Destinations,
    /// After `2>&1` one thread writes everything, which keeps the order in which it arrived.
    merged: bool,
    stdout: Option<Writer>,
    stderr: Option<Writer>,
}

struct Writer {
    /// The lanes' windows bound it.
    queue: mpsc::Sender<Chunk>,
    thread: JoinHandle<Result<(), Errno>>,
}

impl Outputs {
    pub fn new(
        daemon: Sender,
        stdout: impl AsFd + Send + Sync + 'static,
        stderr: impl AsFd + Send + Sync + 'static,
    ) -> Self {
        let identity = |fd| rustix::fs::fstat(fd).ok().map(|file| (file.st_dev, file.st_ino));
        let merged = identity(stdout.as_fd()) == identity(stderr.as_fd());
        let destinations: Destinations = [Arc::new(stdout), Arc::new(stderr)];
        Self { daemon, destinations, merged, stdout: None, stderr: None }
    }

    pub fn write(&mut self, stream: Stream, bytes: Vec<u8>) -> Result<()> {
        let alone = stream == Stream::Stdout && !self.merged;
        let writer = match if alone { &mut self.stdout } else { &mut self.stderr } {
            Some(writer) => writer,
            vacant => {
                let ((queue, chunks), daemon) = (mpsc::channel(), self.daemon.clone());
                let destinations = self.destinations.clone();
                let thread =
                    thread::Builder::new().spawn(move || drain(chunks, &destinations, &daemon))?;
                vacant.insert(Writer { queue, thread })
            }
        };
        Ok(writer.queue.send((stream, bytes))?)
    }

    /// Waits until everything is written. A reader that left is no error: the program heard of it.
    pub fn finish(self) -> Result<()> {
        let results = [self.stdout, self.stderr].map(|writer| {
            let Some(Writer { queue, thread }) = writer else { return Ok(()) };
            drop(queue);
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        let mut failures = results.into_iter().filter(|result| *result != Err(Errno::PIPE));
        failures.try_for_each(|result| result).context("cannot write the program's output")
    }
}

fn drain(chunks: mpsc::Receiver<Chunk>, to: &Destinations, daemon: &Sender) -> Result<(), Errno> {
    let [stdout, stderr] = to.each_ref().map(|destination| destination.as_fd());
    let mut diagnostics = Lines::default();
    let mut result = Ok(());
    for (stream, bytes) in chunks {
        result = result.and_then(|()| match stream {
            Stream::Stdout => write_all(stdout, &bytes),
            Stream::Stderr => write_all(stderr, &bytes),
            Stream::Diagnostics => write_all(stderr, diagnostics.push(&bytes).as_bytes()),
        });
        daemon.send(&match result {
            Ok(()) => Input::Consumed(stream, bytes.len() as u32),
            Err(_) => Input::Close(stream),
        });
    }
    result.and_then(|()| write_all(stderr, diagnostics.finish().as_bytes()))
}

/// Our caller may have left the descriptor non-blocking.
pub fn write_all(fd: BorrowedFd, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(fd, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(&fd, PollFlags::OUT)], None),
            Err(Errno::INTR) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
