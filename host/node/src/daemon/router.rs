//! Routes frames, events and input to their sessions. It does no I/O, and never waits.

use std::collections::HashMap;
use std::rc::Rc;

use bulkhead_abi::channel::{RING_SIZE, SUPERVISOR_SESSION};
use bulkhead_abi::control::{Attach, Join, Limits, Request, Start};
use bulkhead_abi::launch::OrderKind;
use zerocopy::IntoBytes;

use super::news::{Mailbox, News};
use super::outbox::Outbox;
use super::session::{Role, Session};
use super::storage::FolderSession;
use super::supervisor::Supervisor;
use super::wire::{Event, Frame, Violation};

/// Room for the unread frames of sessions that have since ended.
const SPARE_BACKLOG: usize = 64 << 20;

/// So many bytes of a compartment's orders go with the request to start it, and save a round trip.
const FIRST_ORDERS: usize = 16 << 10;

pub struct Router {
    pub supervisor: Supervisor,
    channel: Rc<Outbox>,
    sessions: HashMap<u32, Session>,
    /// Each until its compartment has exited.
    folders: HashMap<u32, FolderSession>,
    last_session: u32,
}

impl Router {
    pub fn new(channel: Rc<Outbox>) -> Self {
        Self {
            supervisor: Supervisor::new(channel.clone()),
            channel,
            sessions: HashMap::new(),
            folders: HashMap::new(),
            last_session: SUPERVISOR_SESSION,
        }
    }

    pub fn has_sessions(&self) -> bool {
        !self.sessions.is_empty()
    }

    pub fn has_numbers_left(&self) -> bool {
        // Half are set aside for the jobs and restarts of compartments that run by then.
        self.last_session < u32::MAX / 2
    }

    /// For a session or a template. `None` if this node has used every number.
    pub fn next_number(&mut self) -> Option<u32> {
        self.last_session = self.last_session.checked_add(1)?;
        Some(self.last_session)
    }

    fn add(&mut self, role: Role, mailbox: Mailbox) -> Option<u32> {
        let number = self.next_number()?;
        self.sessions.insert(number, Session::new(number, role, mailbox));
        Some(number)
    }

    /// Starts a compartment, and returns its session. `rest` is what lies between the [`Start`] and
    /// the orders.
    pub fn start(
        &mut self,
        start: Start,
        role: Role,
        mut rest: Vec<u8>,
        orders: &[u8],
        mailbox: Mailbox,
    ) -> Option<u32> {
        let (session, sent) = (self.add(role, mailbox)?, orders.len().min(FIRST_ORDERS));
        self.update(session, |session| session.begin_with(orders, sent));
        rest.extend(&orders[..sent]);
        self.supervisor.start(Start { session, orders_size: sent as u32, ..start }, rest);
        Some(session)
    }

    pub fn has_jobs(&self, compartment: u32) -> bool {
        self.sessions.values().any(|session| session.is_job_of(compartment))
    }

    /// Gives a compartment, or a pod's member, one more session, to do that job.
    pub fn attach(
        &mut self,
        container: u32,
        (job, body): (OrderKind, &[u8]),
        mailbox: Mailbox,
    ) -> Option<u32> {
        let (compartment, member) = match self.pod_of(container) {
            Some(compartment) => (compartment, container),
            None => (container, 0),
        };
        let session = self.add(Role::Job { compartment }, mailbox)?;
        self.update(session, |session| session.order_with(job, body));
        let attach = Attach { session, compartment, member };
        self.supervisor.send(Request::Attach, &[attach.as_bytes()]);
        Some(session)
    }

    /// Adds a member to a pod, and returns its session.
    pub fn join(
        &mut self,
        compartment: u32,
        (launch, limits): (&[u8], Limits),
        mailbox: Mailbox,
    ) -> Option<u32> {
        let session = self.add(Role::Member { compartment }, mailbox)?;
        self.update(session, |session| session.order_with(OrderKind::Join, launch));
        self.supervisor.send(Request::Join, &[Join { session, compartment, limits }.as_bytes()]);
        Some(session)
    }

    /// The first session of a member's pod.
    pub fn pod_of(&self, member: u32) -> Option<u32> {
        self.sessions.get(&member)?.compartment()
    }

    /// Its owner may not have been told yet.
    pub fn has_exited(&self, compartment: u32) -> bool {
        self.sessions.get(&compartment).is_none_or(Session::has_exited)
    }

    pub fn add_folder(&mut self, number: u32, folder: FolderSession) {
        if !self.has_exited(folder.compartment) {
            self.folders.insert(number, folder);
        }
    }

    /// Takes it away from a compartment that goes on.
    pub fn withdraw_folder(&mut self, number: u32) {
        if let Some(folder) = self.folders.remove(&number) {
            let compartment = folder.compartment;
            folder.close(&self.channel);
            self.supervisor.detach(number, compartment);
        }
    }

    pub fn kill(&mut self, number: u32) {
        if self.supervisor.withdraw(number) {
            if let Some(mut session) = self.sessions.remove(&number) {
                session.fail(News::Refused("it was killed before it started".into()));
            }
        } else {
            self.update(number, Session::kill);
        }
    }

    /// Nobody listens to the session any more, so it ends.
    pub fn abandon(&mut self, number: u32) {
        self.update(number, Session::let_go);
        self.kill(number);
    }

    pub fn fail_all(&mut self, reason: &str) {
        self.supervisor.abandon_questions();
        self.folders.clear();
        for (_, mut session) in self.sessions.drain() {
            session.fail(News::NodeLost(reason.to_owned()));
        }
    }

    /// An error means that nothing more from this node can be believed.
    pub fn on_frame(&mut self, frame: Frame) -> Result<(), Violation> {
        if frame.session == SUPERVISOR_SESSION {
            let events = self.supervisor.on_frame(frame.lane, frame.body)?;
            events.into_iter().try_for_each(|event| self.on_event(event))?;
        } else if let Some(folder) = self.folders.get(&frame.session) {
            folder.on_frame(frame.lane, frame.body, &self.channel);
        } else {
            // A tenant writes its side of its rings, so a lane that goes wrong ends that tenant
            // alone.
            self.update(frame.session, |session| {
                if let Err(violation) = session.on_frame(frame.lane, frame.body) {
                    session.fail(News::Broken(format!("it was killed, since it sent {violation}")));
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
        if let Event::Status(status) = event {
            return self.supervisor.on_status(status);
        }
        let Some(event) = self.supervisor.take_answer(event) else { return Ok(()) };
        if let Event::Exited(exited) = &event {
            // Until its jobs' rings are empty too, the compartment cannot be freed.
            let jobs =
                self.sessions.iter().filter(|(_, session)| session.is_job_of(exited.session));
            for job in jobs.map(|(&number, _)| number).collect::<Vec<_>>() {
                self.update(job, Session::forgive_output);
            }
            let folders = self.folders.extract_if(|_, it| it.compartment == exited.session);
            folders.for_each(|(_, folder)| folder.close(&self.channel));
        }
        let handled = self.update(event.session(), |session| session.on_event(event.clone()));
        handled.unwrap_or(Err(Violation::OutOfTurn(event)))
    }

    /// Changes a session, if it exists, and carries out what follows from the change.
    pub fn update<T>(&mut self, number: u32, change: impl FnOnce(&mut Session) -> T) -> Option<T> {
        let session = self.sessions.get_mut(&number)?;
        let result = change(session);
        session.advance(&self.channel, &mut self.supervisor);
        if session.is_over() {
            self.sessions.remove(&number);
        }
        Some(result)
    }
}
