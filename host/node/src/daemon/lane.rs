//! The host's end of one lane, and its credit. Nothing reaches the node before `flush`.

use std::collections::VecDeque;

use bulkhead_abi::channel::{FrameHeader, FrameKind, Lane, MAX_PAYLOAD};
use zerocopy::IntoBytes;

use super::outbox::Outbox;
use super::wire::Violation;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Open,
    /// The host has finished with the lane, and has yet to tell the node.
    Finishing,
    Finished,
}

fn send(channel: &Outbox, session: u32, lane: Lane, kind: FrameKind, count: u32, data: &[u8]) {
    let header = FrameHeader { session, lane: lane as u16, kind: kind as u16, count };
    match lane {
        Lane::Stdin => channel.push_bulk(&[header.as_bytes(), data]),
        _ => channel.push(&[header.as_bytes(), data]),
    }
}

pub struct ToNode {
    session: u32,
    lane: Lane,
    state: State,
    credit: u32,
    queue: VecDeque<u8>,
}

impl ToNode {
    pub fn new(session: u32, lane: Lane) -> Self {
        Self { session, lane, state: State::Open, credit: lane.window(), queue: VecDeque::new() }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        if self.state == State::Open {
            self.queue.extend(bytes);
        }
    }

    /// For bytes that reach the lane by way of the supervisor, before any other.
    pub fn count_as_sent(&mut self, count: u32) {
        self.credit -= count;
    }

    /// Whether that many more bytes would keep the queue within one window.
    pub fn has_room(&self, count: usize) -> bool {
        self.queue.len() + count <= self.lane.window() as usize
    }

    pub fn end(&mut self) {
        if self.state == State::Open {
            self.state = State::Finishing;
        }
    }

    /// Ends it without what is queued.
    pub fn abort(&mut self) {
        self.queue.clear();
        self.end();
    }

    pub fn is_flushed(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn has_credit(&self) -> bool {
        self.credit > 0
    }

    /// Returns whether this is news.
    pub fn on_close(&mut self) -> bool {
        self.queue.clear();
        std::mem::replace(&mut self.state, State::Finished) != State::Finished
    }

    pub fn on_credit(&mut self, count: u32) -> Result<(), Violation> {
        if count > self.lane.window() - self.credit {
            return Err(Violation::Overpaid(self.lane));
        }
        self.credit += count;
        Ok(())
    }

    pub fn flush(&mut self, channel: &Outbox) {
        while !self.queue.is_empty() && self.credit > 0 {
            let count = self.queue.len().min(self.credit as usize).min(MAX_PAYLOAD);
            let data = &self.queue.make_contiguous()[..count];
            send(channel, self.session, self.lane, FrameKind::Data, count as u32, data);
            self.queue.drain(..count);
            self.credit -= count as u32;
        }
        if self.queue.is_empty() && self.state == State::Finishing {
            send(channel, self.session, self.lane, FrameKind::End, 0, &[]);
            self.state = State::Finished;
        }
    }
}

pub struct FromNode {
    session: u32,
    lane: Lane,
    state: State,
    /// Received, and not yet returned as credit.
    outstanding: u32,
    /// The part of `outstanding` that has been consumed.
    consumed: u32,
}

impl FromNode {
    pub fn new(session: u32, lane: Lane) -> Self {
        Self { session, lane, state: State::Open, outstanding: 0, consumed: 0 }
    }

    pub fn is_open(&self) -> bool {
        self.state == State::Open
    }

    pub fn on_data(&mut self, count: usize) -> Result<(), Violation> {
        if count > (self.lane.window() - self.outstanding) as usize {
            return Err(Violation::Overrun(self.lane));
        }
        self.outstanding += count as u32;
        Ok(())
    }

    pub fn on_end(&mut self) {
        self.state = State::Finished;
    }

    pub fn consume(&mut self, count: u32) {
        self.consumed = self.consumed.saturating_add(count).min(self.outstanding);
    }

    pub fn close(&mut self) {
        if self.is_open() {
            self.state = State::Finishing;
        }
    }

    /// Credit goes back a quarter of a window at a time, since each frame interrupts the node.
    pub fn flush(&mut self, channel: &Outbox) {
        if self.state == State::Finishing {
            send(channel, self.session, self.lane, FrameKind::Close, 0, &[]);
            self.state = State::Finished;
        } else if self.is_open() && self.consumed >= self.lane.window() / 4 {
            send(channel, self.session, self.lane, FrameKind::Credit, self.consumed, &[]);
            self.outstanding -= std::mem::take(&mut self.consumed);
        }
    }
}
