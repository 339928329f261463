//! A daemon between real clients and a node that the test plays by hand.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bulkhead_abi::call::Ending;
use bulkhead_abi::channel::{FrameHeader, FrameKind, Lane, MAX_PAYLOAD};
use bulkhead_abi::control::{self, Event, Exited, MessageHeader, Released, Session, Start};
use bulkhead_abi::launch::{Outcome, OutcomeKind};
use tempfile::TempDir;
use tokio::task::LocalSet;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::client::{self, Connection, Error, Sender};
use crate::daemon::listener::Listener;
use crate::daemon::network::Networks;
use crate::daemon::service::{Halt, Server};
use crate::daemon::window::{Place, PlaceError, Stored, Window};
use crate::handshake::Status;
use crate::home::Home;
use crate::protocol::{Attach, Reply, Request, Stream};
use crate::state::{Id, Spec};

/// The image for which the window has no room.
pub const HUGE_IMAGE: &str = "huge";
pub const LAST_WORDS: &str = "the node's last words";

pub struct Rig {
    pub home: Home,
    pub channel: UnixStream,
    daemon: JoinHandle<Halt>,
    requests: Vec<u8>,
    heeds_compartments: bool,
    _folder: TempDir,
}

pub struct Run {
    pub session: u32,
    pub connection: Connection,
    pub sender: Sender,
}

pub type Pending = JoinHandle<Result<(Connection, Reply), Error>>;

pub fn spec(image: &str) -> Spec {
    Spec { image: image.to_owned(), ..Spec::default() }
}

impl Rig {
    pub fn booted() -> Self {
        let mut rig = Self::booting(crate::BUILD);
        rig.report_status();
        rig
    }

    pub fn booting(build: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path()).unwrap();
        home.create_node_folder().unwrap();
        let listener = home.listen().unwrap();
        let (channel, daemons_channel) = UnixStream::pair().unwrap();
        channel.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        daemons_channel.set_nonblocking(true).unwrap();

        let facts = Status { running: true, build: Some(build.to_owned()), ..Status::default() };
        let daemons_home = home.clone();
        let serve = async move || {
            let window = Window::new(|image| match image {
                Stored::Image(id) if id == HUGE_IMAGE => Err(PlaceError::NeedsRestart),
                _ => Ok(Place { offset: 0x1000, size: 0x2000, _lease: Box::new(()) }),
            });
            let listener = Listener::new(listener).unwrap();
            let mut channel = tokio::net::UnixStream::from_std(daemons_channel).unwrap();
            let mut server =
                Server::new(&daemons_home, window, Networks::default(), Default::default(), facts);
            let halt = server.serve(&listener, &mut channel).await;
            server.finish(&listener, LAST_WORDS, false).await;
            halt
        };
        let daemon = thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            LocalSet::new().block_on(&runtime.unwrap(), serve())
        });
        Self {
            home,
            channel,
            daemon,
            requests: Vec::new(),
            heeds_compartments: true,
            _folder: folder,
        }
    }

    pub fn halt(self) -> Halt {
        self.daemon.join().unwrap()
    }

    pub fn ask(&self, spec: Spec) -> Pending {
        let mut connection = client::connect(&self.home).unwrap().unwrap();
        let (id, attach) = (Id::random().unwrap(), Some(Attach::default()));
        let request = Request::Run { id, name: None, spec: spec.into(), attach };
        thread::spawn(move || connection.request(&request).map(|reply| (connection, reply)))
    }

    pub fn run(&mut self) -> Run {
        self.run_as(spec("image"))
    }

    pub fn run_as(&mut self, spec: Spec) -> Run {
        let pending = self.ask(spec);
        let session = self.next_start().0.session;
        self.event(Event::Started, Session { session });
        let (connection, reply) = pending.join().unwrap().unwrap();
        assert_eq!(reply, Reply::Started);
        Run { session, sender: connection.sender().unwrap(), connection }
    }

    pub fn frame(&mut self, session: u32, lane: Lane, kind: FrameKind, count: u32) {
        let header = FrameHeader { session, lane: lane as u16, kind: kind as u16, count };
        self.channel.write_all(header.as_bytes()).unwrap();
    }

    pub fn data(&mut self, session: u32, lane: Lane, data: &[u8]) {
        for chunk in data.chunks(MAX_PAYLOAD) {
            self.frame(session, lane, FrameKind::Data, chunk.len() as u32);
            self.channel.write_all(chunk).unwrap();
        }
    }

    pub fn event(&mut self, event: Event, body: impl IntoBytes + Immutable) {
        let header = MessageHeader { kind: event as u32, length: size_of_val(&body) as u32 };
        self.data(0, Lane::ControlOut, &[header.as_bytes(), body.as_bytes()].concat());
    }

    pub fn report_status(&mut self) {
        self.event(Event::Status, control::Status { memory_free: 77, ..Default::default() });
    }

    pub fn exit(&mut self, session: u32, status: u32) {
        let detail =
            zerocopy::transmute!(Outcome { kind: OutcomeKind::Exited as u32, value: status });
        self.event(Event::Exited, Exited { session, ending: Ending::Exited as u32, detail });
    }

    pub fn end_output(&mut self, session: u32) {
        for stream in Stream::ALL {
            self.frame(session, stream.lane(), FrameKind::End, 0);
        }
    }

    pub fn release(&mut self, session: u32) {
        self.event(Event::Released, Released { session, life: 5, ..Default::default() });
    }

    fn read_frame(&mut self) -> (FrameHeader, Vec<u8>) {
        let mut header = FrameHeader::default();
        self.channel.read_exact(header.as_mut_bytes()).unwrap();
        let length = if header.kind == FrameKind::Data as u16 { header.count } else { 0 };
        let mut data = vec![0; length as usize];
        self.channel.read_exact(&mut data).unwrap();
        if header.session == 0 && length > 0 {
            self.requests.extend(&data);
            self.frame(0, Lane::ControlIn, FrameKind::Credit, length);
        }
        (header, data)
    }

    /// The next frame for any compartment, which must be the one described. Returns its count and
    /// its data.
    pub fn expect(&mut self, session: u32, lane: Lane, kind: FrameKind) -> (u32, Vec<u8>) {
        loop {
            let (header, data) = self.read_frame();
            if header.session != 0 {
                let expected = (session, lane as u16, kind as u16);
                assert_eq!((header.session, header.lane, header.kind), expected);
                return (header.count, data);
            }
        }
    }

    /// No frame for a compartment may come before it.
    pub fn next_request(&mut self) -> (control::Request, Vec<u8>) {
        loop {
            if let Ok((header, rest)) = MessageHeader::read_from_prefix(&self.requests)
                && let Some((body, rest)) = rest.split_at_checked(header.length as usize)
            {
                let body = body.to_vec();
                self.requests = rest.to_vec();
                return (control::Request::from_number(header.kind.into()).unwrap(), body);
            }
            assert!(self.read_frame().0.session == 0 || !self.heeds_compartments);
        }
    }

    /// Passes over frames for compartments too.
    pub fn await_request(&mut self, wanted: control::Request) -> Vec<u8> {
        self.heeds_compartments = false;
        let (request, body) = self.next_order();
        self.heeds_compartments = true;
        assert_eq!(request, wanted);
        body
    }

    /// Sees to the clock until another request comes.
    pub fn next_order(&mut self) -> (control::Request, Vec<u8>) {
        loop {
            match self.next_request() {
                (control::Request::Probe, _) => self.report_status(),
                (control::Request::SetClock, _) => {}
                request => return request,
            }
        }
    }

    pub fn next_start(&mut self) -> (Start, Vec<u8>) {
        let (request, body) = self.next_order();
        assert_eq!(request, control::Request::Start);
        let (start, launch) = Start::read_from_prefix(&body).unwrap();
        (start, launch.to_vec())
    }
}

impl Run {
    pub fn next(&mut self) -> Reply {
        self.connection.receive().unwrap()
    }

    /// Skips output until the run fails, and returns why.
    pub fn failure(&mut self) -> String {
        loop {
            match self.connection.receive() {
                Ok(reply) => {
                    assert!(matches!(reply, Reply::Output(..) | Reply::Warning(_)), "{reply:?}")
                }
                Err(error) => return error.to_string(),
            }
        }
    }
}
