//! One compartment, between the node and the command that runs it.

use std::rc::Rc;

use bulkhead_abi::channel::Lane;
use bulkhead_abi::launch::{Order, OrderKind};
use zerocopy::IntoBytes;

use super::lane::{FromNode, ToNode};
use super::outbox::Outbox;
use super::wire::{Body, Event, Violation};
use crate::protocol::{self, Exit, Input, Reply, Stream, Usage};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Starting,
    Running,
    Killed,
    Exited,
    Released,
}

pub struct Session {
    pub image: String,
    _lease: Box<dyn Send>,
    phase: Phase,
    /// Gone once the command has left, or has been told everything.
    client: Option<Rc<Outbox>>,
    orders: ToNode,
    stdin: ToNode,
    /// Indexed by `Stream`.
    outputs: [FromNode; 3],
    /// News that must wait until the output has ended.
    epilogue: Vec<Reply>,
}

impl Session {
    pub fn new(number: u32, image: String, lease: Box<dyn Send>, client: Rc<Outbox>) -> Self {
        Self {
            image,
            _lease: lease,
            phase: Phase::Starting,
            client: Some(client),
            orders: ToNode::new(number, Lane::ControlIn),
            stdin: ToNode::new(number, Lane::Stdin),
            outputs: Stream::ALL.map(|stream| FromNode::new(number, stream.lane())),
            epilogue: Vec::new(),
        }
    }

    /// Whether a command still waits for this compartment to end.
    pub fn is_attended(&self) -> bool {
        self.client.is_some() && (self.phase < Phase::Exited || !self.output_has_ended())
    }

    pub fn is_over(&self) -> bool {
        self.phase == Phase::Released && self.client.is_none()
    }

    fn output_has_ended(&self) -> bool {
        !self.outputs.iter().any(FromNode::is_open)
    }

    fn tell(&self, reply: &Reply) {
        if let Some(client) = &self.client {
            client.push(&[&protocol::encode(reply)]);
        }
    }

    /// Lets the command go. A compartment that still runs is killed.
    pub fn detach(&mut self) {
        self.outputs.iter_mut().for_each(FromNode::close);
        if let Some(client) = self.client.take() {
            client.close();
        }
    }

    pub fn fail(&mut self, reason: String) {
        self.tell(&Reply::Failed(reason));
        self.detach();
    }

    pub fn on_input(&mut self, input: Input) {
        match input {
            Input::Stdin(bytes) if self.stdin.has_room(bytes.len()) => self.stdin.write(&bytes),
            Input::Stdin(_) => self.fail("the command sent input without credit".into()),
            Input::StdinEnd => self.stdin.end(),
            Input::Consumed(stream, count) => self.outputs[stream as usize].consume(count),
            Input::Close(stream) => self.outputs[stream as usize].close(),
            // A personality that leaves a window of signals unread has no use for more.
            Input::Signal(_) if !self.orders.has_room(size_of::<Order>()) => {}
            Input::Signal(signal) => {
                let order = Order { kind: OrderKind::Signal as u32, value: signal.into() };
                self.orders.write(order.as_bytes());
            }
        }
    }

    pub fn on_frame(&mut self, lane: Lane, body: Body) -> Result<(), Violation> {
        let stream = Stream::ALL.into_iter().find(|stream| stream.lane() == lane);
        match (body, stream) {
            (Body::Data([]) | Body::Credit(0), _) => {}
            (Body::Data(data), Some(stream)) if self.outputs[stream as usize].is_open() => {
                self.outputs[stream as usize].on_data(data.len())?;
                self.tell(&Reply::Output(stream, data.to_vec()));
            }
            (Body::End, Some(stream)) => self.outputs[stream as usize].on_end(),
            // It crossed our `Close`.
            (Body::Data(_) | Body::End, _) => {}
            (Body::Credit(count), _) if lane == Lane::Stdin => {
                self.stdin.on_credit(count)?;
                self.tell(&Reply::StdinCredit(count));
            }
            (Body::Credit(count), _) => self.orders.on_credit(count)?,
            (Body::Close, _) if lane == Lane::Stdin => {
                if self.stdin.on_close() {
                    self.tell(&Reply::StdinClosed);
                }
            }
            (Body::Close, _) => _ = self.orders.on_close(),
        }
        Ok(())
    }

    pub fn on_event(&mut self, event: Event) -> Result<(), Violation> {
        self.phase = match (self.phase, event) {
            (Phase::Starting, Event::Refused(refused)) => {
                self.outputs.iter_mut().for_each(FromNode::on_end);
                self.fail(refusal(refused.error));
                Phase::Released
            }
            (Phase::Starting, Event::Started(_)) => {
                self.tell(&Reply::Started);
                Phase::Running
            }
            (Phase::Running | Phase::Killed, Event::Exited(exited)) => {
                self.epilogue.push(Reply::Exited(Exit::from(exited)));
                Phase::Exited
            }
            (Phase::Exited, Event::Released(released)) => {
                let (life, cpu_time) = (released.life, released.cpu_time);
                let usage = Usage { life, cpu_time, peak_memory: released.peak_memory };
                self.epilogue.push(Reply::Released(usage));
                Phase::Released
            }
            _ => return Err(Violation::OutOfTurn(event)),
        };
        Ok(())
    }

    /// Sends whatever has become due. Returns true, once, if the compartment must be killed.
    #[must_use]
    pub fn advance(&mut self, channel: &Outbox) -> bool {
        if self.phase == Phase::Starting {
            return false;
        }
        if self.phase == Phase::Running {
            self.orders.flush(channel);
            self.stdin.flush(channel);
        }
        self.outputs.iter_mut().for_each(|lane| lane.flush(channel));
        if self.output_has_ended() {
            std::mem::take(&mut self.epilogue).iter().for_each(|reply| self.tell(reply));
            if self.phase == Phase::Released {
                self.detach();
            }
        }
        let abandoned = self.phase == Phase::Running && self.client.is_none();
        if abandoned {
            self.phase = Phase::Killed;
        }
        abandoned
    }
}

fn refusal(error: u32) -> String {
    use bulkhead_abi::call::Error;
    let reason = match Error::from_number(error.into()) {
        Some(Error::NoMemory) => "it is out of memory. End some compartments, or start a larger \
                                  node with `bulkhead node start --memory`"
            .to_owned(),
        Some(Error::LimitReached) => "it holds as many as it can. End some".to_owned(),
        Some(error) => format!("{error:?}. See `bulkhead node logs`"),
        None => format!("error {error}. See `bulkhead node logs`"),
    };
    format!("the node refused to start the compartment: {reason}.")
}
