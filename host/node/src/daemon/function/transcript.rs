//! What one call adds to its function's log.
//!
//! It is held back for a while, so that the lines of short calls that run together do not mingle.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use super::Deployed;
use crate::protocol::Stream;
use crate::state::log::Entry;

const HELD_TIME: Duration = Duration::from_secs(1);
const HELD_SIZE: usize = 64 << 10;
/// As in Lambda.
const TAIL_SIZE: usize = 4096;

/// Dropping it writes the rest.
pub struct Transcript {
    /// Without one, only the end is kept.
    function: Option<Rc<Deployed>>,
    held: Vec<Entry>,
    held_size: usize,
    due: Option<Instant>,
    tail: Vec<u8>,
    /// Of standard output, which our own lines are part of.
    is_line_open: bool,
}

impl Transcript {
    pub fn new(function: Option<Rc<Deployed>>) -> Self {
        let (held, held_size, due, tail, is_line_open) = Default::default();
        Self { function, held, held_size, due, tail, is_line_open }
    }

    pub fn assign(&mut self, function: Rc<Deployed>) {
        self.function = Some(function);
    }

    pub fn add(&mut self, stream: Stream, bytes: &[u8]) {
        self.tail.extend(&bytes[bytes.len().saturating_sub(TAIL_SIZE)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_SIZE));
        if let (Stream::Stdout, Some(last)) = (stream, bytes.last()) {
            self.is_line_open = *last != b'\n';
        }
        match self.held.last_mut() {
            Some((last, held)) if *last == stream => held.extend(bytes),
            _ => self.held.push((stream, bytes.to_vec())),
        }
        self.held_size += bytes.len();
        self.due.get_or_insert_with(|| Instant::now() + HELD_TIME);
        if self.held_size >= HELD_SIZE {
            self.flush();
        }
    }

    /// Adds a line of our own.
    pub fn note(&mut self, line: std::fmt::Arguments) {
        let is_open = self.is_line_open || self.tail.last().is_some_and(|&last| last != b'\n');
        let gap = if is_open { "\n" } else { "" };
        self.add(Stream::Stdout, format!("{gap}{line}\n").as_bytes());
    }

    /// When `flush` is to be called.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn tail(&self) -> &[u8] {
        &self.tail
    }

    pub fn flush(&mut self) {
        self.due = None;
        match &self.function {
            None if self.held_size < HELD_SIZE => return,
            Some(function) if !function.is_gone() => {
                for (stream, bytes) in &self.held {
                    // A full disk costs the log, and not the call.
                    let _ = function.log.borrow_mut().append(*stream, bytes);
                }
                function.log_changed.notify_waiters();
            }
            _ => {}
        }
        (self.held, self.held_size) = (Vec::new(), 0);
    }
}

impl Drop for Transcript {
    fn drop(&mut self) {
        self.flush();
    }
}
