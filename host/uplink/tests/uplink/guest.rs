//! One member's TCP, with programs that read all that comes and write all that they are given.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use bulkhead_packet::TCP;
use bulkhead_tcp::{Connection, Heap, Link, Phase, Route, Segment, Settings};

use crate::packets::{self, Frame};
use crate::rig::{PATIENCE, Rig, Who};

pub struct Program {
    pub connection: Connection<Heap>,
    pub received: Vec<u8>,
    pub unwritten: VecDeque<u8>,
    /// Once all is written.
    pub finishes: bool,
    pub reads: bool,
}

impl Program {
    pub fn phase(&self) -> Phase {
        self.connection.phase()
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase(), Phase::Over(_))
    }

    fn run(&mut self, now: u64, port: &mut Port) {
        let Program { connection, received, unwritten, .. } = self;
        while self.reads && connection.unread() > 0 {
            connection.read(|bytes| std::io::Write::write(received, bytes)).unwrap();
        }
        while !unwritten.is_empty() && connection.room() > 0 {
            let count = unwritten.len();
            connection.write(count, |room| std::io::Read::read(unwritten, room)).unwrap().unwrap();
        }
        if self.finishes && unwritten.is_empty() && connection.phase() == Phase::Open {
            connection.finish();
        }
        connection.transmit(now, port);
    }
}

struct Port<'a> {
    rig: &'a Rig,
    who: Who,
    mtu: u32,
}

impl Link for Port<'_> {
    fn has_room(&mut self, _: usize) -> bool {
        true
    }

    fn send(&mut self, length: usize, segment_size: u16, fill: impl FnOnce(&mut [u8])) {
        let mut packet = vec![0; length];
        fill(&mut packet);
        let [high, low] = segment_size.to_be_bytes();
        self.rig.send_frame(&packets::frame([2, 0x43, 0, 0, high, low], self.who.mac(), &packet));
    }
}

pub struct Guest<'a> {
    port: Port<'a>,
    origin: Instant,
    pub listens_on: Option<u16>,
    pub programs: Vec<Program>,
    routes: HashMap<Route, usize>,
    /// What was not TCP.
    pub others: Vec<Frame>,
}

impl<'a> Guest<'a> {
    pub fn new(rig: &'a Rig, who: Who) -> Self {
        Self::with_mtu(rig, who, 65_520)
    }

    pub fn with_mtu(rig: &'a Rig, who: Who, mtu: u32) -> Self {
        let (listens_on, programs, routes, others) = Default::default();
        let (port, origin) = (Port { rig, who, mtu }, Instant::now());
        Guest { port, origin, listens_on, programs, routes, others }
    }

    fn settings(&self) -> Settings {
        Settings { mtu: self.port.mtu, offloads: true, is_congestible: false, seed: self.now() }
    }

    fn now(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    fn add(&mut self, connection: Connection<Heap>) -> usize {
        self.routes.insert(connection.route(), self.programs.len());
        let (received, unwritten) = Default::default();
        self.programs.push(Program {
            connection,
            received,
            unwritten,
            finishes: false,
            reads: true,
        });
        self.programs.len() - 1
    }

    pub fn connect(&mut self, to: SocketAddr, bytes: &[u8]) -> &mut Program {
        let from = self.port.who.facing(to, 2000 + self.programs.len() as u16);
        let route = Route { local: from.into(), remote: to.into() };
        let index =
            self.add(Connection::connect(route, &self.settings(), Heap(256 << 10)).unwrap());
        self.programs[index].unwritten.extend(bytes);
        &mut self.programs[index]
    }

    pub fn run_until(&mut self, is_done: impl Fn(&[Program]) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let now = self.now();
            self.programs.iter_mut().for_each(|program| program.run(now, &mut self.port));
            if is_done(&self.programs) {
                return;
            }
            assert!(Instant::now() < deadline, "the connections have stalled");
            if let Some(frame) = self.port.rig.receive_within(Duration::from_millis(5)) {
                self.take(frame);
            }
        }
    }

    pub fn take(&mut self, frame: Frame) {
        assert_eq!(frame.to, self.port.who.mac());
        let headers = frame.headers();
        if headers.protocol != TCP {
            return self.others.push(frame);
        }
        let (segment, now) = (Segment::parse(&headers, &frame.packet).unwrap(), self.now());
        if let Some(&index) = self.routes.get(&segment.route) {
            self.programs[index].connection.receive(now, &segment, &mut self.port);
        } else if segment.opens_connection() && self.listens_on == Some(segment.route.local.port) {
            self.add(Connection::accept(now, &segment, &self.settings(), Heap(256 << 10)).unwrap());
        } else {
            segment.refuse(&mut self.port);
        }
    }
}
