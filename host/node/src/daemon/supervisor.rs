//! The conversation with the node's supervisor: requests out, events in, and the clock.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::SystemTime;

use bulkhead_abi::channel::{Lane, SUPERVISOR_SESSION};
use bulkhead_abi::control::{Attach, MessageHeader, Request, SetClock, Start, Status};
use tokio::sync::oneshot;
use zerocopy::IntoBytes;

use super::clock::{Clock, Sample, Verdict};
use super::lane::{FromNode, ToNode};
use super::outbox::Outbox;
use super::wire::{self, Body, Event, Violation};

struct Probe {
    sent: SystemTime,
    asker: Option<oneshot::Sender<Status>>,
}

pub struct Supervisor {
    channel: Rc<Outbox>,
    requests: ToNode,
    events: FromNode,
    partial_event: Vec<u8>,
    ready: bool,
    /// Unanswered, oldest first.
    probes: VecDeque<Probe>,
    /// Likewise, with the session that each is about.
    questions: VecDeque<(u32, oneshot::Sender<Event>)>,
    clock: Clock,
    /// Waiting for the node to boot, or for its clock to be checked.
    held: Vec<(Start, Vec<u8>)>,
}

impl Supervisor {
    pub fn new(channel: Rc<Outbox>) -> Self {
        Self {
            channel,
            requests: ToNode::new(SUPERVISOR_SESSION, Lane::ControlIn),
            events: FromNode::new(SUPERVISOR_SESSION, Lane::ControlOut),
            partial_event: Vec::new(),
            ready: false,
            probes: VecDeque::new(),
            questions: VecDeque::new(),
            clock: Clock::default(),
            held: Vec::new(),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.ready
    }

    /// The node must be ready.
    pub fn send(&mut self, request: Request, parts: &[&[u8]]) {
        let length = parts.iter().map(|part| part.len() as u32).sum();
        self.requests.write(MessageHeader { kind: request as u32, length }.as_bytes());
        parts.iter().for_each(|part| self.requests.write(part));
        self.requests.flush(&self.channel);
    }

    pub fn detach(&mut self, session: u32, compartment: u32) {
        self.send(Request::Detach, &[Attach { session, compartment, member: 0 }.as_bytes()]);
    }

    pub fn start(&mut self, start: Start, rest: Vec<u8>) {
        if self.clock.is_fresh(SystemTime::now()) {
            self.send(Request::Start, &[start.as_bytes(), &rest]);
        } else {
            self.held.push((start, rest));
            self.check_clock();
        }
    }

    /// Returns whether the start was still held, so that the node will never hear of it.
    pub fn withdraw(&mut self, session: u32) -> bool {
        self.held.extract_if(.., |(start, _)| start.session == session).count() > 0
    }

    /// Sends a request about a compartment that has started. It must be one that has an answer.
    pub fn ask(&mut self, request: Request, session: u32, body: &[u8]) -> oneshot::Receiver<Event> {
        let (asker, answer) = oneshot::channel();
        self.questions.push_back((session, asker));
        self.send(request, &[body]);
        answer
    }

    /// Gives the event back unless it answers the oldest question.
    pub fn take_answer(&mut self, event: Event) -> Option<Event> {
        let may_answer =
            !matches!(event, Event::Started(_) | Event::Exited(_) | Event::Released(_));
        match self.questions.pop_front_if(|(about, _)| may_answer && *about == event.session()) {
            Some((_, asker)) => _ = asker.send(event),
            None => return Some(event),
        }
        None
    }

    /// For when the node has ended.
    pub fn abandon_questions(&mut self) {
        self.questions.clear();
        self.held.clear();
    }

    pub fn check_clock(&mut self) {
        if self.ready && self.probes.is_empty() {
            self.probe(None);
        }
    }

    /// The node must be ready.
    pub fn status(&mut self) -> oneshot::Receiver<Status> {
        let (asker, answer) = oneshot::channel();
        self.probe(Some(asker));
        answer
    }

    fn probe(&mut self, asker: Option<oneshot::Sender<Status>>) {
        self.probes.push_back(Probe { sent: SystemTime::now(), asker });
        self.send(Request::Probe, &[]);
    }

    /// Returns the events that the frame completes.
    pub fn on_frame(&mut self, lane: Lane, body: Body) -> Result<Vec<Event>, Violation> {
        let mut events = Vec::new();
        match (lane, body) {
            (Lane::ControlIn, Body::Credit(count)) => {
                self.requests.on_credit(count)?;
                self.requests.flush(&self.channel);
            }
            (Lane::ControlOut, Body::Data(data)) => {
                self.events.on_data(data.len())?;
                self.events.consume(data.len() as u32);
                self.events.flush(&self.channel);

                self.partial_event.extend(data);
                let mut unread = &self.partial_event[..];
                while let Some(event) = wire::next_event(&mut unread)? {
                    events.push(event);
                }
                self.partial_event = unread.to_vec();
            }
            _ => return Err(Violation::SupervisorLane(lane)),
        }
        Ok(events)
    }

    pub fn on_status(&mut self, status: Status) -> Result<(), Violation> {
        if !self.ready {
            self.ready = true;
            self.check_clock();
            return Ok(());
        }
        let probe = self.probes.pop_front().ok_or(Violation::OutOfTurn(Event::Status(status)))?;
        if let Some(asker) = probe.asker {
            let _ = asker.send(status);
        }
        let (sent, answered) = (probe.sent, SystemTime::now());
        match self.clock.judge(&Sample { sent, answered, node_monotonic: status.monotonic }) {
            Verdict::Keep => {}
            Verdict::SetOffset(realtime_offset) => {
                self.send(Request::SetClock, &[SetClock { realtime_offset }.as_bytes()]);
            }
            Verdict::ProbeAgain => {
                self.check_clock();
                return Ok(());
            }
        }
        for (start, rest) in std::mem::take(&mut self.held) {
            self.send(Request::Start, &[start.as_bytes(), &rest]);
        }
        Ok(())
    }
}
