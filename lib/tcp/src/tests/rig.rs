//! Two connections, and a wire between them on which time is only a number.

use std::collections::BTreeMap;
use std::ops::Range;

use bulkhead_packet::{Endpoint, Headers, Ip};

use crate::*;

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MILLISECOND;

#[derive(Default)]
pub struct Outbox(pub Vec<Vec<u8>>);

impl Link for Outbox {
    fn has_room(&mut self, _: usize) -> bool {
        true
    }

    fn send(&mut self, length: usize, _: u16, fill: impl FnOnce(&mut [u8])) {
        let mut packet = vec![0xee; length];
        fill(&mut packet);
        self.0.push(packet);
        assert!(self.0.len() < 1000, "it sends without end");
    }
}

pub fn segment(packet: &[u8]) -> Segment<'_> {
    Segment::parse(&Headers::parse(packet, packet.len()).unwrap(), packet).unwrap()
}

/// Knows which of its bytes have been prepared.
pub struct Sparse {
    size: usize,
    pub prepared: [Vec<Range<usize>>; 2],
}

impl Storage for Sparse {
    fn buffer(&mut self, direction: Direction) -> Buffer {
        Heap(self.size).buffer(direction)
    }

    fn prepare(&mut self, direction: Direction, range: Range<usize>) -> bool {
        assert!(range.end <= self.size);
        self.prepared[direction as usize].push(range);
        true
    }
}

/// In thousandths.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    pub loss: u64,
    pub reordering: u64,
    pub duplication: u64,
}

pub struct Rig {
    pub now: u64,
    pub ends: [Connection<Sparse>; 2],
    pub weather: Weather,
    /// By the time of arrival and the order of sending: for which end, and what.
    wire: BTreeMap<(u64, usize), (usize, Vec<u8>)>,
    pub packets: usize,
    pub payload: usize,
    strays: [Strays; 2],
    random: u64,
}

pub fn settings(mtu: u32, seed: u64) -> Settings {
    Settings { mtu, offloads: seed % 2 == 1, is_congestible: mtu == 1500, seed }
}

pub fn route(is_v4: bool) -> Route {
    let end = |last: u128, port| Endpoint {
        ip: Ip(if is_v4 { 0xffff_0a00 << 16 } else { 0xfd << 120 } | last),
        port,
    };
    Route { local: end(1, 40_000), remote: end(2, 80) }
}

impl Rig {
    /// Only the first SYN has passed.
    pub fn new(is_v4: bool, mtu: u32, size: usize, seed: u64) -> Self {
        let storage = || Sparse { size, prepared: Default::default() };
        let mut client =
            Connection::connect(route(is_v4), &settings(mtu, seed), storage()).unwrap();
        let mut outbox = Outbox::default();
        client.transmit(SECOND, &mut outbox);
        let server =
            Connection::accept(SECOND, &segment(&outbox.0[0]), &settings(mtu, !seed), storage());
        let (weather, wire, strays) = Default::default();
        Rig {
            now: SECOND,
            ends: [client, server.unwrap()],
            weather,
            wire,
            packets: 0,
            payload: 0,
            strays,
            random: seed | 1,
        }
    }

    pub fn open(size: usize) -> Self {
        let mut rig = Self::new(true, 65_520, size, 2);
        rig.run_for(SECOND);
        assert_eq!(rig.phases(), [Phase::Open; 2]);
        rig
    }

    pub fn phases(&self) -> [Phase; 2] {
        self.ends.each_ref().map(Connection::phase)
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        self.random % limit
    }

    fn post(&mut self, to: usize, outbox: Outbox) {
        for packet in outbox.0 {
            for _ in 0..1 + u64::from(self.below(1000) < self.weather.duplication) {
                self.packets += 1;
                self.payload += segment(&packet).payload_length();
                let is_late = self.below(1000) < self.weather.reordering;
                let delay = MILLISECOND + if is_late { self.below(20 * MILLISECOND) } else { 0 };
                if self.below(1000) >= self.weather.loss {
                    self.wire.insert((self.now + delay, self.packets), (to, packet.clone()));
                }
            }
        }
    }

    /// Goes on to the next arrival or timer, but no further than `limit`.
    pub fn step(&mut self, limit: u64) {
        let mut next = limit;
        for side in 0..2 {
            let mut outbox = Outbox::default();
            if let Next::At(at) = self.ends[side].transmit(self.now, &mut outbox) {
                assert!(at > self.now);
                next = next.min(at);
            }
            self.post(1 - side, outbox);
        }
        self.now = self.wire.keys().next().map_or(next, |first| first.0.min(next));
        if let Some(first) = self.wire.first_entry().filter(|first| first.key().0 <= self.now) {
            let ((side, packet), mut outbox) = (first.remove(), Outbox::default());
            match self.ends[side].phase() {
                Phase::Over(_) => self.strays[side].answer(&segment(&packet), &mut outbox),
                _ => {
                    self.ends[side].heed_urgency(&segment(&packet), || true);
                    self.ends[side].receive(self.now, &segment(&packet), &mut outbox);
                    self.strays[side].remember(&self.ends[side]);
                }
            }
            self.post(1 - side, outbox);
        }
    }

    pub fn run_for(&mut self, time: u64) {
        let end = self.now + time;
        while self.now < end {
            self.step(end);
        }
    }

    pub fn write(&mut self, side: usize, bytes: &[u8]) -> usize {
        let fill = |room: &mut [u8]| {
            room.copy_from_slice(&bytes[..room.len()]);
            Ok::<_, ()>(room.len())
        };
        self.ends[side].write(bytes.len(), fill).unwrap().unwrap()
    }

    pub fn read(&mut self, side: usize, limit: usize) -> Vec<u8> {
        let mut read = Vec::new();
        let take = |bytes: &[u8]| {
            read.extend_from_slice(&bytes[..limit.min(bytes.len())]);
            Ok::<_, ()>(read.len())
        };
        self.ends[side].read(take).unwrap();
        read
    }
}
