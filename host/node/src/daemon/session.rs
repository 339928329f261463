//! One session's lanes, between the node and the task that owns it.

use std::rc::Rc;

use bulkhead_abi::channel::Lane;
use bulkhead_abi::control::{self, Request};
use bulkhead_abi::launch::{NoticeKind, Order, OrderKind, Outcome};
use tokio::sync::{mpsc, oneshot};
use zerocopy::{FromBytes, IntoBytes};

use super::lane::{FromNode, ToNode};
use super::news::{Mailbox, News, refusal};
use super::notices::{Heard, Notices, footprint};
use super::outbox::Outbox;
use super::storage::Commons;
use super::supervisor::Supervisor;
use super::window::Images;
use super::wire::{Body, Event, Violation};
use crate::protocol::{Input, Stream};
use crate::state::{Exit, Usage};

pub enum Role {
    /// The images stay in their places until the compartment is released.
    First {
        _images: Option<Images>,
        is_function: bool,
        /// Passes on its requests for a disk, and is dropped once it has been released.
        asker: Option<mpsc::Sender<()>>,
        /// Only of a pod.
        _commons: Option<Rc<Commons>>,
    },
    /// It opens and closes as a job's does, and is otherwise like a first session.
    Member {
        compartment: u32,
    },
    Job {
        compartment: u32,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Starting,
    Running,
    Killed,
    Exited,
    Released,
}

pub struct Session {
    number: u32,
    role: Role,
    phase: Phase,
    doomed: bool,
    /// Gone once the owner has left, or has been told everything.
    owner: Option<Mailbox>,
    orders: ToNode,
    stdin: ToNode,
    /// Indexed by `Stream`.
    outputs: [FromNode; 3],
    notices: Notices,
    /// Those that count once, so that a tenant cannot queue them without end.
    seen: Vec<NoticeKind>,
    stillness: Option<Stillness>,
    /// Nobody reads the personality's text, but its lane must stay open for notices.
    muted: bool,
    /// News that must wait until the output has ended.
    epilogue: Vec<News>,
}

/// While a snapshot is being taken. Any order would end it, so they wait.
struct Stillness {
    serial: u32,
    is_ordered: bool,
    asker: Option<oneshot::Sender<()>>,
}

impl Session {
    pub fn new(number: u32, role: Role, owner: Mailbox) -> Self {
        Self {
            number,
            role,
            phase: Phase::Starting,
            doomed: false,
            owner: Some(owner),
            orders: ToNode::new(number, Lane::ControlIn),
            stdin: ToNode::new(number, Lane::Stdin),
            outputs: Stream::ALL.map(|stream| FromNode::new(number, stream.lane())),
            notices: Notices::default(),
            seen: Vec::new(),
            stillness: None,
            muted: false,
            epilogue: Vec::new(),
        }
    }

    pub fn is_over(&self) -> bool {
        self.phase == Phase::Released && self.owner.is_none()
    }

    pub fn has_exited(&self) -> bool {
        self.phase >= Phase::Exited
    }

    fn output_has_ended(&self) -> bool {
        !self.outputs.iter().any(FromNode::is_open)
    }

    fn tell(&self, news: News) {
        if let Some(owner) = &self.owner {
            let _ = owner.send(news);
        }
    }

    /// Ends the compartment, or takes the job's session away.
    pub fn kill(&mut self) {
        self.doomed = true;
    }

    pub fn let_go(&mut self) {
        self.outputs.iter_mut().for_each(FromNode::close);
        (self.owner, self.doomed) = (None, true);
    }

    pub fn fail(&mut self, last: News) {
        self.tell(last);
        self.let_go();
    }

    /// The first session of its compartment, unless it is that itself.
    pub fn compartment(&self) -> Option<u32> {
        match self.role {
            Role::First { .. } => None,
            Role::Member { compartment } | Role::Job { compartment } => Some(compartment),
        }
    }

    /// A pod's members count as its jobs.
    pub fn is_job_of(&self, first_session: u32) -> bool {
        self.compartment() == Some(first_session)
    }

    /// Gives credit for all output so far. After an end, that is room for whatever the rings hold,
    /// so a stalled reader cannot keep a compartment from being over.
    pub fn forgive_output(&mut self) {
        self.outputs.iter_mut().for_each(|lane| lane.consume(u32::MAX));
    }

    /// A personality that leaves a window of orders unread has no use for more.
    pub fn order(&mut self, kind: OrderKind, value: u32) {
        if self.orders.has_room(size_of::<Order>()) {
            self.orders.write(Order { kind: kind as u32, value }.as_bytes());
        }
    }

    pub fn order_with(&mut self, kind: OrderKind, body: &[u8]) {
        if !self.orders.has_room(size_of::<Order>()) {
            return self.fail(News::Broken("it leaves its orders unread".into()));
        }
        self.order(kind, body.len() as u32);
        self.orders.write(body);
    }

    /// For orders of which the first `sent` bytes go with the request to start.
    pub fn begin_with(&mut self, orders: &[u8], sent: usize) {
        self.orders.count_as_sent(sent as u32);
        self.orders.write(&orders[sent..]);
    }

    /// The answer comes once it is still. `None` if it is kept still already, or is not running.
    pub fn keep_still(&mut self, serial: u32) -> Option<oneshot::Receiver<()>> {
        (self.stillness.is_none() && self.phase == Phase::Running).then(|| {
            let (asker, answer) = oneshot::channel();
            self.order(OrderKind::KeepStill, serial);
            self.stillness = Some(Stillness { serial, is_ordered: false, asker: Some(asker) });
            answer
        })
    }

    pub fn end_stillness(&mut self) {
        self.stillness = None;
        self.order(OrderKind::Go, 0);
    }

    pub fn on_input(&mut self, input: Input) {
        match input {
            Input::Stdin(bytes) if self.stdin.has_room(bytes.len()) => self.stdin.write(&bytes),
            Input::Stdin(_) => self.fail(News::Broken("it was sent input without credit".into())),
            Input::StdinEnd => self.stdin.end(),
            Input::Consumed(stream, count) => self.outputs[stream as usize].consume(count),
            Input::Close(Stream::Diagnostics) => {
                self.muted = true;
                self.outputs[Stream::Diagnostics as usize].consume(u32::MAX);
            }
            Input::Close(stream) => self.outputs[stream as usize].close(),
            Input::Signal(signal) => self.order(OrderKind::Signal, signal.into()),
            Input::Resize(size) => self.order(OrderKind::Resize, size),
        }
    }

    pub fn on_frame(&mut self, lane: Lane, body: Body) -> Result<(), Violation> {
        let stream = Stream::ALL.into_iter().find(|stream| stream.lane() == lane);
        match (body, stream) {
            (Body::Data([]) | Body::Credit(0), _) => {}
            (Body::Data(data), Some(stream)) if self.outputs[stream as usize].is_open() => {
                self.outputs[stream as usize].on_data(data.len())?;
                match stream {
                    Stream::Diagnostics => self.on_diagnostics(data),
                    _ => self.tell(News::Output(stream, data.to_vec())),
                }
            }
            (Body::End, Some(stream)) => self.outputs[stream as usize].on_end(),
            // It crossed our `Close`.
            (Body::Data(_) | Body::End, _) => {}
            (Body::Credit(count), _) if lane == Lane::Stdin => {
                self.stdin.on_credit(count)?;
                self.tell(News::StdinCredit(count));
            }
            (Body::Credit(count), _) => self.orders.on_credit(count)?,
            (Body::Close, _) if lane == Lane::Stdin => {
                if self.stdin.on_close() {
                    self.tell(News::StdinClosed);
                }
            }
            (Body::Close, _) => _ = self.orders.on_close(),
        }
        Ok(())
    }

    fn on_diagnostics(&mut self, data: &[u8]) {
        let (text, notices) = self.notices.sift(data);
        if self.muted {
            self.outputs[Stream::Diagnostics as usize].consume(text.len() as u32);
        } else if !text.is_empty() {
            self.tell(News::Output(Stream::Diagnostics, text));
        }
        notices.into_iter().for_each(|notice| self.on_notice(notice));
    }

    fn on_notice(&mut self, Heard { kind, body }: Heard) {
        use NoticeKind::*;
        if let (Some(kind @ (Ready | Part | Answered)), Role::First { is_function: true, .. }) =
            (kind, &self.role)
        {
            // The owner gives the credit for these.
            return self.tell(News::Notice(kind, body));
        }
        self.outputs[Stream::Diagnostics as usize].consume(footprint(&body));
        if kind == Some(Still) {
            let stillness = self.stillness.as_mut().filter(|it| it.serial.as_bytes() == body);
            let _ = stillness.and_then(|it| it.asker.take()).map(|asker| asker.send(()));
        }
        if let (Some(WantsDisk), Role::First { asker: Some(asker), .. }) = (kind, &self.role) {
            let _ = asker.try_send(());
        }
        let Some(kind) = kind.filter(|kind| !self.seen.contains(kind)) else { return };
        self.seen.push(kind);
        let exit = || Outcome::read_from_bytes(&body).map_or(Exit::Garbled, Exit::from);
        match (kind, &self.role) {
            (Running, _) => self.tell(News::Running),
            (NoNetwork, _) => self.tell(News::NoNetwork),
            (Sacrificed, _) => self.tell(News::OutOfMemory),
            (Ended, Role::First { .. } | Role::Member { .. }) => self.tell(News::Ended(exit())),
            (Ended, Role::Job { .. }) => {
                self.epilogue.push(News::Exited(exit()));
                self.doomed = true;
            }
            (Still | Ready | Part | Answered | WantsDisk, _) => {}
        }
    }

    pub fn on_event(&mut self, event: Event) -> Result<(), Violation> {
        let is_job = self.compartment().is_some();
        self.phase = match (self.phase, event, is_job) {
            (Phase::Starting, Event::Refused(refused), _) => {
                self.outputs.iter_mut().for_each(FromNode::on_end);
                self.fail(News::Refused(refusal(refused.error, is_job)));
                Phase::Released
            }
            (Phase::Starting, Event::Started(_), false)
            | (Phase::Starting, Event::Done(_), true) => {
                self.tell(News::Started);
                Phase::Running
            }
            (Phase::Running | Phase::Killed, Event::Exited(exited), false) => {
                self.forgive_output();
                self.epilogue.push(News::Exited(Exit::from(exited)));
                Phase::Exited
            }
            (Phase::Exited, Event::Released(released), false) => {
                let (life, cpu_time) = (released.life, released.cpu_time);
                let usage = Usage {
                    life,
                    freed_at: released.freed_at,
                    cpu_time,
                    peak_memory: released.peak_memory,
                };
                self.epilogue.push(News::Released(usage));
                Phase::Released
            }
            (_, event, _) => return Err(Violation::OutOfTurn(event)),
        };
        Ok(())
    }

    /// Sends whatever has become due.
    pub fn advance(&mut self, channel: &Outbox, supervisor: &mut Supervisor) {
        if self.phase == Phase::Starting {
            return;
        }
        if self.phase == Phase::Running {
            if self.stillness.as_mut().is_none_or(|it| !std::mem::replace(&mut it.is_ordered, true))
            {
                self.orders.flush(channel);
            }
            self.stdin.flush(channel);
        }

        let session = self.number;
        if self.phase == Phase::Running && self.doomed {
            self.phase = Phase::Killed;
            match self.compartment() {
                None => supervisor.send(Request::Kill, &[control::Session { session }.as_bytes()]),
                Some(compartment) => supervisor.detach(session, compartment),
            }
            if let Role::Member { .. } = self.role {
                self.forgive_output();
            }
        }
        self.outputs.iter_mut().for_each(|lane| lane.flush(channel));
        if self.output_has_ended() {
            self.conclude(supervisor);
        }
    }

    fn conclude(&mut self, supervisor: &mut Supervisor) {
        // The supervisor reports no job's end. One that has sent no notice died with its compartment.
        if let (Some(compartment), true) = (self.compartment(), self.phase < Phase::Released) {
            if self.phase == Phase::Running {
                supervisor.detach(self.number, compartment);
            }
            if self.epilogue.is_empty() {
                self.epilogue.push(News::Exited(Exit::Killed));
            }
            self.phase = Phase::Released;
        }
        std::mem::take(&mut self.epilogue).into_iter().for_each(|news| self.tell(news));
        if self.phase == Phase::Released {
            self.owner = None;
        }
    }
}
