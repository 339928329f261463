//! How far the call has got. A compartment has one at a time.

use alloc::format;
use alloc::vec::Vec;

use bulkhead_abi::launch::{Answered, Invocation, NoticeKind, RequestId};
use bulkhead_base::clock;
use zerocopy::{FromBytes, IntoBytes};

use crate::Host;
use crate::wire::Wire;

#[derive(Default)]
pub struct Turn {
    stage: Stage,
    /// The order, until the runtime has been handed it.
    offered: Option<Vec<u8>>,
    invocation: Option<(Invocation, RequestId)>,
    times: Answered,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    /// The runtime has not asked for a call yet, or not again.
    #[default]
    Busy,
    /// The host has been told that it has.
    Ready,
    Delivered,
    /// No second answer is taken, even if this one breaks off.
    Answering,
    Over,
}

impl Turn {
    pub fn offer(&mut self, order: Vec<u8>) {
        self.times = Answered { received_at: clock::monotonic(), ..Answered::default() };
        self.offered = Some(order);
    }

    pub fn is_over(&self) -> bool {
        self.stage == Stage::Over
    }

    /// For a runtime that waits. Returns whether there is a call for it.
    pub fn has_call(&mut self, host: &dyn Host) -> bool {
        if self.stage == Stage::Busy && host.tell(NoticeKind::Ready, &[]) {
            self.stage = Stage::Ready;
        }
        self.stage == Stage::Ready && self.offered.is_some()
    }

    /// There must be a call.
    pub fn deliver(&mut self, wire: &mut Wire) -> Option<()> {
        let order = self.offered.take()?;
        let (invocation, rest) = Invocation::read_from_prefix(&order).ok()?;
        let (request_id, rest) = RequestId::read_from_prefix(rest).ok()?;
        let (arn, payload) = rest.split_at_checked(invocation.arn_length as usize)?;
        let (id, arn) = (str::from_utf8(&request_id).ok()?, str::from_utf8(arn).ok()?);
        let (now, length) = (clock::realtime(), payload.len());
        // X-Ray's form: the time, and 96 random bits.
        let trace = [id.get(..8)?, id.get(9..13)?, id.get(24..)?];
        let head = format!(
            "HTTP/1.1 200 OK\r\n\
             Content-Type: application/json\r\n\
             Lambda-Runtime-Aws-Request-Id: {id}\r\n\
             Lambda-Runtime-Deadline-Ms: {}\r\n\
             Lambda-Runtime-Invoked-Function-Arn: {arn}\r\n\
             Lambda-Runtime-Trace-Id: Root=1-{:08x}-{}{}{};Sampled=0\r\n\
             Content-Length: {length}\r\n\r\n",
            now.saturating_add(invocation.timeout) / 1_000_000,
            now / clock::SECOND,
            trace[0],
            trace[1],
            trace[2],
        );
        let payload_at = order.len() - length;
        wire.queue(head.into_bytes(), 0);
        wire.queue(order, payload_at);
        (self.stage, self.invocation) = (Stage::Delivered, Some((invocation, request_id)));
        self.times.delivered_at = clock::monotonic();
        Some(())
    }

    /// Returns whether an answer to that request, or to none, is wanted.
    pub fn begin_answer(&mut self, request_id: Option<&str>) -> bool {
        let is_wanted = match (request_id, self.stage, &self.invocation) {
            (Some(id), Stage::Delivered, Some((_, open))) => id.as_bytes() == open,
            (None, Stage::Busy | Stage::Ready, None) => true,
            _ => false,
        };
        if is_wanted {
            self.stage = Stage::Answering;
        }
        is_wanted
    }

    /// Returns false if it must be tried again.
    pub fn end_answer(&mut self, failed: bool, host: &dyn Host) -> bool {
        let (answered_at, written) = (clock::monotonic(), host.written());
        let answered = Answered { answered_at, failed: failed.into(), written, ..self.times };
        let is_told = host.tell(NoticeKind::Answered, answered.as_bytes());
        if is_told {
            let is_last = self.invocation.is_none_or(|(invocation, _)| invocation.is_last != 0);
            self.stage = if is_last { Stage::Over } else { Stage::Busy };
        }
        is_told
    }
}
