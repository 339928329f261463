//! Routes frames, events and input to their sessions. It does no I/O, and never waits.

use std::collections::HashMap;
use std::rc::Rc;

use bulkhead_abi::channel::{RING_SIZE, SUPERVISOR_SESSION};
use bulkhead_abi::control::Start;

use super::outbox::Outbox;
use super::session::Session;
use super::supervisor::Supervisor;
use super::window::Place;
use super::wire::{Event, Frame, Violation};
use crate::protocol::Input;

/// Room for the unread frames of sessions that have since ended.
const SPARE_BACKLOG: usize = 64 << 20;

pub struct Router {
    pub supervisor: Supervisor,
    channel: Rc<Outbox>,
    sessions: HashMap<u32, Session>,
    last_session: u32,
}

impl Router {
    pub fn new(channel: Rc<Outbox>) -> Self {
        Self {
            supervisor: Supervisor::new(channel.clone()),
            channel,
            sessions: HashMap::new(),
            last_session: SUPERVISOR_SESSION,
        }
    }

    pub fn has_sessions(&self) -> bool {
        !self.sessions.is_empty()
    }

    pub fn images_in_use(&self) -> impl Iterator<Item = &str> {
        let attended = self.sessions.values().filter(|session| session.is_attended());
        attended.map(|session| session.image.as_str())
    }

    /// Returns the session's number, or `None` if this node has used them all.
    pub fn open(
        &mut self,
        image: String,
        place: Place,
        launch: Vec<u8>,
        client: Rc<Outbox>,
    ) -> Option<u32> {
        let session = self.last_session.checked_add(1)?;
        self.last_session = session;
        self.sessions.insert(session, Session::new(session, image, place.lease, client));
        let start = Start {
            session,
            image_offset: place.offset,
            image_size: place.size,
            ..Start::default()
        };
        self.supervisor.start(start, launch);
        Some(session)
    }

    pub fn on_input(&mut self, number: u32, input: Input) {
        self.update(number, |session| session.on_input(input));
    }

    pub fn on_hang_up(&mut self, number: u32) {
        if self.supervisor.withdraw(number) {
            self.sessions.remove(&number);
        } else {
            self.update(number, Session::detach);
        }
    }

    pub fn fail_all(&mut self, reason: &str) {
        self.sessions.drain().for_each(|(_, mut session)| session.fail(reason.to_owned()));
    }

    /// An error means that nothing more from this node can be believed.
    pub fn on_frame(&mut self, frame: Frame) -> Result<(), Violation> {
        if frame.session == SUPERVISOR_SESSION {
            let events = self.supervisor.on_frame(frame.lane, frame.body)?;
            events.into_iter().try_for_each(|event| self.on_event(event))?;
        } else {
            // A tenant writes its side of its rings, so a lane that goes wrong ends that tenant
            // alone.
            self.update(frame.session, |session| {
                if let Err(violation) = session.on_frame(frame.lane, frame.body) {
                    session.fail(format!("the compartment was killed: it sent {violation}"));
                }
            });
        }
        let windows = 2 * RING_SIZE as usize * self.sessions.len();
        if self.channel.backlog() > windows + SPARE_BACKLOG {
            return Err(Violation::NotReading);
        }
        Ok(())
    }

    fn on_event(&mut self, event: Event) -> Result<(), Violation> {
        let number = match event {
            Event::Status(status) => return self.supervisor.on_status(status),
            Event::Refused(refused) => refused.session,
            Event::Started(started) => started.session,
            Event::Exited(exited) => exited.session,
            Event::Released(released) => released.session,
        };
        let handled = self.update(number, |session| session.on_event(event));
        handled.unwrap_or(Err(Violation::OutOfTurn(event)))
    }

    /// Changes a session, if it exists, and carries out what follows from the change.
    fn update<T>(&mut self, number: u32, change: impl FnOnce(&mut Session) -> T) -> Option<T> {
        let session = self.sessions.get_mut(&number)?;
        let result = change(session);
        if session.advance(&self.channel) {
            self.supervisor.kill(number);
        }
        if session.is_over() {
            self.sessions.remove(&number);
        }
        Some(result)
    }
}
